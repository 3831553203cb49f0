"""Compare window networks and thresholds by leaving one lab of the train split out at a time.

Each candidate learns from the synthetic scenes, which come from no lab. Then, once for each lab,
a copy learns on from all the other labs, and is measured on that one, mutations included.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
from rich.progress import Progress

from detector.bundle import Bundle, WindowSettings
from models.evaluation.run import OURS, captures, outcomes
from models.evaluation.summary import totals
from models.export import write_window
from models.labels import Labelled, read_labels
from models.report import Report
from models.windows.training import FRESH, SCENE, WIDTH, Plan, build, fit, gather

THRESHOLDS = ((0.5, 0.8), (0.8, 0.95), (0.9, 0.99), (0.97, 0.998))
ON_SCENES = replace(FRESH, scenes=10_000, steps=6_000)
ON_LABS = Plan(scenes=0, rounds=0, steps=500, learning_rate=1e-3)
MUTATED_FILES = 12
"""Of each lab, the largest files, which hold nearly all of its windows, are mutated too."""


def held_out(
    rows: Sequence[Labelled], widths: Sequence[int], effort: float, seed: int, progress: Progress
) -> Iterator[pd.DataFrame]:
    examples, sources = gather(rows, ON_SCENES.scaled(effort), Bundle.load(), seed, progress)
    source_of = np.array(sources)[examples["source"]]
    for width in widths:
        model = build("compact", seed, width)
        scenes = examples[np.char.startswith(source_of, SCENE)]
        fit(model, scenes, sources, ON_SCENES.scaled(effort), seed, progress)
        start = model.get_weights()
        for lab in dict.fromkeys(row.lab for row in rows):
            model.set_weights(start)
            fit(model, examples[source_of != lab], sources, ON_LABS.scaled(effort), seed, progress)
            own = sorted((r for r in rows if r.lab == lab), key=lambda r: -r.path.stat().st_size)
            with tempfile.TemporaryDirectory() as folder:
                write_window(Path(folder), model)
                loaded = Bundle.load(folder)
                for suspect, certain in THRESHOLDS:
                    window = WindowSettings(
                        suspect=suspect, certain=certain, classes=loaded.manifest.window.classes
                    )
                    manifest = loaded.manifest.model_copy(update={"window": window})
                    bundle, name = (
                        replace(loaded, manifest=manifest),
                        f"{width}: {suspect}, {certain}",
                    )
                    for part, mutate in ((own[:MUTATED_FILES], True), (own[MUTATED_FILES:], False)):
                        if part:
                            found = outcomes(captures(part), bundle, OURS, mutate, seed)
                            yield found.assign(detector=name)


@click.command(help=__doc__)
@click.argument("labels", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--width", "widths", type=click.IntRange(2), multiple=True, default=[WIDTH])
@click.option("--effort", type=click.FloatRange(0, min_open=True), default=1.0)
@click.option("--out", type=click.Path(path_type=Path), default="build/selection")
@click.option("--seed", type=click.IntRange(0), default=0)
def main(labels: list[Path], widths: list[int], effort: float, out: Path, seed: int) -> None:
    rows = [row for path in labels for row in read_labels(path) if row.split == "train"]
    with Progress(transient=True) as progress:
        found = pd.concat(held_out(rows, widths, effort, seed, progress), ignore_index=True)
    report = Report(out)
    report.table("files", "Every capture, with its lab left out", found, show=False)
    figures = {name: totals(own) for name, own in found.groupby("detector", sort=False)}
    title = "By width and thresholds (suspect, certain)"
    report.table("totals", title, pd.DataFrame(figures).reset_index(names="Figure"))


if __name__ == "__main__":
    main()
