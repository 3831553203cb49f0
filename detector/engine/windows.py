"""Windows: the newest records that one port sent to one destination, from one source, or at all."""

import math
from typing import Any

import numpy as np

from detector.engine import layout as at
from detector.engine.slots import Slots, find, locate, mix
from detector.jit import kernel
from detector.packets import ICMP, ICMPV6, MTU, TAPPED, TCP, UDP, Rows

JUDGE_EVERY = 16
"""Packets between two snapshots of a window; a record counts for `RECORD_PACKETS` at most."""
JUDGE_GAP_S = 0.002
"""In a burst, snapshots wait this long, or until the window would lose unjudged records."""
NOISE_S = 0.002
"""Packet-ins carry no time and come in bunches, so shorter gaps mean little."""

(
    CONTEXT,
    KIND,
    STAGE,
    LOAD,
    COMPLETED,
    AGE,
    FLOW_AGE,
    FLOW_SENT,
    SENT,
    PACE,
    REPLIED,
    PAYLOAD,
    REPLY_PAYLOAD,
    SAME_PEER,
    SAME_SERVICE,
    SAME_SOURCE_PORT,
) = range(at.FEATURES)
CONTEXTS = 1 + 2 * at.HISTORIES
"""An empty row, then each history in a window by destination, then each in one by source."""
LEVELS = {CONTEXT: CONTEXTS, KIND: at.KINDS, STAGE: at.STAGES}
"""The features that are categories, spread evenly over 0 to 255."""


@kernel
def window_key(record: Any, grouping: int, path: int, secret: Any) -> Any:
    """What a rule holds back has windows of its own, so that it hides nothing that passes."""
    protocol = record["protocol"] if record["protocol"] in (TCP, UDP, ICMP, ICMPV6) else 0
    key = mix(
        mix(mix(secret, record["dpid"]), record["port"]),
        protocol * 4 + grouping + 1024 * np.int64(path),
    )
    if grouping == at.BY_PORT:
        return key
    if grouping == at.BY_SOURCE:
        return mix(mix(key, record["src_hi"]), record["src_lo"])
    return mix(mix(key, record["dst_hi"]), record["dst_lo"])


@kernel
def groupings(record: Any) -> int:
    """How many windows the record is in."""
    from_stranger = not record["flow_sent"] and not record["history"] & ~at.REJECTED
    return 3 if from_stranger and not record["group"] else 2


@kernel
def peer_of(record: Any, grouping: int) -> Any:
    if grouping == at.BY_SOURCE:
        return mix(record["dst_hi"], 0) ^ record["dst_lo"]
    return mix(record["src_hi"], 0) ^ record["src_lo"]


@kernel
def link(chains: Slots, ring: Rows, record: Any, grouping: int, packets: float, secret: Any) -> int:
    """Append the record to one of its windows. Returns its slot if a snapshot is due, or -1."""
    keys, times, rows = chains
    key = window_key(record, grouping, record["path"], secret)
    slot = locate(keys, times, key)
    chain, now = rows[slot], record["started"]
    if keys[slot] != key or now - times[slot] > at.WINDOW_S:
        chain["newest"], chain["judged_at"], chain["unjudged"] = -1, 0.0, 0.0
        chain["load"] = chain["completed"] = 0.0
        chain["streak"], chain["failing"], chain["hurried"] = 0, False, False
        if record["path"] != TAPPED:  # it goes on from the window that earned the rule
            earned = window_key(record, grouping, TAPPED, secret)
            trunk = find(keys, earned, earned)
            if trunk >= 0:
                rows[slot] = rows[trunk]
                times[slot] = times[trunk]
    elif grouping == at.BY_SOURCE:
        # What a source sends to one peer is also judged in that peer's window.
        earlier = ring[chain["newest"] % len(ring)]
        if peer_of(earlier, grouping) == peer_of(record, grouping):
            packets /= 4
    elif grouping == at.BY_PORT:
        # What comes from one source or goes to one destination is judged in their windows.
        earlier = ring[chain["newest"] % len(ring)]
        packets *= earlier["dst_lo"] != record["dst_lo"] and earlier["src_lo"] != record["src_lo"]
    fading = math.exp(min(0.0, times[slot] - now) / at.LOAD_S)
    chain["load"] = chain["load"] * fading + (record["flow_sent"] == 0)
    chain["completed"] *= fading
    record["load"][grouping], record["completed"][grouping] = chain["load"], chain["completed"]
    keys[slot], times[slot] = key, now
    record["earlier"][grouping] = chain["newest"]
    chain["newest"] = record["serial"]
    chain["unjudged"] += packets
    if chain["unjudged"] < JUDGE_EVERY:
        return -1
    if now - chain["judged_at"] < JUDGE_GAP_S and chain["unjudged"] < at.WINDOW:
        return -1
    chain["judged_at"], chain["unjudged"] = now, 0.0
    return slot


