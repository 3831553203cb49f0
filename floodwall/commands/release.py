from ipaddress import ip_network

import click

from controller.service.client import Client, NotStored
from controller.service.state import NOT_KEPT
from detector.errors import InputError
from floodwall.tables import json_option, print_json


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="RULE|ADDRESS...")
@json_option
def command(targets: tuple[str, ...], as_json: bool) -> None:
    """Remove rules, by their number or by an address that they name.

    The detector then leaves that traffic alone for ten minutes, or the config's hold_s.
    """
    client = Client()
    numbers = dict.fromkeys(number for target in targets for number in _numbers(target, client))
    released, unkept = [], []
    for number in numbers:
        try:
            released.append(incident := client.call("DELETE", f"rules/{number}"))
        except NotStored:
            unkept.append(str(number))  # and go on: the others must take effect too
            continue
        if not as_json:
            click.echo(f"Released {number}: {incident['scope']}")
    if unkept:
        which = f"rule {unkept[0]} is" if len(unkept) == 1 else f"rules {', '.join(unkept)} are"
        faults = client.get("status")["state_faults"]
        raise InputError(". ".join([f"{which} released, {NOT_KEPT}", *faults]))
    if as_json:
        print_json(released)


def _numbers(target: str, client: Client) -> list[int]:
    if target.isdecimal():
        return [int(target)]
    try:
        wanted = ip_network(target)
    except ValueError as error:
        raise InputError(f"{target} is neither a rule's number nor an address") from error
    numbers = [
        rule["id"]
        for rule in client.get("rules")
        if wanted in (ip_network(side) for side in (rule["src"], rule["dst"]) if side)
    ]
    if not numbers:
        raise InputError(f"no live rule names {target}: `floodwall rules` lists them")
    return numbers
