"""Give captured IP packets other lengths, keeping their bytes and making their checksums right."""

from dataclasses import replace
from typing import Any

import numpy as np

from detector.capture.batch import Batch
from detector.capture.decode import AUTHENTICATION, FRAGMENT, Bytes, Integers, read_link
from detector.capture.frames import put_number, sum_words
from detector.jit import kernel
from detector.packets import ICMP, ICMPV6, IPV4, TCP, UDP, WHOLE, Packets, is_ip


def resized(batch: Batch, sizes: Integers) -> Batch:
    """The frames with these IP lengths. Padding, and payload that was not captured, are zeros.

    Fragments, packets too long for their length field and frames that are not IP stay as they are.
    """
    packets = batch.packets.copy()
    frames = np.array([batch.starts, batch.lengths, batch.link_types], np.int64)
    links = _link_lengths(batch.buffer, frames, packets)
    least = np.where(packets["ethertype"] == IPV4, 20, 40)
    rebuilt = is_ip(packets) & (packets["fragment"] == WHOLE) & (sizes >= least) & (sizes <= 0xFFFF)
    lengths = np.where(rebuilt, links + sizes, batch.lengths)
    kept = np.minimum(batch.lengths, links + np.minimum(sizes, packets["size"]))
    frames[1] = np.where(rebuilt, kept, batch.lengths)
    packets["size"] = np.where(rebuilt, sizes, packets["size"])
    starts = np.cumsum(lengths + 1) - (lengths + 1)  # a spare zero evens out an odd checksum
    buffer = np.zeros((lengths + 1).sum(), np.uint8)
    _rebuild(batch.buffer, frames, packets, np.where(rebuilt, starts + links, -1), starts, buffer)
    buffer.flags.writeable = False
    wire_lengths = np.where(rebuilt, lengths, batch.wire_lengths)
    return replace(
        batch,
        packets=packets,
        buffer=buffer,
        starts=starts,
        lengths=lengths,
        wire_lengths=wire_lengths,
    )


@kernel
def _link_lengths(data: Bytes, frames: Integers, packets: Packets) -> Integers:
    lengths = np.empty(len(packets), np.int64)
    for index in range(len(packets)):
        start, length, link_type = frames[0, index], frames[1, index], frames[2, index]
        lengths[index] = (
            read_link(data, start, start + length, link_type, packets[index])[0] - start
        )
    return lengths


@kernel
def _rebuild(
    data: Bytes, frames: Integers, packets: Packets, ips: Integers, starts: Integers, out: Bytes
) -> None:
    for index in range(len(packets)):
        for offset in range(frames[1, index]):
            out[starts[index] + offset] = data[frames[0, index] + offset]
        if ips[index] >= 0:
            _mend(out, ips[index], packets[index])


@kernel
def _mend(out: Bytes, ip: int, row: Any) -> None:
    """Set the lengths and checksums of the packet at `ip`."""
    at: Any
    end, protocol = ip + row["size"], row["protocol"]
    if row["ethertype"] == IPV4:
        at, addresses = min(ip + 4 * np.int64(out[ip] & 15), end), sum_words(out, ip + 12, 8)
        put_number(out, ip + 2, 2, end - ip)
        _checksum(out, ip + 10, ip, at, 0)
    else:
        at, addresses, following = ip + 40, sum_words(out, ip + 8, 32), out[ip + 6]
        put_number(out, ip + 4, 2, end - at)
        while following != protocol and at + 8 <= end:
            unit = 0 if following == FRAGMENT else 4 if following == AUTHENTICATION else 8
            following, at = out[at], at + 8 + unit * np.int64(out[at + 1])
    if protocol not in (TCP, UDP, ICMP, ICMPV6) or end - at < (20 if protocol == TCP else 8):
        return
    if protocol == UDP:
        put_number(out, at + 4, 2, end - at)
    field = at + (16 if protocol == TCP else 6 if protocol == UDP else 2)
    _checksum(out, field, at, end, 0 if protocol == ICMP else addresses + protocol + end - at)
    if protocol == UDP and sum_words(out, field, 2) == 0:  # 0 would mean that there is none
        put_number(out, field, 2, 0xFFFF)


@kernel
def _checksum(out: Bytes, field: int, start: int, end: int, pseudo_header: int) -> None:
    put_number(out, field, 2, 0)
    total = sum_words(out, start, end - start) + pseudo_header
    put_number(out, field, 2, -total % 0xFFFF if total else 0xFFFF)
