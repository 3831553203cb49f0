"""The compact CNN-LSTM: convolutions along a window's records, then an LSTM over them."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import layers, ops

from detector.bundle import RECORDS, WINDOW_SHAPE

FEATURES = WINDOW_SHAPE[1]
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
    inputs = records * 4 - 2
    seen = layers.Dense(width)(inputs)
    for feature, count in (levels or {}).items():
        level = ops.cast(records[:, :, feature] * (count - 1) + 0.5, "int32")
        seen = seen + layers.Embedding(count, width, embeddings_initializer="lecun_normal")(level)
    seen = layers.Conv1D(width, 1, activation="relu")(layers.ReLU()(seen))
    runs = layers.Conv1D(width, STRIDE, strides=STRIDE, activation="relu")(seen)
    story = layers.LSTM(width)(runs)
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
