"""Play packets through the defence and a simulated switch, on the packets' own clock.

The engine reads a stretch ahead, so that the networks get batches. The switch then takes the same
stretch in order of time, and each rule applies from 5 ms after the verdict that earned it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controller.defence import Defence
from controller.matching import Mask
from controller.policy.incident import Incident
from controller.policy.settings import PolicySettings
from controller.rules import Change, Install
from controller.simulation.switch import SimulatedSwitch
from detector.bundle import BENIGN, Bundle
from detector.engine import Capacity, Engine
from detector.engine.layout import MIN_HEAD
from detector.flow_image import flow_images
from detector.packets import Packets, Rows, is_ip, join
from detector.timeline import Timeline
from detector.verdicts import Snapshots, Verdicts, judge

Judge = Callable[[Snapshots, Engine], Verdicts]
"""Stands in for the bundle's networks, to compare other detectors under the same policy."""
RULE_DELAY_S = 0.005
POLL_S = 1.0
STRETCH = 4096
"""Packets read ahead while no window is suspect; `CLOSE_STRETCH` while one is.

More would be faster, but the policy sees records as they are at the end of the stretch.
"""
CLOSE_STRETCH = 256
RULED_STRETCH_S = 5.0


class Simulation:
    """One capture's run. Unless `stations` says otherwise, each port counts as shared."""

    def __init__(
        self,
        bundle: Bundle,
        settings: PolicySettings | None = None,
        *,
        keep_flows: bool = False,
        capacity: Capacity | None = None,
        judge_with: Judge | None = None,
    ) -> None:
        settings = settings or PolicySettings()
        # This tap is free, so no flow needs a counting rule.
        caps = settings.caps.model_copy(update={"counting_rules": 0})
        engine = Engine(capacity, keep_finished=keep_flows)
        self.defence = Defence(bundle, settings.model_copy(update={"caps": caps}), engine)
        self.switch = SimulatedSwitch()
        self.packets = self.ip_packets = self.rules_used = 0
        self._incidents: dict[int, Incident] = {}
        self._judge = judge_with or (lambda due, _: judge(bundle, *due.inputs()))
        self._timeline = Timeline()
        self._now = self._polled_at = self._swept_at = -np.inf
        self._stretch = CLOSE_STRETCH
        self.defence.listeners.append(lambda each: self._incidents.update({each.id: each}))

    def feed(self, packets: Packets) -> Mask:
        """Take the next packets in the order of the file. Returns which of them got through."""
        packets = join([packets])
        packets["time"] = self._timeline.steady(packets["time"])
        times = np.ascontiguousarray(packets["time"])
        self.packets += len(packets)
        self.ip_packets += int(is_ip(packets).sum())
        passed, start = np.ones(len(packets), np.bool_), 0
        while start < len(packets):
            end = start + self._stretch
            if self.switch.entries:
                end = min(end, int(np.searchsorted(times, times[start] + RULED_STRETCH_S, "right")))
            passed[start:end] = self._play(packets[start:end], times[start:end])
            start = end
        return passed

    def finish(self) -> None:
        """Judge the flows that were still open."""
        self._judged(self.defence.engine.expire(np.inf))

    @property
    def incidents(self) -> list[Incident]:
        """All so far, in order of detection, with the times that the capture shows."""
        captured = self._timeline.captured
        return [
            replace(
                each, started_at=captured(each.started_at), detected_at=captured(each.detected_at)
            )
            for each in sorted(self._incidents.values(), key=lambda each: each.detected_at)
        ]

    def take_flows(self) -> tuple[Rows, Rows]:
        """With `keep_flows`: the flows that finished since the last call, and their verdicts."""
        flows = self.defence.engine.take_finished()
        verdicts = self.defence.bundle.judge_flows(flow_images(flows["sizes"], flows["gaps_s"]))
        verdicts["mutated"] &= flows["sizes"][:, MIN_HEAD - 1] != 0
        return flows, verdicts

    def _play(self, packets: Packets, times: NDArray[np.float64]) -> Mask:
        self._poll(float(times[0]))
        # A stopped packet still counts in its flow. A capture holds the answers that it drew, and
        # these would otherwise look like flows of the victim's own.
        weights = packets["weight"].copy()
        packets["weight"] *= self.switch.forward(packets, trial=True)
        snapshots = self.defence.observe(packets)
        packets["weight"], self._now = weights, float(times[-1])
        if self._now - self._swept_at >= POLL_S:
            self._swept_at, silent = self._now, self.defence.engine.expire(self._now)
            snapshots = Snapshots(snapshots.windows, join([snapshots.heads, silent.heads]))
        windows, verdicts = snapshots.windows, self._judged(snapshots)

        passed = np.ones(len(packets), np.bool_)
        suspect = np.flatnonzero(verdicts["classes"][:, BENIGN] < 0.5)
        position = concluded = 0
        for index in suspect.tolist():
            now = float(windows["time"][index])
            if now - self._polled_at >= POLL_S:
                position = self._advance(packets, times, passed, position, now)
                self._poll(now)
            span = slice(concluded, index + 1)
            self.defence.conclude_windows(windows[span], verdicts[span], now)
            concluded = index + 1
            if changes := self.defence.changes():
                position = self._advance(packets, times, passed, position, now + RULE_DELAY_S)
                self._apply(changes, now)
        self.defence.conclude_windows(windows[concluded:], verdicts[concluded:], self._now)
        self._advance(packets, times, passed, position, np.inf)
        self._stretch = CLOSE_STRETCH if len(suspect) else min(STRETCH, 2 * self._stretch)
        return passed

    def _judged(self, snapshots: Snapshots) -> Rows:
        """Conclude on the flow images at once, and return the verdicts on the windows."""
        verdicts = self._judge(snapshots, self.defence.engine)
        self.defence.conclude_flows(snapshots.heads, verdicts.heads, self._now)
        return verdicts.windows

    def _advance(
        self, packets: Packets, times: NDArray[np.float64], passed: Mask, start: int, until: float
    ) -> int:
        """Forward the packets before `until`, reading the counters as a controller would."""
        stop = int(np.searchsorted(times, until))
        while start < stop and self.switch.entries:
            self._poll(float(times[start]))
            end = min(stop, int(np.searchsorted(times, self._polled_at + POLL_S)))
            end = max(end, start + 1)
            passed[start:end] = self.switch.forward(packets[start:end])
            start = end
        return max(start, stop)

    def _poll(self, now: float) -> None:
        if now < self._polled_at + POLL_S:
            return
        # After a silence, the packets that were counted came within a second of the last reading.
        entries = self.switch.entries
        for moment in dict.fromkeys((min(now, self._polled_at + POLL_S), now)):
            for rule_id in entries.keys() & self.defence.incidents.keys():
                self.defence.counted(rule_id, entries[rule_id].packets, 0, moment)
            self.defence.renew(moment)
        self._polled_at = now
        self._apply(self.defence.changes(), now)

    def _apply(self, changes: list[Change], now: float) -> None:
        for change in changes:
            self.rules_used += (
                isinstance(change, Install) and change.rule.id not in self.switch.entries
            )
            self.switch.apply(change, now + RULE_DELAY_S)


def simulate(packets: Packets, bundle: Bundle, **options: Any) -> tuple[Simulation, Mask]:
    """A whole run over packets that are in memory."""
    simulation = Simulation(bundle, capacity=Capacity.for_packets(len(packets)), **options)
    passed = simulation.feed(packets)
    simulation.finish()
    return simulation, passed
