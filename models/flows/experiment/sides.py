"""The paper's two experiments: normal traffic by device, and attacks by class."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detector.bundle import BENIGN, CLASSES
from detector.errors import InputError
from detector.packets import Rows
from models.flows import augment
from models.flows.dataset import (
    LONG,
    NO_DEVICE,
    at_most,
    device_names,
    lengths,
    read_examples,
)
from models.labels import read_labels

NORMAL_FLOWS, ATTACK_FLOWS = 10_320, 3_308  # the paper's training sets
TEST_FLOWS_PER_ATTACK = 350
QUICK_FILES, QUICK_FLOWS = 4, 150  # of each split and label; of each set


@dataclass(frozen=True, slots=True)
class Side:
    name: str
    target: str  # the field of an example, and the classifier's output, that is asked for
    devices: list[str]  # those of training first; the rest occur only in `test`
    trained_devices: int
    train: Rows
    test: Rows

    def truth(self) -> NDArray[np.str_]:
        return np.array(self.devices if self.target == "device" else CLASSES)[
            self.test[self.target]
        ]

    def mutated(self, number: int, seed: int) -> Rows:
        """The test flows under a mutation, the same for every method; 0 leaves them clean."""
        rng = np.random.default_rng([seed, number])
        return augment.mutated(self.test, np.full(len(self.test), number), rng)


def read_sides(data: Path, quick: bool, seed: int) -> tuple[Side, Side]:
    rng = np.random.default_rng(seed)
    captures = [row for row in read_labels(data) if row.label != "benign" or device_names([row])]
    if quick:
        groups = {(row.split, row.label) for row in captures}
        alike = [
            [row for row in captures if (row.split, row.label) == key] for key in sorted(groups)
        ]
        captures = [row for rows in alike for row in rows[:: -(-len(rows) // QUICK_FILES)]]
    train, test = ([row for row in captures if row.split == split] for split in ("train", "test"))
    trained = device_names(train)
    devices = list(dict.fromkeys(trained + device_names(test)))
    learnt, tested = read_examples(train, devices, rng), read_examples(test, devices, rng)

    attacks = tested[tested["attack"] != BENIGN]
    sets = {
        "devices' flows in train": at_most(
            NORMAL_FLOWS, learnt[learnt["device"] != NO_DEVICE], rng
        ),
        "devices' long flows in test": tested[
            (tested["device"] != NO_DEVICE) & (lengths(tested) >= LONG)
        ],
        "attacks in train": _evenly(
            learnt[learnt["attack"] != BENIGN], "attack", ATTACK_FLOWS, rng
        ),
        "attacks in test": _evenly(
            attacks, "file", TEST_FLOWS_PER_ATTACK * len(np.unique(attacks["file"])), rng
        ),
    }
    for name, flows in sets.items():
        if len(flows) < 4:
            raise InputError(f"{data} has too few {name}: the experiment needs at least four")
    a, b, c, d = (at_most(QUICK_FLOWS, flows, rng) if quick else flows for flows in sets.values())
    return (
        Side("normal", "device", devices, len(trained), a, b),
        Side("attack", "attack", devices, len(trained), c, d),
    )


def _evenly(examples: Rows, field: str, total: int, rng: np.random.Generator) -> Rows:
    """Up to an equal part of `total` for each value of `field`."""
    values = np.unique(examples[field])
    shares = np.diff(np.linspace(0, total, len(values) + 1).round()).astype(int)
    parts = [
        at_most(share, examples[examples[field] == value], rng)
        for value, share in zip(values, shares, strict=True)
    ]
    return np.concatenate([examples[:0], *parts])
