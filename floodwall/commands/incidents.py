from typing import Any

import click

from controller.service.client import Client
from floodwall.tables import action, json_option, moment, print_json, print_table

PAGE = 1000


@click.command()
@click.argument("number", type=click.IntRange(0), required=False, metavar="[ID]")
@click.option("--label", help="Only dos, ddos, scan, theft, heavy, mutated, unknown or manual.")
@click.option("--address", help="Only those with this victim or source.")
@click.option("--open", "only_open", is_flag=True, help="Only those that have not ended.")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True)
@json_option
def command(
    number: int | None,
    label: str | None,
    address: str | None,
    only_open: bool,
    limit: int,
    as_json: bool,
) -> None:
    """List the newest incidents with their reasons, or show one."""
    client = Client()
    incidents: list[Any] = [] if number is None else [client.get(f"incidents/{number}")]
    query = {"label": label, "address": address, "open": only_open, "before": None}
    while number is None and len(incidents) < limit:
        page = client.get("incidents", limit=min(PAGE, limit - len(incidents)), **query)
        incidents += page["incidents"]
        if page["older"] is None:
            break
        query["before"] = page["older"]

    if as_json:
        print_json(incidents if number is None else incidents[0])
    elif not incidents:
        click.echo("No incidents.")
    else:
        rows = (
            (
                each["id"],
                moment(each["detected_at"]),
                each["label"],
                action(each),
                "released" if each["released"] else "ended" if each["ended_at"] else "open",
                f"{each['scope']}\n{each['failure'] or each['reason']}",
            )
            for each in incidents
        )
        print_table(("ID", "Detected", "Label", "Action", "State", "Traffic and reason"), rows)
