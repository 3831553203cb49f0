"""The life of a detected rule, from its finding to its end.

A rule against traffic that fails stands while new attempts arrive and its samples fail. It is
lifted when they work, or when the network clears what it diverts. A rule against traffic that
works cannot be tested so, since it changes that traffic: it is lifted after a short lease, and has
to be earned again. Each lease is longer, the longer the attack has lasted.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from controller.matching import ingress_of, matches
from controller.respond import scopes
from controller.respond.incident import Incident
from controller.respond.ledger import ALERT_S, TICK_S, Entry, Ledger, State
from controller.respond.plan import SAMPLE, Plan, Port, plan
from controller.respond.probation import ACCEPTED, SETTLE_S, WORKS, Probation
from controller.rules import Abilities, Limit
from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.finding import Finding, Progress
from detector.packets import PACKET, Address, Mask, Packets, Rows, recast

FIRST_LEASE_S, LEASE_GROWTH_S = 2.0, 12.0
"""A lease is the square of the time under suspicion over this: 2 s after 5, and 30 s after 19."""
ACQUIT_S = 1.0
"""A benign verdict lifts a rule if none has been against its traffic for this long."""
LEASE_OVER, BENIGN = "its traffic is judged afresh", "its traffic is judged benign"


class Responder:
    def __init__(self, ledger: Ledger, engine: Engine, ids: Iterator[int]) -> None:
        self.abilities: dict[int, Abilities] = {}  # by switch
        self._ledger, self._engine, self._ids = ledger, engine, ids

    def respond(
        self, finding: Finding, images: tuple[NDArray[np.float32], ...], now: float
    ) -> None:
        """Open an incident for a finding, or carry on the one that is about the same traffic."""
        ledger, ingress = self._ledger, ingress_of(finding.records)
        entries = ledger.at(ingress)
        lifted = next(
            (e for e in entries if e.state is State.LIFTED and _is_about(e, finding)), None
        )
        suspected_at = now - finding.suspected_s
        if lifted and lifted.incident.lifted == LEASE_OVER:
            suspected_at = min(suspected_at, lifted.suspected_at)
        elif lifted and lifted.incident.lifted == WORKS and now < lifted.since + SETTLE_S:
            # Its samples work, so its records only look failed because they are so young.
            finding = replace(finding, progress=Progress.WORKING)
        port = Port([entry.incident for entry in entries], ledger.room(ingress))
        abilities = self.abilities.get(ingress.dpid, Abilities())
        planned = plan(finding, port, abilities, ledger.settings)
        if lifted and planned.stops:
            if (lifted.incident.scope, lifted.incident.label) == (planned.scope, finding.label):
                lifted.plan, lifted.accused_at, lifted.suspected_at = planned, now, suspected_at
                ledger.update(lifted, action=planned.action, limit=planned.limit)
                self._enforce(lifted, finding, now)
                ledger.tell(lifted)
                return
            ledger.end(lifted, now)
        for twin in entries:
            if twin.state is State.ALERT and self._replaces_or_renews(twin, finding, planned, now):
                return
        reason = "; ".join(filter(None, (finding.reason, planned.note)))
        incident = Incident(
            next(self._ids),
            finding.label,
            planned.action,
            planned.scope,
            started_at=float(finding.started_at),
            detected_at=now,
            reason=reason,
            sources=finding.sources,
            confidence=finding.confidence,
            window_image=finding.window_image,
            flow_images=images,
            limit=planned.limit,
        )
        if entry := ledger.open(incident, planned, now):
            if planned.stops:
                entry.suspected_at = suspected_at
                entry.lifetime_s = ledger.lifetime_s(incident, now)
                self._enforce(entry, finding, now)
            else:
                ledger.renew(entry, now, now + ALERT_S)
            ledger.tell(entry)

    def _replaces_or_renews(
        self, alert: Entry, finding: Finding, planned: Plan, now: float
    ) -> bool:
        """End an alert that the plan's rule replaces, or renew it and return True if it stands."""
        about_flows = {alert.incident.label, finding.label} & {"mutated", "unknown"}
        if about_flows and alert.incident.label != finding.label:
            return False
        if planned.stops and scopes.covers(planned.reach, alert.incident.scope):
            self._ledger.end(alert, now)
        elif not planned.stops and scopes.covers(alert.plan.reach, planned.scope):
            alert.since = now
            self.accuse(alert, now)
            return True
        return False

    def _enforce(self, entry: Entry, finding: Finding, now: float) -> None:
        planned, lasts_s = entry.plan, entry.lifetime_s
        if self._ledger.settings.mode == "observe":
            self._ledger.place(entry, State.OBSERVED, now, now + lasts_s)
            return
        if planned.admission:
            samples = recast(finding.records, PACKET)
            samples["time"] = finding.records["started"]
            seed = self._engine.secret ^ next(self._ids)
            probation = Probation(planned.admission, planned.progress, samples, seed, now)
            # A target that rations its refusals would have its rule lifted again and again.
            one_service = isinstance(planned.scope.dst, Address) and planned.scope.dport
            if finding.source and one_service and entry.state is not State.LIFTED:
                probation.refused_since = now - at.REJECTED_S
            entry.probation = probation
        if entry.plan.leased:
            lease_s = (now - entry.suspected_at) ** 2 / LEASE_GROWTH_S
            lasts_s = min(max(lease_s, FIRST_LEASE_S), lasts_s)
        self._ledger.place(entry, State.ACTIVE, now, now + lasts_s)

    def tighten(self, entry: Entry, rate: float, now: float) -> None:
        """Lower the limit on heavy traffic whose target still suffers."""
        limit = max(1, round(min(rate, (entry.incident.limit or rate) / 2)))
        if entry.probation:
            entry.probation.gate.sample_at(limit)
        rules = tuple(
            replace(rule, action=Limit(limit)) if isinstance(rule.action, Limit) else rule
            for rule in entry.incident.rules
        )
        self._ledger.update(entry, rules=rules, limit=limit)
        self._ledger.renew(entry, now, entry.incident.ends_by)
        self._ledger.tell(entry)

    # What comes of a rule

    def admit(self, packets: Packets, rule_ids: NDArray[np.int64]) -> Mask:
        """Which diverted packets to pass on, given the rule that diverted each."""
        admitted = np.zeros(len(packets), np.bool_)
        entries = {rule_id: self._ledger.owner(rule_id) for rule_id in set(rule_ids.tolist())}
        for entry in set(entries.values()):
            if entry and entry.probation:
                own = np.isin(rule_ids, [key for key, owner in entries.items() if owner is entry])
                admitted[own] = entry.probation.admit(packets.compress(own))
        return admitted

    def accuse(self, entry: Entry, now: float, *, certain: bool = False) -> None:
        """Take a verdict or a finding against an incident's traffic."""
        entry.accused_at = now
        untested = entry.state in (State.ALERT, State.OBSERVED)
        untested |= entry.state is State.FAILED and not entry.plan.leased
        if untested or entry.incident.label == "theft":
            self._goes_on(entry, now)
        hardens = certain and entry.plan.may_drop and entry.incident.action == "limit"
        if hardens and entry.state in (State.ACTIVE, State.OBSERVED):
            if entry.probation and entry.plan.admission:
                entry.probation.gate.sample_at(SAMPLE.of(entry.plan.admission.attack_rate))
            self._ledger.update(entry, action="drop", limit=None)
            self._ledger.tell(entry)

    def acquit(self, entry: Entry, now: float) -> None:
        """Take a benign verdict on what an incident's rule diverts."""
        failing = entry.state is State.ACTIVE and entry.plan.progress is Progress.FAILING
        # A forger that repeats its SYNs looks like a crowd that retries. Only samples can tell.
        by_samples = entry.plan.scope.tcp_flags == scopes.SYNS and entry.plan.scope.src is None
        if failing and not by_samples and now - entry.accused_at >= ACQUIT_S:
            self._ledger.lift(entry, BENIGN, now)

    def advance(self, entry: Entry, now: float) -> None:
        """Do what an entry's timer has gone off for."""
        ledger, incident = self._ledger, entry.incident
        if entry.state is State.ACTIVE and entry.probation:
            disproof, goes_on = entry.probation.review(self._engine, now)
            if disproof:
                # The records of a flow that was refused say so for a while longer.
                ledger.lift(entry, disproof, now, at.REJECTED_S * (disproof == ACCEPTED))
                return
            if goes_on and not entry.plan.leased:
                self._goes_on(entry, now)
            ledger.arm(entry, now + TICK_S / 2)
        if now < entry.incident.ends_by:
            if entry.state is State.FAILED:
                state = State.MANUAL if incident.label == "manual" else State.ACTIVE
                ledger.place(entry, state, now, incident.ends_by)
            elif entry.state is State.MANUAL:
                ledger.renew(entry, now, incident.ends_by)
            elif math.isfinite(incident.ends_by):
                ledger.arm(entry, entry.incident.ends_by)
        elif entry.state is State.ACTIVE and entry.plan.leased:
            ledger.lift(entry, LEASE_OVER, now)
        else:
            ledger.end(entry, incident.ends_by)

    def _goes_on(self, entry: Entry, now: float) -> None:
        if entry.incident.label != "manual" and entry.incident.ends_by - now < entry.lifetime_s / 2:
            self._ledger.renew(entry, now, now + entry.lifetime_s)


def _is_about(entry: Entry, finding: Finding) -> bool:
    records: Rows = finding.records
    return bool(matches(entry.plan.reach, records).mean() > 0.5)
