"""The compact CNN-LSTM: convolutions along a window's records, then an LSTM over them."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from detector.bundle import CONTEXT_SHAPE, RECORDS, WINDOW_SHAPE

FEATURES = WINDOW_SHAPE[1]
MEMORY = 32
STRIDE = 4
"""Records for each step of the LSTM, which is what costs time."""


def compact_cnn_lstm(
    classes: int,
    *,
    levels: Mapping[int, int] | None = None,
    blame: bool = False,
    context: bool = False,
    width: int = 32,
) -> Any:
    """A model from (16, 16, 3) images to class probabilities.

    `levels` gives the features that are categories, with how many each has. With `blame`, a second
    output gives each of the 48 records its probability of belonging to the attack. With `context`,
    a second input gives more features of each record.
    """
    # A convolution is written as a dense layer on one row for each place. ONNX Runtime then fuses
    # product, bias and activation, and takes half the time.
    image = keras.Input(WINDOW_SHAPE, name="image")
    rows = ops.reshape(layers.Permute((3, 1, 2))(image), (-1, FEATURES))
    inputs, rows = image, _with_steps(rows, levels or {})
    if context:
        inputs = [image, keras.Input(CONTEXT_SHAPE, name="context")]
        rows = ops.concatenate([rows, ops.reshape(inputs[1] * 2, (-1, CONTEXT_SHAPE[1]))], axis=1)
    rows = layers.Dense(width, activation="relu")(rows)
    rows = layers.Dense(width, activation="relu")(rows)  # with the last, two convolutions of size 1
    start = keras.initializers.VarianceScaling(distribution="uniform")  # Glorot's, for this kernel
    runs = layers.Dense(width, "relu", kernel_initializer=start)(
        ops.reshape(rows, (-1, STRIDE * width))
    )
    story = layers.LSTM(min(width, MEMORY))(ops.reshape(runs, (-1, RECORDS // STRIDE, width)))
    seen = ops.reshape(rows, (-1, RECORDS, width))
    summary = [story, layers.GlobalAveragePooling1D()(seen), layers.GlobalMaxPooling1D()(seen)]
    summary = layers.Dropout(0.1)(layers.Concatenate()(summary))
    summary = layers.Dense(2 * width, activation="relu")(summary)
    verdict = layers.Dense(classes, activation="softmax", name="classes")(summary)
    if not blame:
        return keras.Model(inputs, verdict)
    whole = ops.tile(layers.Dense(width // 2)(summary), (1, RECORDS))
    each = layers.Dense(width // 2)(rows) + ops.reshape(whole, (-1, width // 2))
    each = ops.reshape(layers.Dense(1)(layers.ReLU()(each)), (-1, RECORDS))
    return keras.Model(inputs, [verdict, layers.Activation("sigmoid", name="records")(each)])


def _with_steps(rows: Any, levels: Mapping[int, int]) -> Any:
    """The features from -2 to 2, and for each level of a category, whether it is reached."""
    steps = [(feature, level) for feature, count in levels.items() for level in range(1, count)]
    if not steps:
        return rows * 4 - 2
    columns = FEATURES + len(steps)
    slopes, offsets = np.eye(FEATURES, columns, dtype="f4"), np.full(columns, -0.5, "f4")
    for column, (feature, level) in enumerate(steps, FEATURES):
        slopes[feature, column], offsets[column] = 2 * (levels[feature] - 1), 1 - 2 * level
    fixed = layers.Dense(columns, trainable=False)
    spread = ops.clip(ops.reshape(fixed(rows), (-1, RECORDS * columns)), -0.5, 0.5)
    fixed.set_weights([slopes, offsets])
    scales = np.tile(np.where(np.arange(columns) < FEATURES, 4, 1.5), RECORDS).astype("f4")
    return ops.reshape(spread * scales, (-1, columns))
