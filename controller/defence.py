"""The one loop, without I/O: packets and counters in, rule changes out.

The live controller, `scan`, training and evaluation all drive it alike: `step` with what the
switches sent, have the snapshots judged, `conclude` with the verdicts, and send the `changes`.
"""

import itertools
import math
import secrets
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from controller.matching import entered_at
from controller.network.probes import PROBE_MAC
from controller.respond import orders
from controller.respond.counting import HEAVY_PACKETS, Counting
from controller.respond.incident import Incident
from controller.respond.ledger import Ledger
from controller.respond.responder import Responder
from controller.respond.settings import PolicySettings
from controller.respond.triage import Triage
from controller.rules import Abilities, Change, Count, Drop, Ingress, Limit, Remove, Rule, Scope
from detector.bounded import remember
from detector.bundle import BENIGN, DOS, SCAN, Bundle
from detector.engine import Engine
from detector.errors import InputError
from detector.flow_image import sizes_and_gaps
from detector.harm.service import is_transfer
from detector.harm.targets import Targets
from detector.packets import DIVERTED, TAPPED, Address, Mask, Packets, Rows, join, to_halves
from detector.verdicts import Snapshots, Verdicts

SWEEP_S = 1.0
NO_RULES = np.zeros(0, np.int64)
MAX_SCALE = 100.0
"""The most packets that one copy is taken to stand for."""
MAX_DEVICES = 4096
SURE_ATTACK = 0.9


class Guess(NamedTuple):
    device: str
    confidence: float


class Step(NamedTuple):
    snapshots: Snapshots
    taken: int  # packets; fewer than were given if the engine was told to pause
    admitted: Mask  # for each diverted packet among those: whether to pass it on


