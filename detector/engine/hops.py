"""Which packets enter for the second time, brought back by a router.

A router leaves a packet's destination, size and TCP numbers alone, even if it translates the
source, and lowers its TTL. Each packet that enters excuses one such copy and no more, so nobody
can hide a flood behind a few packets from an accomplice.
"""

from typing import Any

import numpy as np

from detector.engine.slots import mix
from detector.jit import kernel
from detector.packets import DIVERTED, Rows

HOP_S = 1.0
"""How long a router may keep a packet."""
MOST_ROUTERS = MOST_RELAYS = 2
"""Between two of our ports, and how often one packet may come back."""


@kernel
def _key(packet: Any, secret: Any) -> Any:
    numbers = np.uint64(packet["seq"]) << np.uint64(32) | np.uint64(packet["ack"])
    service = np.uint64(packet["size"]) << np.uint64(16) | np.uint64(packet["dport"])
    return mix(mix(secret ^ packet["dst_lo"], numbers), service)


@kernel
def _sighting(sightings: Rows, key: Any, ttl: Any) -> Any:
    """The TTLs of one key are neighbours, so that they share a cache line or two."""
    return sightings[(np.int64(key >> np.uint64(32)) + ttl) & (len(sightings) - 1)]


@kernel
def _ingress(packet: Any) -> Any:
    return np.uint32(mix(packet["dpid"] << np.uint64(16), packet["port"]) >> np.uint64(32))


@kernel
def _is_fresh(sighting: Any, key: Any, packet: Any) -> bool:
    return bool(sighting["key"] == np.uint32(key) and packet["time"] - sighting["time"] < HOP_S)


@kernel
def _is_from_elsewhere(sighting: Any, key: Any, packet: Any) -> bool:
    return bool(_is_fresh(sighting, key, packet) and sighting["ingress"] != _ingress(packet))


@kernel
def note(sightings: Rows, packet: Any, serial: int, relays: int, secret: Any) -> None:
    """Take note of a packet that was forwarded."""
    key = _key(packet, secret)
    own = _sighting(sightings, key, np.int64(packet["ttl"]))
    if not _is_fresh(own, key, packet):
        own["key"], own["time"], own["credit"] = np.uint32(key), packet["time"], 0.0
    own["credit"] += packet["weight"]
    own["ingress"], own["serial"], own["relays"] = _ingress(packet), serial, relays


@kernel
def is_relayed(sightings: Rows, ring: Rows, packet: Any, serial: int, secret: Any) -> bool:
    """Whether the packet, of this record, has entered before."""
    if not packet["port"] or not packet["ttl"]:  # a capture has one port only
        return False
    key, ttl, relays = _key(packet, secret), np.int64(packet["ttl"]), 0
    for routers in range(1, MOST_ROUTERS + 1):
        earlier = _sighting(sightings, key, ttl + routers)
        may_return = earlier["credit"] > 0 and earlier["relays"] < MOST_RELAYS
        if may_return and _is_from_elsewhere(earlier, key, packet):
            earlier["credit"] -= packet["weight"]
            relays = earlier["relays"] + 1
            break
    if packet["path"] == DIVERTED:
        return relays > 0
    # The copy from the router's switch may have overtaken this one.
    later = _sighting(sightings, key, ttl - 1)
    overtaken = later["serial"] >= 0 and _is_from_elsewhere(later, key, packet)
    if overtaken:
        record = ring[later["serial"] % len(ring)]
        record["caused"] += packet["weight"] * (record["serial"] == later["serial"])
        later["serial"] = -1
    note(sightings, packet, -1 if relays or overtaken else serial, relays, secret)
    return relays > 0
