"""Choose the captures and the detectors, and measure each pair."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from rich.progress import Progress

from controller.respond.settings import PolicySettings
from detector.bundle import DOS, SCAN, Bundle
from detector.mutations import MUTATIONS
from detector.packets import Packets
from models.evaluation import baselines
from models.evaluation.outcome import Detector, measure, mutated, tagged_packets
from models.labels import Labelled
from models.windows.examples import draw_scene
from models.windows.training import FRESH, gather
from models.windows.truth import class_of, is_password_guessing

OURS: dict[str, Detector] = {"Floodwall": lambda _: None}
SCENE = "scene"
"""The label of an honest scene."""


class Subject(NamedTuple):
    file: str
    lab: str
    label: str
    packets: Packets
    hostile: bool = False  # a flood or scan that must get a rule, harm or not
    guessing: bool = False  # of passwords, which no header shows


def captures(rows: Iterable[Labelled]) -> Iterator[Subject]:
    for row in rows:
        packets = tagged_packets(row)
        hostile = class_of(row, packets) in (DOS, SCAN)
        yield Subject(row.file, row.lab, row.label, packets, hostile, is_password_guessing(row))


def honest_scenes(count: int, seed: int) -> Iterator[Subject]:
    """Scenes of the kinds that training draws, from a stream of random numbers of their own."""
    rng = np.random.default_rng([seed, *SCENE.encode()])
    for number in range(count):
        name, packets = draw_scene(rng, attack=False)
        packets["tag"] = 0
        yield Subject(f"{name} {number}", "", SCENE, packets)


def rivals(
    tuning: Sequence[Labelled], bundle: Bundle, seed: int, effort: float, progress: Progress
) -> dict[str, Detector]:
    """The baselines, each fitted to the tuning captures."""
    detectors = {"Without the denoiser": baselines.without_denoiser(bundle)}
    examples, _ = gather(tuning, FRESH.scaled(effort), bundle, seed, progress)
    detectors["Boosted trees"] = baselines.boosted_trees(examples, bundle, seed)
    for unit, events in (
        ("packets", baselines.each_packet),
        ("new flows", baselines.each_new_flow),
    ):
        benign = (tagged_packets(row) for row in tuning if row.label == "benign")
        (to_host, from_host), detector = baselines.tuned_thresholds(events, benign)
        detectors[f"Threshold on {unit}/s ({to_host:,} to, {from_host:,} from)"] = detector
    return detectors


def outcomes(
    subjects: Iterable[Subject],
    bundle: Bundle,
    detectors: Mapping[str, Detector],
    mutations: bool,
    seed: int,
    settings: PolicySettings | None = None,
) -> pd.DataFrame:
    """One row for each subject, mutation (0 for none) and detector."""
    found = []
    for file, lab, label, recorded, hostile, guessing in subjects:
        for number in (0, *MUTATIONS) if mutations and label != SCENE else (0,):
            packets = mutated(recorded, number, seed)
            for name, detector in detectors.items():
                outcome = measure(label, packets, bundle, detector, settings)
                which = {"file": file, "lab": lab, "mutation": number, "detector": name}
                found.append(which | asdict(outcome) | {"hostile": hostile, "guessing": guessing})
    return pd.DataFrame(found).astype({"first_rule_s": np.float64})
