"""The open incidents and their rules. Each is in one state, and has one timer.

State     Rule in the switch  At its timer
ALERT     no                  It ends, unless the attack has been seen since
OBSERVED  no                  The same; in enforce mode it would be ACTIVE
ACTIVE    yes                 Its samples are reviewed; it is renewed, lifted or ends
LIFTED    no                  It ends, unless a new finding has given it a rule again
FAILED    no                  The switch is asked again
MANUAL    yes                 It is renewed until its end
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any

from controller.respond.incident import Incident
from controller.respond.plan import Plan
from controller.respond.probation import Probation
from controller.respond.scopes import overlap
from controller.respond.settings import MAX_LIFETIME_S, PolicySettings
from controller.rules import Allow, Change, Ingress, Install, Limit, Remove, Rule
from detector.bounded import remember
from detector.packets import Address

TICK_S = 0.25
"""Timers are rounded up to this, so that many incidents cost few visits."""
MAX_ALERTS, ALERT_S = 256, 300.0
LIFTED_S = 10.0
FIRST_RETRY_S, LAST_RETRY_S = 1.0, 8.0
REMEMBERED_S, REMEMBERED_OFFENDERS, MAX_DOUBLINGS = 3600.0, 4096, 4


class State(Enum):
    ALERT = auto()
    OBSERVED = auto()
    ACTIVE = auto()
    LIFTED = auto()
    FAILED = auto()
    MANUAL = auto()


@dataclass(slots=True, eq=False)
class Entry:
    incident: Incident
    plan: Plan
    state: State = State.ALERT
    since: float = 0.0  # in this state
    due_at: float = math.inf
    lifetime_s: float = ALERT_S
    suspected_at: float = 0.0  # by the first verdict
    accused_at: float = 0.0  # by the last verdict or finding
    forgiven_until: float = 0.0  # records that began before it are no new evidence
    retry_s: float = FIRST_RETRY_S
    probation: Probation | None = None
    counts: dict[int, int] = field(default_factory=dict)  # matched packets by rule


class Ledger:
    def __init__(self, settings: PolicySettings, ids: Iterator[int]) -> None:
        self.settings = settings
        self.listeners: list[Callable[[Incident], None]] = []
        """Each is told when an incident opens, changes its action or state, and ends."""
        self.entries: dict[int, Entry] = {}
        self.changes: list[Change] = []
        self.due_at = math.inf
        self.shed_alerts = 0
        self._ids = ids
        self._index: dict[object, dict[int, Entry]] = {}  # by ingress, and by victim
        self._owners: dict[int, Entry] = {}  # by the id of each rule and pass
        self._alerts: set[int] = set()
        self._offences: OrderedDict[object, tuple[int, float]] = OrderedDict()

    def at(self, ingress: Ingress) -> list[Entry]:
        return list(self._index.get(ingress, {}).values())

    def against(self, victim: Address) -> list[Entry]:
        return list(self._index.get(victim, {}).values())

    def owner(self, rule_id: int) -> Entry | None:
        return self._owners.get(rule_id)

    def room(self, ingress: Ingress | None = None) -> int:
        """How many more rules and passes the caps allow, in the network or for a port's attack."""
        caps, entries = self.settings.caps, self.at(ingress) if ingress else ()
        crowded = sum(bool(each.incident.rules) for each in entries) >= caps.incidents_per_port
        return 0 if crowded else caps.rules - len(self._owners)

    # Opening and changing

    def open(self, incident: Incident, plan: Plan, now: float) -> Entry | None:
        """Enter an incident as an alert, which `place` may change. None if it is shed."""
        if plan.action == "alert":
            if len(self._alerts) >= MAX_ALERTS:
                self.shed_alerts += 1
                return None
            self._alerts.add(incident.id)
        entry = self.entries[incident.id] = Entry(incident, plan, since=now, accused_at=now)
        for key in (incident.scope.ingress, incident.scope.dst):
            self._index.setdefault(key, {})[incident.id] = entry
        return entry

    def place(self, entry: Entry, state: State, now: float, ends_by: float) -> None:
        """Give an entry its plan's rules, which it may already have, until `ends_by`."""
        incident, plan = entry.incident, entry.plan
        if not incident.rules:
            ids = iter([incident.id, *(next(self._ids) for _ in (*plan.stops, *plan.passes)[1:])])
            rule = partial(Rule, expires_at=now, label=incident.label, reason=incident.reason)
            stops = [rule(next(ids), *stop, plan.priority) for stop in plan.stops]
            passes = [rule(next(ids), *part, plan.priority + 1) for part in plan.passes]
            self.update(entry, rules=tuple(stops), passes=tuple(passes))
        entry.state, entry.since = state, now
        enforced = state in (State.ACTIVE, State.MANUAL) and not incident.failure
        self.update(entry, enforced=enforced, lifted=None)
        self.renew(entry, now, ends_by)
        if entry.probation:
            self.arm(entry, now + TICK_S / 2)

    def renew(self, entry: Entry, now: float, ends_by: float) -> None:
        """Move an entry's end. The switch holds its rules until then, or for its lifetime."""
        until = min(ends_by, now + entry.lifetime_s)
        renewed_until = ends_by if entry.state is State.MANUAL else 0.0
        rules = tuple(
            replace(rule, expires_at=until, renewed_until=renewed_until)
            for rule in entry.incident.rules
        )
        # A second longer, so that a peer is never left facing the rule alone.
        passes = tuple(replace(rule, expires_at=until + 1) for rule in entry.incident.passes)
        self.update(entry, rules=rules, passes=passes, ends_by=ends_by)
        if entry.state in (State.ACTIVE, State.MANUAL):
            self.changes += map(Install, passes + rules)
        self.arm(entry, now + entry.lifetime_s / 2 if until < renewed_until else ends_by)

    def update(self, entry: Entry, **changed: Any) -> None:
        if "rules" in changed or "passes" in changed:
            for rule in entry.incident.rules + entry.incident.passes:
                self._owners.pop(rule.id, None)
        incident = entry.incident = replace(entry.incident, **changed)
        self._owners.update((rule.id, entry) for rule in incident.rules + incident.passes)

    def tell(self, entry: Entry) -> None:
        for listener in self.listeners:
            listener(entry.incident)

    # Taking rules out

    def lift(self, entry: Entry, why: str, now: float, forgiven_s: float = 0.0) -> None:
        """Take an incident's rules out, and keep it open for a while in case the attack is back."""
        self._withdraw(entry)
        ends_by = now + max(LIFTED_S, min(now - entry.since, entry.lifetime_s))
        entry.state, entry.since, entry.forgiven_until = State.LIFTED, now, now + forgiven_s
        entry.probation, entry.counts = None, {0: entry.incident.matched_packets}
        self.update(entry, rules=(), passes=(), lifted=why, ends_by=ends_by)
        self.arm(entry, ends_by)
        self.tell(entry)

    def failed(self, rule_id: int, why: str, now: float) -> None:
        """A rule and the passes that it needs are one unit: if one is refused, all come out."""
        if (entry := self._owners.get(rule_id)) is None or entry.state is State.FAILED:
            return
        passes = entry.incident.passes
        if spare := [rule for rule in passes if (rule.id, rule.action) == (rule_id, Allow(False))]:
            self.changes.append(Remove(spare[0]))
            self.update(entry, passes=tuple(rule for rule in passes if rule.id != rule_id))
            return
        self._withdraw(entry)
        entry.state, entry.since, is_news = State.FAILED, now, why != entry.incident.failure
        entry.counts = {0: entry.incident.matched_packets}
        self.update(entry, enforced=False, failure=why)
        self.arm(entry, now + entry.retry_s)
        entry.retry_s = min(2 * entry.retry_s, LAST_RETRY_S)
        if is_news:
            self.tell(entry)

    def installed(self, rule_id: int) -> None:
        """The switch has confirmed a rule, which it was sent after the others of its unit."""
        entry = self._owners.get(rule_id)
        if entry and entry.incident.failure and rule_id == entry.incident.rules[-1].id:
            self.update(entry, enforced=True, failure=None)
            self.tell(entry)

    def counted(self, rule_id: int, packets: int) -> None:
        entry = self._owners.get(rule_id)
        if entry and any(rule.id == rule_id for rule in entry.incident.rules):
            entry.counts[rule_id] = packets
            if (total := sum(entry.counts.values())) != entry.incident.matched_packets:
                entry.incident = replace(entry.incident, matched_packets=total)

    def end(self, entry: Entry, now: float, *, released: bool = False) -> Incident:
        incident = entry.incident
        del self.entries[incident.id]
        self._alerts.discard(incident.id)
        for key in (incident.scope.ingress, incident.scope.dst):
            del self._index[key][incident.id]
            if not self._index[key]:
                del self._index[key]
        self._withdraw(entry)
        if entry.state in (State.ACTIVE, State.OBSERVED) and not released:
            offences = self.offences(incident, now)
            remember(self._offences, _offender(incident), (offences + 1, now), REMEMBERED_OFFENDERS)
        self.update(entry, rules=(), passes=(), ended_at=now, released=released)
        self.tell(entry)
        if incident.label == "manual":
            for other in self.at(incident.scope.ingress):
                limited = (
                    rule.scope for rule in other.incident.passes if isinstance(rule.action, Limit)
                )
                if any(overlap(scope, incident.scope) for scope in limited):
                    self.lift(other, "its passes shared a manual limit that has ended", now)
        return entry.incident

    def _withdraw(self, entry: Entry) -> None:
        if entry.state in (State.ACTIVE, State.MANUAL):
            self.changes += map(Remove, entry.incident.rules + entry.incident.passes)

    # Time

    def offences(self, incident: Incident, now: float) -> int:
        """How many of its sender's or its victim's rules have lately run their full course."""
        count, when = self._offences.get(_offender(incident), (0, -math.inf))
        return count if now - when < REMEMBERED_S else 0

    def lifetime_s(self, incident: Incident, now: float) -> float:
        first_s: float = getattr(self.settings.responses, incident.label).lifetime_s
        return min(
            first_s * 2.0 ** min(self.offences(incident, now), MAX_DOUBLINGS), MAX_LIFETIME_S
        )

    def arm(self, entry: Entry, moment: float) -> None:
        """Have the entry's timer go off at this moment at the latest."""
        entry.due_at = min(entry.due_at, math.ceil(moment / TICK_S) * TICK_S)
        self.due_at = min(self.due_at, entry.due_at)

    def take_due(self, now: float) -> list[Entry]:
        """The entries whose timers have gone off. The caller arms each again, or ends it."""
        if now < self.due_at:
            return []
        due = [entry for entry in self.entries.values() if entry.due_at <= now]
        for entry in due:
            entry.due_at = math.inf
        self.due_at = min((entry.due_at for entry in self.entries.values()), default=math.inf)
        return due


def _offender(incident: Incident) -> object:
    scope = incident.scope
    return scope.ingress, scope.src or scope.dst or scope.src_mac
