"""Salman et al.'s experiments, with their configuration and ours on the same flows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import keras
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import KFold

from detector.bundle import CLASSES, Bundle
from detector.mutations import MUTATIONS
from detector.packets import Rows
from models.export import write_flow
from models.flows.dataset import images, lengths
from models.flows.experiment import measures
from models.flows.experiment.measures import NAMES, by_mutation
from models.flows.experiment.sides import NORMAL_FLOWS, Side, read_sides
from models.flows.training import OURS, PAPER, Configuration, train
from models.report import Report

Item = TypeVar("Item")

FOLDS = 4
DETECTORS = ("denoiser", "discriminator")
# The tables that train many times use these shares of the epochs.
FOLD_EFFORT, HELD_OUT_EFFORT, LEFT_OUT_EFFORT = 0.1, 0.1, 0.05
QUICK_EFFORT = 1e-4
STAMP = "trained-from.txt"


def reproduce(data: Path, out: Path, quick: bool = False, seed: int = 0) -> None:
    """Write tables, figures and bundles to `out`. A second run reuses the finished bundles."""
    normal, attack = read_sides(data, quick, seed)
    experiment = _Experiment(Report(out), quick, seed)
    experiment.describe([normal, attack])
    on_normal = experiment.compare(normal)
    experiment.compare(attack)
    experiment.cross_validate([normal, attack])
    experiment.hold_out_classes(normal, attack, on_normal)
    experiment.leave_out_mutations(normal)


@dataclass(frozen=True, slots=True)
class _Experiment:
    report: Report
    quick: bool
    seed: int

    def describe(self, sides: Sequence[Side]) -> None:
        rows = [
            {
                "side": side.name,
                "split": split,
                "flows": len(flows),
                "median packets": np.median(lengths(flows)),
                "of devices not in train": np.sum(flows["device"] >= side.trained_devices),
            }
            | dict(zip(CLASSES, np.bincount(flows["attack"], minlength=len(CLASSES)), strict=True))
            for side in sides
            for split, flows in (("train", side.train), ("test", side.test))
        ]
        self.report.table("flows", "Flows", pd.DataFrame(rows))

    def compare(self, side: Side) -> dict[str, Bundle]:
        """The paper's tables 1 and 2 and its figure 5."""
        bundles = {
            each.name: self._trained(f"bundles/{side.name}-{each.name}", each, side)
            for each in (PAPER, OURS.shortened(len(side.train) / NORMAL_FLOWS))
        } | {"shipped": Bundle.load()}
        seen = [images(side.mutated(number, self.seed)) for number in NAMES]
        recoveries, accuracies = [], []
        for method, bundle in bundles.items():
            recoveries += [
                by_mutation(method, [measures.recovery(bundle, seen[0], x) for x in seen])
            ]
            accuracies += [by_mutation(method, [measures.accuracy(bundle, side, x) for x in seen])]
        forest = list(measures.forest_accuracy(side, bundles[PAPER.name], self.seed))
        accuracies.append(by_mutation("forest", forest))
        for name, title, parts in (
            ("detection", "Detection and recovery", recoveries),
            ("accuracy", f"Accuracy by {side.target}, before and after denoising", accuracies),
        ):
            self.report.table(
                f"{side.name}-{name}", f"{title}: {side.name} flows", pd.concat(parts)
            )
        self.report.figure(f"{side.name}-images", _picture(side, seen, bundles))
        return bundles

    def cross_validate(self, sides: Sequence[Side]) -> None:
        rows = []
        for side in sides:
            row: dict[str, object] = {"side": side.name}
            folds = KFold(FOLDS, shuffle=True, random_state=self.seed).split(side.train)
            for fold, (inside, outside) in enumerate(folds, 1):
                keras.utils.set_random_seed(self.seed)
                model = PAPER.build(side.trained_devices)["classifier"]
                configuration = self._sized(PAPER.shortened(FOLD_EFFORT))
                rng = np.random.default_rng(self.seed)
                train(configuration, {"classifier": model}, side.train[inside], rng)
                held = side.train[outside]
                answers = np.argmax(model(images(held))[side.target == "attack"], axis=1)
                row[f"fold {fold} %"] = 100 * np.mean(answers == held[side.target])
            rows.append(row)
        title = "The paper's CNN on clean flows, cross-validated within train"
        self.report.table("cross-validation", title, pd.DataFrame(rows))

    def hold_out_classes(self, normal: Side, attack: Side, on_normal: dict[str, Bundle]) -> None:
        """Step 6: is a class that the networks never saw called unknown?"""
        rows = [
            _unknown(method, "every attack", on_normal[method], attack.test, normal.test)
            for method in (PAPER.name, OURS.name)
        ]
        every = np.concatenate([attack.train, attack.test])
        classes = np.unique(attack.train["attack"]).tolist()
        for held in self._few(classes) if classes[1:] else []:
            rest = replace(attack, train=attack.train[attack.train["attack"] != held])
            new, known = every[every["attack"] == held], attack.test[attack.test["attack"] != held]
            for each in self._few([PAPER, OURS]):
                folder = f"trials/{each.name}-without-{CLASSES[held]}"
                bundle = self._trained(folder, each.shortened(HELD_OUT_EFFORT), rest, DETECTORS)
                rows.append(_unknown(each.name, CLASSES[held], bundle, new, known))
        self.report.table("unknown-attacks", "Attacks held out of training", pd.DataFrame(rows))

    def leave_out_mutations(self, side: Side) -> None:
        rows, clean = [], images(side.test)
        for each in self._few([PAPER, OURS]):
            for number in self._few(list(MUTATIONS)):
                others = [other for other in MUTATIONS if other != number]
                folder = f"trials/{each.name}-without-{number}"
                configuration = each.shortened(LEFT_OUT_EFFORT)
                bundle = self._trained(folder, configuration, side, DETECTORS, others)
                row = measures.recovery(bundle, clean, images(side.mutated(number, self.seed)))
                row["false alarms %"] = measures.recovery(bundle, clean, clean)["flagged %"]
                rows.append({"method": each.name, "left out": NAMES[number]} | row)
        title = "Each mutation, when it is left out of training: normal flows"
        self.report.table("left-out-mutations", title, pd.DataFrame(rows))

    def _few(self, items: list[Item]) -> list[Item]:
        return items[:1] if self.quick else items

    def _sized(self, configuration: Configuration) -> Configuration:
        return configuration.shortened(QUICK_EFFORT) if self.quick else configuration

    def _trained(
        self,
        name: str,
        configuration: Configuration,
        side: Side,
        parts: Sequence[str] = (*DETECTORS, "classifier"),
        mutations: Sequence[int] = tuple(MUTATIONS),
    ) -> Bundle:
        """A bundle with `parts` trained here, and the other networks the shipped ones."""
        folder, configuration = self.report.folder / name, self._sized(configuration)
        fields = "sizes", "gaps_s", "device", "attack"
        digest = hashlib.sha256(b"".join(side.train[field].tobytes() for field in fields))
        stamp = f"{configuration}, seed {self.seed}, flows {digest.hexdigest()}\n"
        if not (folder / STAMP).exists() or (folder / STAMP).read_text() != stamp:
            (folder / STAMP).unlink(missing_ok=True)
            keras.utils.set_random_seed(self.seed)
            built = configuration.build(side.trained_devices)
            networks = {part: built[part] for part in parts}
            train(configuration, networks, side.train, np.random.default_rng(self.seed), mutations)
            own = side.devices[: side.trained_devices]
            devices = own if "classifier" in parts else Bundle.load().manifest.devices
            write_flow(folder, networks, devices, configuration.settings)
            (folder / STAMP).write_text(stamp)
        return Bundle.load(folder)


