"""Packet headers as rows of one array: what every part of Floodwall passes around."""

from collections import Counter
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Address: TypeAlias = IPv4Address | IPv6Address
Rows: TypeAlias = NDArray[Any]
"""A one-dimensional structured array."""
Mask: TypeAlias = NDArray[np.bool_]
Packets: TypeAlias = Rows
"""Rows of `PACKET`."""

PACKET = np.dtype(
    [
        ("time", "f8"),  # epoch seconds
        # Addresses are 128 bits in two halves, IPv4 as ::ffff:a.b.c.d. ARP: sender and target.
        ("src_hi", "u8"),
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        ("src_mac", "u8"),  # 0 where the link has none
        ("dst_mac", "u8"),
        ("dpid", "u8"),  # the switch and port where it entered; both 0 in a capture
        ("port", "u4"),
        ("size", "u4"),  # IP length, from the IP header; 0 if not IP
        ("seq", "u4"),  # TCP only
        ("ack", "u4"),
        # How many packets this row stands for: more than 1 when the tap missed some or a counter
        # reports them, and 0 for one that a rule stopped.
        ("weight", "f4"),
        ("header", "u2"),  # bytes of `size` that are IP and transport headers
        ("ethertype", "u2"),  # inside any VLAN tags
        ("vlan", "u2"),  # the outer tag's id, 0 if none
        ("sport", "u2"),  # TCP and UDP only; 0 in a later fragment
        ("dport", "u2"),
        ("protocol", "u1"),  # after any IPv6 extension headers
        ("flags", "u1"),  # TCP flags, ICMP type or ARP operation
        ("fragment", "u1"),
        ("ttl", "u1"),  # or IPv6's hop limit
        ("path", "u1"),  # how it came to us
        ("standing", "u1"),  # of a diverted packet; the engine fills it in
        ("tag", "u1"),  # the caller's own mark, copied to flows and records; training's truth
    ],
    align=True,
)

IPV4, ARP, IPV6, LLDP = 0x0800, 0x0806, 0x86DD, 0x88CC
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT = 0, 1, 2
TAPPED, COUNTED, DIVERTED = range(3)
"""A row is a copy of a forwarded packet, a counter's report, or a packet that a rule holds back."""
REPEATED, WORKING, KNOWN_PEER, KNOWN_MAC = 1, 2, 4, 8
"""The bits of `standing`: what speaks for passing a diverted packet on."""
BROADCAST_MAC = (1 << 48) - 1
MIRRORED = ("src_hi", "dst_hi"), ("src_lo", "dst_lo"), ("src_mac", "dst_mac"), ("sport", "dport")
MTU = 1500
DNS = 53
IPV4_PREFIX = 0xFFFF << 32
"""The bits of `src_lo` and `dst_lo` above an IPv4 address."""


def blank(count: int) -> Packets:
    """Rows that each stand for one packet, with every header field zero."""
    packets = np.zeros(count, PACKET)
    packets["weight"] = 1
    return packets


def join(parts: Sequence[Rows]) -> Rows:
    """A copy of the parts end to end, made as bytes: NumPy copies rows field by field."""
    raw = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
    return np.concatenate(raw).view(parts[0].dtype)


def in_order(*parts: Packets) -> Packets:
    """The parts merged by time. Packets of one time keep their order."""
    packets = join(parts)
    return packets.take(np.argsort(packets["time"], kind="stable"))


def is_ip(packets: Packets) -> NDArray[np.bool_]:
    return np.logical_or(packets["ethertype"] == IPV4, packets["ethertype"] == IPV6)


def turned(rows: Rows, dpid: int, port: int) -> Rows:
    """The same flows' other direction, which enters at the given port."""
    back = rows.copy()
    back["dpid"], back["port"] = dpid, port
    for one, other in MIRRORED:
        back[one], back[other] = rows[other], rows[one]
    return back


def recast(rows: Rows, row: np.dtype[Any]) -> Rows:
    """The rows in another layout: the fields that both have are copied, and the others zero."""
    cast, names = np.zeros(len(rows), row), list({*(row.names or ())} & {*(rows.dtype.names or ())})
    cast[names] = rows[names]
    return cast


def addresses(rows: Rows, end: str) -> Counter[tuple[int, int]]:
    """How many rows have each `src` or `dst` address, by its halves."""
    return Counter(zip(rows[f"{end}_hi"].tolist(), rows[f"{end}_lo"].tolist(), strict=True))


def sender_of(rows: Rows) -> NDArray[np.uint64]:
    """Each row's source address, folded into one number."""
    return rows["src_hi"] ^ rows["src_lo"]


def to_halves(address: Address) -> tuple[int, int]:
    value = int(address) | (IPV4_PREFIX if address.version == 4 else 0)
    return divmod(value, 1 << 64)


def to_address(hi: int, lo: int) -> Address:
    address = IPv6Address(int(hi) << 64 | int(lo))
    return address.ipv4_mapped or address


def format_mac(mac: int) -> str:
    return int(mac).to_bytes(6).hex(":")


def parse_mac(text: str) -> int:
    return int(text.replace(":", "").replace("-", ""), 16)
