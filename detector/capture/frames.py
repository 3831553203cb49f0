"""Packet rows to valid Ethernet frames with a payload of zeros."""

from typing import Any

import numpy as np

from detector.capture.batch import Batch
from detector.capture.decode import ETHERNET, FRAGMENT, Bytes, Integers
from detector.jit import kernel
from detector.packets import (
    ARP,
    ICMP,
    ICMPV6,
    IPV4,
    IPV6,
    LATER_FRAGMENT,
    TCP,
    UDP,
    WHOLE,
    Packets,
)

HOP_LIMIT = 64
LATER_OFFSET = 185  # in units of 8 bytes: where a second fragment starts at the usual MTU


def build_frames(packets: Packets, *, headers_only: bool = False) -> Batch:
    """A frame for each row; iterate over the result for their bytes. Times become microseconds.

    A `size` too small for the headers is raised to fit them, and one above 65,535 is cut to that.
    With `headers_only`, frames end after their headers, as in a capture with a snap length.
    """
    packets = np.ascontiguousarray(packets)
    lengths, wire_lengths = np.empty((2, len(packets)), np.int64)
    _measure(packets, lengths, wire_lengths)
    if not headers_only:
        lengths = wire_lengths
    starts = np.cumsum(lengths) - lengths
    buffer = np.zeros(lengths.sum(), np.uint8)
    _build(packets, starts, wire_lengths, buffer)
    buffer.flags.writeable = False
    times_ns = np.round(packets["time"] * 1e6).astype(np.int64) * 1000
    link_types = np.full(len(packets), ETHERNET)
    return Batch(packets, buffer, starts, lengths, wire_lengths, link_types, times_ns)


@kernel
def _header_sizes(row: Any) -> tuple[int, int, int]:
    """The bytes of link, network and transport header."""
    link = 18 if row["vlan"] else 14
    if row["ethertype"] not in (IPV4, IPV6):
        return link, 28 if row["ethertype"] == ARP else 46, 0
    network = 20 if row["ethertype"] == IPV4 else 40 if row["fragment"] == WHOLE else 48
    if row["fragment"] == LATER_FRAGMENT or row["protocol"] not in (TCP, UDP, ICMP, ICMPV6):
        return link, network, 0
    if row["protocol"] == TCP:
        return link, network, min(max(row["header"] - network, 20), 60) // 4 * 4
    return link, network, 8


@kernel
def _measure(packets: Packets, header_lengths: Integers, wire_lengths: Integers) -> None:
    for index in range(len(packets)):
        link, network, transport = _header_sizes(packets[index])
        header_lengths[index] = link + network + transport
        wire_lengths[index] = link + min(max(packets[index]["size"], network + transport), 0xFFFF)


@kernel
def put_number(out: Bytes, at: int, size: int, value: Any) -> None:
    for offset in range(size):
        out[np.uint64(at + offset)] = np.int64(value) >> 8 * (size - 1 - offset)


@kernel
def sum_words(out: Bytes, at: int, size: int) -> Any:
    total = np.int64(0)
    for word in range(at, at + size, 2):
        total += np.int64(out[word]) << 8 | out[word + 1]
    return total


@kernel
def _build(packets: Packets, starts: Integers, wire_lengths: Integers, out: Bytes) -> None:
    for index in range(len(packets)):
        row, at = packets[index], starts[index]
        link, network, transport = _header_sizes(row)
        size = wire_lengths[index] - link
        put_number(out, at, 6, row["dst_mac"])
        put_number(out, at + 6, 6, row["src_mac"])
        if row["vlan"]:
            put_number(out, at + 12, 4, 0x8100_0000 | row["vlan"])
        at += link
        put_number(out, at - 2, 2, row["ethertype"])
        if row["ethertype"] == ARP:
            _arp(out, at, row)
        elif row["ethertype"] == IPV4:
            _ipv4(out, at, size, index, row)
        elif row["ethertype"] == IPV6:
            _ipv6(out, at, size, index, row)
        if transport:
            addresses = sum_words(out, at + 12, 8) if network == 20 else sum_words(out, at + 8, 32)
            _transport(out, at + network, transport, size - network, addresses, row)


@kernel
def _arp(out: Bytes, at: int, row: Any) -> None:
    put_number(out, at, 8, 0x0001_0800_0604_0000 | row["flags"])
    put_number(out, at + 8, 6, row["src_mac"])
    put_number(out, at + 14, 4, row["src_lo"])
    if row["flags"] == 2:
        put_number(out, at + 18, 6, row["dst_mac"])
    put_number(out, at + 24, 4, row["dst_lo"])


@kernel
def _ipv4(out: Bytes, at: int, size: int, identification: int, row: Any) -> None:
    put_number(out, at, 4, 0x4500_0000 | size)
    put_number(out, at + 4, 2, identification)
    if row["fragment"] != WHOLE:
        put_number(out, at + 6, 2, LATER_OFFSET if row["fragment"] == LATER_FRAGMENT else 0x2000)
    out[at + 8], out[at + 9] = row["ttl"] or HOP_LIMIT, row["protocol"]
    put_number(out, at + 12, 4, row["src_lo"])
    put_number(out, at + 16, 4, row["dst_lo"])
    put_number(out, at + 10, 2, -sum_words(out, at, 20) % 0xFFFF)


@kernel
def _ipv6(out: Bytes, at: int, size: int, identification: int, row: Any) -> None:
    out[at], out[at + 6], out[at + 7] = 0x60, row["protocol"], row["ttl"] or HOP_LIMIT
    put_number(out, at + 4, 2, size - 40)
    put_number(out, at + 8, 8, row["src_hi"])
    put_number(out, at + 16, 8, row["src_lo"])
    put_number(out, at + 24, 8, row["dst_hi"])
    put_number(out, at + 32, 8, row["dst_lo"])
    if row["fragment"] != WHOLE:
        out[at + 6], out[at + 40] = FRAGMENT, row["protocol"]
        put_number(out, at + 42, 2, LATER_OFFSET << 3 if row["fragment"] == LATER_FRAGMENT else 1)
        put_number(out, at + 44, 4, identification)


@kernel
def _transport(out: Bytes, at: int, header: int, size: int, addresses: int, row: Any) -> None:
    protocol = row["protocol"]
    if protocol in (TCP, UDP):
        put_number(out, at, 2, row["sport"])
        put_number(out, at + 2, 2, row["dport"])
    if protocol == TCP:
        put_number(out, at + 4, 4, row["seq"])
        put_number(out, at + 8, 4, row["ack"])
        out[at + 12], out[at + 13] = header << 2, row["flags"]
        put_number(out, at + 14, 2, 0xFFFF)  # the window
    elif protocol == UDP:
        put_number(out, at + 4, 2, size)
    else:
        out[at] = row["flags"]
    # The payload is zeros and adds nothing. To UDP, a checksum of 0 means that there is none.
    total = sum_words(out, at, header) + (0 if protocol == ICMP else addresses + protocol + size)
    checksum = -total % 0xFFFF or (0xFFFF if protocol == UDP or total == 0 else 0)
    put_number(out, at + (16 if protocol == TCP else 6 if protocol == UDP else 2), 2, checksum)
