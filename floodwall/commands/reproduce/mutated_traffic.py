"""`floodwall reproduce mutated-traffic`."""

from pathlib import Path

import click

from floodwall.options import out_option
from floodwall.warning_lines import show_warnings


@click.command("mutated-traffic")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@out_option(
    "build/reproduce/mutated-traffic",
    "Where tables, figures and bundles go. Finished bundles there are not trained again.",
)
@click.option(
    "--quick", is_flag=True, help="Try every step on a few flows; the figures mean nothing."
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
def command(data: Path, out: Path, quick: bool, seed: int) -> None:
    """Detect and denoise mutated flows, after Salman et al.

    DATA is a labels.csv with `train` and `test` captures, or its folder.
    """
    from models.flows.experiment import reproduce

    show_warnings()
    reproduce(data, out, quick, seed)
    click.echo(f"Tables, figures and bundles are in {out}")
