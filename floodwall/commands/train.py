import gc
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from detector.errors import InputError
from detector.files import whole_file
from floodwall.warning_lines import show_warnings

PATH = click.Path(path_type=Path)


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="LABELS.csv...|CAPTURE...")
@click.option("--benign", is_flag=True, help="The files are captures that hold no attack.")
@click.option("--out", type=PATH, default="bundle", show_default=True, help="The bundle to write.")
@click.option("--bundle", "start", type=PATH, help="Adapt this bundle, not the shipped one.")
@click.option("--fresh", is_flag=True, help="Start from random weights instead.")
@click.option(
    "--network",
    type=click.Choice(["compact", "xception", "inception", "resnet"]),
    default="compact",
    show_default=True,
    help="What judges windows. The large ones take hours without a GPU.",
)
@click.option(
    "--effort",
    type=click.FloatRange(0, 100, min_open=True),
    default=1.0,
    show_default=True,
    help="Scales the length of training.",
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
def command(
    files: tuple[Path, ...],
    benign: bool,
    out: Path,
    start: Path | None,
    fresh: bool,
    network: str,
    effort: float,
    seed: int,
) -> None:
    """Adapt the networks to your own traffic, or train them afresh.

    Give labels files, of which the train split is used, or --benign and captures.
    """
    from detector.bundle import MANIFEST, Bundle
    from models.labels import Labelled, read_labels

    show_warnings()
    if benign:
        rows = [Labelled(path, "benign", str(path)) for path in files]
    else:
        rows = [row for path in files for row in read_labels(path) if row.split == "train"]
    if not rows:
        raise InputError("the labels list no capture of the train split")
    for row in rows:
        row.path.stat()  # a missing file is named now, not after minutes of work
    if fresh and (start or benign):
        raise InputError("--fresh needs labelled attacks, and starts from no bundle")
    if out.exists() and not (out / MANIFEST).exists() and any(out.iterdir()):
        raise InputError(f"{out} holds files and is not a bundle; name a new folder with --out")
    start_from = None if fresh else Bundle.load(start)

    gc.set_threshold(100_000)  # TensorFlow makes a million objects, and each pass walks them
    from models.flows.bundling import train_flow_networks
    from models.windows.training import train_window_network

    gc.freeze()  # and so would the pass at exit
    # A controller may be serving `out`, and an interrupted run must leave it as it was.
    with tempfile.TemporaryDirectory() as draft:
        train_flow_networks(rows, Path(draft), seed, start_from, effort)
        train_window_network(rows, Path(draft), seed, start_from, effort, network)
        Bundle.load(draft).check()
        _copy_bundle(Path(draft), out)
    click.echo(f'Wrote {out}. To serve it, put bundle = "{out.resolve()}" in the config.')


def _copy_bundle(source: Path, out: Path) -> None:
    """Replace no file of `out` until all are written, so that a full disk leaves no mixture."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as copies:
        for path in source.iterdir():
            copy = copies.enter_context(whole_file(out / path.name))
            copy.write(path.read_bytes())
            copy.flush()
    if not (source / "window.npz").exists():
        (out / "window.npz").unlink(missing_ok=True)
