"""The compact CNN-LSTM: convolutions along a window's records, then an LSTM over them."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from detector.bundle import RECORDS, WINDOW_SHAPE

FEATURES = WINDOW_SHAPE[1]
MEMORY = 32
STRIDE = 4
"""Records for each step of the LSTM, which is what costs time."""


def compact_cnn_lstm(
    classes: int,
    *,
    levels: Mapping[int, int] | None = None,
    blame: bool = False,
    width: int = 32,
    dropout: float = 0.1,
) -> Any:
    """A model from (16, 16, 3) images to class probabilities.

    `levels` gives the features that are categories, with how many each has. With `blame`, a second
    output gives each of the 48 records its probability of belonging to the attack.
    """
    image = keras.Input(WINDOW_SHAPE, name="image")
    records = layers.Reshape((RECORDS, FEATURES))(layers.Permute((3, 1, 2))(image))
    seen = layers.Dense(width, activation="relu")(_with_steps(records, levels or {}))
    seen = layers.Dense(width, activation="relu")(seen)  # with the last, two convolutions of size 1
    runs = layers.Conv1D(width, STRIDE, strides=STRIDE, activation="relu")(seen)
    story = layers.LSTM(min(width, MEMORY))(runs)
    summary = [story, layers.GlobalAveragePooling1D()(seen), layers.GlobalMaxPooling1D()(seen)]
    summary = layers.Dropout(dropout)(layers.Concatenate()(summary))
    summary = layers.Dense(2 * width, activation="relu")(summary)
    verdict = layers.Dense(classes, activation="softmax", name="classes")(summary)
    if not blame:
        return keras.Model(image, verdict)
    context = layers.Reshape((1, width // 2))(layers.Dense(width // 2)(summary))
    each = layers.Dense(1)(layers.ReLU()(layers.Dense(width // 2)(seen) + context))
    blamed = layers.Activation("sigmoid", name="records")(layers.Reshape((RECORDS,))(each))
    return keras.Model(image, [verdict, blamed])


def _with_steps(records: Any, levels: Mapping[int, int]) -> Any:
    """The features from -2 to 2, and for each level of a category, whether it is reached."""
    steps = [(feature, level) for feature, count in levels.items() for level in range(1, count)]
    slopes = np.zeros((FEATURES, FEATURES + len(steps)), np.float32)
    offsets = np.full(FEATURES + len(steps), -2, np.float32)
    slopes[:, :FEATURES] = 4 * np.eye(FEATURES)
    for column, (feature, level) in enumerate(steps, FEATURES):
        slopes[feature, column], offsets[column] = 8 * (levels[feature] - 1), 4 - 8 * level
    if not steps:
        return records * 4 - 2
    fixed = layers.Dense(len(offsets), trainable=False)
    spread = fixed(records)
    fixed.set_weights([slopes / 4, offsets / 4])
    return ops.clip(spread, -0.5, 0.5) * np.where(
        np.arange(len(offsets)) < FEATURES, 4, 1.5
    ).astype("f4")