@kernel
def complete(chains: Slots, record: Any, secret: Any) -> None:
    """Count the record's flow as two-way.

    When clients arrive fast, all of a window's records are younger than a round trip. This count
    then tells a crowd from a flood.
    """
    for grouping in range(groupings(record)):
        key = window_key(record, grouping, record["path"], secret)
        slot = find(chains.keys, key, key)
        if slot >= 0:
            chains.rows[slot]["completed"] += 1


@kernel
def shade(value: float, unit: float, top: float) -> int:
    """`value` on a log scale from 0 to 255, which is nearly linear below `unit`."""
    if not value > 0:
        return 0
    return int(min(1.0, math.log(1 + value / unit) / math.log(1 + top / unit)) * 255)


@kernel
def draw(snapshot: Any, ring: Rows, newest: int, grouping: int, traits: Any) -> None:
    """Fill in a snapshot's serials, image and context. No feature is an address, port or date.

    `traits` (3, 48) is room for each record's peer, service and source port.
    """
    serials, image = snapshot["serials"], snapshot["image"]
    now = ring[newest % len(ring)]["started"]
    snapshot["time"], snapshot["grouping"] = now, grouping
    snapshot["path"] = ring[newest % len(ring)]["path"]
    serials[:] = -1
    image[:] = 0
    snapshot["context"][:] = 0
    first, serial = at.WINDOW, newest
    for _ in range(4 * at.WINDOW):
        record = ring[serial % len(ring)]
        if first == 0 or record["serial"] != serial or now - record["started"] > at.WINDOW_S:
            break
        if record["sent"] > 0:
            first -= 1
            serials[first] = serial
            traits[0, first] = peer_of(record, grouping)
            traits[1, first], traits[2, first] = record["dport"], record["sport"]
        serial = record["earlier"][grouping]

    for index in range(first, at.WINDOW):
        record = ring[serials[index] % len(ring)]
        row, channel = index % 16, index // 16
        sent, replies = max(1.0, record["sent"]), record["replies"]
        pace_s = record["span_s"] / sent
        payload = record["sent_payload"] / sent
        reply_payload = record["reply_payload"] / max(1.0, replies)
        if record["denoised"][0] >= 0:
            pace_s, payload = record["denoised"][0], record["denoised"][1]
            reply_payload = record["denoised"][2]
        context = 1 + (grouping == at.BY_SOURCE) * at.HISTORIES + record["history"]
        load, completed = record["load"][grouping], record["completed"][grouping]
        image[row, CONTEXT, channel] = 255 * context // (CONTEXTS - 1)
        image[row, KIND, channel] = 255 * record["kind"] // (at.KINDS - 1)
        image[row, STAGE, channel] = 255 * record["stage"] // (at.STAGES - 1)
        image[row, LOAD, channel] = shade(load, 4, 4096)
        image[row, COMPLETED, channel] = shade(completed / max(1.0, load), 0.05, 1)
        image[row, AGE, channel] = shade(now - record["started"], NOISE_S, at.WINDOW_S)
        image[row, FLOW_AGE, channel] = shade(record["flow_age_s"], NOISE_S, at.WINDOW_S)
        image[row, FLOW_SENT, channel] = shade(record["flow_sent"], 1, 4096)
        image[row, SENT, channel] = shade(sent - 1, 1, at.MAX_RECORD_PACKETS)
        image[row, PACE, channel] = shade(pace_s, NOISE_S / at.RECORD_PACKETS, 10)
        image[row, REPLIED, channel] = shade(replies / sent, 0.25, 8)
        image[row, PAYLOAD, channel] = shade(payload, 16, MTU)
        image[row, REPLY_PAYLOAD, channel] = shade(reply_payload, 16, MTU)
        more = snapshot["context"][index]
        for bit in range(3):
            more[bit] = 255 * (record["signs"] >> bit & 1)
        more[3], more[4] = 255 * record["group"], 255 * (grouping == at.BY_PORT)
        more[5] = shade(record["run"], 4, 255)
        for trait in range(3):
            alike = 0
            for other in range(at.WINDOW):  # a fixed count compiles to a few vector operations
                alike += (other >= first) & (traits[trait, other] == traits[trait, index])
            image[row, SAME_PEER + trait, channel] = shade(alike - 1, 1, at.WINDOW - 1)
