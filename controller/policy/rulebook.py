"""The open incidents and their rules: installing, renewing, capping and ending them."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import cast, get_args

from controller.policy import exemptions
from controller.policy.incident import Incident
from controller.policy.settings import MAX_LIFETIME_S, AttackLabel, Label, PolicySettings
from controller.rules import (
    Action,
    Allow,
    Change,
    Drop,
    Ingress,
    Install,
    Limit,
    Remove,
    Rule,
    Scope,
)
from detector.packets import Address

# Priorities. A rule that names its source outranks the peers let past an aggregate rule.
AGGREGATE, NAMED, EXEMPT, MANUAL = 100, 300, 800, 900
PASS = 100  # added to a rule's priority for its peers

STILL_ACTIVE = 0.25
"""A rule is renewed while it matches this share of the rate that earned it."""
LIMIT_SHARE, MAX_LIMIT = 1 / 200, 50
PLAINLY_A_FLOOD = 200.0
"""Below this many packets a second, what a rule matches may be real clients."""
REMEMBERED_S, REMEMBERED_OFFENDERS = 3600.0, 4096
MAX_DOUBLINGS = 4
MAX_ALERTS = 256
ALERT_S = 300.0
RETRY_S = 10.0  # for a manual rule that the switch refused
CAPPED = "; no rule, because the cap on rules is reached"


class Rulebook:
    def __init__(self, settings: PolicySettings, ids: Iterator[int]) -> None:
        self.settings = settings
        self.listeners: list[Callable[[Incident], None]] = []
        """Each is told when an incident opens, changes its action or state, and ends."""
        self.incidents: dict[int, Incident] = {}
        self.changes: list[Change] = []
        self.shed_alerts = 0
        self._ids = ids
        self._alerts = 0  # open incidents without a rule
        self._index: dict[object, dict[int, Incident]] = {}  # by ingress, and by victim
        self._offences: OrderedDict[object, tuple[int, float]] = OrderedDict()

    def at(self, ingress: Ingress) -> list[Incident]:
        return list(self._index.get(ingress, {}).values())

    def against(self, victim: Address) -> list[Incident]:
        return list(self._index.get(victim, {}).values())

    def rules(self) -> list[Rule]:
        return [rule for each in self._ruled() for rule in (*each.passes, each.rule) if rule]

    def admits_alert(self) -> bool:
        """If not, it is counted as shed."""
        full = self._alerts >= MAX_ALERTS
        self.shed_alerts += full
        return not full

    def open(self, incident: Incident, peers: Iterable[Scope], now: float) -> None:
        incident.lifetime_s = ALERT_S
        if incident.action != "alert":
            self._add_rules(incident, peers, now)
        if incident.rule is None and not self.admits_alert():
            return
        incident.active_at = incident.counted_at = now
        incident.ends_by = now + incident.lifetime_s
        self._enter(incident)
        self._install(incident)
        self.tell(incident)

    def impose(self, incident: Incident, action: Action, ends_by: float, now: float) -> None:
        """Open an operator's incident. Its rule stands in front of a twin that lasts longer."""
        priority = MANUAL
        for twin in self.at(incident.scope.ingress):
            if twin.rule and twin.label == "manual" and twin.scope == incident.scope:
                if twin.ends_by <= ends_by:
                    self.end(twin, now)
                else:
                    priority = max(priority, twin.rule.priority + 1)
        incident.rule = Rule(
            incident.id, incident.scope, action, priority, now, "manual", incident.reason, ends_by
        )
        incident.lifetime_s, incident.ends_by, incident.counted_at = MAX_LIFETIME_S, ends_by, now
        self._enter(incident)
        self._install(incident, now)
        self.tell(incident)

    def adopt(self, rule: Rule, now: float) -> None:
        """Take over a rule that an earlier controller left in a switch; allow rules last."""
        if isinstance(rule.action, Allow):
            for incident in self.at(rule.scope.ingress):
                guards = rule.priority == EXEMPT or incident.scope.covers(rule.scope)
                if incident.rule and guards and all(each.id != rule.id for each in self.rules()):
                    incident.passes.append(rule)
            return
        if rule.id in self.incidents:
            return
        for twin in self.at(rule.scope.ingress):
            if twin.rule and (twin.scope, twin.rule.priority) == (rule.scope, rule.priority):
                self.changes += [Remove(rule), Install(twin.rule)]
                return
        limit = rule.action.rate if isinstance(rule.action, Limit) else None
        manual = rule.priority >= MANUAL
        label = "manual" if manual else _adopted_label(rule)
        incident = Incident(
            rule.id, label, "drop" if limit is None else "limit", rule.scope, now, now,
            rule.reason or "adopted from the switch", rule=rule, enforced=True, adopted=True,
        )  # fmt: skip
        incident.doubted = True  # we have not seen what earned it
        incident.lifetime_s = MAX_LIFETIME_S if manual else self._base_lifetime_s(incident)
        incident.ends_by = max(rule.expires_at, rule.renewed_until)
        self._enter(incident)
        self.tell(incident)
        if not manual and self._forbids(incident):
            incident.released = True
            self.end(incident, now)

    def hand_over(self, dpid: int, now: float) -> None:
        """End what was detected or adopted at a switch, without a change to the switch."""
        sent = len(self.changes)
        for incident in list(self.incidents.values()):
            own = incident.label == "manual" and not incident.adopted
            if incident.scope.ingress.dpid == dpid and not own:
                self.end(incident, now)
        del self.changes[sent:]

    def _forbids(self, incident: Incident) -> bool:
        """Whether the settings, which may have changed, rule out an adopted rule as it stands."""
        most = getattr(self.settings.responses, incident.label).action
        too_hard = most == "alert" or (most, incident.action) == ("limit", "drop")
        exempt = exemptions.passes(self.settings.allow, incident.label, incident.scope)
        return self.settings.mode == "observe" or too_hard or bool(exempt)

    def harden(self, incident: Incident) -> None:
        """Turn a limit into a drop."""
        assert incident.rule
        incident.action, incident.rule = "drop", replace(incident.rule, action=Drop())
        self._install(incident)
        self.tell(incident)

    def revoke(self, incident: Incident, allow: Rule) -> None:
        incident.passes.remove(allow)
        if incident.enforced:
            self.changes.append(Remove(allow))

    def counted(self, rule_id: int, packets: int, now: float) -> None:
        incident = self.incidents.get(rule_id)
        if incident is None or now <= incident.counted_at:
            return
        rate = (packets - incident.matched_packets) / (now - incident.counted_at)
        incident.matched_packets, incident.counted_at = packets, now
        if rate > max(STILL_ACTIVE * incident.rate, PLAINLY_A_FLOOD * incident.doubted):
            incident.active_at = now

    def failed(self, rule_id: int, why: str) -> None:
        if incident := self.incidents.get(rule_id):
            incident.enforced, incident.failure = False, why
            self.tell(incident)

    def tick(self, now: float) -> None:
        capped = {i.scope.ingress: i for i in self.incidents.values() if CAPPED in i.reason}
        roomy = {port for port, i in capped.items() if self._room(i.scope, i.label) >= 0}
        for incident in list(self.incidents.values()):
            if incident.scope.ingress in roomy and CAPPED in incident.reason:
                incident.ends_by = now  # so that it is judged afresh, and gets its rule
            halfway = incident.ends_by - incident.lifetime_s / 2
            if incident.label == "manual":
                assert incident.rule
                due = incident.rule.expires_at < min(
                    incident.ends_by, now + incident.lifetime_s / 2
                )
                if due or (incident.failure and now > incident.active_at + RETRY_S):
                    incident.active_at = now
                    self._install(incident, now)
            elif halfway <= incident.active_at and now < incident.ends_by:
                incident.ends_by = now + incident.lifetime_s
                self._install(incident)
            if now >= incident.ends_by:
                self.end(incident, incident.ends_by)

    def end(self, incident: Incident, now: float) -> None:
        del self.incidents[incident.id]
        self._alerts -= incident.rule is None
        for key in (incident.scope.ingress, incident.scope.dst):
            del self._index[key][incident.id]
            if not self._index[key]:
                del self._index[key]
        self._withdraw(incident)
        incident.ended_at = now
        if incident.rule and not incident.released and incident.label != "manual":
            offender = _offender(incident)
            self._offences[offender] = self._offences.pop(offender, (0, 0.0))[0] + 1, now
            if len(self._offences) > REMEMBERED_OFFENDERS:
                self._offences.popitem(last=False)
        self.tell(incident)

    def _enter(self, incident: Incident) -> None:
        self.incidents[incident.id] = incident
        self._alerts += incident.rule is None
        for key in (incident.scope.ingress, incident.scope.dst):
            self._index.setdefault(key, {})[incident.id] = incident

    def _add_rules(self, incident: Incident, peers: Iterable[Scope], now: float) -> None:
        scope = incident.scope
        offences, when = self._offences.get(_offender(incident), (0, -math.inf))
        doublings = min(offences, MAX_DOUBLINGS) if now - when < REMEMBERED_S else 0
        incident.lifetime_s = min(self._base_lifetime_s(incident) * 2**doublings, MAX_LIFETIME_S)
        if (room := self._room(scope, incident.label)) < 0:
            incident.action = "alert"
            incident.reason += CAPPED
            return
        limit = Limit(min(max(1, round(incident.rate * LIMIT_SHARE)), MAX_LIMIT))
        action = Drop() if incident.action == "drop" else limit
        priority = AGGREGATE if scope.src is None else NAMED
        incident.rule = Rule(
            incident.id, scope, action, priority, now, incident.label, incident.reason
        )
        # Peers never take the last quarter of the cap, which is for rules that stop attacks.
        welcome = itertools.islice(peers, max(0, room - self.settings.caps.rules // 4))
        exempt = exemptions.passes(self.settings.allow, incident.label, scope)
        wanted = [(each, EXEMPT) for each in exempt] + [(each, priority + PASS) for each in welcome]
        standing = {(rule.scope, rule.priority): rule for rule in self._passes_beside(incident)}
        incident.passes = [
            standing.get(place)
            or Rule(next(self._ids), place[0], Allow(), place[1], now, incident.label, "known peer")
            for place in dict.fromkeys(wanted)
        ]

    def _room(self, scope: Scope, label: Label) -> int:
        """How many rules the caps would have left after one for this scope."""
        caps = self.settings.caps
        if sum(each.rule is not None for each in self.at(scope.ingress)) >= caps.incidents_per_port:
            return -1
        exempt = exemptions.passes(self.settings.allow, label, scope)
        return caps.rules - sum(1 + len(each.passes) for each in self._ruled()) - len(exempt) - 1

    def _ruled(self) -> Iterator[Incident]:
        return (each for each in self.incidents.values() if each.rule)

    def _install(self, incident: Incident, renewed_at: float = math.inf) -> None:
        if incident.rule is None:
            return
        if renewed_at < math.inf or incident.label != "manual":
            expires_at = min(incident.ends_by, renewed_at + incident.lifetime_s)
            incident.rule = replace(incident.rule, expires_at=expires_at)
        # A second longer, so that a peer is never left facing the rule alone.
        outlast = incident.rule.expires_at + 1
        latest = {rule.id: rule.expires_at for rule in self._passes_beside(incident)}
        incident.passes = [
            replace(rule, expires_at=max(outlast, latest.get(rule.id, 0)))
            for rule in incident.passes
        ]
        if self.settings.mode == "enforce" or incident.label == "manual":
            incident.enforced, incident.failure = True, None
            self.changes += map(Install, (*incident.passes, incident.rule))

    def _withdraw(self, incident: Incident) -> None:
        if incident.rule and (incident.enforced or incident.failure):
            needed = {rule.id for rule in self._passes_beside(incident)}
            own = [rule for rule in incident.passes if rule.id not in needed]
            self.changes += map(Remove, (incident.rule, *own))

    def _passes_beside(self, incident: Incident) -> list[Rule]:
        others = (each for each in self.at(incident.scope.ingress) if each is not incident)
        return [rule for each in others for rule in each.passes]

    def _base_lifetime_s(self, incident: Incident) -> float:
        return float(getattr(self.settings.responses, incident.label).lifetime_s)

    def tell(self, incident: Incident) -> None:
        for listener in self.listeners:
            listener(incident)


def _offender(incident: Incident) -> object:
    scope = incident.scope
    return scope.ingress, scope.src or scope.dst


def _adopted_label(rule: Rule) -> AttackLabel:
    for label in get_args(AttackLabel):
        if rule.label == label:
            return cast(AttackLabel, label)
    return "ddos" if rule.scope.src is None else "dos"
