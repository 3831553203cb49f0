"""`floodwall reproduce cnn-lstm`."""

from pathlib import Path

import click

from floodwall.options import out_option

BACKBONES = ("xception", "inception", "resnet")
PAPER_EPOCHS = 50


@click.command("cnn-lstm")
@click.argument(
    "csvs",
    metavar="CSV...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@out_option(
    "build/reproduce/cnn-lstm",
    "Where tables, figures and checkpoints go. A stopped run resumes from there.",
)
@click.option(
    "--quick",
    is_flag=True,
    help="One seed, one epoch, and no backbone unless named; the figures mean nothing.",
)
@click.option(
    "--backbone",
    "backbones",
    multiple=True,
    type=click.Choice([*BACKBONES, "none"], case_sensitive=False),
    help="One of the paper's networks; may be repeated.  [default: all three]",
)
@click.option(
    "--epochs", type=click.IntRange(1), help=f"Epochs of each backbone.  [default: {PAPER_EPOCHS}]"
)
@click.option("--imagenet", is_flag=True, help="Start backbones from weights that Keras downloads.")
@click.option(
    "--bfloat16", is_flag=True, help="Train backbones in mixed precision, if the CPU supports it."
)
@click.option(
    "--tuning", is_flag=True, help="Score on a part of the training data, to compare designs."
)
def command(
    csvs: tuple[Path, ...],
    out: Path,
    quick: bool,
    backbones: tuple[str, ...],
    epochs: int | None,
    imagenet: bool,
    bfloat16: bool,
    tuning: bool,
) -> None:
    """Classify Bot-IoT's records as images, with a CNN and an LSTM.

    Each CSV holds Bot-IoT records, with a header or in the full set's headerless layout.
    """
    from models.botiot.experiment import Settings, reproduce

    named = backbones or (() if quick else BACKBONES)
    settings = Settings(
        backbones=[name for name in BACKBONES if name in named],
        epochs=epochs or (1 if quick else PAPER_EPOCHS),
        seeds=1 if quick else 5,
        steps=1 if quick else 1000,
        imagenet=imagenet,
        bfloat16=bfloat16,
        tuning=tuning,
    )
    reproduce(csvs, out, settings)
    click.echo(f"Tables and figures are in {out}")
