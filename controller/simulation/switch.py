"""A switch's rules over arrays of packets: first the guard table, then the counting rules."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from controller.matching import conditions
from controller.rules import Change, Count, Divert, Drop, Install, Limit, Rule, Scope
from detector.jit import kernel
from detector.packets import PACKET, Packets, Rows

WORDS = PACKET.itemsize // 8
ETHERNET_HEADER = 14
COPIED, COUNTED, DIVERTED, DROPPED = range(4)
"""What becomes of a packet. The first two are forwarded."""
STATE = np.dtype(
    [
        ("id", "i8"),
        ("starts_at", "f8"),
        ("expires_at", "f8"),
        ("rate", "f8"),  # of its meter; infinite without one
        ("tokens", "f8"),
        ("filled_at", "f8"),
        ("packets", "i8"),
        ("octets", "i8"),
        ("fate", "i8"),  # of the packets that get past its meter
    ]
)
FATES = {Drop: DROPPED, Divert: DIVERTED, Count: COUNTED}


class Forwarded(NamedTuple):
    fates: NDArray[np.uint8]
    rule_ids: NDArray[np.int64]  # of the rule that decided each packet's, or 0


@dataclass(slots=True)
class Entry:
    rule: Rule
    pattern: NDArray[np.uint64]  # (2, WORDS): the bits of a packet's row that count, and theirs
    state: Any  # a row of STATE, in the switch's table once it has one

    @property
    def starts_at(self) -> float:
        return float(self.state["starts_at"])

    @property
    def packets(self) -> int:
        return int(self.state["packets"])

    @property
    def octets(self) -> int:
        return int(self.state["octets"])


class SimulatedSwitch:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self._table: tuple[NDArray[np.uint64], Rows] | None = None  # in the order of matching

    def apply(self, change: Change, effective_at: float) -> None:
        """A rule that is installed again keeps its scope and its priority."""
        rule = change.rule
        if not isinstance(change, Install):
            self.entries.pop(rule.id, None)
            self._table = None
            return
        if rule.id not in self.entries:
            state = np.zeros(1, STATE)[0]
            state["id"], state["starts_at"], state["tokens"] = rule.id, effective_at, np.inf
            self.entries[rule.id], self._table = Entry(rule, _pattern(rule.scope), state), None
        entry, action = self.entries[rule.id], rule.action
        entry.rule, entry.state["expires_at"] = rule, rule.expires_at
        entry.state["rate"] = action.rate if isinstance(action, Limit) else np.inf
        entry.state["fate"] = FATES.get(type(action), COPIED)

    def forward(self, packets: Packets, *, trial: bool = False) -> Forwarded:
        """What becomes of each packet. A trial leaves the meters and counters as they were."""
        result = Forwarded(np.zeros(len(packets), np.uint8), np.zeros(len(packets), np.int64))
        if self.entries:
            patterns, states = self._table = self._table or self._tabulate()
            packets = np.ascontiguousarray(packets)
            words = packets.view(np.uint64).reshape(-1, WORDS)
            _forward(packets, words, patterns, states.copy() if trial else states, *result)
        return result

    def _tabulate(self) -> tuple[NDArray[np.uint64], Rows]:
        entries = sorted(
            self.entries.values(),
            key=lambda each: (isinstance(each.rule.action, Count), -each.rule.priority),
        )
        states = np.array([entry.state.item() for entry in entries], STATE)
        for entry, state in zip(entries, states, strict=True):
            entry.state = state
        return np.array([entry.pattern for entry in entries]), states


def _pattern(scope: Scope) -> NDArray[np.uint64]:
    rows = np.zeros(2, PACKET)
    for field, value, ignored in conditions(scope):
        counts = np.iinfo(PACKET[field]).max ^ ignored
        rows[field] = np.array([counts, value & counts], PACKET[field])
    return rows.view(np.uint64).reshape(2, WORDS)


@kernel
def _forward(
    packets: Packets, words: Any, patterns: Any, states: Rows, fates: Any, rule_ids: Any
) -> None:
    for index in range(len(packets)):
        packet, guarded = packets[index], False
        for entry in range(len(states)):
            state = states[entry]
            if (guarded and state["fate"] != COUNTED) or not _fits(words, index, patterns, entry):
                continue
            if state["starts_at"] <= packet["time"] < state["expires_at"]:
                state["packets"] += round(packet["weight"])
                state["octets"] += round(packet["weight"]) * (packet["size"] + ETHERNET_HEADER)
                fates[index] = state["fate"] if _meter(state, packet["time"]) else DROPPED
                rule_ids[index], guarded = state["id"], True
                if fates[index] != COPIED:
                    break


@kernel
def _fits(words: Any, index: int, patterns: Any, entry: int) -> bool:
    for word in range(WORDS - 1, 0, -1):  # ports first; the first word is the time
        if words[index, word] & patterns[entry, 0, word] != patterns[entry, 1, word]:
            return False
    return True


@kernel
def _meter(state: Any, now: float) -> bool:
    """A token bucket that holds a second's worth."""
    rate = state["rate"]
    if rate == np.inf:
        return True
    tokens = min(rate, state["tokens"] + (now - state["filled_at"]) * rate)
    state["tokens"], state["filled_at"] = tokens - (tokens >= 1), now
    return bool(tokens >= 1)
