"""What speaks for a packet that a rule holds back, and what came of one that was let through."""

from typing import Any

import numpy as np

from detector.engine import flows, history, hops, storms
from detector.engine import layout as at
from detector.engine.slots import Slots, find
from detector.jit import kernel
from detector.packets import KNOWN_PEER, WORKING, Packets, Rows

FIRST_RETRY_S, LAST_RETRY_S = 0.2, 10.0
MOST_TRIES = 6

OUTCOME = np.dtype(
    [
        ("refused_at", "f8"),  # when its target last sent its sender an ICMP error, or -inf
        ("stage", "u1"),
        ("answered", "?"),  # its flow is two-way, and its peer has spoken since
    ],
    align=True,
)


@kernel
def is_repeated(flow: Any, packet: Any) -> bool:
    """Whether a packet asks again, as a client does after a while. Call it before `advance`."""
    waited = FIRST_RETRY_S <= packet["time"] - flow["last"] <= LAST_RETRY_S
    same = packet["seq"] == flow["sequence"] and flows.station_of(packet) == flow["station"]
    return bool(waited and same and 0 < flow["packets"] < MOST_TRIES)


@kernel
def in_flow(facts: Slots, flow: Any, packet: Any, side: int, secret: Any) -> int:
    """The bits of `standing` that the packet's flow and its two hosts earn it."""
    talks = flows.is_two_way(flow) or side != flow["watched"]
    talks = talks and flow["run"] <= flows.UNANSWERED_RUN
    talks = talks and not (flow["heeds"] == at.DEAF and side == flow["watched"])
    since = packet["time"] - at.ACQUAINTED_S
    known = history.recall(facts, history.pair_key(packet, secret), since, flow["key"])
    return WORKING * (talks and not flows.is_opening(packet)) | KNOWN_PEER * known


@kernel
def note_passed(sightings: Rows, packets: Packets, counts: Rows) -> None:
    for packet in packets:
        hops.note(sightings, packet, -1, 0, counts[0]["secret"])
        storms.note_question(packet, counts[0])


@kernel
def look_up(table: Slots, facts: Slots, packets: Packets, counts: Rows, outcomes: Rows) -> None:
    secret = counts[0]["secret"]
    for index in range(len(packets)):
        packet, outcome = packets[index], outcomes[index]
        rejection = history.questions(packet, secret)[2]
        slot = find(facts.keys, rejection, rejection)
        outcome["refused_at"] = facts.times[slot] if slot >= 0 else -np.inf
        slot, key = flows.find_flow(table.keys, table.times, table.rows, packet, secret)
        if table.keys[slot] == key:
            flow = table.rows[slot]
            heard_s = flow["heard_s"][1 - flows.side_of(flow, packet)]
            since = heard_s >= np.float32(max(0.0, packet["time"] - flow["started"]))
            outcome["stage"] = flow["stage"]
            outcome["answered"] = since and flows.is_two_way(flow) and flow["heeds"] != at.DEAF
