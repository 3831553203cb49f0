"""Export trained networks, and time them side by side in the runtime that serves bundles."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from models.botiot.timeline import FEATURES
from models.botiot.training import BATCH, Trial
from models.export import to_onnx

ROUNDS = 5
ROUND_S = 0.3


def export(trial: Trial, file: Path) -> Path:
    """The network as ONNX, and beside it the points that its features' scales pass through."""
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(to_onnx(trial.model, ["classes"]))
    points = [
        (feature, value, level)
        for feature, curve in zip(FEATURES, trial.images.curves, strict=True)
        for value, level in zip(*curve, strict=True)
    ]
    scale = pd.DataFrame(points, columns=["feature", "value", "level"])
    scale.to_csv(file.with_suffix(".csv"), index=False)
    return file


def serving_speed(trials: Mapping[str, Trial], folder: Path) -> pd.DataFrame:
    """The best of several rounds, taken in turn, on one thread and by its own CPU time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    sessions = {
        network: onnxruntime.InferenceSession(export(trial, folder / f"{network}.onnx"), options)
        for network, trial in trials.items()
    }
    rates = dict.fromkeys(trials, 0.0)
    for _ in range(ROUNDS):
        for network, session in sessions.items():
            trial = trials[network]
            batch = np.resize(trial.scored, BATCH).reshape(-1, *trial.scored.shape[1:])
            feed = {session.get_inputs()[0].name: np.ascontiguousarray(trial.images[batch])}
            calls, started = 0, time.thread_time()
            while (spent_s := time.thread_time() - started) < ROUND_S:
                session.run(None, feed)
                calls += 1
            rates[network] = max(rates[network], calls * BATCH / spent_s)
    return pd.DataFrame(
        {
            "network": network,
            "parameters": trials[network].model.count_params(),
            "images a second": round(rate),
            "times the slowest": round(rate / min(rates.values()), 1),
        }
        for network, rate in rates.items()
    )
