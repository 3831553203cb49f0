"""The denoiser, discriminator and classifier: the paper's and ours."""

from typing import Any

import keras
from keras import layers, ops

from detector.bundle import CLASSES
from detector.flow_image import HEAD, SHAPE
from detector.packets import MTU
from models.flows.layers import Novelty, Tensor, gap_waves, packet_features, with_previous

Networks = dict[str, Any]

PAPER_WIDTH = 1000
PAPER_CODE = 16  # the paper gives no size for its compressed code
PROTOTYPES = 512


def paper_networks(devices: int) -> Networks:
    images = keras.Input(SHAPE)
    flat = layers.Flatten()(images)
    code = layers.Dense(PAPER_CODE)(_dense(flat, PAPER_WIDTH, PAPER_WIDTH))
    decoded = layers.Dense(HEAD * 3, "sigmoid")(_dense(code, PAPER_WIDTH, PAPER_WIDTH))
    abnormal = layers.Dense(1, "sigmoid")(_dense(flat, PAPER_WIDTH, PAPER_WIDTH))

    maps = layers.Conv2D(32, 3, padding="same", activation="relu")(images)
    maps = layers.Conv2D(64, 3, padding="same", activation="relu")(maps)
    maps = layers.Conv2D(64, 3, padding="same", activation="relu")(layers.MaxPool2D()(maps))
    hidden = layers.Dropout(0.5)(_dense(layers.Flatten()(layers.MaxPool2D()(maps)), 256))
    return {
        "denoiser": keras.Model(images, layers.Reshape(SHAPE)(decoded)),
        "discriminator": keras.Model(images, abnormal),
        "classifier": keras.Model(images, _heads(hidden, devices)),
    }


def compact_networks(devices: int) -> Networks:
    return {
        "denoiser": _denoiser(),
        "discriminator": _discriminator(),
        "classifier": _classifier(devices),
    }


def _denoiser() -> Any:
    """Guesses each size and gap, and how far to trust the guess over what it was given."""
    images = keras.Input(SHAPE)
    features, _, sign = packet_features(images)
    hidden = _dense(layers.Flatten()(features), 192, 192)
    guess, trust = (
        ops.reshape(layers.Dense(HEAD * 2, "sigmoid")(hidden), (-1, HEAD, 2)) for _ in range(2)
    )
    pixels = ops.reshape(images, (-1, HEAD, 3))
    given, direction = pixels[..., :2], pixels[..., 2:]
    mixed = given + (guess - given) * trust * ops.abs(sign)[..., None]
    return keras.Model(images, ops.reshape(ops.concatenate([mixed, direction], 2), (-1, *SHAPE)))


def _discriminator() -> Any:
    images = keras.Input(SHAPE)
    features, size, sign = packet_features(images)
    packets = ops.concatenate([features, layers.Embedding(MTU + 1, 6)(size)], 2)
    for width in (32, 48):  # on one row for each packet, which ONNX Runtime does in a single step
        pairs = with_previous(packets)
        rows = _dense(ops.reshape(pairs, (-1, pairs.shape[2])), width)
        packets = ops.reshape(rows, (-1, HEAD, width))
    packets = packets * ops.abs(sign)[..., None]
    pooled = [ops.mean(packets, 1) * 2, ops.max(packets, 1), layers.Flatten()(packets[:, :4])]
    hidden = _dense(ops.concatenate(pooled, 1), 128, 64)
    novelty = Novelty(PROTOTYPES, name="novelty")(images)
    return keras.Model(images, [layers.Dense(1, "sigmoid")(hidden), novelty])


def _classifier(devices: int) -> Any:
    images = keras.Input(SHAPE)
    features, size, sign = packet_features(images)
    exact = layers.Embedding(2 * MTU + 1, 32)(size * ops.cast(sign, "int32") + MTU) * 4
    parts = [features, gap_waves(images), exact[..., :6]]
    flat = ops.concatenate([*(layers.Flatten()(part) for part in parts), ops.sum(exact, 1)], 1)
    return keras.Model(images, _heads(_dense(flat, 320, 192), devices))


def _dense(values: Tensor, *widths: int) -> Tensor:
    for width in widths:
        values = layers.Dense(width, "relu")(values)
    return values


def _heads(hidden: Tensor, devices: int) -> list[Tensor]:
    return [
        layers.Dense(devices, "softmax", name="device")(hidden),
        layers.Dense(len(CLASSES), "softmax", name="attack")(hidden),
    ]
