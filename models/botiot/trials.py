"""The configurations that the experiment compares: the paper's three, and our compact network."""

import math

import keras

from models.botiot.backbones import backbone_lstm, over_sequences
from models.botiot.images import Images
from models.botiot.protocols import SEQUENCE, Windows
from models.botiot.timeline import FEATURES
from models.botiot.training import BATCH, Trial
from models.botiot.variation import recombined, shifted
from models.windows.network import compact_cnn_lstm

PAPER_LEARNING_RATE = 1e-4
COMPACT_LEARNING_RATE = 5e-3
# A verdict on a single record turns on its exact counts, so each level gets its own embedding.
EXACT_LEVELS = {FEATURES.index("pkts"): 256, FEATURES.index("bytes"): 256}


def backbone_trial(
    name: str, windows: Windows, tuning: bool, epochs: int, imagenet: bool, bfloat16: bool
) -> Trial:
    training, scored = windows.split(tuning)
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy("mixed_bfloat16" if bfloat16 else "float32")
    try:
        model = backbone_lstm(name, len(windows.classes), SEQUENCE, imagenet)
    finally:
        keras.config.set_dtype_policy("float32")
    model.compile(keras.optimizers.Adam(PAPER_LEARNING_RATE), jit_compile=False)
    images = Images.fit(windows, training)
    training, scored = training.reshape(-1, SEQUENCE), scored.reshape(-1, SEQUENCE)
    return Trial(model, images, training, scored, epochs)


def compact_trial(
    windows: Windows, tuning: bool, steps: int, seed: int, in_sequence: bool
) -> Trial:
    """Trains for at least `steps` batches, in whole epochs, whatever the number of images.

    `in_sequence` puts the compact network in a backbone's place, before the paper's LSTM.
    """
    training, scored = windows.split(tuning)
    images = Images.fit(windows, training, by_rank=True)
    per_epoch = max(len(training) // BATCH, 1)
    epochs = math.ceil(steps / per_epoch)
    keras.utils.set_random_seed(seed)
    fair = windows.name == "fair"
    model = compact_cnn_lstm(len(windows.classes), levels=EXACT_LEVELS if fair else None)
    model.name = "compact"
    if in_sequence:
        extractor = keras.Model(model.input, model.get_layer("classes").input, name="compact")
        model = over_sequences(extractor, len(windows.classes), SEQUENCE)
        training, scored = training.reshape(-1, SEQUENCE), scored.reshape(-1, SEQUENCE)
    schedule = keras.optimizers.schedules.CosineDecay(COMPACT_LEARNING_RATE, epochs * per_epoch)
    model.compile(keras.optimizers.Adam(schedule), jit_compile=False)
    return Trial(model, images, training, scored, epochs, seed, recombined if fair else shifted)
