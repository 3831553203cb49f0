"""Each target's load from all ports, to notice when it rises, and the records that make it up."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.engine.slots import Slots, locate, mix
from detector.jit import kernel
from detector.packets import TAPPED, TCP, Rows

LATELY_S, USUALLY_S = 1.0, 30.0
RISE = 2.5
SHARED_LOAD, STREAM_LOAD = 25.0, 100.0
"""Packets a second that are worth a look: at a target with other senders, and of a lone stream."""
REPORT_EVERY_S = 2.0


@kernel
def add_load(loads: Slots, record: Any, packets: float, rises: Rows, progress: Any) -> None:
    """Count a new record's packets, and report its target if that has become much busier."""
    if record["path"] != TAPPED or record["group"]:
        return
    keys, times, rows = loads
    key, now = mix(mix(progress["secret"], record["dst_hi"]), record["dst_lo"]), record["started"]
    slot, sender = locate(keys, times, key), record["src_hi"] ^ record["src_lo"]
    target = rows[slot]
    if keys[slot] != key:
        keys[slot], times[slot], target["sender"] = key, now, sender
        target["other_at"] = target["reported_at"] = -np.inf
        target["lately"] = target["usually"] = 0.0
    elapsed_s, times[slot] = max(0.0, now - times[slot]), now
    target["lately"] = target["lately"] * math.exp(-elapsed_s / LATELY_S) + packets / LATELY_S
    target["usually"] = (
        target["usually"] * USUALLY_S / (USUALLY_S + elapsed_s) + packets / USUALLY_S
    )
    if sender != target["sender"]:
        target["sender"], target["other_at"] = sender, now
    # TCP backs off, so one client alone can keep a target busy but not fill its link for others.
    alone = np.inf if record["protocol"] == TCP else STREAM_LOAD
    least = SHARED_LOAD if now - target["other_at"] < USUALLY_S else alone
    has_risen = target["lately"] >= max(least, RISE * target["usually"])
    if has_risen and now - target["reported_at"] >= REPORT_EVERY_S:
        target["reported_at"] = now
        rises[progress["rises"]] = record
        progress["rises"] += 1
        if progress["pauses"]:
            progress["pause_at"] = min(progress["pause_at"], now)


@kernel
def records_to(
    ring: Rows, count: int, hi: Any, lo: Any, since: float, most: int
) -> NDArray[np.int64]:
    found, first = np.empty(most, np.int64), most
    for serial in range(count - 1, max(0, count - len(ring)) - 1, -1):
        record = ring[serial % len(ring)]
        if record["started"] < since or not first:
            break
        own = record["sent"] > 2 * record["caused"] and record["path"] == TAPPED
        if record["dst_lo"] == lo and record["dst_hi"] == hi and own:
            first -= 1
            found[first] = serial % len(ring)
    return found[first:]
