"""Images a second of several networks, side by side in the runtime that serves bundles."""

import time
from collections.abc import Mapping

import numpy as np
import onnxruntime
import pandas as pd

from models.botiot.training import BATCH, Trial
from models.export import to_onnx

ROUNDS = 5
ROUND_S = 0.3


def serving_speed(trials: Mapping[str, Trial]) -> pd.DataFrame:
    """The best of several rounds, taken in turn, on one thread and by its own CPU time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    sessions = {
        network: onnxruntime.InferenceSession(to_onnx(trial.model, ["classes"]), options)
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
