"""The guard table of a switch, over arrays of packets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from controller.matching import Mask, matches
from controller.rules import Change, Drop, Install, Limit, Rule, Scope
from detector.jit import kernel
from detector.packets import WHOLE, Address, Packets, is_ip, to_halves


@dataclass(slots=True)
class Entry:
    rule: Rule
    starts_at: float
    named: set[int]  # the low half of each single address in its scope
    tokens: float = np.inf
    filled_at: float = 0.0
    packets: int = 0
    size: int = 0


@kernel
def meter(
    times: NDArray[np.float64], rate: float, burst: float, tokens: float, filled_at: float
) -> tuple[Mask, float]:
    """A token bucket: which packets pass, and the tokens left after the last."""
    passed = np.zeros(len(times), np.bool_)
    for index in range(len(times)):
        tokens = min(burst, tokens + (times[index] - filled_at) * rate)
        filled_at = times[index]
        if tokens >= 1:
            passed[index] = True
            tokens -= 1
    return passed, tokens


class SimulatedSwitch:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}

    def apply(self, change: Change, effective_at: float) -> None:
        rule = change.rule
        if not isinstance(change, Install):
            self.entries.pop(rule.id, None)
        elif rule.id in self.entries:
            self.entries[rule.id].rule = rule
        else:
            self.entries[rule.id] = Entry(rule, effective_at, _named(rule.scope))

    def forward(self, packets: Packets, *, trial: bool = False) -> Mask:
        """Which packets pass. A trial leaves the meters and counters as they were."""
        passed = np.ones(len(packets), np.bool_)
        if not self.entries or not len(packets):
            return passed
        # Most rules name a host that these packets do not, and so need not be tried.
        present = {*packets["src_lo"].tolist(), *packets["dst_lo"].tolist()}
        if not (entries := [each for each in self.entries.values() if each.named <= present]):
            return passed
        unmatched, times = is_ip(packets), packets["time"]
        # Like Open vSwitch, read no ports in any fragment, the first included.
        whole = packets["fragment"] == WHOLE
        for entry in sorted(entries, key=lambda each: -each.rule.priority):
            rule, scope = entry.rule, entry.rule.scope
            hit = unmatched & matches(scope, packets)
            if (scope.sport, scope.dport, scope.tcp_flags, scope.icmp_type) != (None,) * 4:
                hit &= whole
            hit &= (times >= entry.starts_at) & (times < rule.expires_at)
            if not hit.any():
                continue
            unmatched &= ~hit
            if isinstance(rule.action, Drop):
                passed[hit] = False
            elif isinstance(rule.action, Limit):
                rate = float(rule.action.rate)
                passed[hit], tokens = meter(times[hit], rate, rate, entry.tokens, entry.filled_at)
                if not trial:
                    entry.tokens, entry.filled_at = tokens, float(times[hit][-1])
            if not trial:
                entry.packets += int(hit.sum())
                entry.size += int(packets["size"][hit].sum())
        return passed


def _named(scope: Scope) -> set[int]:
    return {to_halves(end)[1] for end in (scope.src, scope.dst) if isinstance(end, Address)}
