"""How the compact network's training images vary from epoch to epoch, so that few go far."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from models.botiot.images import Images, as_images
from models.botiot.protocols import FAIR_CLASSES, SEQ, Indices, Values

NOISE = 0.02  # of a feature's range
REPLACED_SHARE = 0.5
BYSTANDER_SHARE = 0.25
SCAN, BENIGN = FAIR_CLASSES.index("scan"), FAIR_CLASSES.index("benign")

Lesson = tuple[Values, NDArray[np.int64]]  # images and labels
# From the images, all the training indices (ascending) and those of one batch.
Variation = Callable[[Images, Indices, Indices, np.random.Generator], Lesson]


def shifted(images: Images, training: Indices, batch: Indices, rng: np.random.Generator) -> Lesson:
    """Starts each image or sequence at a random record, and runs on into its class's next one."""
    labels = images.windows.labels
    units, own = training.reshape(len(training), -1), batch.reshape(len(batch), -1)
    following = units[np.searchsorted(units[:, 0], own[:, 0] + 1) % len(units)]
    following = np.where(labels[following] == labels[own], following, own)
    both = images.levels(np.hstack([own, following])).reshape(len(batch), -1, 16)
    length = both.shape[1] // 2
    records = rng.integers(length, size=(len(batch), 1)) + np.arange(length)
    levels = both[np.arange(len(batch))[:, None], records].reshape(*batch.shape, -1, 16)
    return as_images(levels + NOISE * rng.standard_normal(levels.shape, np.float32)), labels[batch]


def recombined(
    images: Images, training: Indices, batch: Indices, rng: np.random.Generator
) -> Lesson:
    """Joins parts of windows in two ways whose label is known."""
    every = images.windows.labels
    levels, labels = images.levels(batch), every[batch]
    # A flood's record stays one among any others, and its window's sources say which kind.
    floods = np.flatnonzero((labels < SCAN) & (rng.random(len(batch)) < REPLACED_SHARE))
    sources = levels[floods, :, SEQ]
    levels[floods, :-1] = levels[rng.integers(len(batch), size=len(floods)), :-1]
    levels[floods, :, SEQ] = sources
    # A benign record stays benign, whatever came before it.
    chosen = rng.random(len(batch)) < BYSTANDER_SHARE
    bystanders = rng.choice(training[every[training] == BENIGN], chosen.sum())
    levels[chosen, -1] = images.levels(bystanders)[:, -1]
    return as_images(levels), np.where(chosen, BENIGN, labels)
