"""The paper's networks: an ImageNet architecture on each image, then an LSTM along the images."""

from dataclasses import dataclass

import keras

LSTM_UNITS = 64
# Keras' 0.99 needs about a thousand steps before a network's validation results mean anything.
BATCH_NORM_MOMENTUM = 0.8


@dataclass(frozen=True, slots=True)
class Backbone:
    architecture: str  # in keras.applications
    side: int  # the smallest image that it takes, in pixels
    scale: float = 2.0  # from 0..1 to the range that its ImageNet weights expect
    offset: float | tuple[float, ...] = -1.0


BACKBONES = {
    "xception": Backbone("Xception", 71),
    "inception": Backbone("InceptionV3", 75),
    "resnet": Backbone("ResNet50", 32, 255.0, (-103.939, -116.779, -123.68)),
}


def backbone_lstm(name: str, classes: int, steps: int, imagenet: bool = False) -> keras.Model:
    """(n, steps, 16, 16, 3) in 0..1 to probabilities, (n, steps, classes)."""
    backbone = BACKBONES[name]
    side = backbone.side
    extractor = getattr(keras.applications, backbone.architecture)(
        include_top=False,
        weights="imagenet" if imagenet else None,
        input_shape=(side, side, 3),
        pooling="avg",
    )
    for layer in extractor.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = BATCH_NORM_MOMENTUM

    image = keras.Input((16, 16, 3))
    x = keras.layers.Resizing(side, side, interpolation="bilinear", dtype="float32")(image)
    x = keras.layers.Rescaling(backbone.scale, backbone.offset, dtype="float32")(x)
    label = f"{name}_imagenet" if imagenet else name
    return over_sequences(keras.Model(image, extractor(x), name=label), classes, steps)


def over_sequences(extractor: keras.Model, classes: int, steps: int) -> keras.Model:
    """The paper's LSTM over the feature vectors of successive images, with a verdict on each."""
    sequences = keras.Input((steps, 16, 16, 3))
    # TimeDistributed would normalise each step's images apart, in batches `steps` times smaller.
    x = extractor(keras.ops.reshape(sequences, (-1, 16, 16, 3)))
    x = keras.ops.reshape(x, (-1, steps, x.shape[-1]))
    x = keras.layers.LSTM(LSTM_UNITS, return_sequences=True, unroll=True, dtype="float32")(x)
    x = keras.layers.Dense(classes, activation="softmax", dtype="float32")(x)
    return keras.Model(sequences, x, name=extractor.name)


def backbone_on_windows(name: str, classes: int) -> keras.Model:
    """(n, 16, 16, 3) in 0..1 to (n, classes), for a bundle: a window is a sequence of one."""
    images = keras.Input((16, 16, 3))
    x = backbone_lstm(name, classes, 1)(keras.ops.expand_dims(images, 1))
    return keras.Model(images, keras.ops.squeeze(x, 1), name=name)
