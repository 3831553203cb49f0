"""Tables for people. Cells are plain text, so nothing from a file or the network is markup."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

STYLES = {
    **dict.fromkeys(("dos", "ddos", "drop"), "red"),
    **dict.fromkeys(("scan", "limit"), "yellow"),
    **dict.fromkeys(("mutated", "manual", "heavy"), "blue"),
    "theft": "magenta",
}
PIPE_WIDTH = 1000

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell), STYLES.get(str(cell), "")) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = PIPE_WIDTH  # one line a row, for grep
    console.print(table)


def moment(epoch_s: float) -> str:
    try:
        return f"{datetime.fromtimestamp(epoch_s):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError):
        return f"{epoch_s:.0f}"


def duration(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(0, seconds) * 1000:.0f} ms"


def action(incident: Mapping[str, Any]) -> str:
    name: str = incident["action"]
    if incident["failure"]:
        return f"{name} failed"
    return name if incident["enforced"] or name == "alert" else f"would {name}"


def print_rules(rules: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(rules)
        return
    if not rules:
        click.echo("No rules.")
        return
    now = time.time()
    rows = (
        (
            rule["id"],
            f"limit {rule['rate']}/s" if rule["rate"] else rule["action"],
            rule["label"],
            rule["scope"],
            f"{rule['packets']:,}",
            "never" if rule["expires_at"] is None else f"in {duration(rule['expires_at'] - now)}",
            rule["state"],
        )
        for rule in rules
    )
    print_table(("Rule", "Action", "Label", "Traffic", "Packets", "Expires", "State"), rows)
