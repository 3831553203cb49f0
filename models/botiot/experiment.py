"""The paper's experiment from files to tables, with our network and protocol beside it.

1. Put the records in time order, and cut them into windows under both protocols.
2. Train our compact network under both, from several seeds, and a forest under the fair one.
3. Train the paper's networks under its protocol.
4. Export and time every network in ONNX Runtime.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from models.botiot import checkpoint, tables
from models.botiot.forest import single_record_forest
from models.botiot.images import Images, samples, save_npz
from models.botiot.protocols import Windows, fair_protocol, paper_protocol
from models.botiot.speed import serving_speed
from models.botiot.timeline import sort_by_time
from models.botiot.training import Confusion, Trial, last_step_confusion, train
from models.botiot.trials import backbone_trial, compact_trial
from models.report import Report

STATUS = Console(stderr=True)
COMPACT = {"compact-sequence": True, "compact": False}  # whether it takes sequences


@dataclass(frozen=True, slots=True)
class Settings:
    backbones: Sequence[str]
    epochs: int  # of each backbone
    seeds: int  # of the compact network
    steps: int  # of the compact network
    imagenet: bool = False
    bfloat16: bool = False
    tuning: bool = False


def reproduce(csvs: Sequence[Path], out: Path, settings: Settings) -> None:
    report = Report(out)
    # Scratch files reach gigabytes, and the system's temporary folder may be held in memory.
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=out) as scratch:
        with STATUS.status("Reading the records"):
            timeline = sort_by_time(csvs, Path(scratch))
            paper = paper_protocol(timeline, Path(scratch))
            fair = fair_protocol(timeline, Path(scratch))
        for windows in (paper, fair):
            _describe(windows, report, settings)
        _compact_under_paper(paper, report, settings)
        _compact_under_fair(fair, report, settings)
        if settings.backbones:
            _backbones(paper, report, settings)
            _speed(paper, report, settings)


def _describe(windows: Windows, report: Report, settings: Settings) -> None:
    name = windows.name
    composition = tables.composition(windows, settings.tuning)
    report.table(f"{name}-images", f"Images under the {name} protocol", composition)
    images = Images.fit(windows, windows.split(settings.tuning)[0])
    report.figure(f"{name}-samples", samples(images))
    save_npz(images, report.folder / f"{name}-images.npz")


def _compact_under_paper(windows: Windows, report: Report, settings: Settings) -> None:
    single = _compact_trials(windows, settings, in_sequence=False)
    sequences = _compact_trials(windows, settings, in_sequence=True)
    results = {
        "compact": _last_epochs(single, report),
        "compact-sequence": _last_epochs(sequences, report),
        "compact-sequence, 4th images": [last_step_confusion(trial) for trial in sequences],
    }
    report.table("paper-compact", "Our network under the paper's protocol", tables.by_seed(results))


def _compact_under_fair(windows: Windows, report: Report, settings: Settings) -> None:
    results = {
        "compact": _last_epochs(_compact_trials(windows, settings, in_sequence=False), report),
        "forest, one record": [single_record_forest(windows, settings.tuning)],
    }
    report.table("fair-compact", "Our network under the fair protocol", tables.by_seed(results))
    totals = {network: np.sum(matrices, axis=0) for network, matrices in results.items()}
    title = "Confusion under the fair protocol, all seeds together"
    report.table("fair-confusion", title, tables.confusions(totals, windows.classes))
    title = "Results by class under the fair protocol"
    report.table("fair-classes", title, tables.by_class(totals, windows.classes))


def _compact_trials(windows: Windows, settings: Settings, in_sequence: bool) -> list[Trial]:
    return [
        compact_trial(windows, settings.tuning, settings.steps, seed, in_sequence)
        for seed in range(settings.seeds)
    ]


def _last_epochs(trials: list[Trial], report: Report) -> list[Confusion]:
    """The last and not the best, so that the scored images choose nothing."""
    return [_history(trial, report)[-1, 1] for trial in trials]


def _backbones(windows: Windows, report: Report, settings: Settings) -> None:
    histories = {
        name: _history(_backbone(name, windows, settings, settings.bfloat16), report)
        for name in settings.backbones
    }
    best = {name: history[tables.best_epoch(history), 1] for name, history in histories.items()}
    report.table("table-3", "Table III: the paper's networks", tables.training_results(histories))
    report.table("table-4", "Table IV: confusion", tables.confusions(best, windows.classes))
    report.table("table-5", "Table V: results by class", tables.by_class(best, windows.classes))
    report.table("epochs", "Accuracy by epoch", tables.learning_curves(histories), show=False)


def _speed(windows: Windows, report: Report, settings: Settings) -> None:
    trials = {
        name: compact_trial(windows, settings.tuning, settings.steps, 0, in_sequence)
        for name, in_sequence in COMPACT.items()
    }
    trials |= {name: _backbone(name, windows, settings, False) for name in settings.backbones}
    for trial in trials.values():
        checkpoint.restore(trial.checkpoint_in(report.folder / "checkpoints"), trial.model)
    with STATUS.status("Timing the networks in ONNX Runtime"):
        speeds = serving_speed(trials, report.folder / "networks")
    report.table("speed", "Serving speed on one thread", speeds)


def _backbone(name: str, windows: Windows, settings: Settings, bfloat16: bool) -> Trial:
    return backbone_trial(
        name, windows, settings.tuning, settings.epochs, settings.imagenet, bfloat16
    )


def _history(trial: Trial, report: Report) -> tables.History:
    epochs = train(trial, report.folder / "checkpoints")
    title = f"{trial.model.name}, {trial.images.windows.name} protocol, seed {trial.seed}"
    return np.array(
        list(
            track(
                epochs,
                title,
                trial.epochs,
                console=STATUS,
                transient=True,
                disable=not STATUS.is_terminal,
            )
        )
    )
