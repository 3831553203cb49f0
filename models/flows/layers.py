"""Layers that read a flow image, with no trained weights of their own."""

from typing import Any

import keras
import numpy as np
from keras import ops

from detector.flow_image import GAP_SPAN, GAP_UNIT_S, HEAD, MIN_SIZE, SHAPE, SIZE_SPAN
from detector.packets import MTU

Tensor = Any

WAVE_RATES = (1.0, 3.0, 9.0, 27.0)  # radians for each factor of e in a gap


def packet_features(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(flows, 16, features), (flows, 16) IP lengths, and (flows, 16) signs, 0 for no packet.

    A dense layer can hardly learn that 384 is a multiple of 128, or that two gaps differ by a
    thousandth, from pixels on a log scale. These features say so outright.
    """
    pixels = ops.transpose(ops.reshape(images, (-1, HEAD, 3)), (2, 0, 1))
    red, green, blue = pixels[0], pixels[1], pixels[2]
    present = _step(blue - 0.25)
    sign = 2 * _step(blue - 0.75) - present
    size = ops.floor(ops.exp(ops.clip(red, 0, 1) * SIZE_SPAN) * MIN_SIZE + 0.5) * present
    gap_s = (ops.exp(green * GAP_SPAN) - 1) * GAP_UNIT_S
    timed = present * (np.arange(HEAD) > 0).astype(np.float32)

    def log_time(seconds: Tensor) -> Tensor:
        return ops.log(ops.abs(seconds) * 1e5 + 1) * 0.2

    def standard(values: Tensor, counted: Tensor, noise: float) -> Tensor:
        share = counted / ops.maximum(ops.sum(counted, 1, keepdims=True), 1)
        offset = (values - ops.sum(values * share, 1, keepdims=True)) * counted
        return offset / ops.sqrt(ops.sum(offset * offset * share, 1, keepdims=True) + noise**2)

    def multiple(step: int) -> Tensor:
        return _step(0.5 - (size - ops.floor((size + 0.5) / step) * step)) * present

    features = [
        present,
        sign,
        red * 2,
        red * 2 * sign,
        size / MTU,
        standard(size, present, 1.0),
        multiple(4),
        multiple(32),
        multiple(50),
        multiple(128),
        _step(0.5 - ops.abs(size - _earlier(size, 1))) * present,
        _step(0.5 - ops.abs(size - _earlier(size, 2))) * present,
        green * 3,
        (log_time(gap_s) - 1) * timed,
        _step(1.5e-6 - gap_s) * timed,
        standard(gap_s, timed, 1e-5),
        log_time(gap_s - _earlier(gap_s, 1)) * timed,
        log_time(gap_s - _earlier(gap_s, 2)) * timed,
    ]
    return ops.transpose(ops.stack(features, 1), (0, 2, 1)), ops.cast(size, "int32"), sign


def gap_waves(images: Tensor) -> Tensor:
    """Sines of each gap's logarithm: sibling devices differ only in how soon they answer."""
    green = ops.reshape(images[..., 1], (-1, HEAD))
    log_gap = ops.log(ops.exp(green * GAP_SPAN) - 0.95)
    rates = np.kron(np.repeat(WAVE_RATES, 2), np.eye(HEAD)).astype(np.float32)
    phases = np.tile(np.repeat([0, np.pi / 2], HEAD), len(WAVE_RATES)).astype(np.float32)
    return ops.sin(ops.matmul(log_gap, rates) + phases) * 0.5


def with_previous(packets: Tensor) -> Tensor:
    """Each packet's values beside those of the one before: a convolution, as one fast product."""
    return ops.concatenate([packets, ops.pad(packets[:, :-1], [(0, 0), (1, 0), (0, 0)])], 2)


class Novelty(keras.layers.Layer):  # type: ignore[misc]
    """How far an image is from every prototype, from 0 to 1; 0.5 at the radius."""

    def __init__(self, count: int, **options: Any) -> None:
        super().__init__(**options)
        shape = (count, int(np.prod(SHAPE)))
        self.prototypes = self.add_weight(shape, "zeros", trainable=False, name="prototypes")
        least = keras.initializers.Constant(0.01)
        self.radius = self.add_weight((1,), least, trainable=False, name="radius")

    def call(self, images: Tensor) -> Tensor:
        distance = self.distance(images)
        return distance / (distance + self.radius)

    def distance(self, images: Tensor) -> Tensor:
        flat = ops.reshape(images, (-1, self.prototypes.shape[1]))
        apart = ops.matmul(flat, -2 * ops.transpose(self.prototypes))
        nearest = ops.min(apart + ops.sum(ops.square(self.prototypes), 1), 1, keepdims=True)
        return ops.sqrt(ops.relu(nearest + ops.sum(flat * flat, 1, keepdims=True)))


def _step(values: Tensor) -> Tensor:
    return ops.cast(values > 0, "float32")


def _earlier(values: Tensor, packets: int) -> Tensor:
    return ops.matmul(values, np.eye(HEAD, k=packets, dtype=np.float32))
