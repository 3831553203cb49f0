"""Training flows as another network would carry them, mutated, and as a controller sees them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detector.bundle import BENIGN
from detector.flow_image import HEAD, MIN_SIZE
from detector.mutations import mutate_heads
from detector.packets import MTU, Rows
from models.flows.dataset import LONG, NO_DEVICE, lengths

JITTER_S = 0.002  # packet-ins carry no time, and arrive in bunches up to this far apart
LARGEST_CONTROL = 72  # TCP's handshake and acknowledgements
SMALLEST_FULL = 1300  # from here on a packet is taken to be a full segment
SHARE_ONE_SIDED = 0.15


def draw(examples: Rows, count: int, device_share: float, rng: np.random.Generator) -> Rows:
    """A sample in which no one device, capture or flood crowds out the others."""
    has_device = examples["device"] != NO_DEVICE
    is_attack = examples["attack"] != BENIGN
    long = lengths(examples) >= LONG
    group = np.where(has_device, -1 - examples["device"], examples["kind"] * 2 + is_attack)
    _, member, members = np.unique(group * 2 + long, return_inverse=True, return_counts=True)
    weights = members[member] ** np.where(has_device, -0.25, -0.6) * np.where(long, 1, 0.35)
    pools = has_device, is_attack, ~has_device & ~is_attack
    shares = device_share, (1 - device_share) * 0.3, (1 - device_share) * 0.7
    for pool, share in zip(pools, shares, strict=True):
        weights[pool] *= share / (weights[pool].sum() or 1)
    return examples[rng.choice(len(examples), count, p=weights / weights.sum())]


def crossed(examples: Rows, rng: np.random.Generator) -> Rows:
    """A copy in which each flow takes some gaps from another of its device with the same turns.

    A network would otherwise learn each of a device's few flows by heart.
    """
    turns = (np.sign(examples["sizes"]) + 1) @ 3 ** np.arange(HEAD)
    keys = turns, examples["device"]
    own, partner = (np.lexsort((rng.random(len(examples)), *keys)) for _ in range(2))
    result = examples.copy()
    taken = (rng.random((len(own), HEAD)) < 0.4) & (examples["device"][own, None] != NO_DEVICE)
    result["gaps_s"][own] = np.where(taken, examples["gaps_s"][partner], examples["gaps_s"][own])
    return result


def mutated(
    examples: Rows, numbers: NDArray[np.int_], rng: np.random.Generator, varied: bool = False
) -> Rows:
    """A copy with each flow under the mutation of its number; 0 leaves it clean."""
    result = examples.copy()
    for number in np.unique(numbers[numbers > 0]).tolist():
        picked = numbers == number
        sizes = examples["sizes"][picked]
        # Gaussian gaps on one side alone look like any busy link, and would teach false alarms.
        one_sided = rng.random((len(sizes), 1)) < SHARE_ONE_SIDED * varied * (number != 9)
        side = rng.choice([1, 1, -1], (len(sizes), 1))
        where = ~one_sided | (np.sign(sizes) == side)
        result["sizes"][picked], result["gaps_s"][picked] = mutate_heads(
            sizes, examples["gaps_s"][picked], number, rng, where, varied
        )
    return result


def elsewhere(examples: Rows, device_boldness: float, rng: np.random.Generator) -> Rows:
    """A copy with other delays, payload lengths and headers, and with packets missing.

    A device is known by its exact sizes and timing, so its flows change less often, by the
    factor `device_boldness`.
    """
    count = len(examples)
    sizes, gaps_s = examples["sizes"].astype(float), examples["gaps_s"].astype(float)
    boldness = np.where(examples["device"] == NO_DEVICE, 1.0, device_boldness)[:, None]

    def sometimes(share: float) -> NDArray[np.bool_]:
        return np.asarray(rng.random((count, 1)) < share * boldness)

    def per_flow(values: Sequence[int]) -> NDArray[np.int_]:
        return np.asarray(rng.choice(values, (count, 1)))

    gaps_s *= np.exp(rng.normal(0, 1.2, (count, 1)) * sometimes(0.5))
    gaps_s *= np.exp(rng.normal(0, 0.2, gaps_s.shape) * rng.random((count, 1)) ** 3 * boldness)
    gaps_s *= np.exp(rng.normal(0, 0.8, gaps_s.shape) * sometimes(0.25))
    queued = (rng.random(gaps_s.shape) < 0.6 * rng.random((count, 1))) & sometimes(0.3)
    gaps_s += rng.exponential(np.exp(rng.normal(-4, 1.3, (count, 1))), gaps_s.shape) * queued

    length = np.abs(sizes)
    # Equal lengths stay equal: the factor is a random function of the length.
    factor = np.exp(0.4 * np.sin(length * rng.uniform(1, 9, (count, 1))) * rng.random((count, 1)))
    carries_data = (length > LARGEST_CONTROL) & (length < SMALLEST_FULL)
    length = np.where(carries_data & sometimes(0.6), np.rint(length * factor), length)
    full = per_flow([1280, 1400, 1420, 1452, 1480, 1492, MTU, MTU, MTU])
    length = np.where((length >= SMALLEST_FULL) & sometimes(0.4), full, length)
    length += per_flow([-12, 12, 20, 8, 4]) * sometimes(0.25) * (length < SMALLEST_FULL)
    sizes = np.sign(sizes) * np.clip(length, MIN_SIZE + 8, MTU)

    position = np.arange(HEAD)
    kept = (position >= per_flow(range(1, 8)) * sometimes(0.15)) & (sizes != 0)
    kept &= (position < per_flow(range(2, HEAD))) | ~sometimes(0.25)
    kept &= (rng.random(sizes.shape) > 0.1) | ~sometimes(0.15)
    kept &= (np.sign(sizes) == per_flow([1, -1])) | ~sometimes(0.04)
    kept = np.where(kept.any(axis=1, keepdims=True), kept, sizes != 0)
    order = np.argsort(~kept, axis=1, kind="stable")
    sizes = np.take_along_axis(sizes * kept, order, axis=1)
    times = np.take_along_axis(np.cumsum(gaps_s, axis=1), order, axis=1)
    result = examples.copy()
    result["sizes"] = sizes * np.sign(sizes[:, :1])  # whoever is seen first is the initiator
    result["gaps_s"] = _gaps(times, sizes)
    return result


def jittered(examples: Rows, share: float, rng: np.random.Generator) -> Rows:
    """A copy in which `share` of the flows are timed by a controller, not by a capture."""
    result = examples.copy()
    picked = rng.random(len(examples)) < share
    times = np.cumsum(examples["gaps_s"][picked], axis=1, dtype=float)
    most_s = JITTER_S * np.exp(rng.uniform(-2.5, 0.7, (len(times), 1)))
    # A packet is stamped when the socket is next read, with all that have come by then.
    stamps = times + most_s * rng.random(times.shape)
    for position in range(1, HEAD):
        last = stamps[:, position - 1]
        stamps[:, position] = np.where(times[:, position] <= last, last, stamps[:, position])
    result["gaps_s"][picked] = _gaps(stamps, examples["sizes"][picked])
    return result


def _gaps(times: NDArray[np.float64], sizes: NDArray[np.generic]) -> NDArray[np.float64]:
    return np.asarray(np.diff(times, axis=1, prepend=times[:, :1]).round(6) * (sizes != 0))
