"""Rules that come from outside the detector: an operator's, and those found in a switch."""

import math
from dataclasses import replace
from typing import cast, get_args

from controller.respond import scopes
from controller.respond.exemptions import exempt_within
from controller.respond.gate import Admission
from controller.respond.incident import Incident
from controller.respond.ledger import Entry, Ledger, State
from controller.respond.plan import BROADCAST_LIMIT, MANUAL_DROP, MANUAL_LIMIT, SAMPLE, Plan
from controller.respond.probation import Probation
from controller.respond.settings import MAX_LIFETIME_S, ActionName
from controller.rules import Allow, Divert, Drop, Install, Limit, Remove, Rule
from detector.findings.finding import AttackLabel, Progress
from detector.packets import KNOWN_MAC, REPEATED, WORKING, blank

ADOPTED = "adopted from the switch"


def impose(ledger: Ledger, rule: Rule, until: float, now: float) -> Incident:
    """Open an operator's incident. Its rule stands in front of a twin that lasts longer."""
    assert isinstance(rule.action, Drop | Limit)
    priority = MANUAL_DROP if isinstance(rule.action, Drop) else MANUAL_LIMIT
    for twin in ledger.at(rule.scope.ingress):
        if twin.incident.label == "manual" and twin.incident.scope == rule.scope:
            if twin.incident.ends_by <= until:
                ledger.end(twin, now)
            else:
                priority = max(priority, twin.plan.priority + 1)
    entry = _open_manual(ledger, replace(rule, priority=priority), now)
    ledger.place(entry, State.MANUAL, now, until)
    ledger.tell(entry)
    return entry.incident


def adopt(ledger: Ledger, rule: Rule, seed: int, now: float) -> None:
    """Take over a rule that another controller left in a switch. Passes come after their rules."""
    entries = ledger.at(rule.scope.ingress)
    standing = (each for entry in entries for each in entry.incident.rules)
    if ledger.owner(rule.id):
        return
    if twin := next(
        (r for r in standing if (r.scope, r.priority) == (rule.scope, rule.priority)), None
    ):
        ledger.changes += [Remove(rule), Install(twin)]
    elif rule.label == "manual":
        entry = _open_manual(ledger, rule, now)
        ledger.update(entry, adopted=True, rules=(rule,))
        ledger.place(entry, State.MANUAL, now, max(rule.expires_at, rule.renewed_until))
        ledger.tell(entry)
    elif isinstance(rule.action, Allow) or rule.priority % 2:
        _adopt_pass(ledger, rule, entries)
    else:
        _adopt_detected(ledger, rule, seed, now)


def hand_over(ledger: Ledger, dpid: int, now: float) -> set[int]:
    """End what was detected or adopted at a switch, and leave it their rules, which it returns."""
    left = set()
    for entry in list(ledger.entries.values()):
        incident = entry.incident
        if incident.scope.ingress.dpid == dpid and (incident.label != "manual" or incident.adopted):
            left |= {rule.id for rule in incident.rules + incident.passes}
            ledger.end(entry, now)
    ledger.changes = [change for change in ledger.changes if change.rule.id not in left]
    return left


def _open_manual(ledger: Ledger, rule: Rule, now: float) -> Entry:
    limit = rule.action.rate if isinstance(rule.action, Limit) else None
    action: ActionName = "drop" if limit is None else "limit"
    plan = Plan(
        action, rule.scope, rule.scope, priority=rule.priority, stops=((rule.scope, rule.action),)
    )
    incident = Incident(rule.id, "manual", action, rule.scope, now, now, rule.reason, limit=limit)
    entry = ledger.open(incident, plan, now)
    assert entry
    entry.lifetime_s = MAX_LIFETIME_S
    return entry


def _adopt_pass(ledger: Ledger, allow: Rule, entries: list[Entry]) -> None:
    behind = [
        entry
        for entry in entries
        if entry.incident.adopted
        and entry.incident.label != "manual"
        and entry.plan.priority < allow.priority
        if scopes.overlap(entry.plan.reach, allow.scope)
    ]
    if not behind:
        ledger.changes.append(Remove(allow))
        return
    entry = max(behind, key=lambda each: each.plan.priority)
    ledger.update(entry, passes=(*entry.incident.passes, allow))


def _adopt_detected(ledger: Ledger, rule: Rule, seed: int, now: float) -> None:
    """We have not seen what earned it, so it is diverted and has to prove itself by its samples."""
    scope, settings = rule.scope, ledger.settings
    label = cast(AttackLabel, rule.label) if rule.label in get_args(AttackLabel) else "dos"
    most: ActionName = getattr(settings.responses, label).action
    for_all = not (scope.src or scope.dst) or scope.dst_mac is not None
    rate = BROADCAST_LIMIT.least if for_all else SAMPLE.of(math.inf)
    tried = REPEATED | KNOWN_MAC * (for_all and scope.src_mac is None)
    admission = Admission(rate, 4 * rate, WORKING, tried, scope.tcp_flags)
    plan = Plan("limit", scope, scope, priority=rule.priority, admission=admission)
    if label == "heavy" and isinstance(rule.action, Limit):  # a fair share, which runs its course
        rate, plan = rule.action.rate, replace(plan, progress=Progress.WORKING, admission=None)
    incident = Incident(rule.id, label, "limit", scope, now, now, ADOPTED, limit=rate, adopted=True)
    entry = ledger.open(incident, plan, now)
    assert entry
    entry.lifetime_s = ledger.lifetime_s(incident, now)
    if plan.admission:
        entry.probation = Probation(admission, plan.progress, blank(0), seed, now)
    ledger.update(entry, rules=(replace(rule, action=Divert()) if plan.admission else rule,))
    ledger.place(entry, State.ACTIVE, now, min(rule.expires_at, now + entry.lifetime_s))
    ledger.tell(entry)
    # The settings may have changed, and with them what is exempt.
    if settings.mode == "observe" or most == "alert" or exempt_within(settings.allow, label, scope):
        ledger.end(entry, now, released=True)
