"""Ask for a packet's slots a little before its turn, so that the waits for memory overlap.

Each step needs what the one before it fetched. None of them changes a table or a result.
"""

from typing import Any

from detector.engine import layout as at
from detector.engine.flows import flow_key
from detector.engine.history import questions
from detector.engine.slots import Slots, first_way, locate, locate_either, mix
from detector.engine.windows import window_key
from detector.jit import CACHE_LINE, kernel, prefetch
from detector.packets import TAPPED, Packets, Rows

STEP = 4
"""Packets between two steps."""
DEPTH = 16
"""Room for a note on each packet that is on its way."""


@kernel
def look_ahead(
    packets: Packets,
    index: int,
    notes: Any,
    flows: Slots,
    ring: Rows,
    chains: Slots,
    facts: Slots,
    secret: Any,
) -> None:
    far, near, next_up = index + 3 * STEP, index + 2 * STEP, index + STEP
    if far >= len(packets):
        return
    key = notes[0, far % DEPTH] = flow_key(packets[far], secret)
    _fetch_set(flows, key)
    _fetch_set(flows, mix(key, 1))

    key = notes[0, near % DEPTH]
    slot = notes[1, near % DEPTH] = locate_either(flows.keys, flows.times, key)
    _fetch_row(flows.rows, slot)
    if flows.keys[slot] != key:
        for fact in questions(packets[near], secret):
            prefetch(facts.keys, first_way(facts.keys, fact), 0)
        for grouping in (at.BY_DESTINATION, at.BY_SOURCE):
            _fetch_set(chains, window_key(packets[near], grouping, TAPPED, secret))

    key, slot = notes[0, next_up % DEPTH], notes[1, next_up % DEPTH]
    if flows.keys[slot] == key:
        _fetch_row(ring, flows.rows[slot]["record"] % len(ring))
    else:
        key = window_key(packets[next_up], at.BY_SOURCE, TAPPED, secret)
        prefetch(chains.rows, locate(chains.keys, chains.times, key), 0)


@kernel
def _fetch_set(table: Slots, place: Any) -> None:
    first = first_way(table.keys, place)
    prefetch(table.keys, first, 0)
    prefetch(table.times, first, 0)


@kernel
def _fetch_row(rows: Rows, index: int) -> None:
    for offset in range(0, rows.itemsize, CACHE_LINE):
        prefetch(rows, index, offset)
    prefetch(rows, index, rows.itemsize - 1)
