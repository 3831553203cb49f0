"""Counters for the floods that no window shows: ARP, ND, DHCP, broadcast frames and new MACs.

Each sender and each port has two leaky buckets for each kind, one for bursts and one for lasting
rates. New MACs are counted for their port, and count no longer once they speak again.
"""

from typing import Any

import numpy as np

from detector.engine import layout as at
from detector.engine.flows import station_of
from detector.engine.history import is_discovery
from detector.engine.records import describe, is_group
from detector.engine.slots import Slots, locate, mix
from detector.jit import kernel
from detector.packets import (
    ARP,
    BROADCAST_MAC,
    DIVERTED,
    IPV4,
    IPV6,
    KNOWN_MAC,
    UDP,
    Rows,
)

ARP_REPLY = 2
ND_ANSWERS = (134, 136)  # advertisements of a router and of a neighbour
DHCP_SERVERS, DHCP_CLIENTS = (67, 547), (68, 546)
DHCP_COST = 4.0
"""Each request can take a lease, and no host sweeps a network with them."""
PORT_SENDERS = 3.0
"""All of a port's senders together may send as much as this many."""
MOST_ASKED = 4096.0
REPORT_EVERY_S = 0.5
KNOWN_AFTER_S = 0.2
"""A MAC that is heard again after this long is no forgery for one frame."""


@kernel
def kind_of(packet: Any) -> int:
    if packet["ethertype"] == ARP:
        return at.ARP_ANSWER if packet["flags"] == ARP_REPLY else at.ARP_ASK
    if packet["ethertype"] != IPV4 and packet["ethertype"] != IPV6:
        return at.BROADCAST if packet["dst_mac"] == BROADCAST_MAC else at.NO_STORM
    if is_discovery(packet):
        return at.ND_ANSWER if packet["flags"] in ND_ANSWERS else at.ND_ASK
    if packet["protocol"] == UDP and packet["dport"] in DHCP_CLIENTS:
        return at.DHCP_ANSWER
    asks = packet["protocol"] == UDP and packet["dport"] in DHCP_SERVERS and is_group(packet)
    return at.DHCP_ASK if asks else at.NO_STORM


@kernel
def note_question(packet: Any, progress: Any) -> None:
    """Let a question that was forwarded excuse its answers, of which two servers may send one."""
    kind = kind_of(packet)
    if kind in (at.ARP_ASK, at.ND_ASK, at.DHCP_ASK):
        progress["asked"][kind] = min(progress["asked"][kind] + 2 * packet["weight"], MOST_ASKED)


@kernel
def count(counters: Slots, packet: Any, kind: int, reports: Rows, progress: Any) -> bool:
    """Count a packet against its sender. Returns True instead if it is an answer that was due."""
    if packet["path"] != DIVERTED:
        note_question(packet, progress)
    if kind in (at.ARP_ANSWER, at.ND_ANSWER, at.DHCP_ANSWER) and progress["asked"][kind - 1] > 0:
        progress["asked"][kind - 1] -= packet["weight"]
        return True
    cost = packet["weight"] * (DHCP_COST if kind == at.DHCP_ASK else 1.0)
    key = mix(mix(progress["secret"], station_of(packet)), kind)
    _pour(counters, key, cost, packet, kind, reports, progress)
    if packet["port"]:  # a capture's one port stands for a whole network
        key = mix(mix(mix(~progress["secret"], packet["dpid"]), packet["port"]), kind)
        _pour(counters, key, cost / PORT_SENDERS, packet, kind, reports, progress)
    return False


@kernel
def meet(counters: Slots, packet: Any, reports: Rows, progress: Any) -> None:
    """Count the packet's MAC if it is new at its port, and mark the packet if it is known."""
    if not packet["src_mac"]:
        return
    port = mix(mix(progress["secret"], packet["dpid"]), packet["port"])
    key = mix(port, packet["src_mac"])
    slot = locate(counters.keys, counters.times, key)
    station, cost = counters.rows[slot], 0.0
    if counters.keys[slot] != key:
        counters.keys[slot], station["since"], station["pending"] = key, packet["time"], 1
        cost = packet["weight"]
    elif station["pending"]:
        station["pending"], cost = 0, -1.0
    counters.times[slot] = packet["time"]
    if packet["path"] == DIVERTED and packet["time"] - station["since"] >= KNOWN_AFTER_S:
        packet["standing"] |= KNOWN_MAC
    if cost:
        _pour(counters, mix(~port, at.NEW_MAC), cost, packet, at.NEW_MAC, reports, progress)


@kernel
def _pour(
    counters: Slots, key: Any, cost: float, packet: Any, kind: int, reports: Rows, progress: Any
) -> None:
    keys, times, rows = counters
    slot, now = locate(keys, times, key), packet["time"]
    counter = rows[slot]
    if keys[slot] != key:
        counter["levels"][0] = counter["levels"][1] = counter["pending"] = 0
        counter["since"], keys[slot], times[slot] = -np.inf, key, now
    overflows = False
    for bucket in range(2):
        left = counter["levels"][bucket] - progress["storm_rates"][bucket] * (now - times[slot])
        level = max(0.0, max(0.0, left) + cost)
        overflows |= level > progress["storm_bursts"][bucket]
        counter["levels"][bucket] = min(level, progress["storm_bursts"][bucket])
    times[slot] = now
    if now - counter["since"] >= REPORT_EVERY_S and overflows and not counter["pending"]:
        counter["since"], counter["pending"] = now, at.STORM_RECORDS
    if counter["pending"] and cost > 0:
        counter["pending"] -= 1
        record = reports[progress["storms"]]
        describe(record, packet)
        record["flow"], record["sent"], record["attack"] = key, packet["weight"], kind
        record["serial"] = counter["pending"]
        progress["storms"] += 1
        if progress["pauses"] and not counter["pending"]:
            progress["pause_at"] = now
