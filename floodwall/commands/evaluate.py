from itertools import chain
from pathlib import Path

import click

from detector.errors import InputError
from floodwall.options import out_option, seed_option
from floodwall.warning_lines import show_warnings

PATH = click.Path(path_type=Path)


@click.command()
@click.argument("labels", type=PATH, metavar="LABELS.csv")
@click.option(
    "--split", type=click.Choice(["test", "train", "all"]), help="[default: test, if any]"
)
@click.option("--mutations", is_flag=True, help="Also run each capture under the ten mutations.")
@click.option("--scenes", type=click.IntRange(0), default=0, help="Also run so many honest scenes.")
@click.option("--baselines/--no-baselines", default=True, help="Compare with simpler detectors.")
@click.option(
    "--tune-on",
    type=PATH,
    multiple=True,
    metavar="LABELS.csv",
    help="Fit the baselines to this file's train split; may repeat. [default: LABELS.csv]",
)
@click.option("--quick", is_flag=True, help="Fit the trees to fewer windows.")
@click.option("--bundle", "bundle_path", type=PATH, help="Evaluate these networks.")
@click.option("--config", "config_path", type=PATH, help="Apply this config's policy and bundle.")
@out_option("build/evaluation", "Where tables and plots go.")
@seed_option
def command(
    labels: Path,
    split: str | None,
    mutations: bool,
    scenes: int,
    baselines: bool,
    tune_on: tuple[Path, ...],
    quick: bool,
    bundle_path: Path | None,
    config_path: Path | None,
    out: Path,
    seed: int,
) -> None:
    """Measure what is stopped, missed and wrongly blocked in labelled captures."""
    from rich.progress import Progress

    from controller.config import Config, read_config
    from detector.bundle import Bundle
    from models.evaluation import run
    from models.evaluation.summary import write_summary
    from models.labels import read_labels
    from models.report import Report

    show_warnings()
    config = read_config(config_path) if config_path else Config()
    bundle = Bundle.load(bundle_path or config.bundle)
    bundle.check()
    listed = read_labels(labels)
    split = split or ("test" if any(row.split == "test" for row in listed) else "all")
    if not (rows := [row for row in listed if split in (row.split, "all")]):
        raise InputError(f"{labels} lists no capture of the {split} split")
    tuning = [
        row for path in tune_on or [labels] for row in read_labels(path) if row.split == "train"
    ]
    if baselines and not any(row.label == "benign" for row in tuning):
        raise InputError(
            "the baselines need benign captures of the train split: "
            "name some with --tune-on, or give --no-baselines"
        )
    for row in (*rows, *tuning * baselines):
        row.path.stat()  # a missing file is named now, not after minutes of work
    report = Report(out)
    with Progress(transient=True) as progress:
        rivals = (
            run.rivals(tuning, bundle, seed, 0.02 if quick else 1, progress) if baselines else {}
        )
        subjects = chain(run.captures(rows), run.honest_scenes(scenes, seed))
        tracked = progress.track(subjects, len(rows) + scenes, description="Captures")
        found = run.outcomes(tracked, bundle, run.OURS | rivals, mutations, seed, config.policy)
    write_summary(found, report)
    if baselines and set(tuning) & set(rows):
        click.echo("The baselines were fitted to captures that they are measured on.")
    click.echo(f"Tables and plots are in {out}")
