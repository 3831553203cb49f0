"""Fixed-size tables: each 64-bit key has `WAYS` slots, and each slot a time to rank it by."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.engine.layout import WAYS
from detector.jit import CACHE_LINE, kernel


class Slots(NamedTuple):
    keys: NDArray[np.uint64]  # 0 where free
    times: NDArray[np.float64]
    rows: NDArray[Any]


def slot_arrays(capacity: int, row: np.dtype[Any]) -> list[tuple[int, np.dtype[Any]]]:
    """The length and type of each array of a `Slots`."""
    size = max(1, capacity // WAYS) * WAYS
    return [(size, np.dtype(np.uint64)), (size, np.dtype(np.float64)), (size, row)]


def together(*shapes: tuple[int, np.dtype[Any]]) -> list[NDArray[Any]]:
    """Zeroed arrays in one block, which gets huge pages. Each begins a cache line, as sets must."""
    sizes = [math.ceil(rows * row.itemsize / CACHE_LINE) * CACHE_LINE for rows, row in shapes]
    block = np.zeros(CACHE_LINE + sum(sizes), np.uint8)
    starts = np.cumsum([-block.ctypes.data % CACHE_LINE, *sizes[:-1]])
    return [np.ndarray(*shape, block, start) for shape, start in zip(shapes, starts, strict=True)]


@kernel
def mix(state: Any, value: Any) -> Any:
    """Fold an integer into a hash, which is never 0."""
    bits = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return (bits ^ (bits >> np.uint64(32))) | np.uint64(1)


@kernel
def first_way(keys: NDArray[np.uint64], place: Any) -> Any:
    sets = np.uint64(len(keys)) // np.uint64(WAYS)
    return (((place >> np.uint64(32)) * sets) >> np.uint64(32)) * np.uint64(WAYS)


@kernel
def find(keys: NDArray[np.uint64], key: Any, place: Any) -> int:
    """The slot that holds `key`, or -1. Like the next loop, it has no branch to mispredict."""
    first, found = first_way(keys, place), -1
    for way in range(WAYS):
        found = int(np.int64(first)) + way if keys[first + np.uint64(way)] == key else found
    return found


@kernel
def spare(keys: NDArray[np.uint64], times: NDArray[np.float64], place: Any) -> int:
    """The first free slot, or else the stalest."""
    first, best, least = first_way(keys, place), 0, np.inf
    for way in range(WAYS):
        slot = first + np.uint64(way)
        time = times[slot]
        time = time if keys[slot] else -np.inf
        best, least = way if time < least else best, min(time, least)
    return int(np.int64(first) + best)


@kernel
def locate(keys: NDArray[np.uint64], times: NDArray[np.float64], key: Any) -> int:
    """The slot that holds `key`, or else the one that it should take."""
    slot = find(keys, key, key)
    return slot if slot >= 0 else spare(keys, times, key)


@kernel
def locate_either(keys: NDArray[np.uint64], times: NDArray[np.float64], key: Any) -> int:
    """As `locate`, with a second set of slots for each key, so that the table fills evenly.

    With one set, a table that is five sixths full has already given up one row in thirteen.
    """
    place = mix(key, 1)
    slot = max(find(keys, key, key), find(keys, key, place))
    if slot >= 0:
        return slot
    one, other = spare(keys, times, key), spare(keys, times, place)
    if keys[one] and not keys[other]:
        return other
    if keys[one]:
        return other if times[other] < times[one] else one
    emptier = not keys[other] and max(other % WAYS, WAYS // 2 - 1) < one % WAYS
    return other if emptier else one
