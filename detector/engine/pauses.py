"""When a capture's packets must wait for the verdicts so far.

The networks are fast only in batches, and no packet may be read ahead of a verdict that could stop
it. So verdicts are late where that seldom matters: a window's snapshots wait for others unless
its traffic has begun to fail, it has been busy for long, or its evidence is growing. The pauses
follow from the packets alone, and not from how they are cut into batches.
"""

from typing import Any

from detector.engine import layout as at
from detector.engine.slots import Slots, find
from detector.jit import kernel
from detector.packets import Rows

BATCH, PATIENCE_S = 64, 10.0
"""The most snapshots that wait together, and for how long."""
FIRST_FAILING, FIRST_WORKING, EVERY = 2, 8, 32
"""A window pauses at these counts of snapshots, at their doubles, and then at each 32nd."""
NEWEST = 16


@kernel
def after_snapshot(chain: Any, snapshot: Any, ring: Rows, progress: Any) -> None:
    unserved = 0
    for serial in snapshot["serials"][-NEWEST:]:
        record = ring[serial % len(ring)]
        opening = record["kind"] == at.TCP_SYN and record["stage"] < at.SERVED
        unserved += serial >= 0 and (opening or record["stage"] < at.ANSWERED)
    failing = 2 * unserved > min(NEWEST, _present(snapshot))
    streak = 1 if failing and not chain["failing"] else (chain["streak"] + 1) & 0x7FFF
    first = FIRST_FAILING if failing else FIRST_WORKING
    due = streak >= first and (streak & (streak - 1) == 0 or streak % EVERY == 0)
    progress["waiting"] += 1
    urgent = due or chain["hurried"] or progress["waiting"] >= BATCH
    chain["streak"], chain["failing"], chain["hurried"] = streak, failing, False
    progress["pause_at"] = min(progress["pause_at"], snapshot["time"] + PATIENCE_S * (not urgent))


@kernel
def _present(snapshot: Any) -> int:
    count = 0
    for serial in snapshot["serials"]:
        count += serial >= 0
    return count


@kernel
def hurry(chains: Slots, key: Any) -> None:
    slot = find(chains.keys, key, key)
    if slot >= 0:
        chains.rows[slot]["hurried"] = True
