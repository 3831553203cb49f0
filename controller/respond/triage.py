"""Where each verdict goes: to the incident that it bears on, or into the evidence for a new one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from controller.matching import ingress_of, matches
from controller.respond.coverage import answers_of_victims, covering, during_leases
from controller.respond.exemptions import exempt
from controller.respond.ledger import Ledger, State
from controller.respond.responder import Responder
from controller.rules import Ingress, Scope
from detector.bundle import HEAVY, Manifest
from detector.engine import Engine
from detector.findings.evidence import Suspicion, label_of
from detector.findings.finding import Finding
from detector.findings.flows import FLOW_IMAGES, FlowAssessor, as_records, explain_flows
from detector.findings.storms import StormAssessor, is_provoked, with_neighbours
from detector.findings.windows import WindowAssessor
from detector.harm.targets import Looks
from detector.packets import DIVERTED, Address, Mask, Rows, addresses, to_halves

MUTE_S, DIVERTED_MUTE_S = 0.02, 0.25
"""A window whose attack is dealt with is not looked at again for this long."""
CLOSELY_WATCHED = 4
"""With more such windows each waits longer, so that together they cost no more than these."""


class Triage:
    def __init__(
        self, engine: Engine, manifest: Manifest, ledger: Ledger, responder: Responder
    ) -> None:
        self.stations: dict[Ingress, int] = {}  # how many MACs are known at each port
        self.holds: dict[Scope, float] = {}  # released scopes, and until when
        self.windows = WindowAssessor(engine, manifest)
        self._flows, self._storms = FlowAssessor(), StormAssessor()
        self._engine, self._ledger, self._responder = engine, ledger, responder
        self._muted: dict[int, float] = {}

    def expire(self, now: float) -> None:
        self.windows.expire(now)
        self._muted = {key: until for key, until in self._muted.items() if until > now}
        self.holds = {scope: until for scope, until in self.holds.items() if until > now}

    def on_window(self, snapshot: Any, verdict: Any, now: float) -> Rows | None:
        """Take a verdict that leans to attack. Returns the records that it newly blames."""
        key, seen_at = int(snapshot["key"]), float(snapshot["time"])
        if seen_at < self._muted.get(key, -np.inf):
            return None
        suspicion = self.windows.suspicion(snapshot, verdict)
        if snapshot["path"] == DIVERTED:
            self._muted[key] = seen_at + DIVERTED_MUTE_S
            is_heavy = verdict["classes"][HEAVY] > 0.5 and not (suspicion and suspicion.weight)
            for entry, own in list(covering(self._ledger, self._diverted(snapshot), now)):
                if is_heavy and entry.incident.label != "heavy":
                    if own.mean() >= 0.25:
                        self._responder.acquit(entry, now)
                    continue
                self._responder.accuse(
                    entry, now, certain=bool(suspicion and suspicion.weight == 1)
                )
            return None
        if suspicion is None:
            return None
        if (records := self._unanswered_for(suspicion, now)) is None:
            self._muted[key] = seen_at + MUTE_S * max(1, len(self._muted) / CLOSELY_WATCHED)
            return None
        one_station = self._has_one_station(ingress_of(records))
        for finding in self.windows.add(suspicion._replace(records=records), one_station):
            if (
                finding.label != "heavy"
                or self._dealt_with(finding.records, False, False, now).mean() < 0.5
            ):
                self._respond(finding, now)
        return None if suspicion.is_heavy else records

    def on_benign(self, snapshots: Rows, now: float) -> None:
        """Take windows that were judged benign."""
        if not len(snapshots):
            return
        self.windows.clear(set(snapshots["key"].tolist()))
        diverted = np.flatnonzero(snapshots["path"] == DIVERTED).tolist()
        for index in {int(snapshots["key"][index]): index for index in diverted}.values():
            records = self._diverted(snapshots[index])
            for entry, own in list(covering(self._ledger, records, now)):
                if own.mean() >= 0.25:
                    self._responder.acquit(entry, now)

    def on_storms(self, reported: Rows, now: float) -> None:
        for finding in self._storms.add(reported):
            is_new = self._dealt_with(finding.records, False, True, now).mean() < 0.5
            if is_new and not is_provoked(finding, self._engine, now):
                self._respond(with_neighbours(finding, self._engine, now), now)

    def on_looks(self, looks: Looks, now: float) -> None:
        """Take what the watches on busy targets have found."""
        for finding in looks.findings:
            records = finding.records
            limited = (e for e, own in covering(self._ledger, records, now) if own.mean() > 0.5)
            entry = next((each for each in limited if each.incident.rules), None)
            if entry and entry.incident.label == "heavy" and finding.fair_rate:
                self._responder.tighten(entry, finding.fair_rate, now)
            elif not entry and self._is_excused(records).mean() < 0.5:
                self._respond(finding, now)
        for target in looks.not_helped:
            for entry in self._ledger.against(target):
                for_harm = entry.incident.label == "heavy" and entry.incident.window_image is None
                if for_harm and entry.state is State.ACTIVE:
                    self._ledger.lift(entry, "its target did not recover", now)

    def on_flows(self, heads: Rows, verdicts: Rows, now: float) -> None:
        for finding in self._flows.add(heads, verdicts, now):
            self._respond(finding, now)
        if verdicts["mutated"].any():
            self._illustrate(heads.compress(verdicts["mutated"]))

    def _unanswered_for(self, suspicion: Suspicion, now: float) -> Rows | None:
        """The blamed records that are neither exempt nor dealt with, if they are enough.

        Beside a flood that is, a few more records are most likely misblamed.
        """
        records, allow = suspicion.records, self._ledger.settings.allow
        if len(records := records.compress(~during_leases(self._ledger, records))) < 2:
            return None
        left = ~self._dealt_with(records, suspicion.weight == 1, not suspicion.is_heavy, now)
        least = max(2, len(records) / 4)
        if allow:
            labels = (label_of(suspicion.classes, named) for named in (False, True))
            spared = np.logical_and(*(exempt(allow, label, records) for label in labels))
            left, least = left & ~spared, max(2, (~spared).sum() / 4, len(records) / 8)
        return records.compress(left) if left.sum() >= least else None

    def _dealt_with(self, records: Rows, certain: bool, hostile: bool, now: float) -> Mask:
        """Tell the incidents that blamed records bear on, and return which need nothing more."""
        done = self._is_excused(records)
        for entry, own in list(covering(self._ledger, records, now, hostile)):
            done |= own
            if own.mean() >= 0.25 and entry.state is not State.LIFTED:
                self._responder.accuse(entry, now, certain=certain)
        return done

    def _is_excused(self, records: Rows) -> Mask:
        """Which records are a victim's answers, or have been released."""
        excused = answers_of_victims(self._ledger, records)
        for scope in self.holds:
            excused |= matches(scope, records)
        return excused

    def _respond(self, finding: Finding, now: float) -> None:
        if exempt(self._ledger.settings.allow, finding.label, finding.records).mean() < 0.75:
            self._responder.respond(finding, self._flows.images(finding.records["flow"]), now)

    def _diverted(self, snapshot: Any) -> Rows:
        records, present = self._engine.records(snapshot["serials"])
        present[-1] = True  # never none, even if the ring has since turned
        return records.compress(present & (records["path"] == records["path"][-1]))

    def _has_one_station(self, ingress: Ingress) -> bool:
        uplinks: Iterator[Ingress] = (port.ingress for port in self._ledger.settings.uplinks)
        return self.stations.get(ingress) == 1 and ingress not in uplinks

    def _illustrate(self, mutated: Rows) -> None:
        """Add mutated flows to the attacks that were caught before their heads were complete."""
        entries = self._ledger.entries.values()
        bare = [
            e for e in entries if e.incident.window_image is not None and not e.incident.flow_images
        ]
        senders = addresses(mutated, "src") if bare else ()
        for entry in bare:
            scope, reason = entry.incident.scope, entry.incident.reason
            if isinstance(scope.src, Address) and to_halves(scope.src) in senders:
                own = as_records(mutated)
                own = own.compress(matches(Scope(scope.ingress, scope.src, scope.dst), own))
                if images := self._flows.images(own["flow"]):
                    reason += "" if FLOW_IMAGES in reason else explain_flows(own)
                    self._ledger.update(entry, flow_images=images, reason=reason)
                    self._ledger.tell(entry)