def _unknown(method: str, held: str, bundle: Bundle, new: Rows, known: Rows) -> dict[str, object]:
    row: dict[str, object] = {"method": method, "held out": held, "flows": len(new)}
    for whose, flows in (("held out", new), ("known", known)):
        verdicts = pd.DataFrame(bundle.judge_flows(images(flows))[["mutated", "unknown"]])
        row[f"{whose}: abnormal %"] = 100 * verdicts.any(axis=1).mean()
        row[f"{whose}: unknown %"] = 100 * verdicts["unknown"].mean()
    return row


def _picture(side: Side, seen: Sequence[np.ndarray], bundles: dict[str, Bundle]) -> Figure:
    """The first of the longest test flows, under each mutation and denoised by each method."""
    flow = lengths(side.test).argmax()
    mutated = np.stack([each[flow] for each in seen[1:]])
    rows = {"original": [seen[0][flow]] * len(mutated), "mutated": list(mutated)}
    rows |= {f"denoised:\n{name}": list(each.denoise(mutated)) for name, each in bundles.items()}
    figure = Figure(figsize=(len(mutated), len(rows) + 0.3))
    grid = figure.subplots(len(rows), len(mutated), subplot_kw={"xticks": [], "yticks": []})
    for line, (title, pictures) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(title, fontsize=8)
        for axes, picture in zip(line, pictures, strict=True):
            axes.imshow(np.clip(picture, 0, 1))
    for axes, number in zip(grid[0], MUTATIONS, strict=True):
        axes.set_title(f"({number})", fontsize=9)
    return figure
