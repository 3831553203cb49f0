"""Cuts a switch's byte stream into messages, and its packet-ins straight into packet rows.

The framework builds objects for each message, which limits it to some 27,000 a second.
"""

from typing import NamedTuple

import numpy as np

from controller.network.probes import TOKEN_PREFIX
from controller.network.switch import cookies
from detector.capture.decode import Bytes, Integers, decode
from detector.jit import kernel
from detector.packets import DIVERTED, Packets, blank

VERSION, PACKET_IN = 4, 10
HEADER = 8
MATCH_AT = 24  # in a packet-in
IN_PORT = 0x80000004  # the header of that match field
COOKIE_AT = 16
SIGNATURE, FROM_CONTROLLER = cookies.SIGNATURE, 0xFFFFFFFD
START, LENGTH, WIRE_LENGTH, PORT, COOKIE = range(5)
NOTHING = blank(0)


class BrokenStream(Exception):
    """A message is shorter than its own header, so the next one cannot be found."""


class Diverted(NamedTuple):
    """A frame that a rule sent to us instead of on its way."""

    rule_id: int
    port: int
    frame: bytes  # empty if the switch sent only a part of it


class Read(NamedTuple):
    packets: Packets  # with their ports
    messages: list[bytes]  # all but our packet-ins
    diverted: list[Diverted]  # one for each packet whose `path` says so


class Framer:
    def __init__(self, shared: bool = False) -> None:
        """`shared`: other apps get packet-ins too, so only those of our entries are ours."""
        self._tail, self._shared = b"", shared

    def feed(self, data: bytes) -> Read:
        """The messages that `data` completes."""
        data = self._tail + data
        buffer = np.frombuffer(data, np.uint8)
        frames, others, used = _split(buffer, self._shared)
        if used < 0:
            raise BrokenStream
        self._tail = data[used:]
        messages = [data[start:end] for start, end in others.tolist()]
        if not frames.size:
            return Read(NOTHING, messages, [])
        packets = decode(buffer, frames[START], frames[LENGTH], frames[WIRE_LENGTH])
        packets["port"] = frames[PORT]
        if not (mask := cookies.diverts(frames[COOKIE].view(np.uint64))).any():
            return Read(packets, messages, [])
        packets["path"][mask] = DIVERTED
        diverted = [
            Diverted(cookies.value_of(mark), port, data[start : start + size * (size >= wire)])
            for start, size, wire, port, mark in frames[:, mask].T.tolist()
        ]
        return Read(packets, messages, diverted)


@kernel
def _split(data: Bytes, shared: bool) -> tuple[Integers, Integers, int]:
    frames = np.empty((5, len(data) // MATCH_AT), np.int64)
    others = np.empty((len(data) // HEADER, 2), np.int64)
    frame_count = other_count = at = 0
    while at + HEADER <= len(data):
        end = at + _short(data, at + 2)
        if end < at + HEADER:
            return frames[:, :0], others[:0], -1
        if end > len(data):
            break
        if data[at] != VERSION or data[at + 1] != PACKET_IN:
            others[other_count, 0], others[other_count, 1] = at, end
            other_count += 1
        elif at + MATCH_AT + 4 <= end:
            match = at + MATCH_AT
            match_length = _short(data, match + 2)
            start = match + (match_length + 7) // 8 * 8 + 2
            port = _in_port(data, match + 4, match + match_length) if start <= end else 0
            if shared and not _is_ours(data, at, start, end, port):
                others[other_count, 0], others[other_count, 1] = at, end
                other_count += 1
            elif port:
                frames[START, frame_count] = start
                frames[LENGTH, frame_count] = end - start
                frames[WIRE_LENGTH, frame_count] = _short(data, at + 12)
                frames[PORT, frame_count] = port
                frames[COOKIE, frame_count] = _long(data, at + COOKIE_AT)
                frame_count += 1
        at = end
    return frames[:, :frame_count], others[:other_count], at


@kernel
def _is_ours(data: Bytes, at: int, start: int, end: int, port: int) -> bool:
    """Whether a packet-in comes from an entry of ours, or is another Floodwall's beacon."""
    if _short(data, at + COOKIE_AT) >> 4 == SIGNATURE:
        return True
    has_source = port == FROM_CONTROLLER and start + 8 <= end
    return has_source and _short(data, start + 6) == TOKEN_PREFIX >> 32


@kernel
def _in_port(data: Bytes, at: int, end: int) -> int:
    while at + 8 <= end:
        if _short(data, at) << 16 | _short(data, at + 2) == IN_PORT:
            return _short(data, at + 4) << 16 | _short(data, at + 6)
        at += 4 + data[at + 3]
    return 0


@kernel
def _long(data: Bytes, at: int) -> int:
    value = 0
    for offset in range(0, 8, 2):
        value = value << 16 | _short(data, at + offset)
    return value


@kernel
def _short(data: Bytes, at: int) -> int:
    return np.int64(data[at]) << 8 | np.int64(data[at + 1])  # type: ignore[return-value]
