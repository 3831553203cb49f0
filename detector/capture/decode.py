"""Frames to packet rows. No byte outside a frame is read, whatever the frame holds."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detector.jit import CACHE_LINE, kernel, prefetch
from detector.packets import (
    ARP,
    FIRST_FRAGMENT,
    ICMP,
    ICMPV6,
    IPV4,
    IPV4_PREFIX,
    IPV6,
    LATER_FRAGMENT,
    PACKET,
    TCP,
    UDP,
    Packets,
)

Bytes: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = NDArray[np.int64]

ETHERNET, COOKED, COOKED_V2 = 1, 113, 276
LOOPBACK = (0, 108)
RAW_IP = (12, 14, 101, 228, 229)
LINK_TYPES = frozenset({ETHERNET, COOKED, COOKED_V2, *LOOPBACK, *RAW_IP})

VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
AHEAD = 8  # frames whose headers are already being fetched
SNAP = 0xAAAA03000000
HOP_BY_HOP, ROUTING, FRAGMENT, AUTHENTICATION, NO_NEXT_HEADER, OPTIONS = 0, 43, 44, 51, 59, 60


def decode(
    buffer: Bytes,
    starts: ArrayLike,
    lengths: ArrayLike,
    wire_lengths: ArrayLike,
    link_type: ArrayLike = ETHERNET,
) -> Packets:
    """One row for each frame `buffer[start : start + length]`, without time, dpid and port.

    `link_type` is one number, or one for each frame. A frame that ends before its IP or ARP
    addresses do, or whose link type is unknown, has ethertype 0.
    """
    # Numba compiles once for each kind of array, so every caller's is made the same kind.
    buffer = buffer.view()
    buffer.flags.writeable = False
    frames = np.empty((4, np.size(starts)), np.int64)
    frames[0], frames[1], frames[2], frames[3] = starts, lengths, wire_lengths, link_type
    packets = np.zeros(frames.shape[1], PACKET)
    _decode(buffer, frames, packets)
    return packets


@kernel
def _decode(data: Bytes, frames: Integers, packets: Packets) -> None:
    for index in range(len(packets)):
        coming = frames[0, min(index + AHEAD, len(packets) - 1)]
        prefetch(data, coming, 0)
        prefetch(data, coming, CACHE_LINE)
        row = packets[index]
        row["weight"] = 1
        start = frames[0, index]
        if start < 0:
            continue
        end = min(start + frames[1, index], len(data))
        at, ethertype = read_link(data, start, end, frames[3, index], row)
        on_wire = max(start + frames[2, index], end) - at
        if ethertype == IPV4:
            _ipv4(data, at, end, on_wire, row)
        elif ethertype == IPV6:
            _ipv6(data, at, end, on_wire, row)
        elif ethertype == ARP:
            _arp(data, at, end, row)
        else:
            row["ethertype"] = ethertype


@kernel
def _number(data: Bytes, at: int, size: int) -> Any:
    value = np.int64(0)
    for offset in range(size):
        value = value << 8 | data[np.uint64(at + offset)]
    return value


@kernel
def read_link(data: Bytes, at: int, end: int, link_type: int, row: Any) -> tuple[int, int]:
    """Where the network header starts, and its ethertype."""
    if link_type == ETHERNET and at + 14 <= end:
        row["dst_mac"] = _number(data, at, 6)
        row["src_mac"] = _number(data, at + 6, 6)
        at, ethertype = at + 14, _number(data, at + 12, 2)
    elif link_type == COOKED and at + 16 <= end:
        if _number(data, at + 4, 2) == 6:
            row["src_mac"] = _number(data, at + 6, 6)
        at, ethertype = at + 16, _number(data, at + 14, 2)
    elif link_type == COOKED_V2 and at + 20 <= end:
        if data[at + 11] == 6:
            row["src_mac"] = _number(data, at + 12, 6)
        at, ethertype = at + 20, _number(data, at, 2)
    else:
        # Systems number the loopback header's family differently, so the IP version decides.
        if link_type in LOOPBACK and at + 4 < end:
            at += 4
        elif link_type not in RAW_IP or at >= end:
            return at, 0
        return at, IPV6 if data[at] >> 4 == 6 else IPV4

    untagged = at
    while ethertype in VLAN_TAGS and at + 4 <= end:
        if at == untagged:
            row["vlan"] = _number(data, at, 2) & 0xFFF
        at, ethertype = at + 4, _number(data, at + 2, 2)
    if ethertype >= 0x600:
        return at, ethertype
    if at + 8 <= end and _number(data, at, 6) == SNAP:
        return at + 8, _number(data, at + 6, 2)
    return at, 0


@kernel
def _arp(data: Bytes, at: int, end: int, row: Any) -> None:
    if at + 28 <= end and _number(data, at + 2, 4) == IPV4 << 16 | 0x0604:
        row["ethertype"] = ARP
        row["flags"] = data[at + 7]
        row["src_lo"] = IPV4_PREFIX | _number(data, at + 14, 4)
        row["dst_lo"] = IPV4_PREFIX | _number(data, at + 24, 4)


@kernel
def _ipv4(data: Bytes, at: int, end: int, on_wire: int, row: Any) -> None:
    if at + 20 > end or not 0x45 <= data[at] <= 0x4F:
        return
    row["ethertype"] = IPV4
    row["size"] = _number(data, at + 2, 2) or on_wire  # offloading leaves the length 0
    row["ttl"], row["protocol"] = data[at + 8], data[at + 9]
    row["src_lo"] = IPV4_PREFIX | _number(data, at + 12, 4)
    row["dst_lo"] = IPV4_PREFIX | _number(data, at + 16, 4)
    place = _number(data, at + 6, 2)
    if place & 0x3FFF:
        row["fragment"] = LATER_FRAGMENT if place & 0x1FFF else FIRST_FRAGMENT
    _transport(data, at, at + 4 * (_number(data, at, 1) & 15), end, row)


@kernel
def _ipv6(data: Bytes, at: int, end: int, on_wire: int, row: Any) -> None:
    if at + 40 > end or data[at] >> 4 != 6:
        return
    row["ethertype"] = IPV6
    payload, protocol = _number(data, at + 4, 2), _number(data, at + 6, 1)
    size = 40 + payload if payload or protocol == NO_NEXT_HEADER else on_wire
    row["size"], row["ttl"] = size, data[at + 7]
    row["src_hi"], row["src_lo"] = _number(data, at + 8, 8), _number(data, at + 16, 8)
    row["dst_hi"], row["dst_lo"] = _number(data, at + 24, 8), _number(data, at + 32, 8)
    end = min(end, at + size)
    header = at + 40
    while header + 4 <= end and row["fragment"] != LATER_FRAGMENT:
        if protocol == FRAGMENT:
            length = 8
            place = _number(data, header + 2, 2)
            if place & 0xFFF9:
                row["fragment"] = LATER_FRAGMENT if place & 0xFFF8 else FIRST_FRAGMENT
        elif protocol == AUTHENTICATION:
            length = 4 * _number(data, header + 1, 1) + 8
        elif protocol in (HOP_BY_HOP, ROUTING, OPTIONS):
            length = 8 * _number(data, header + 1, 1) + 8
        else:
            break
        protocol = _number(data, header, 1)
        header += length
    row["protocol"] = protocol
    _transport(data, at, header, end, row)


@kernel
def _transport(data: Bytes, ip_start: int, at: int, end: int, row: Any) -> None:
    end = min(end, ip_start + row["size"])  # what follows is the link's padding
    protocol, length = row["protocol"], 0
    if row["fragment"] == LATER_FRAGMENT:
        pass
    elif protocol in (TCP, UDP):
        length = 20 if protocol == TCP else 8
        if at + 4 <= end:
            row["sport"], row["dport"] = _number(data, at, 2), _number(data, at + 2, 2)
        if protocol == TCP and at + 8 <= end:
            row["seq"] = _number(data, at + 4, 4)
        if protocol == TCP and at + 14 <= end:
            row["ack"] = _number(data, at + 8, 4)
            row["flags"] = data[at + 13]
            length = max(20, 4 * (_number(data, at + 12, 1) >> 4))
    elif protocol in (ICMP, ICMPV6):
        length = 8
        if at < end:
            row["flags"] = data[at]
    row["header"] = min(at - ip_start + length, np.int64(row["size"]), 0xFFFF)
