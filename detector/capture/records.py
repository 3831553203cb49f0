"""The loops that find packet records in pcap and pcapng bytes, and that lay them out again."""

from typing import Any

import numpy as np

from detector.capture.decode import Bytes, Integers
from detector.jit import kernel

MAX_RECORD = 1 << 24
"""A longer record is damage: no capture tool writes one."""
SECOND = 1_000_000_000
START, LENGTH, WIRE_LENGTH, LINK_TYPE, TIME = range(5)
"""The rows of `found`, which has a column for each packet."""
SECTION, INTERFACE, OLD_PACKET, SIMPLE_PACKET, PACKET_BLOCK = 0x0A0D0D0A, 1, 2, 3, 6
HUNGRY, FULL, DAMAGED, DESCRIPTION = range(4)
"""Why a walk stopped: it needs more bytes, more room, cannot go on, or met a header block."""


@kernel
def _word(data: Bytes, at: int, big_endian: bool) -> Any:
    value = np.int64(0)
    for offset in range(4):
        value = value << 8 | data[np.uint64(at + (offset if big_endian else 3 - offset))]
    return value


@kernel
def walk_pcap(
    data: Bytes, at: int, big_endian: bool, tick_ns: int, found: Integers
) -> tuple[int, int, int]:
    """Fill `found`; return how many packets it holds, where the walk stopped, and why."""
    for count in range(found.shape[1]):
        if at + 16 > len(data):
            return count, at, HUNGRY
        length = _word(data, at + 8, big_endian)
        if length > MAX_RECORD:
            return count, at, DAMAGED
        if at + 16 + length > len(data):
            return count, at, HUNGRY
        seconds, ticks = _word(data, at, big_endian), _word(data, at + 4, big_endian)
        found[START, count] = at + 16
        found[LENGTH, count] = length
        found[WIRE_LENGTH, count] = _word(data, at + 12, big_endian)
        found[TIME, count] = seconds * SECOND + ticks * tick_ns
        at += 16 + length
    return found.shape[1], at, FULL


@kernel
def walk_pcapng(
    data: Bytes, at: int, big_endian: bool, interfaces: Integers, last_ns: int, found: Integers
) -> tuple[int, int, int]:
    """As `walk_pcap`. An interface is: link type, snap length, ticks a second, offset in s."""
    count = 0
    while count < found.shape[1]:
        if at + 12 > len(data):
            return count, at, HUNGRY
        kind, size = _word(data, at, big_endian), _word(data, at + 4, big_endian)
        if kind in (SECTION, INTERFACE):
            return count, at, DESCRIPTION
        if not 12 <= size <= MAX_RECORD:
            return count, at, DAMAGED
        size += -size % 4
        if at + size > len(data):
            return count, at, HUNGRY
        if kind in (OLD_PACKET, SIMPLE_PACKET, PACKET_BLOCK):
            interface = 0 if kind == SIMPLE_PACKET else _word(data, at + 8, big_endian)
            if kind == OLD_PACKET:
                interface = interface >> 16 if big_endian else interface & 0xFFFF
            header = 12 if kind == SIMPLE_PACKET else 28
            if interface >= len(interfaces) or size < header + 4:
                return count, at, DAMAGED
            wire_length = _word(data, at + header - 4, big_endian)
            if kind == SIMPLE_PACKET:  # it has no time, so it keeps the one before it
                length = min(wire_length, interfaces[interface, 1] or wire_length)
            else:
                length = _word(data, at + 20, big_endian)
                ticks = _word(data, at + 12, big_endian) << 32 | _word(data, at + 16, big_endian)
                rate = interfaces[interface, 2]
                seconds, rest = divmod(ticks, rate)
                rest = rest * SECOND // rate if rate <= SECOND else int(rest / rate * SECOND)
                last_ns = (seconds + interfaces[interface, 3]) * SECOND + rest
            if length > size - header - 4:
                return count, at, DAMAGED
            found[START, count] = at + header
            found[LENGTH, count] = length
            found[WIRE_LENGTH, count] = wire_length
            found[LINK_TYPE, count] = interfaces[interface, 0]
            found[TIME, count] = last_ns
            count += 1
        at += size
    return count, at, FULL


@kernel
def scatter(data: Bytes, starts: Integers, lengths: Integers, out: Bytes, places: Integers) -> None:
    """Copy each `data[start : start + length]` to its place in `out`."""
    for index in range(len(starts)):
        source, target = np.uint64(starts[index]), np.uint64(places[index])
        for offset in range(np.uint64(lengths[index])):
            out[target + offset] = data[source + offset]
