"""What to do about a window that the network calls an attack.

1. Leave out the blamed records that are exempt, released, answers of a victim, or already covered.
2. Add the rest to the window's evidence, and stop if that is not yet enough.
3. Name the few sources, or none if they are many, and take the narrowest scope for each.
4. Drop if the evidence is certain and only the attacker can be hit; else limit, peers first.

Records are picked with `compress`, which copies whole rows and is five times as fast as a mask.
"""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from controller.matching import Mask, matches, within
from controller.policy import evidence as ev
from controller.policy import neighbours
from controller.policy import suspects as blamed
from controller.policy.alerts import FlowAlerts
from controller.policy.exemptions import exempt
from controller.policy.incident import (
    Incident,
    busiest_sources,
    explain,
    packet_rate,
)
from controller.policy.rulebook import EXEMPT, Rulebook
from controller.policy.settings import ActionName, AttackLabel
from controller.rules import Ingress, Scope
from detector.bundle import SCAN, THEFT, WindowSettings
from detector.engine import Engine
from detector.engine import layout as at
from detector.packets import Address, Rows, join, to_address

MAX_EVIDENCE = 4096
MUTE_S = 0.02
"""A window whose attack is covered is not looked at again for this long."""
CLOSELY_WATCHED = 4
"""With more such windows each waits longer, so that together they cost no more than these."""
SLOWEST_CROWD = 5.0
"""Packets a second below which many sources are not worth a rule that can hit others."""
LAST_S = 3.0  # of a rule, in which there are still ticks to renew it
BESIDE_EXEMPT = 12
VARIANTS = 3
"""An attack that has changed its shape this often gets one rule for all its shapes."""


class Finding(NamedTuple):
    """One attacker's part of the evidence, or a crowd's."""

    label: AttackLabel
    scope: Scope
    suspects: Rows
    shared_service: bool  # broadcast, multicast or DHCP
    proven: bool  # its source completed handshakes
    hits_others: bool


