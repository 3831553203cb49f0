"""Other ways to judge the same snapshots. The engine, the policy and the switch stay the same."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

from controller.simulation.runner import Judge
from detector.bundle import (
    DOS,
    FLOW_VERDICT,
    RECORDS,
    WINDOW_CLASSES,
    WINDOW_VERDICT,
    Bundle,
)
from detector.engine import Engine, read_flows
from detector.packets import Packets, Rows, is_ip
from detector.verdicts import Snapshots, Verdicts, judge
from models.evaluation.outcome import Detector
from models.windows.training import weights_of

Events = Callable[[Packets], tuple[Rows, NDArray[np.float64]]]
"""The rows that a threshold counts, and their times."""


def each_packet(packets: Packets) -> tuple[Rows, NDArray[np.float64]]:
    ip = packets[is_ip(packets)]
    return ip, ip["time"]


def each_new_flow(packets: Packets) -> tuple[Rows, NDArray[np.float64]]:
    flows = read_flows(packets)
    return flows, flows["started"]


class LastSecond:
    """How many events each host had, as their `src` or `dst`, in the second up to any moment."""

    def __init__(self, rows: Rows, times: NDArray[np.float64], end: str) -> None:
        self._end = end
        self._hosts = np.unique(self._host(rows))
        self._events = np.sort(self._place(rows, times))

    def count(self, rows: Rows, times: NDArray[np.float64]) -> NDArray[np.intp]:
        return self._before(self._place(rows, times))

    def peak(self) -> int:
        return int(self._before(self._events).max(initial=0))

    def _host(self, rows: Rows) -> NDArray[np.uint64]:
        return rows[f"{self._end}_hi"] ^ rows[f"{self._end}_lo"]

    def _place(self, rows: Rows, times: NDArray[np.float64]) -> NDArray[np.complex128]:
        # Complex numbers sort by their real part first, so each host's times stay together.
        return np.searchsorted(self._hosts, self._host(rows)) + 1j * times

    def _before(self, places: NDArray[np.complex128]) -> NDArray[np.intp]:
        upto, since = (np.searchsorted(self._events, at, "right") for at in (places, places - 1j))
        return upto - since


def tuned_thresholds(events: Events, benign: Iterable[Packets]) -> tuple[list[int], Detector]:
    """The lowest thresholds, to a host and from one, that none of the benign captures exceeds."""

    def counters(packets: Packets) -> list[LastSecond]:
        found = events(packets)
        return [LastSecond(*found, end) for end in ("dst", "src")]  # in the order of groupings

    peaks = [[counter.peak() for counter in counters(packets)] for packets in benign]
    most = np.max(peaks, axis=0)

    def detector(packets: Packets) -> Judge:
        to_host, from_host = counters(packets)

        def by_threshold(due: Snapshots, engine: Engine) -> Verdicts:
            windows, grouping = due.windows, due.windows["grouping"]
            records, _ = engine.records(windows["serials"])
            counts = [each.count(records[:, -1], windows["time"]) for each in (to_host, from_host)]
            # A window by port has no one host, so a threshold has nothing to say of it.
            over = np.choose(grouping, [*(np.array(counts) > most[:, None]), False])
            verdicts = np.zeros(len(windows), WINDOW_VERDICT)
            verdicts["classes"] = np.eye(len(WINDOW_CLASSES))[over * DOS]
            verdicts["records"] = records["started"] > windows["time"][:, None] - 1
            return Verdicts(verdicts, np.zeros(len(due.heads), FLOW_VERDICT))

        return by_threshold

    return most.tolist(), detector


def boosted_trees(examples: Rows, bundle: Bundle, seed: int) -> Detector:
    """Trees give the verdict on each window; the network still says which records are to blame."""
    trees = HistGradientBoostingClassifier(max_iter=100, early_stopping=False, random_state=seed)
    weights = weights_of(examples["label"])
    trees.set_params(l2_regularization=1.0, max_leaf_nodes=63)
    parts = np.array_split(examples, 1 + len(examples) // 4096)  # as floats they are large
    trees.fit(np.vstack([_summaries(part) for part in parts]), examples["label"], weights)

    def by_trees(due: Snapshots, _: Engine) -> Verdicts:
        verdicts = judge(bundle, *due.inputs())
        if len(due.windows):
            classes = verdicts.windows["classes"]
            classes[:] = 0
            classes[:, trees.classes_] = trees.predict_proba(_summaries(due.windows))
        return verdicts

    return lambda _: by_trees


def without_denoiser(bundle: Bundle) -> Detector:
    def by_windows_alone(due: Snapshots, _: Engine) -> Verdicts:
        windows = bundle.judge_windows(due.windows["image"], due.windows["context"])
        return Verdicts(windows, np.zeros(len(due.heads), FLOW_VERDICT))

    return lambda _: by_windows_alone


def _summaries(windows: Rows) -> NDArray[Any]:
    """Each feature's mean, deviation, maximum, recent mean and last value in a window."""
    records = windows["image"].transpose(0, 3, 1, 2).reshape(len(windows), RECORDS, -1)
    records = np.concatenate([records, windows["context"]], axis=2, dtype=np.float32)
    present = np.maximum(np.count_nonzero(records[:, :, :1], axis=1), 1)
    means = records.sum(1) / present
    deviations = np.sqrt(np.maximum((records**2).sum(1) / present - means**2, 0))
    recent = records[:, -8:].mean(1)
    return np.hstack([means, deviations, records.max(1), recent, records[:, -1], present])
