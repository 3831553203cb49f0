"""The per-packet half of host learning. It raises only the few packets that bring news.

A new MAC address is a candidate, and costs one slot of a fixed table. It is believed once another
port addresses it, or once it speaks again after a second. Randomly forged ones do neither.
"""

import numpy as np
from numpy.typing import NDArray

from controller.network.probes import PROBE_MAC, VLAN_BITS
from detector.jit import kernel
from detector.packets import ARP, DIVERTED, ICMPV6, IPV4, IPV4_PREFIX, IPV6, LLDP, Packets, Rows

PORT = np.dtype([("number", "i8"), ("copies", "i8"), ("tapped", "?")], align=True)
HOST = np.dtype(
    [
        ("key", "u8"),  # VLAN id above the MAC address
        ("dpid", "u8"),
        ("hi", "u8"),  # its best known address, at which to probe it
        ("lo", "u8"),
        ("seen", "f8"),
        ("raised", "f8"),  # from when a host may next be claimed, or a candidate's first packet
        ("port", "u4"),
        ("trust", "u4"),  # in that address
        ("answers", "?"),  # in news: the packet answers a probe
    ],
    align=True,
)
SOURCED, SOLICITED, RESOLVED = 1, 2, 3  # a router sources others' addresses, but ARPs for its own
CANDIDATE_BITS = 16
CANDIDATE_S = 5.0
CLAIM_GAP_S = 0.02
MAX_NEWS = 64
GROUP = np.uint64(1 << 40)
SPREAD = np.uint64(0x9E3779B97F4A7C15)
UNSPECIFIED_IPV4 = np.uint64(IPV4_PREFIX)


@kernel
def sift(
    packets: Packets,
    dpid: np.uint64,
    now: float,
    ports: Rows,
    hosts: Rows,
    candidates: Rows,
    news: Rows,
) -> tuple[int, int, NDArray[np.int64]]:
    """Stamp the rows, and move those of tapped ports to the front. `hosts` is sorted by key.

    Returns their number, the number of rows written to `news`, and each LLDP token with its port.
    """
    kept = raised = heard = 0
    probes = np.empty((len(packets), 2), np.int64)
    numbers, keys = ports["number"], hosts["key"]
    for index in range(len(packets)):
        packet = packets[index]
        if packet["ethertype"] == LLDP and packet["path"] != DIVERTED:
            flooded_in = 0 if packet["dst_mac"] & GROUP else np.int64(packet["dst_mac"]) & VLAN_BITS
            probes[heard, 0] = np.int64(packet["src_mac"]) | flooded_in
            probes[heard, 1] = packet["port"]
            heard += 1
            continue
        packet["time"], packet["dpid"] = now, dpid
        if packet["path"] == DIVERTED:  # it is no copy, and a sign of no host
            packets[kept] = packet
            kept += 1
            continue
        trust = _trust(packet)
        at = _place(numbers, np.int64(packet["port"]))
        if at < len(ports) and numbers[at] == packet["port"]:
            if not ports[at]["tapped"]:
                continue
            ports[at]["copies"] += not _is_control(packet)
        vlan = np.uint64(packet["vlan"]) << np.uint64(48)
        if raised + 2 <= len(news) and packet["src_mac"] and not packet["src_mac"] & GROUP:
            key = vlan | packet["src_mac"]
            at = _place(keys, key)
            if at < len(hosts) and keys[at] == key:
                raised += _from_host(packet, trust, hosts, at, news, raised)
            else:
                raised += _from_stranger(packet, trust, key, candidates, news, raised)
            raised += _addressed(packet, vlan | packet["dst_mac"], candidates, news, raised)
        if kept != index:
            packets[kept] = packet
        kept += 1
    return kept, raised, probes[:heard]


@kernel
def _place(ordered: Rows, value: np.integer) -> int:
    """As `np.searchsorted`, whose compiled form would load SciPy."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@kernel
def _from_host(packet: np.void, trust: int, hosts: Rows, at: int, news: Rows, out: int) -> int:
    host, answers = hosts[at], packet["dst_mac"] == PROBE_MAC
    if _same_port(packet, host):
        is_news = trust > host["trust"]
        _note(packet, trust, host)
    else:
        is_news = packet["time"] >= host["raised"]
        if is_news:
            host["raised"] = packet["time"] + CLAIM_GAP_S
    if not (is_news or answers):
        return 0
    news[out] = host
    news[out]["dpid"], news[out]["port"] = packet["dpid"], packet["port"]
    news[out]["answers"] = answers
    return 1


@kernel
def _from_stranger(
    packet: np.void, trust: int, key: np.uint64, candidates: Rows, news: Rows, out: int
) -> int:
    candidate = candidates[_slot(key)]
    if candidate["key"] == key and _same_port(packet, candidate):
        _note(packet, trust, candidate)
        if packet["time"] - candidate["raised"] < 1:
            return 0
        news[out] = candidate
        candidate["key"] = 0
        return 1
    # Of two ports that claim one address, the first keeps it.
    if candidate["key"] != key or packet["time"] - candidate["seen"] > CANDIDATE_S:
        candidate["key"], candidate["raised"] = key, packet["time"]
        candidate["dpid"], candidate["port"] = packet["dpid"], packet["port"]
        candidate["hi"] = candidate["lo"] = candidate["trust"] = 0
        _note(packet, trust, candidate)
    return 0


@kernel
def _addressed(packet: np.void, key: np.uint64, candidates: Rows, news: Rows, out: int) -> int:
    candidate = candidates[_slot(key)]
    if not key or candidate["key"] != key or _same_port(packet, candidate):
        return 0
    if packet["time"] - candidate["seen"] > CANDIDATE_S:
        return 0
    news[out] = candidate
    candidate["key"] = 0
    return 1


@kernel
def _note(packet: np.void, trust: int, host: np.void) -> None:
    host["seen"] = packet["time"]
    if trust and trust >= host["trust"]:
        host["hi"], host["lo"], host["trust"] = packet["src_hi"], packet["src_lo"], trust


@kernel
def _trust(packet: np.void) -> int:
    if not packet["src_hi"] and (not packet["src_lo"] or packet["src_lo"] == UNSPECIFIED_IPV4):
        return 0
    if _is_control(packet):
        return RESOLVED if packet["ethertype"] == ARP else SOLICITED
    return SOURCED if packet["ethertype"] == IPV4 or packet["ethertype"] == IPV6 else 0


@kernel
def _is_control(packet: np.void) -> bool:
    neighbourly = packet["protocol"] == ICMPV6 and 135 <= packet["flags"] <= 136
    return bool(packet["ethertype"] == ARP or (packet["ethertype"] == IPV6 and neighbourly))


@kernel
def _same_port(packet: np.void, host: np.void) -> bool:
    return bool(packet["port"] == host["port"] and packet["dpid"] == host["dpid"])


@kernel
def _slot(key: np.uint64) -> np.uint64:
    return key * SPREAD >> np.uint64(64 - CANDIDATE_BITS)