class Policy:
    def __init__(
        self, engine: Engine, book: Rulebook, thresholds: WindowSettings, ids: Iterator[int]
    ) -> None:
        self.thresholds = thresholds
        self.stations: dict[Ingress, int] = {}
        self.holds: dict[Scope, float] = {}  # released scopes, and until when
        self.evidence: OrderedDict[int, ev.Evidence] = OrderedDict()
        self._engine, self._book, self._ids = engine, book, ids
        self._muted: dict[int, float] = {}
        self._routed: set[Ingress] = set()
        self.flow_alerts = FlowAlerts(book, ids)

    def tick(self, now: float) -> None:
        self._muted.clear()
        self.holds = {scope: until for scope, until in self.holds.items() if until > now}
        while self.evidence and next(iter(self.evidence.values())).last_at < now - at.WINDOW_S:
            self.evidence.popitem(last=False)
        for incident in self._book.incidents.values():
            if (
                incident.doubted
                and incident.scope.tcp_flags
                and 0 < incident.ends_by - now < LAST_S
            ):
                self._settle_doubt(incident, now)

    def _settle_doubt(self, incident: Incident, now: float) -> None:
        """Its peers can make a window benign while all else that its limit passes is the attack."""
        records, since = self._engine.recent_records(), now - incident.lifetime_s / 4
        passed = records.take(np.flatnonzero(records["started"] > since))
        passed = passed[matches(incident.scope, passed)]
        for allow in incident.passes:
            passed = passed[~matches(allow.scope, passed)]
        if len(passed) > 4 and not (passed["stage"] >= at.ESTABLISHED).any():
            incident.active_at, incident.doubted = now, False

    def on_benign(self, keys: set[int]) -> None:
        """Take the keys of windows that were judged benign."""
        if not keys:
            return
        for key in keys & self.evidence.keys():
            del self.evidence[key]
        for incident in self._book.incidents.values():
            if incident.window in keys and incident.action == "limit":
                incident.doubted = True

    def on_window(self, snapshot: Any, verdict: Any, now: float) -> Rows | None:
        """Take a verdict that leans to attack. Returns the records that it newly blames."""
        key, seen_at = int(snapshot["key"]), float(snapshot["time"])
        if seen_at < self._muted.get(key, -np.inf):
            return None
        records, present = self._engine.records(snapshot["serials"])
        suspects = records.compress(present & (verdict["records"] >= 0.5))
        if len(suspects) < 2 or not (
            weight := ev.weigh(verdict["classes"], suspects, self.thresholds)
        ):
            return None
        is_theft = verdict["classes"][THEFT] > 0.5
        remaining = suspects.compress(~self._dealt_with(suspects, is_theft, weight, now))
        if len(remaining) < max(2, len(suspects) / 4):
            self._muted[key] = seen_at + MUTE_S * max(1, len(self._muted) / CLOSELY_WATCHED)
            return None

        evidence = self.evidence.pop(key, None) or ev.Evidence(
            float(remaining["started"][0]), seen_at
        )
        evidence.add(remaining, verdict["classes"], weight, seen_at)
        if evidence.weight < ev.FORGING_ENOUGH or not self._act(evidence, snapshot, now):
            self.evidence[key] = evidence
            if len(self.evidence) > MAX_EVIDENCE:
                self.evidence.popitem(last=False)
        return remaining

    def _dealt_with(self, suspects: Rows, is_theft: bool, weight: float, now: float) -> Mask:
        ingress = blamed.ingress_of(suspects)
        done = self._answers_of_victims(suspects)
        for scope in self.holds:
            done |= matches(scope, suspects)
        for incident in self._book.at(ingress):
            # Alerts on flow images cover nothing, and one on theft may yet become a limit.
            if incident.label in ("mutated", "unknown"):
                continue
            if not (covered := matches(incident.scope, suspects)).any():
                continue
            if incident.rule is None and incident.shared_service:
                covered &= blamed.are_shared_services(suspects)
            if covered.mean() >= 0.25:
                incident.active_at, incident.doubted = now, False
                if not is_theft:
                    self._press(incident, suspects.compress(covered), weight)
            if incident.rule or incident.label != "theft":
                done |= covered
        return done

    def _answers_of_victims(self, suspects: Rows) -> Mask:
        """When the tap misses a flood's packets, the victim's answers seem to be its own idea."""
        answers = np.zeros(len(suspects), np.bool_)
        sources = {to_address(*ends) for ends in blamed.addresses(suspects[-8:], "src")}
        for victim in sources:
            attacks = (each for each in self._book.against(victim) if each.label != "manual")
            for dport in {each.scope.dport for each in attacks}:
                shaped = blamed.look_like_answers(suspects) | (suspects["sport"] == dport)
                answers |= shaped & within(victim, suspects, "src")
        return answers

    def _press(self, incident: Incident, suspects: Rows, weight: float) -> None:
        """A verdict on traffic that a limit, or a pass ahead of it, let through."""
        for allow in list(incident.passes):
            is_peer = allow.priority != EXEMPT and allow.scope.src is not None
            if is_peer and matches(allow.scope, suspects).mean() >= 0.5:
                incident.strikes[allow.id] = incident.strikes.get(allow.id, 0) + weight
                if incident.strikes[allow.id] >= 1:
                    self._book.revoke(incident, allow)
        if weight == 1 and incident.action == "limit" and incident.may_drop:
            self._book.harden(incident)

    def _act(self, evidence: ev.Evidence, snapshot: Any, now: float) -> bool:
        """Open incidents. False if the evidence should go on growing."""
        records, present = self._engine.records(evidence.serials)
        records = records.compress(present)
        if len(records) < 2 or len(suspects := blamed.without_strays(records)) < 2:
            return True
        ingress = blamed.ingress_of(suspects)
        if evidence.known is None:
            evidence.known = neighbours.exchanges(self._engine, ingress, evidence.first_at)
        shared = self._is_shared(ingress, evidence.known, records.compress(records["proven"]))
        if not evidence.suffices(suspects, shared):
            return False
        if len(suspects := self._not_exempt(suspects, evidence.likeliest)) < 2:
            return False
        settled = True
        for source, own in blamed.by_attacker(suspects):
            label = _label(evidence.likeliest, source is not None)
            own = own.compress(~exempt(self._book.settings.allow, label, own, ingress))
            if len(own) < 2:
                continue
            finding = _finding(label, source, own, shared)
            if shared and _is_wide(finding.scope) and evidence.packets < ev.WIDE_PACKETS:
                return False
            if source is None and packet_rate(finding.suspects) < SLOWEST_CROWD:
                continue
            most = self._most_to_do(finding, evidence)
            settled &= not (label == "theft" and most == "alert")
            self._open(finding, most, evidence, snapshot, now)
        return settled

    def _open(
        self, finding: Finding, most: ActionName, evidence: ev.Evidence, snapshot: Any, now: float
    ) -> None:
        assert evidence.known is not None
        scope, suspects = finding.scope, finding.suspects
        if finding.label == "scan":  # a scanner takes another source port for each round
            scope = replace(scope, sport=None)
        if most != "alert" and not finding.proven:
            scope = self._widened(scope)
        if (scope.src or scope.dst) is None or not self._make_way(scope, most, now):
            return
        may_drop = most == "drop" and not finding.hits_others
        action: ActionName = "drop" if may_drop and evidence.certain else "limit"
        incident = Incident(
            next(self._ids),
            finding.label,
            "alert" if most == "alert" else action,
            scope,
            started_at=evidence.first_at,
            detected_at=now,
            reason=explain(suspects, evidence.likeliest, evidence.verdicts, evidence.confidence),
            sources=busiest_sources(suspects),
            confidence=evidence.confidence,
            rate=packet_rate(suspects),
            window_image=snapshot["image"].copy(),
            flow_images=self.flow_alerts.images(suspects["flow"]),
            shared_service=finding.shared_service,
            may_drop=may_drop,
            window=int(snapshot["key"]),
        )
        # Even on a port of its own, since one MAC and one address may be a quiet uplink.
        most_peers = self._book.settings.caps.peers * (finding.hits_others or scope.src is None)
        peers = neighbours.peers(evidence.known, scope, suspects, most_peers)
        self._book.open(incident, peers, now)

    def _not_exempt(self, suspects: Rows, likeliest: int) -> Rows:
        """Beside a flood that is allowed, a few more records are most likely misblamed."""
        labels = _label(likeliest, False), _label(likeliest, True)
        allow, ingress = self._book.settings.allow, blamed.ingress_of(suspects)
        spared = np.logical_and(*(exempt(allow, label, suspects, ingress) for label in labels))
        rest = suspects.compress(~spared)
        return rest if len(rest) >= BESIDE_EXEMPT or not spared.any() else rest[:0]

    def _most_to_do(self, finding: Finding, evidence: ev.Evidence) -> ActionName:
        label, suspects = finding.label, finding.suspects
        if finding.shared_service:
            return "alert"
        # Even a reset would be an answer. With none, we may be seeing one half of a transfer.
        unheard = (suspects["kind"] == at.TCP_ACK) & (suspects["stage"] == at.UNANSWERED)
        if unheard.mean() > 0.5 and len(np.unique(suspects["flow"])) <= ev.FEW_FLOWS:
            return "alert"
        one_source = len(blamed.addresses(suspects, "src")) == 1
        if label == "theft" and not (
            one_source and evidence.convicts_of_theft(suspects, self.thresholds)
        ):
            return "alert"
        return getattr(self._book.settings.responses, label).action

    def _is_shared(self, ingress: Ingress, *known: Rows) -> bool:
        uplinks = [port.ingress for port in self._book.settings.uplinks]
        # A port without one known station is a capture, or one that we know nothing about.
        alone = self.stations.get(ingress, 0) == 1
        if ingress not in self._routed and neighbours.has_many_hosts(join(known)):
            self._routed.add(ingress)  # remembered, since a flood pushes out the records
        return ingress in uplinks or not alone or ingress in self._routed

    def _widened(self, scope: Scope) -> Scope:
        def target(scope: Scope) -> object:
            return scope.dst or scope.src, scope.protocol

        ruled = [each for each in self._book.at(scope.ingress) if each.rule and not each.may_drop]
        shapes = [each.scope for each in ruled if target(each.scope) == target(scope)]
        shapes = [shape for shape in shapes if (shape.dst is None) == (scope.dst is None)]
        if len(shapes) < VARIANTS:
            return scope
        return replace(blamed.common_scope([scope, *shapes]), protocol=scope.protocol)

    def _make_way(self, scope: Scope, most: ActionName, now: float) -> bool:
        """End the alerts that a rule for this scope replaces. False if it needs no incident."""
        for twin in self._book.at(scope.ingress):
            if twin.label in ("mutated", "unknown"):
                continue
            if twin.scope.covers(scope) and (twin.rule or most == "alert"):
                return False
            if twin.rule is None and most != "alert" and scope.covers(twin.scope):
                self._book.end(twin, now)
        return True


def _finding(label: AttackLabel, source: Address | None, suspects: Rows, shared: bool) -> Finding:
    unicast = suspects.compress(~blamed.are_shared_services(suspects))
    shared_service = len(unicast) < max(2, len(suspects) / 4)
    suspects = suspects if shared_service else unicast
    scope = blamed.narrowest_scope(source, suspects)
    proven = source is not None and bool(suspects["proven"].mean() >= blamed.NEARLY_ALL)
    return Finding(label, scope, suspects, shared_service, proven, shared and not proven)


def _is_wide(scope: Scope) -> bool:
    return not (scope.src or scope.sport or scope.dport or scope.tcp_flags)


def _label(likeliest: int, named: bool) -> AttackLabel:
    if likeliest == THEFT:
        return "theft"
    if not named:
        return "ddos"
    return "scan" if likeliest == SCAN else "dos"
