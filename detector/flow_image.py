"""A flow's first 16 packets as a 4×4 picture: red is size, green is gap, blue is direction."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from detector.packets import MTU

Images: TypeAlias = NDArray[np.float32]
"""(flows, 4, 4, 3), every value from 0 to 1. A pixel without a packet is black."""

HEAD = 16
SHAPE = (4, 4, 3)
MIN_SIZE = 20  # a bare IPv4 header
GAP_UNIT_S = 0.001  # the scale is linear below this, so that timing noise stays dark
MAX_GAP_S = 120.0
SIZE_SPAN = float(np.log(MTU / MIN_SIZE))
GAP_SPAN = float(np.log1p(MAX_GAP_S / GAP_UNIT_S))
INITIATOR, RESPONDER = 1.0, 0.5


def flow_images(sizes: NDArray[Any], gaps_s: NDArray[Any]) -> Images:
    """Draw (flows, 16) IP lengths, negative from the responder and 0 for no packet, and gaps."""
    length = np.clip(np.abs(sizes, dtype=np.float32), MIN_SIZE, MTU)
    present = sizes != 0
    pixels = np.empty((len(sizes), HEAD, 3), np.float32)
    pixels[..., 0] = np.minimum(np.log(length / MIN_SIZE) / SIZE_SPAN, 1)
    pixels[..., 1] = np.minimum(np.log1p(np.maximum(gaps_s, 0) / GAP_UNIT_S) / GAP_SPAN, present)
    pixels[..., 2] = np.where(sizes > 0, INITIATOR, RESPONDER * present)
    return pixels.reshape(-1, *SHAPE)


def sizes_and_gaps(images: Images) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
    """The inverse of `flow_images`; a denoised image gives the nearest valid packets."""
    red, green, blue = np.moveaxis(np.clip(images, 0, 1).reshape(-1, HEAD, 3), -1, 0)
    present = blue > RESPONDER / 2
    sign = np.where(blue > (INITIATOR + RESPONDER) / 2, 1, -1) * present
    sizes = np.rint(MIN_SIZE * np.exp(red * SIZE_SPAN)) * sign
    gaps_s = np.expm1(green * GAP_SPAN) * GAP_UNIT_S * present
    return sizes.astype(np.int16), gaps_s.astype(np.float32)
