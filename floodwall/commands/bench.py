import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import click

from floodwall.tables import json_option, print_json, print_table

if TYPE_CHECKING:
    from scenarios.bench.figures import Figure, Setup

PARTS = ("packet-ins", "blocking", "scanning", "forwarding", "scaling", "commands")
"""Each is a module of `scenarios.bench`."""
BESIDE_CHECKOUT = Path(__file__).parents[3] / "shared" / "data"


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="A folder with labels.csv and captures under iot/, everyday/ and attack/. "
    "[default: the tests' captures beside the checkout, or else made-up traffic]",
)
@click.option("--runs", type=click.IntRange(1, 20), help="Of each comparison. [default: 3]")
@click.option("--quick", is_flag=True, help="Small inputs: a check that it works, not a figure.")
@json_option
def command(
    parts: Sequence[str], data: Path | None, runs: int | None, quick: bool, as_json: bool
) -> None:
    """Measure Floodwall beside its baselines, in about half an hour.

    Keep the machine otherwise idle. A part that cannot run here says why and is skipped. Exits
    with 1 if a part was skipped or failed; a missed target is only reported.
    """
    from models.labels import read_labels
    from scenarios.bench.figures import Setup
    from topologies.lab.isolation import LabError

    if not data and (BESIDE_CHECKOUT / "labels.csv").exists():
        data = BESIDE_CHECKOUT
    captures = read_labels(data) if data else []
    if not captures:
        click.echo("No captures were given with --data, so the traffic is made up.", err=True)
    results: dict[str, list[dict[str, object]]] = {}
    skipped: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(captures, Path(folder), runs or (1 if quick else 3), quick)
        for part in parts or PARTS:
            figures = []
            try:
                for figure in _measure(part, setup):
                    figures.append(figure)
                    click.echo(f"{part}: {figure.name}: {figure.ratio:.3g}", err=True)
            except LabError as error:
                skipped[part] = str(error)
                click.echo(f"{part} is skipped: {error}", err=True)
            results[part] = [figure.as_json() for figure in figures]
            if figures and not as_json:
                _print(part, figures)
    if as_json:
        print_json({"real_traffic": bool(captures), "figures": results, "skipped": skipped})
    if skipped:
        raise SystemExit(1)


def _measure(part: str, setup: "Setup") -> Iterator["Figure"]:
    return import_module(f"scenarios.bench.{part.replace('-', '_')}").measure(setup)


def _print(part: str, figures: Sequence["Figure"]) -> None:
    rows = (
        (
            each.name,
            f"{_number(median(each.ours))} {each.unit}",
            f"{_number(median(each.theirs))} ({each.baseline})",
            f"{each.ratio:.3g} ({min(each.ratios):.3g} to {max(each.ratios):.3g})",
            f"≥ {each.at_least:g}" if each.at_least else f"≤ {each.at_most:g}",
            "met" if each.met else "MISSED",
        )
        for each in figures
    )
    click.echo()
    print_table((part, "Floodwall", "Baseline", "Ratio", "Target", ""), rows)
    for each in figures:
        if each.details:
            details = "; ".join(f"{name}: {_number(n)}" for name, n in each.details.items())
            click.secho(f"{each.name}. {details}", dim=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
