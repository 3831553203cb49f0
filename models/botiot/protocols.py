"""The two ways of cutting a timeline into labelled windows: the paper's, and a fair one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detector.errors import InputError
from detector.files import create
from models.botiot.timeline import FEATURES, Timeline, groups

WINDOW = 48  # records
SEQUENCE = 4  # successive windows that a backbone's LSTM runs over
SEQ = FEATURES.index("seq")

PAPER_CLASSES = ("DDoS", "DoS", "Others")
PAPER_LIMITS = (100_340, 85_943, 38_149)  # images by class, as in the paper
FAIR_CLASSES = ("DDoS", "DoS", "scan", "benign")
FAIR_LIMIT = 50_000  # windows of each class

Values = NDArray[np.float32]  # (..., WINDOW, 16), unscaled, oldest record first
Indices = NDArray[np.intp]
Piece = tuple[Values, NDArray[np.integer], NDArray[np.integer]]  # values, labels, parts


class Part(IntEnum):
    TRAINING = 0
    TUNING = 1  # trained on as well, unless designs are being compared
    HELD_OUT = 2


@dataclass(frozen=True, slots=True)
class Windows:
    """A protocol's windows. Their values stay on disk."""

    name: str
    classes: tuple[str, ...]
    path: Path
    rows: Indices  # where in the file each window is
    labels: NDArray[np.int64]
    parts: NDArray[np.int64]

    def read(self, indices: Indices) -> Values:
        values = np.empty((indices.size, WINDOW, len(FEATURES)), np.float32)
        with self.path.open("rb", buffering=0) as file:
            for window, row in zip(values, self.rows[indices].ravel().tolist(), strict=True):
                file.seek(row * window.nbytes)
                file.readinto(window.data)
        return values.reshape(*indices.shape, WINDOW, len(FEATURES))

    def split(self, tuning: bool = False) -> tuple[Indices, Indices]:
        """The windows to train on and those to score."""
        scored = Part.TUNING if tuning else Part.HELD_OUT
        return np.flatnonzero(self.parts < scored), np.flatnonzero(self.parts == scored)


def paper_protocol(timeline: Timeline, scratch: Path) -> Windows:
    """Records sorted by true class, then packed. Every fifth sequence of a class is held out."""
    return _store("paper", PAPER_CLASSES, _by_class(timeline), scratch)


def fair_protocol(timeline: Timeline, scratch: Path) -> Windows:
    """Each record with the 47 before it to the same destination. A run's last fifth is held out."""
    return _store("fair", FAIR_CLASSES, _by_destination(timeline), scratch)


def _by_class(timeline: Timeline) -> Iterator[Piece]:
    length = SEQUENCE * WINDOW
    turns = np.array([Part.TUNING, Part.TRAINING, Part.HELD_OUT, Part.TRAINING, Part.TRAINING])
    sizes = _class_sizes(timeline, PAPER_CLASSES) // length
    waiting = [np.empty((0, len(FEATURES)), np.float32) for _ in PAPER_CLASSES]
    packed, kept = Counter[int](), Counter[int]()
    for records in timeline:
        for label, rows in groups(_labels(records["category"], PAPER_CLASSES)):
            values = np.concatenate([waiting[label], records["features"][rows]])
            whole = len(values) // length
            waiting[label] = values[whole * length :].copy()
            sequences = values[: whole * length].reshape(whole, length, len(FEATURES))
            ranks = _count_on(packed, label, whole)
            chosen = sequences[_evenly(ranks, sizes[label], PAPER_LIMITS[label] // SEQUENCE)]
            parts = turns[_count_on(kept, label, len(chosen)) % len(turns)].repeat(SEQUENCE)
            yield chosen, np.full(len(parts), label), parts


def _by_destination(timeline: Timeline) -> Iterator[Piece]:
    sizes = _class_sizes(timeline, FAIR_CLASSES)
    run_sizes = timeline.sizes.droplevel("category").to_dict()
    in_run = Counter[int]()
    entry = np.dtype([("source", "u8"), ("part", "u1"), ("features", "f4", len(FEATURES))])
    histories: dict[int, NDArray[np.void]] = {}
    for records in timeline:
        labels = _labels(records["category"], FAIR_CLASSES)
        entries, chosen = np.empty(len(records), entry), np.empty(len(records), bool)
        entries["source"], entries["features"] = records["source"], records["features"]
        for run, rows in groups(records["run"]):
            ranks = _count_on(in_run, run, len(rows))
            entries["part"][rows] = np.digitize(ranks / run_sizes[run], (0.6, 0.8))
            chosen[rows] = _evenly(ranks, sizes[labels[rows]], FAIR_LIMIT)
        for destination, rows in groups(records["destination"]):
            before = histories.get(destination, entries[:0])
            seen = np.concatenate([np.zeros(WINDOW - len(before), entry), before, entries[rows]])
            # `seq` leaks the label. Its place goes to "same source as the record before".
            sources = seen["source"][WINDOW - 1 :]
            seen["features"][WINDOW:, SEQ] = sources[1:] == sources[:-1]
            histories[destination] = seen[-min(WINDOW, len(before) + len(rows)) :].copy()
            newest = np.flatnonzero(chosen[rows])
            windows = seen[newest[:, None] + np.arange(1, WINDOW + 1)]
            parts = windows["part"][:, -1]
            # Training must not see a held-out record, even as another record's history.
            windows["features"][windows["part"] > parts[:, None]] = 0
            yield windows["features"], labels[rows][newest], parts


def _store(name: str, classes: tuple[str, ...], pieces: Iterable[Piece], scratch: Path) -> Windows:
    path = scratch / f"{name}.windows"
    labels, parts = [], []
    with create(path) as file:
        for values, piece_labels, piece_parts in pieces:
            file.write(values.tobytes())
            labels += piece_labels.tolist()
            parts += piece_parts.tolist()
    scored = set(zip(labels, parts, strict=True))
    for label, class_name in enumerate(classes):
        if any((label, part) not in scored for part in Part):
            raise InputError(
                f"too few {class_name} records to train and test under the {name} protocol: "
                "give more of the data set's files"
            )
    rows = np.argsort(labels, kind="stable")
    return Windows(name, classes, path, rows, np.array(labels)[rows], np.array(parts)[rows])


def _labels(categories: NDArray[np.integer], classes: tuple[str, ...]) -> NDArray[np.integer]:
    # Both protocols list their classes in the order of CATEGORIES; the paper's merges the last two.
    return np.minimum(categories, len(classes) - 1)


def _class_sizes(timeline: Timeline, classes: tuple[str, ...]) -> NDArray[np.int64]:
    labels = _labels(timeline.sizes.index.get_level_values("category").to_numpy(), classes)
    return np.bincount(labels, timeline.sizes, len(classes)).astype(np.int64)


def _count_on(counter: Counter[int], key: int, more: int) -> NDArray[np.int64]:
    """The ranks of the next `more` items under a key."""
    counter[key] += more
    return np.arange(counter[key] - more, counter[key])


def _evenly(ranks: NDArray[np.int64], total: NDArray[np.int64], limit: int) -> NDArray[np.bool_]:
    """Which ranks to keep so that `limit` of `total` remain, evenly spread and in their order."""
    return (ranks + 1) * limit // total > ranks * limit // total
