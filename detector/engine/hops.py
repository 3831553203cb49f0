"""Which packets enter for the second time, brought back by a router.

A router leaves a packet's destination, size and TCP numbers alone, even if it translates the
source, and lowers its TTL. Each packet that enters excuses one such copy and no more, so nobody
can hide a flood behind a few packets from an accomplice.
"""

from typing import Any

import numpy as np

from detector.engine.flows import station_of
from detector.engine.slots import mix
from detector.jit import kernel
from detector.packets import DIVERTED, Rows

HOP_S = 1.0
"""How long a router may keep a packet."""
MOST_ROUTERS = 2
"""Between two of our ports."""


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
def _is_from_another(sighting: Any, key: Any, packet: Any) -> bool:
    fresh = sighting["key"] == key and packet["time"] - sighting["time"] < HOP_S
    return bool(fresh and sighting["station"] != station_of(packet))


@kernel
def note(sightings: Rows, packet: Any, serial: int, secret: Any) -> None:
    """Take note of a packet that was forwarded."""
    key = _key(packet, secret)
    own = _sighting(sightings, key, np.int64(packet["ttl"]))
    if own["key"] != key or packet["time"] - own["time"] >= HOP_S:
        own["key"], own["time"], own["credit"] = key, packet["time"], 0.0
    own["credit"] += packet["weight"]
    own["station"], own["serial"] = station_of(packet), serial


@kernel
def is_relayed(sightings: Rows, ring: Rows, packet: Any, serial: int, secret: Any) -> bool:
    """Whether the packet, of this record, has entered before."""
    if not packet["port"] or not packet["ttl"]:  # a capture has one port only
        return False
    key, ttl, relayed = _key(packet, secret), np.int64(packet["ttl"]), False
    for routers in range(1, MOST_ROUTERS + 1):
        earlier = _sighting(sightings, key, ttl + routers)
        if _is_from_another(earlier, key, packet) and earlier["credit"] > 0:
            earlier["credit"] -= packet["weight"]
            relayed = True
            break
    if packet["path"] == DIVERTED:
        return relayed
    note(sightings, packet, -1 if relayed else serial, secret)
    # The copy from the router's switch may have overtaken this one.
    later = _sighting(sightings, key, ttl - 1)
    if _is_from_another(later, key, packet) and later["serial"] >= 0:
        record = ring[later["serial"] % len(ring)]
        record["caused"] += packet["weight"] * (record["serial"] == later["serial"])
        later["serial"] = -1
    return relayed
