import click

from controller.service.client import Client
from floodwall.tables import json_option, print_json, print_table


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the known hosts, and what kind of device each seems to be."""
    hosts = Client().get("hosts")
    if as_json:
        print_json(hosts)
        return
    rows = (
        (
            *(host[name] or "" for name in ("address", "mac", "dpid", "port")),
            f"{host['device']} ({host['device_confidence']:.0%})" if host["device"] else "",
            host["role"] or "",
        )
        for host in hosts
    )
    print_table(("Address", "MAC", "Switch", "Port", "Device guess", "Role"), rows)
