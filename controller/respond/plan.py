"""What to do about a finding. Nothing here has a state or a clock.

1. Take the narrowest scope, or one for all the shapes of an attack that keeps changing.
2. Traffic that fails is diverted to the controller, which passes on samples and real clients.
   Traffic that works is only limited, and so are its new connections if those are the attack.
3. Fit that to the switch, and place it above whatever now lets the attack through.
4. Put passes ahead of it for the exempt and for the port's honest exchanges, within the caps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from controller.matching import ingress_of, matches
from controller.respond import scopes
from controller.respond.exemptions import exempt_within
from controller.respond.gate import Admission
from controller.respond.incident import Incident
from controller.respond.passes import honest_within, peers
from controller.respond.settings import ActionName, PolicySettings
from controller.rules import Abilities, Action, Allow, Divert, Drop, Limit, Scope
from detector.engine import layout as at
from detector.findings.exchanges import opens_connections
from detector.findings.finding import Finding, Progress
from detector.packets import (
    KNOWN_MAC,
    KNOWN_PEER,
    REPEATED,
    TCP,
    WORKING,
    Address,
    addresses,
    to_address,
)

# Priorities. Each detected rule takes an even one, and its passes the next.
LOWEST, DETECTED, MANUAL_LIMIT, MANUAL_DROP, HIGHEST = 2, 400, 700, 900, 998
VARIANTS = 3
"""An attack that has changed its shape this often gets one rule for all its shapes."""


class Share(NamedTuple):
    """A share of an attack's rate, within bounds in packets a second."""

    share: float
    least: int
    most: float

    def of(self, rate: float) -> int:
        return round(min(max(rate * self.share, self.least), self.most))


SAMPLE = Share(1 / 50, 1, 4)
"""What even a drop passes, so that it ends when its traffic starts to work."""
LIMIT = Share(1 / 200, 1, 50)
BROADCAST_LIMIT = Share(1 / 200, 20, 50)
"""Enough for a host to go on finding its neighbours."""
WORKING_LIMIT = Share(1 / 20, 10, np.inf)
CONNECTION_RATE, LEAST_CONNECTIONS = 10, 5
"""What a limit leaves each open connection at the least, so that none of them times out."""


class Port(NamedTuple):
    """Where a finding's traffic enters."""

    incidents: Sequence[Incident]  # the open ones
    room: int  # for further entries, under the caps


@dataclass(frozen=True, slots=True)
class Plan:
    action: ActionName
    scope: Scope
    reach: Scope
    """What the incident is about. A rule against new connections has a narrower scope."""
    progress: Progress = Progress.FAILING
    limit: int | None = None
    may_drop: bool = False
    """Whether its limit may become a drop, because only the attacker can be hit."""
    leased: bool = False
    """Whether it rests on the looks of traffic that works, which its limit then hides."""
    priority: int = DETECTED
    stops: tuple[tuple[Scope, Action], ...] = ()
    passes: tuple[tuple[Scope, Action], ...] = ()
    admission: Admission | None = None  # of what is diverted
    note: str = ""  # why less is done than was asked


