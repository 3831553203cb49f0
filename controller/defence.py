"""The engine and the policy as one core without I/O: packets and counters in, rule changes out.

The live controller and the simulated switch both drive it. Whoever does passes the snapshots to
the networks, in workers or in place, and brings back the verdicts.
"""

import itertools
import math
import secrets
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from controller.matching import entered_at
from controller.policy.counting import HEAVY_PACKETS, Counting
from controller.policy.decide import Policy
from controller.policy.incident import Incident
from controller.policy.rulebook import Rulebook
from controller.policy.settings import PolicySettings
from controller.rules import Change, Count, Drop, Ingress, Limit, Remove, Rule, Scope
from detector.bundle import BENIGN, THEFT, Bundle
from detector.engine import Engine
from detector.errors import InputError
from detector.flow_image import sizes_and_gaps
from detector.packets import Address, Packets, Rows, join, to_halves
from detector.verdicts import Snapshots, Verdicts

MAX_SCALE = 100.0
"""The most packets that one copy is taken to stand for."""
MAX_DEVICES = 4096
SURE_ATTACK = 0.9


class Guess(NamedTuple):
    device: str
    confidence: float


class Defence:
    def __init__(
        self, bundle: Bundle, settings: PolicySettings | None = None, engine: Engine | None = None
    ) -> None:
        """An engine is given only by a simulation, whose results must repeat."""
        # Ids start at random, to keep clear of the rules that an earlier controller left.
        ids = itertools.count(1 if engine else (1 + secrets.randbits(15)) << 24)
        self.bundle = bundle
        self.engine = engine or Engine(secret=secrets.randbits(64))
        self.mutated_flows = 0
        self.recorders: list[Callable[[Packets], None]] = []
        """Each is shown every tapped packet. While there is one, no flow is merely counted."""
        self._ids = ids
        self._book = Rulebook(settings or PolicySettings(), ids)
        self._policy = Policy(self.engine, self._book, bundle.manifest.window, ids)
        self._counting = Counting(ids)
        self._scales: dict[Ingress, float] = {}
        self._votes: OrderedDict[tuple[int, int], dict[int, float]] = OrderedDict()

    # What the switches report

    def observe(self, packets: Packets) -> Snapshots:
        for recorder in self.recorders:
            recorder(packets)
        for ingress, scale in self._scales.items():
            packets["weight"][entered_at(ingress, packets)] *= scale
        return self.engine.feed(packets)

    def counted(self, rule_id: int, packets: int, size: int, now: float) -> None:
        """A rule's totals since it was first installed."""
        self._book.counted(rule_id, packets, now)
        self._counting.counted(rule_id, packets, size, now)

    def missed(self, ingress: Ingress, share: float) -> None:
        """The share of a port's packets that the tap lately failed to copy."""
        self._scales.pop(ingress, None)
        if share > 0.01:
            self._scales[ingress] = 1 / max(1 - share, 1 / MAX_SCALE)

    def stations(self, ingress: Ingress, macs: int) -> None:
        self._policy.stations[ingress] = macs

    def adopt(self, rule: Rule, now: float) -> None:
        if isinstance(rule.action, Count):
            self._counting.remove(rule.id)
            self._counting.changes.append(Remove(rule))
        else:
            self._book.adopt(rule, now)

    def handed_over(self, dpid: int, now: float) -> None:
        """End the incidents of a switch that another controller took, and leave it their rules."""
        self._book.hand_over(dpid, now)

    def failed(self, rule_id: int, why: str) -> None:
        self._book.failed(rule_id, why)

    def tick(self, now: float) -> Snapshots:
        """Call about once a second."""
        self.renew(now)
        if self.recorders:
            self._counting.tap_all()
        reported, silent = self.engine.feed(self._counting.reports(now)), self.engine.expire(now)
        return Snapshots(reported.windows, join([reported.heads, silent.heads]))

    def renew(self, now: float) -> None:
        self._book.tick(now)
        self._policy.tick(now)

    # What the networks say

    def conclude(self, snapshots: Snapshots, verdicts: Verdicts, now: float) -> None:
        self.conclude_flows(snapshots.heads, verdicts.heads, now)
        self.conclude_windows(snapshots.windows, verdicts.windows, now)

    def conclude_flows(self, heads: Rows, verdicts: Rows, now: float) -> None:
        if not len(heads):
            return
        heads["mutated"] = verdicts["mutated"]
        heads["attack"] = verdicts["attack"] * (verdicts["attack_confidence"] >= SURE_ATTACK)
        self.mutated_flows += int(verdicts["mutated"].sum())
        if len(notable := np.flatnonzero(heads["mutated"] | (heads["attack"] != BENIGN))):
            self.engine.restore(heads.take(notable), *sizes_and_gaps(verdicts["denoised"][notable]))
        self._policy.flow_alerts.add(heads, verdicts, now)
        self._vote(heads, verdicts)

    def conclude_windows(self, windows: Rows, verdicts: Rows, now: float) -> None:
        benign = verdicts["classes"][:, BENIGN]
        keys, start = windows["key"], 0
        for index in np.flatnonzero(benign < 0.5).tolist():
            if index > start:
                self._policy.on_benign(set(keys[start:index].tolist()))
            start, blamed = index + 1, self._policy.on_window(windows[index], verdicts[index], now)
            if blamed is not None:
                self._counting.tap_again(blamed)
        self._policy.on_benign(set(keys[start:].tolist()))
        if (budget := self.settings.caps.counting_rules) and not self.recorders:
            harmless = benign + verdicts["classes"][:, THEFT] > 0.9  # counters show theft as well
            records, present = self.engine.records(windows["serials"][harmless, -4:].ravel())
            if (heavy := present & (records["flow_sent"] >= HEAVY_PACKETS)).any():
                self._counting.offer(records[heavy], budget, now)

    def changes(self) -> list[Change]:
        """What the switches must do, in this order."""
        changes = self._book.changes + self._counting.changes
        self._book.changes, self._counting.changes = [], []
        return changes

    # For operators

    @property
    def settings(self) -> PolicySettings:
        return self._book.settings

    @property
    def listeners(self) -> list[Callable[[Incident], None]]:
        return self._book.listeners

    @property
    def incidents(self) -> dict[int, Incident]:
        """The open ones by id, which is also the id of an incident's rule."""
        return self._book.incidents

    def reconfigure(self, bundle: Bundle, settings: PolicySettings, now: float) -> None:
        """New settings end the detected incidents; an attack that goes on is judged afresh."""
        if bundle.manifest.devices != self.bundle.manifest.devices:
            self._votes.clear()
        self.bundle, self._policy.thresholds = bundle, bundle.manifest.window
        if settings != self.settings:
            for incident in list(self.incidents.values()):
                if incident.label != "manual":
                    incident.released = True
                    self._book.end(incident, now)
            self._book.settings = settings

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
        if rule_id is None and len(self._book.rules()) >= self.settings.caps.rules:
            raise InputError(f"the cap of {self.settings.caps.rules} rules is reached")
        name = "drop" if isinstance(action, Drop) else "limit"
        incident = Incident(rule_id or next(self._ids), "manual", name, scope, now, now, reason)  # type: ignore[arg-type]
        self._book.impose(incident, action, until, now)
        return incident

    def release(self, incident_id: int, now: float) -> Incident:
        """End an open incident, and keep the detector off that traffic for `hold_s`."""
        incident = self.incidents[incident_id]
        incident.released = True
        self._book.end(incident, now)
        if incident.label not in ("manual", "mutated", "unknown"):
            # Not its ports or flags: the same traffic's next connection would be blocked anew.
            scope = incident.scope
            held = Scope(scope.ingress, scope.src, scope.dst)
            held = replace(held, dport=scope.dport) if scope.src is None else held
            self.hold(held, now + self.settings.hold_s)
        return incident

    @property
    def holds(self) -> dict[Scope, float]:
        """The released traffic that the detector leaves alone, and until when."""
        return self._policy.holds

    def hold(self, scope: Scope, until: float) -> None:
        self._policy.holds[scope] = until

    def device(self, address: Address) -> Guess | None:
        """The likeliest kind of device at an address, by the flows that it began."""
        if not (votes := self._votes.get(to_halves(address))):
            return None
        best = max(votes, key=votes.__getitem__)
        return Guess(self.bundle.manifest.devices[best], votes[best] / (sum(votes.values()) + 0.5))

    def counters(self) -> dict[str, int]:
        """Totals since the start, but for `live_flows`."""
        names = "flows", "live_flows", "evicted_flows", "records"
        own = {"mutated_flows": self.mutated_flows, "shed_alerts": self._book.shed_alerts}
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
            votes = self._votes[hi, lo] = self._votes.pop((hi, lo), {})
            votes[device] = votes.get(device, 0) + confidence
            if len(self._votes) > MAX_DEVICES:
                self._votes.popitem(last=False)
