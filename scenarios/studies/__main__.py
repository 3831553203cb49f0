"""Run the studies and print their figures."""

import click
import numpy as np

from scenarios.studies.evasions import STUDIES
from scenarios.studies.soak import soak
from scenarios.traffic.frames import load_kernels
from topologies.lab.isolation import obstacle

MOST_GROWTH = 0.02
"""Memory counts as flat if its last quarter's mean is within this of its second quarter's."""


@click.group()
def main() -> None:
    """Measurements in the isolated lab."""
    if reason := obstacle():
        raise click.ClickException(reason)
    load_kernels()


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(STUDIES)))
def evasions(names: tuple[str, ...]) -> None:
    """Try attacks that are made to slip past the rules."""
    for name in names or STUDIES:
        click.echo(f"{name}: {STUDIES[name]()}")


@main.command("soak")
@click.option("--minutes", type=click.FloatRange(1, 1440), default=30, show_default=True)
def soak_command(minutes: float) -> None:
    """Attack every 15 s. Exits 1 if memory grows, or a rule or meter stays behind."""
    result = soak(minutes, lambda memory_mb: click.echo(f"{memory_mb:.1f} MB", err=True))
    quarters = [float(part.mean()) for part in np.array_split(np.array(result.memory_mb), 4)]
    growth = quarters[3] / quarters[1] - 1
    click.echo(f"{result.caught} of {result.attacks} attacks caught")
    click.echo(f"{result.answered:.2%} of the sensors' requests answered")
    click.echo(f"Memory by quarter: {', '.join(f'{each:.1f}' for each in quarters)} MB")
    click.echo(f"Growth from the second quarter to the last: {growth:+.2%}")
    click.echo(
        f"{result.entries_left} rules and {result.meters_left} meters left, "
        f"{result.drained_s:.0f} s after the last attack"
    )
    if growth > MOST_GROWTH or result.entries_left or result.meters_left:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
