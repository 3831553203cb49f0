"""The passes that keep a port's honest exchanges clear of a rule."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from controller.matching import matches
from controller.rules import Scope
from detector.engine import layout as at
from detector.findings.finding import Finding, Progress
from detector.packets import TCP, UDP, Rows, to_address

MISBLAMED = 2
"""A pass may cover this many of the attack's records, since a few may not be the attack."""
LIVE_S = 10.0
HOST, SERVICE = ("src_hi", "src_lo"), ("dst_hi", "dst_lo", "dport")
WIDTHS = (("src_mac",), HOST, (*HOST, *SERVICE), (*HOST, *SERVICE, "sport"))
"""What a pass may name, from the widest to the narrowest."""


def honest_within(rule: Scope, finding: Finding) -> Rows:
    """The honest exchanges that a rule would hit, now or with their next flow."""
    if finding.is_storm:  # any station may need what a storm is made of
        return finding.honest[: 0 if rule.src_mac else None]
    reach = replace(rule, tcp_flags=None, icmp_type=None)
    if rule.src is None:  # a peer's next flow is as welcome as its last
        reach = replace(reach, sport=None, dport=None)
    return finding.honest.compress(matches(reach, finding.honest))


def peers(rule: Scope, finding: Finding) -> Iterator[Scope]:
    """A pass for each honest exchange, as wide as keeps the attack out; the busiest first."""
    left, attack = honest_within(rule, finding), finding.records
    for names in WIDTHS[:1] if finding.is_storm else WIDTHS[1:]:
        if names is WIDTHS[-1]:
            # A rule on flags spares open flows anyway, and a limit is for all of a source's.
            if rule.tcp_flags or finding.progress is Progress.WORKING:
                return
            left = left.compress(_goes_on(left, float(attack["started"][-1])))
        blamed, keys = Counter(attack[list(names)].tolist()), left[list(names)].tolist()
        for key, _ in Counter(keys).most_common():
            if blamed[key] <= MISBLAMED and (
                part := _part(rule, dict(zip(names, key, strict=True)))
            ):
                yield part
        left = left.compress([blamed[key] > MISBLAMED for key in keys])


def _goes_on(flows: Rows, now: float) -> Rows:
    lasting = (flows["flow_sent"] > 0) | (flows["sent"] > 1)
    return lasting & (flows["stage"] != at.CLOSED) & (flows["started"] > now - LIVE_S)


def _part(rule: Scope, named: dict[str, Any]) -> Scope | None:
    """The rule's scope with these fields named too, unless that is none of it or all of it."""
    for end in ("src", "dst"):
        if f"{end}_hi" in named:
            named[end] = to_address(named.pop(f"{end}_hi"), named.pop(f"{end}_lo"))
    if rule.protocol not in (TCP, UDP):
        named = {name: value for name, value in named.items() if not name.endswith("port")}
    clashes = any(
        getattr(rule, port) not in (None, named[port]) for port in named if "port" in port
    )
    part = replace(rule, **named)
    return None if clashes or part == rule or named.get("src_mac") == 0 else part
