"""`floodwall export`: images, labels and splits as NPZ."""

from pathlib import Path

import click

from detector.errors import InputError
from detector.files import naming, replacing
from floodwall.options import seed_option
from floodwall.warning_lines import show_warnings


@click.command()
@click.argument("labels", metavar="LABELS.csv", type=click.Path(exists=True, path_type=Path))
@click.argument("out", metavar="OUT.npz", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--distortions",
    type=click.IntRange(0, 100),
    default=0,
    show_default=True,
    help="Add windows of this many mutated, jittered and thinned copies of each train capture.",
)
@seed_option
def command(labels: Path, out: Path, distortions: int, seed: int) -> None:
    """Write flow images and windows with their labels and splits, to train a model of your own."""
    from models.arrays import write_arrays
    from models.labels import read_labels

    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: the output's name must end in .npz")
    show_warnings()
    with replacing(out) as draft, naming(draft):
        flows, windows = write_arrays(read_labels(labels), draft, distortions, seed)
    click.echo(f"{out}: {flows:,} flow images and {windows:,} windows")
