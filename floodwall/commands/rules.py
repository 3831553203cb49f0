import click

from controller.service.client import Client
from floodwall.tables import json_option, print_rules


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the live drop and limit rules."""
    print_rules(Client().get("rules"), as_json)