def plan(finding: Finding, port: Port, abilities: Abilities, settings: PolicySettings) -> Plan:
    """The rule for a finding with its passes, or an alert that says why there is none."""
    if finding.label in ("mutated", "unknown"):
        host = Scope(ingress_of(finding.records), finding.source)
        return Plan("alert", host, host)
    scope = _scope(finding, port, settings.caps.peers)
    most: ActionName = getattr(settings.responses, finding.label).action
    unproven = finding.label == "heavy" and not finding.fair_rate
    if (
        most == "alert"
        or finding.only_alert
        or (unproven and settings.responses.heavy.when == "harm")
    ):
        return Plan("alert", scope, scope)
    priority, scope = _place(scope, finding, port)
    alert = Plan("alert", scope, _reach(scope, finding))
    if not (scope.src or scope.dst or finding.is_storm or scope.src_mac):
        return replace(alert, note="no rule, because it would cover the whole port")
    stops = _stops(scope if abilities.tcp_flags else replace(scope, tcp_flags=None), finding)
    needed = dict.fromkeys(chain(*(exempt_within(settings.allow, finding.label, s) for s in stops)))
    if (room := port.room - len(stops) - len(needed)) < 0 or not LOWEST <= priority <= HIGHEST:
        return replace(alert, note="no rule, because the cap on rules is reached")

    may_drop = most == "drop" and _hits_only_the_attacker(finding)
    action: ActionName = "drop" if may_drop and finding.certain else "limit"
    limits = _manual_limits(priority, port)
    ceiling = min((rate for wide, rate in limits if scopes.covers(wide, scope)), default=None)
    rate = min(SAMPLE.of(finding.rate) if action == "drop" else _limit(finding), ceiling or 10**9)
    # Clients that ask again are let past a wrong verdict, but not past a target's fair share.
    gated = scope.tcp_flags and not (finding.fair_rate and abilities.tcp_flags)
    metered = finding.progress is Progress.WORKING and not gated and abilities.meters

    # Peers never take the last quarter of the cap, which is for rules that stop attacks.
    room = max(0, min(room - settings.caps.rules // 4, settings.caps.peers))
    welcome = (part for stop in stops for part in peers(stop, finding) if part not in needed)
    passes = dict.fromkeys(needed, Allow()) | dict.fromkeys(islice(welcome, room), Allow(metered))
    return replace(
        alert,
        action=action,
        progress=finding.progress,
        limit=None if action == "drop" else rate,
        may_drop=may_drop,
        leased=finding.progress is Progress.WORKING
        and finding.label != "theft"
        and not finding.fair_rate,
        priority=priority,
        stops=tuple((stop, Limit(rate) if metered else Divert(action)) for stop in stops),
        passes=tuple(_within_limits(passes, limits).items()),
        admission=None if metered else _admission(scope, finding, rate, ceiling),
    )


def _stops(scope: Scope, finding: Finding) -> list[Scope]:
    """The scope, and one for what it misses of the attack: later fragments, or resets."""
    rest = None
    if scopes.is_fragmented(finding.records):
        rest = scopes.later_fragments(scope)
    elif scope.tcp_flags == scopes.SYNS and (finding.records["stage"] == at.ABORTED).mean() > 0.5:
        rest = replace(scope, tcp_flags=scopes.FLAGS_OF_KIND[at.TCP_RST])
    return list(dict.fromkeys([scope, rest or scope]))


def _scope(finding: Finding, port: Port, most_peers: int) -> Scope:
    records = finding.records
    scope = scopes.narrowest(finding.source, records)
    if finding.is_storm:
        return replace(scope, dst_mac=scopes.usual(records["dst_mac"]) or None)
    if finding.progress is not Progress.FAILING:
        opens = finding.progress is Progress.HELD or opens_connections(records)
        if finding.fair_rate:  # the share is a sender's, whatever its flows
            opens, scope = finding.fair_openings, replace(scope, sport=None)
        return replace(scope, tcp_flags=scopes.SYNS if opens and scope.protocol == TCP else None)
    if finding.label == "scan" and scope.tcp_flags:  # its next round has another source port
        scope = replace(scope, sport=None)
    shapes = [
        each.scope
        for each in port.incidents
        if each.rules and each.label != "manual" and _target(each.scope) == _target(scope)
    ]
    if len(shapes) < VARIANTS:
        return scope
    wide = scopes.common([scope, *shapes])
    return wide if len(addresses(honest_within(wide, finding), "src")) <= most_peers else scope


def _target(scope: Scope) -> object:
    """Whom a flood is aimed at, or who scans."""
    hosts = (scope.dst, None) if isinstance(scope.dst, Address) else (None, scope.src)
    return hosts, scope.protocol, scope.ethertype


def _reach(scope: Scope, finding: Finding) -> Scope:
    return scope if finding.progress is Progress.FAILING else replace(scope, tcp_flags=None)


def _place(scope: Scope, finding: Finding, port: Port) -> tuple[int, Scope]:
    """A priority for the rule, and its scope at that priority.

    It goes below the rules that it overlaps, so that its passes open nothing that they close. But
    if its attack gets through an entry, it goes above them, and covers only what that entry does.
    """
    others = [
        (each, rule)
        for each in port.incidents
        for rule in each.rules + each.passes
        if each.enforced or each.label != "manual"
        if any(scopes.overlap(stop, rule.scope) for stop in _stops(scope, finding))
    ]
    detected = [rule.priority & ~1 for each, rule in others if each.label != "manual"]
    rules = (
        r for _, r in others if not isinstance(r.action, Drop) and scopes.overlap(scope, r.scope)
    )
    letting = [rule for rule in rules if matches(rule.scope, finding.records).mean() >= 0.25]
    if not letting:
        return min([DETECTED, *(priority - 2 for priority in detected)]), scope
    top = max(letting, key=lambda rule: rule.priority)
    return max([top.priority & ~1, *detected]) + 2, scopes.overlap(scope, top.scope) or scope


def _manual_limits(priority: int, port: Port) -> list[tuple[Scope, int]]:
    """The operator's limits that a rule of this priority stands in front of."""
    rules = (rule for each in port.incidents if each.label == "manual" for rule in each.rules)
    behind = (rule for rule in rules if rule.priority < priority)
    return [(rule.scope, rule.action.rate) for rule in behind if isinstance(rule.action, Limit)]


def _within_limits(
    passes: dict[Scope, Allow], limits: list[tuple[Scope, int]]
) -> dict[Scope, Action]:
    """The passes, of which those that would get round a manual limit share its rate instead."""
    rates: dict[Scope, int] = {}
    for limited, rate in limits:
        parts = [part for part in passes if scopes.overlap(part, limited)]
        for part in parts:
            rates[part] = min(rates.get(part, rate), max(1, rate // len(parts)))
    return {part: Limit(rates[part]) if part in rates else allow for part, allow in passes.items()}


def _hits_only_the_attacker(finding: Finding) -> bool:
    records = finding.records
    proven = finding.source is not None and records["proven"].mean() >= scopes.NEARLY_ALL
    harmless = finding.progress is Progress.WORKING or _is_for_all(finding)
    return bool((proven or not finding.shared) and not harmless)


def _is_for_all(finding: Finding) -> bool:
    """Whether it is of the broadcast traffic that every host depends on."""
    if finding.is_storm:
        return True
    targets = (to_address(*ends) for ends in addresses(finding.records, "dst"))
    one_host = not any(host.is_multicast or host.packed[-1] == 255 for host in targets)
    return bool(finding.records["group"].mean() > 0.5 and not one_host)


def _limit(finding: Finding) -> int:
    records, rate = finding.records, finding.rate
    if finding.fair_rate:
        return max(1, round(finding.fair_rate))
    if _is_for_all(finding):
        return BROADCAST_LIMIT.of(rate)
    strangers = finding.source is None and (records["history"] == 0).mean() > 0.5
    forged = strangers and not records["proven"].any()
    if finding.progress is not Progress.WORKING or forged or finding.label == "theft":
        return max(SAMPLE.of(rate), LIMIT.of(rate))
    going_on = records.compress((records["protocol"] == TCP) & (records["kind"] != at.TCP_SYN))
    connections = len(going_on) and max(len(np.unique(going_on["flow"])), LEAST_CONNECTIONS)
    return max(WORKING_LIMIT.of(rate), CONNECTION_RATE * connections)


def _admission(scope: Scope, finding: Finding, rate: int, ceiling: int | None) -> Admission:
    macs = len(np.unique(finding.records["src_mac"]))
    forged_macs = scope.src_mac is None and (finding.is_storm or macs > len(finding.records) / 2)
    # What the attack itself can show earns a packet nothing.
    spared = WORKING * bool(finding.progress is Progress.FAILING or scope.tcp_flags)
    tried = (
        REPEATED * (finding.progress is not Progress.HELD and not finding.fair_rate)
        | KNOWN_MAC * forged_macs
    )
    if finding.progress is Progress.FAILING and not (scope.src and isinstance(scope.dst, Address)):
        tried |= KNOWN_PEER
    return Admission(rate, finding.rate, spared, tried, scope.tcp_flags, ceiling)
