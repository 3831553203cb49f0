import re
import time

import click

from controller.service.client import Client
from floodwall.tables import json_option, print_rules

UNITS_S = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
CONFIRM_S = 2


def _seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text.lower())
    if not found or found[2] not in UNITS_S:
        raise click.BadParameter("write it like 90s, 10m, 2h or 7d")
    return float(found[1]) * UNITS_S[found[2]]


@click.command()
@click.argument("src", required=False, metavar="[SOURCE]")
@click.option("--to", "dst", metavar="ADDRESS", help="Only towards this address or network.")
@click.option("--protocol", help="Only tcp, udp, icmp or icmpv6.")
@click.option("--sport", type=int, help="Only from this TCP or UDP port.")
@click.option("--dport", type=int, help="Only to this TCP or UDP port.")
@click.option("--switch", "dpid", metavar="HEX", help="Only what enters this switch at --port.")
@click.option("--port", type=int)
@click.option("--rate", type=int, help="Limit to this many packets a second instead of dropping.")
@click.option("--for", "seconds", callback=_seconds, metavar="TIME", help="Such as 10m or 2h.")
@click.option("--reason", help="A note for the history.")
@json_option
def command(as_json: bool, **request: object) -> None:
    """Block or limit an address or network, until it is released or --for has passed.

    The rule goes to the source's own port if that is known, else to every edge port.
    """
    client = Client()
    given = {name: value for name, value in request.items() if value is not None}
    rules = client.call("POST", "rules", given)
    ids, deadline = {rule["id"] for rule in rules}, time.monotonic() + CONFIRM_S
    while any(rule["state"] == "pending" for rule in rules) and time.monotonic() < deadline:
        time.sleep(0.02)
        rules = [rule for rule in client.get("rules") if rule["id"] in ids]
    print_rules(rules, as_json)
    if failed := [rule for rule in rules if rule["state"] == "failed"]:
        raise click.ClickException(f"switch {failed[0]['dpid']} refused: {failed[0]['note']}")
