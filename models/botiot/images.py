"""Windows as 16×16×3 images, scaled by what the training windows hold."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from detector.files import whole_file
from models.botiot.protocols import Indices, Values, Windows

READ_AT_ONCE = 4096  # windows
SAMPLES = 6  # pictured for each class
NPZ_VERSION = 1


def batches(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def as_images(levels: Values) -> Values:
    """(..., 48, 16) to (..., 16, 16, 3): pixel [row, f, c] is feature f of record 16c + row."""
    return np.moveaxis(levels.reshape(*levels.shape[:-2], 3, 16, 16), -3, -1)


@dataclass(frozen=True, slots=True)
class Images:
    """Each feature on 256 levels: from its minimum to its maximum as in the paper, or by rank.

    A few long benign flows set the maxima, so the paper's scale leaves most flood pixels black.
    """

    windows: Windows
    by_rank: bool
    curves: list[tuple[Values, NDArray[np.float64]]]  # for each feature: values, and their levels

    @classmethod
    def fit(cls, windows: Windows, training: Indices, by_rank: bool = False) -> "Images":
        if by_rank:
            sample = windows.read(training[:: math.ceil(len(training) / READ_AT_ONCE)])
            return cls(windows, True, [_ranks(feature) for feature in sample.T])
        extremes = []
        for batch in batches(training, READ_AT_ONCE):
            values = windows.read(batch)
            extremes += [values.min(axis=(0, 1)), values.max(axis=(0, 1))]
        ranges = [np.unique([min(seen), max(seen)]) for seen in np.transpose(extremes)]
        return cls(windows, False, [(ends, np.linspace(0, 1, len(ends))) for ends in ranges])

    def levels(self, indices: Indices) -> Values:
        """(*indices.shape, 48, 16) in 0..1."""
        values = self.windows.read(indices)
        for feature, curve in enumerate(self.curves):
            values[..., feature] = np.interp(values[..., feature], *curve)
        return np.round(values * 255) / np.float32(255)

    def __getitem__(self, indices: Indices) -> Values:
        return as_images(self.levels(indices))


def _ranks(values: Values) -> tuple[Values, NDArray[np.float64]]:
    """The mean of rank, which spreads the common values, and logarithm, which spreads the rare."""
    knots, counts = np.unique(np.quantile(values, np.linspace(0, 1, 256)), return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    logarithms = np.log1p(knots - knots[0])
    return knots, (ranks + logarithms / (logarithms[-1] or 1)) / 2


def save_npz(images: Images, path: Path) -> None:
    """Every image with its label and part, for researchers with a network of their own."""
    windows = images.windows
    pixels = np.empty((len(windows.labels), 16, 16, 3), np.uint8)
    for batch in batches(np.arange(len(pixels)), READ_AT_ONCE):
        pixels[batch] = np.round(images[batch] * 255)
    with whole_file(path) as file:
        np.savez(
            file,
            version=NPZ_VERSION,
            images=pixels,
            labels=windows.labels,
            classes=windows.classes,
            parts=windows.parts,
        )


def samples(images: Images) -> Figure:
    """A row of images for each class, spread evenly over its time."""
    windows = images.windows
    figure = Figure(figsize=(1.2 * SAMPLES, 1.3 * len(windows.classes)))
    for label, row in enumerate(figure.subplots(len(windows.classes), SAMPLES)):
        members = np.flatnonzero(windows.labels == label)
        chosen = members[np.linspace(0, len(members) - 1, SAMPLES).astype(int)]
        for axes, image in zip(row, images[chosen], strict=True):
            axes.imshow(image, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(windows.classes[label])
    return figure