class Defence:
    def __init__(
        self, bundle: Bundle, settings: PolicySettings | None = None, engine: Engine | None = None
    ) -> None:
        """An engine is given only by a simulation, whose results must repeat."""
        # Ids start at random, to keep clear of the rules that an earlier controller left.
        ids = self._ids = itertools.count(1 if engine else (1 + secrets.randbits(15)) << 24)
        self.bundle = bundle
        self.engine = engine or Engine(secret=secrets.randbits(64))
        self.engine.count_storms(bundle.manifest.storm.bursts, bundle.manifest.storm.rates)
        self.mutated_flows = 0
        self.recorders: list[Callable[[Packets], None]] = []
        """Each is shown every packet that we get. While there is one, no flow is merely counted."""
        self._ledger = Ledger(settings or PolicySettings(), ids)
        self._responder = Responder(self._ledger, self.engine, ids)
        self._triage = Triage(self.engine, bundle.manifest, self._ledger, self._responder)
        self._counting = Counting(ids, self._responder.abilities)
        self._targets = Targets(self.engine, bundle.manifest.harm)
        self._probes: list[int] = []
        self._scales: dict[Ingress, float] = {}
        self._attended_at = self._swept_at = -math.inf
        self._votes: OrderedDict[tuple[int, int], dict[int, float]] = OrderedDict()

    # The loop

    @property
    def due_at(self) -> float:
        """When to call `step` even if no packet has come."""
        return min(self._ledger.due_at, self._targets.due_at)

    def step(self, packets: Packets, now: float, diverted_by: NDArray[np.int64] = NO_RULES) -> Step:
        """Do what is due, and take the packets. `diverted_by` has each diverted one's rule."""
        due = self._attend(now)
        for recorder in self.recorders:
            recorder(packets)
        for ingress, scale in self._scales.items():
            packets["weight"][entered_at(ingress, packets) & (packets["path"] == TAPPED)] *= scale
        if self._targets.watched and (answers := packets["dst_mac"] == PROBE_MAC).any():
            self._targets.probed(packets.compress(answers))
        before = self.engine.count("packets")
        snapshots = self.engine.feed(packets)
        taken, admitted = self.engine.count("packets") - before, np.zeros(0, np.bool_)
        if len(diverted_by):
            diverted = packets[:taken].compress(packets["path"][:taken] == DIVERTED)
            admitted = self._responder.admit(diverted, diverted_by[: len(diverted)])
            self.engine.passed_on(diverted.compress(admitted))
        if due:
            snapshots = Snapshots(*(join(parts) for parts in zip(*due, snapshots, strict=True)))
        return Step(snapshots, taken, admitted)

    def conclude(self, snapshots: Snapshots, verdicts: Verdicts, now: float) -> None:
        """Take what the networks say."""
        if len(snapshots.heads):
            self._conclude_flows(snapshots.heads, verdicts.heads, now)
        if len(snapshots.windows):
            self._conclude_windows(snapshots.windows, verdicts.windows, now)

    def changes(self) -> list[Change]:
        """What the switches must do, in this order."""
        changes = self._ledger.changes + self._counting.changes
        self._ledger.changes, self._counting.changes = [], []
        return changes

    def probes(self) -> list[int]:
        """The MACs of the hosts to probe now. Their answers come back as packets."""
        probes, self._probes = self._probes, []
        return probes

    def _attend(self, now: float) -> list[Snapshots]:
        if now > self._attended_at:
            self._attended_at = now
            if storms := self.engine.take_storms():
                self._triage.on_storms(join(storms), now)
            if rises := self.engine.take_rises():
                self._targets.risen(join(rises), now)
        if now >= self._targets.due_at:
            looks = self._targets.look(now, lossy=bool(self._scales))
            self._probes = looks.probes
            self._triage.on_looks(looks, now)
        for entry in self._ledger.take_due(now):
            self._responder.advance(entry, now)
        due = [self.engine.feed(self._counting.reports(now))] if self._counting.has_reports else []
        if now >= self._swept_at + SWEEP_S:
            self._swept_at = now
            self._triage.expire(now)
            self._counting.expire(math.inf if self.recorders else now)
            due.append(self.engine.expire(now))
        return due

    def _conclude_flows(self, heads: Rows, verdicts: Rows, now: float) -> None:
        heads["mutated"] = verdicts["mutated"]
        heads["attack"] = verdicts["attack"] * (verdicts["attack_confidence"] >= SURE_ATTACK)
        self.mutated_flows += int(verdicts["mutated"].sum())
        if len(notable := np.flatnonzero(heads["mutated"] | (heads["attack"] != BENIGN))):
            self.engine.restore(heads.take(notable), *sizes_and_gaps(verdicts["denoised"][notable]))
        self._triage.on_flows(heads, verdicts, now)
        self._vote(heads, verdicts)

    def _conclude_windows(self, windows: Rows, verdicts: Rows, now: float) -> None:
        benign, start = verdicts["classes"][:, BENIGN], 0
        for index in np.flatnonzero(benign < 0.5).tolist():
            self._triage.on_benign(windows[start:index], now)
            start, blamed = index + 1, self._triage.on_window(windows[index], verdicts[index], now)
            if blamed is not None:
                self._counting.tap_again(blamed)
        self._triage.on_benign(windows[start:], now)
        if (budget := self.settings.caps.counting_rules) and not self.recorders:
            harmless = (
                verdicts["classes"][:, [DOS, SCAN]].sum(1) < 0.1
            )  # counters show the others well
            newest = windows["serials"][harmless & (windows["path"] == TAPPED), -4:]
            records, present = self.engine.records(newest.ravel())
            heavy = present & (records["flow_sent"] >= HEAVY_PACKETS)
            for _, lo in self._targets.watched if heavy.any() else ():
                heavy &= (records["dst_lo"] != lo) | is_transfer(records)  # counters show no delay
            if heavy.any():
                self._counting.offer(records.compress(heavy), budget, now)

    # What the switches report

    def surveyed(self, dpid: int, abilities: Abilities) -> None:
        self._responder.abilities[dpid] = abilities

    def counted(self, rule_id: int, packets: int, size: int, now: float) -> None:
        """A rule's totals since it was first installed."""
        self._ledger.counted(rule_id, packets)
        self._counting.counted(rule_id, packets, size, now)

    def missed(self, ingress: Ingress, share: float) -> None:
        """The share of a port's packets that the tap lately failed to copy."""
        self._scales.pop(ingress, None)
        if share > 0.01:
            self._scales[ingress] = 1 / max(1 - share, 1 / MAX_SCALE)

    def stations(self, ingress: Ingress, macs: int) -> None:
        self._triage.stations[ingress] = macs

    def adopt(self, rule: Rule, now: float) -> None:
        if isinstance(rule.action, Count):
            self._counting.remove(rule.id)
            self._counting.changes.append(Remove(rule))
        else:
            orders.adopt(self._ledger, rule, self.engine.secret ^ rule.id, now)

    def handed_over(self, dpid: int, now: float) -> set[int]:
        """End the incidents of a switch that another controller took, and return their rules."""
        return orders.hand_over(self._ledger, dpid, now)

    def installed(self, rule_id: int) -> None:
        self._ledger.installed(rule_id)

    def failed(self, rule_id: int, why: str, now: float) -> None:
        self._ledger.failed(rule_id, why, now)

    # For operators

    @property
    def settings(self) -> PolicySettings:
        return self._ledger.settings

    @property
    def listeners(self) -> list[Callable[[Incident], None]]:
        return self._ledger.listeners

    @property
    def incidents(self) -> dict[int, Incident]:
        """The open ones by id, which is also the id of an incident's rule."""
        return {key: entry.incident for key, entry in self._ledger.entries.items()}

    @property
    def room(self) -> int:
        """How many more rules the cap allows."""
        return self._ledger.room()

    def reconfigure(self, bundle: Bundle, settings: PolicySettings, now: float) -> None:
        """New settings end the detected incidents; an attack that goes on is judged afresh."""
        if bundle.manifest.devices != self.bundle.manifest.devices:
            self._votes.clear()
        self.bundle, self._triage.windows.manifest = bundle, bundle.manifest
        self.engine.count_storms(bundle.manifest.storm.bursts, bundle.manifest.storm.rates)
        self._targets.settings = bundle.manifest.harm
        if settings != self.settings:
            for entry in list(self._ledger.entries.values()):
                if entry.incident.label != "manual":
                    self._ledger.end(entry, now, released=True)
            self._ledger.settings = settings

    def impose(
        self,
        scope: Scope,
        action: Drop | Limit,
        reason: str,
        now: float,
        until: float = math.inf,
        rule_id: int | None = None,
    ) -> Incident:
        """Add an operator's rule, or with its `rule_id` restore one. It holds in observe mode."""
        if rule_id is None and self.room < 1:
            raise InputError(f"the cap of {self.settings.caps.rules} rules is reached")
        rule = Rule(rule_id or next(self._ids), scope, action, 0, now, "manual", reason)
        return orders.impose(self._ledger, rule, until, now)

    def release(self, incident_id: int, now: float, *, hold: bool = True) -> Incident:
        """End an open incident, and keep the detector off that traffic for `hold_s`."""
        incident = self._ledger.end(self._ledger.entries[incident_id], now, released=True)
        if hold and incident.label not in ("manual", "mutated", "unknown"):
            # Not its ports or flags: the same traffic's next connection would be blocked anew.
            scope = incident.scope
            held = Scope(scope.ingress, scope.src, scope.dst)
            held = replace(held, dport=scope.dport) if scope.src is None else held
            self.hold(held if scope.src or scope.dst else scope, now + self.settings.hold_s)
        return incident

    @property
    def holds(self) -> dict[Scope, float]:
        """The released traffic that the detector leaves alone, and until when."""
        return self._triage.holds

    def hold(self, scope: Scope, until: float) -> None:
        self._triage.holds[scope] = until

    def device(self, address: Address) -> Guess | None:
        """The likeliest kind of device at an address, by the flows that it began."""
        if not (votes := self._votes.get(to_halves(address))):
            return None
        best = max(votes, key=votes.__getitem__)
        return Guess(self.bundle.manifest.devices[best], votes[best] / (sum(votes.values()) + 0.5))

    def counters(self) -> dict[str, int]:
        """Totals since the start, but for `live_flows`."""
        names = "flows", "live_flows", "evicted_flows", "records"
        own = {"mutated_flows": self.mutated_flows, "shed_alerts": self._ledger.shed_alerts}
        own["shed_targets"] = self._targets.shed
        own["tracked_packets"] = self.engine.count("packets")
        return {name: self.engine.count(name) for name in names} | own

    def _vote(self, heads: Rows, verdicts: Rows) -> None:
        # A sample of a large batch is as good for a guess, and keeps Python off the hot path.
        step = 1 + len(heads) // 16
        ballots = (
            heads["src_hi"],
            heads["src_lo"],
            verdicts["device"],
            verdicts["device_confidence"],
        )
        for hi, lo, device, confidence in zip(*(b[::step].tolist() for b in ballots), strict=True):
            votes = self._votes.get((hi, lo), {})
            votes[device] = votes.get(device, 0) + confidence
            remember(self._votes, (hi, lo), votes, MAX_DEVICES)
