"""Run the studies and print their figures."""

from types import ModuleType

import click
import numpy as np

from scenarios.studies import evasions, floods, newcomers, outages, twins, wrong_verdicts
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


def _add_group(module: ModuleType) -> None:
    """A command that runs the named studies of a module, or all of them."""

    @main.command(module.__name__.rpartition(".")[2].replace("_", "-"), help=module.__doc__)
    @click.argument("names", nargs=-1, type=click.Choice(list(module.STUDIES)))
    def run(names: tuple[str, ...]) -> None:
        for name in names or module.STUDIES:
            click.echo(f"{name}: {module.STUDIES[name]()}")


for group in (evasions, floods, newcomers, outages, twins, wrong_verdicts):
    _add_group(group)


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
