"""Fixed-size tables: each 64-bit key has `WAYS` slots, and each slot a time to rank it by."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.engine.layout import WAYS
from detector.jit import kernel


class Slots(NamedTuple):
    keys: NDArray[np.uint64]  # 0 where free
    times: NDArray[np.float64]
    rows: NDArray[Any]


def empty_slots(capacity: int, row: np.dtype[Any]) -> Slots:
    size = max(1, capacity // WAYS) * WAYS
    return Slots(np.zeros(size, np.uint64), np.zeros(size), np.zeros(size, row))


@kernel
def mix(state: Any, value: Any) -> Any:
    """Fold an integer into a hash, which is never 0."""
    bits = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return (bits ^ (bits >> np.uint64(32))) | np.uint64(1)


@kernel
def locate(keys: NDArray[np.uint64], times: NDArray[np.float64], key: Any) -> int:
    """The slot that holds `key`, or else the one that it should take."""
    return locate_in(keys, times, key, key)


@kernel
def locate_in(keys: NDArray[np.uint64], times: NDArray[np.float64], key: Any, place: Any) -> int:
    first = int(((place >> np.uint64(32)) * np.uint64(len(keys) // WAYS)) >> np.uint64(32)) * WAYS
    for slot in range(first, first + WAYS):
        if keys[slot] == key:
            return slot
    stalest = first
    for slot in range(first, first + WAYS):
        if keys[slot] == 0:
            return slot
        if times[slot] < times[stalest]:
            stalest = slot
    return stalest


@kernel
def locate_either(keys: NDArray[np.uint64], times: NDArray[np.float64], key: Any) -> int:
    """As `locate`, with a second set of slots for each key, so that the table fills evenly.

    With one set, a table that is five sixths full has already given up one row in thirteen.
    """
    one = locate(keys, times, key)
    if keys[one] == key:
        return one
    other = locate_in(keys, times, key, mix(key, 1))
    if keys[other] == key or (keys[one] and not keys[other]):
        return other
    if keys[one]:
        return other if times[other] < times[one] else one
    emptier = not keys[other] and max(other % WAYS, WAYS // 2 - 1) < one % WAYS
    return other if emptier else one
