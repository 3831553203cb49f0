"""Choose the captures and the detectors, and measure each pair."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
from rich.progress import Progress

from controller.respond.settings import PolicySettings
from detector.bundle import Bundle
from detector.mutations import MUTATIONS
from models.evaluation import baselines
from models.evaluation.outcome import Detector, measure, mutated, tagged_packets
from models.labels import Labelled
from models.windows.training import FRESH, gather

OURS: dict[str, Detector] = {"Floodwall": lambda _: None}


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
    rows: Iterable[Labelled],
    bundle: Bundle,
    detectors: Mapping[str, Detector],
    mutations: bool,
    seed: int,
    settings: PolicySettings | None = None,
) -> pd.DataFrame:
    """One row for each capture, mutation (0 for none) and detector."""
    found = []
    for row in rows:
        recorded = tagged_packets(row)
        for number in (0, *MUTATIONS) if mutations else (0,):
            packets = mutated(recorded, number, seed)
            for name, detector in detectors.items():
                outcome = measure(row.label, packets, bundle, detector, settings)
                which = {"file": row.file, "lab": row.lab, "mutation": number, "detector": name}
                found.append(which | asdict(outcome))
    return pd.DataFrame(found).astype({"first_rule_s": np.float64})
