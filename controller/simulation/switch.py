"""The guard table of a switch, over arrays of packets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controller.matching import Condition, Mask, conditions
from controller.rules import Change, Drop, Install, Limit, Rule, Scope
from detector.jit import kernel
from detector.packets import IPV4, IPV6, PACKET, WHOLE, Packets, Rows

WORDS = PACKET.itemsize // 8
STATE = np.dtype(
    [
        ("starts_at", "f8"),
        ("expires_at", "f8"),
        ("rate", "f8"),  # of its meter: 0 to drop, infinite to allow
        ("tokens", "f8"),
        ("filled_at", "f8"),
        ("packets", "i8"),
    ]
)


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


class SimulatedSwitch:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self._table: tuple[NDArray[np.uint64], Rows] | None = None  # by priority

    def apply(self, change: Change, effective_at: float) -> None:
        """A rule that is installed again keeps its scope and its priority."""
        rule = change.rule
        if not isinstance(change, Install):
            self.entries.pop(rule.id, None)
            self._table = None
            return
        if rule.id not in self.entries:
            state = np.zeros(1, STATE)[0]
            state["starts_at"], state["tokens"] = effective_at, np.inf
            self.entries[rule.id], self._table = Entry(rule, _pattern(rule.scope), state), None
        entry, action = self.entries[rule.id], rule.action
        rate = action.rate if isinstance(action, Limit) else 0 if action == Drop() else np.inf
        entry.rule, entry.state["rate"], entry.state["expires_at"] = rule, rate, rule.expires_at

    def forward(self, packets: Packets, *, trial: bool = False) -> Mask:
        """Which packets pass. A trial leaves the meters and counters as they were."""
        passed = np.ones(len(packets), np.bool_)
        if self.entries:
            patterns, states = self._table = self._table or self._tabulate()
            packets = np.ascontiguousarray(packets)
            words = packets.view(np.uint64).reshape(-1, WORDS)
            _guard(packets, words, patterns, states.copy() if trial else states, passed)
        return passed

    def _tabulate(self) -> tuple[NDArray[np.uint64], Rows]:
        entries = sorted(self.entries.values(), key=lambda each: -each.rule.priority)
        states = np.array([entry.state.item() for entry in entries], STATE)
        for entry, state in zip(entries, states, strict=True):
            entry.state = state
        return np.array([entry.pattern for entry in entries]), states


def _pattern(scope: Scope) -> NDArray[np.uint64]:
    wanted = conditions(scope)
    if (scope.sport, scope.dport, scope.tcp_flags, scope.icmp_type) != (None,) * 4:
        wanted += (Condition("fragment", WHOLE),)  # Open vSwitch reads no ports even in the first
    rows = np.zeros(2, PACKET)
    for field, value, ignored in wanted:
        rows[field] = np.array([np.iinfo(PACKET[field]).max ^ ignored, value], PACKET[field])
    return rows.view(np.uint64).reshape(2, WORDS)


@kernel
def _guard(packets: Packets, words: Any, patterns: Any, states: Rows, passed: Mask) -> None:
    for index in range(len(packets)):
        packet = packets[index]
        if packet["ethertype"] != IPV4 and packet["ethertype"] != IPV6:
            continue
        for entry in range(len(states)):
            state = states[entry]
            in_force = state["starts_at"] <= packet["time"] < state["expires_at"]
            if _fits(words, index, patterns, entry) and in_force:
                state["packets"] += 1
                passed[index] = _meter(state, packet["time"])
                break


@kernel
def _fits(words: Any, index: int, patterns: Any, entry: int) -> bool:
    for word in range(WORDS):
        if words[index, word] & patterns[entry, 0, word] != patterns[entry, 1, word]:
            return False
    return True


@kernel
def _meter(state: Any, now: float) -> bool:
    """A token bucket that holds a second's worth."""
    rate = state["rate"]
    if rate == 0 or rate == np.inf:
        return bool(rate)
    tokens = min(rate, state["tokens"] + (now - state["filled_at"]) * rate)
    state["tokens"], state["filled_at"] = tokens - (tokens >= 1), now
    return bool(tokens >= 1)
