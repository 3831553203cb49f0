"""A training run's whole state in one file, so that a stopped run goes on where it was."""

from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray

from detector.errors import InputError
from detector.files import whole_file

VERSION = 1


def save(path: Path, model: keras.Model, history: list[NDArray[np.int64]]) -> None:
    state = [variable.numpy() for variable in model.variables + model.optimizer.variables]
    with whole_file(path) as file:
        np.savez(file, *state, version=VERSION, history=history)


def restore(path: Path, model: keras.Model) -> list[NDArray[np.int64]]:
    """Loads weights and optimiser into a compiled model. Returns one entry per finished epoch."""
    model.optimizer.build(model.trainable_variables)
    if not path.exists():
        return []
    with np.load(path) as stored:
        if stored["version"] != VERSION:
            raise InputError(f"{path}: written by another version; delete it to train afresh")
        for index, variable in enumerate(model.variables + model.optimizer.variables):
            variable.assign(stored[f"arr_{index}"])
        return list(stored["history"])
