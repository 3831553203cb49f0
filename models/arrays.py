"""Labelled captures as one NPZ of images, for researchers with a model of their own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from detector.bundle import WINDOW_CLASSES, Bundle
from detector.packets import join
from models.flows import dataset
from models.labels import Labelled
from models.windows import examples

VERSION = 2


def write_arrays(
    captures: Sequence[Labelled], out: Path, distortions: int = 0, seed: int = 0
) -> tuple[int, int]:
    """Write the arrays that docs/bundles.md lists. Returns the numbers of flows and windows."""
    rng, bundle = np.random.default_rng(seed), Bundle.load()
    devices = dataset.device_names(captures)
    flows = dataset.read_examples(captures, devices, rng)
    parts = []
    for capture in track(captures, "Windows", console=Console(stderr=True)):
        rounds = distortions if capture.split == "train" else 0
        found = examples.capture_examples(examples.read_pieces(capture, rng), rounds, rng, bundle)
        parts.append(join([np.zeros(0, examples.EXAMPLE), *(part for _, part in found)]))
    windows, window_files = join(parts), np.repeat(range(len(parts)), list(map(len, parts)))
    splits = np.array([capture.split for capture in captures])
    arrays: dict[str, Any] = {
        "version": VERSION,
        "classes": WINDOW_CLASSES,
        "devices": np.array(devices, str),
        "files": [capture.file for capture in captures],
        "labs": [capture.lab for capture in captures],
        "flow_images": dataset.images(flows),
        "flow_classes": flows["attack"],
        "flow_devices": flows["device"],
        "flow_files": flows["file"],
        "flow_splits": splits[flows["file"]],
        "window_images": windows["image"],
        "window_context": windows["context"],
        "window_classes": windows["label"],
        "window_records": windows["blamed"],
        "window_files": window_files,
        "window_splits": splits[window_files],
    }
    with out.open("wb") as file:
        np.savez_compressed(file, **arrays)
    return len(flows), len(windows)
