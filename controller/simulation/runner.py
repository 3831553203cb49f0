"""Play packets through the defence and a simulated switch, on the packets' own clock.

The engine pauses when verdicts are due, and the defence says when a timer is. At each such moment
the snapshots so far are judged, and each rule applies from 5 ms later. No packet is read ahead of
that, and the moments do not depend on how the packets are cut into batches.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from controller.defence import Defence
from controller.respond.incident import Incident
from controller.respond.settings import PolicySettings
from controller.rules import Count, Install
from controller.simulation import switch as simulated
from detector.bundle import BENIGN, Bundle
from detector.engine import Capacity, Engine
from detector.engine.layout import MIN_HEAD
from detector.flow_image import flow_images
from detector.packets import DIVERTED, Mask, Packets, Rows, blank, is_ip, join
from detector.timeline import Timeline
from detector.verdicts import Snapshots, Verdicts, judge

Judge = Callable[[Snapshots, Engine], Verdicts]
"""Stands in for the bundle's networks, to compare other detectors under the same policy."""
RULE_DELAY_S = 0.005
POLL_S = 1.0
STRETCH = 4096
"""The most packets between two verdicts on flow images, which cost a millisecond however few."""
RULED_STRETCH = 1024
"""The most packets that are tried against the rules before it is known where the engine pauses."""
NO_PACKETS = blank(0)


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
        self._engine = Engine(capacity, keep_finished=keep_flows)
        self.defence = Defence(bundle, settings, self._engine)
        self.switch = simulated.SimulatedSwitch()
        self.packets = self.ip_packets = 0
        self.rules_used = 0
        """Entries that were installed, counting rules aside."""
        self._incidents: dict[int, Incident] = {}
        self._judge = judge_with or (lambda due, _: judge(bundle, *due.inputs()))
        self._timeline = Timeline()
        self._waiting: list[Snapshots] = []
        self._heads_at = STRETCH  # the count of packets at which flow images are next judged
        self._now = self._last_at = self._polled_at = -math.inf
        self.defence.listeners.append(lambda each: self._incidents.update({each.id: each}))

    def feed(self, packets: Packets) -> Mask:
        """Take the next packets in the order of the file. Returns which of them got through."""
        packets = join([packets])
        times = packets["time"] = self._timeline.steady(packets["time"])
        self.ip_packets += int(is_ip(packets).sum())
        passed, start = np.ones(len(packets), np.bool_), 0
        if len(packets) and not self.packets:
            self._conclude(float(times[0]))
        while start < len(packets):
            if (pause_at := self._engine.pause_at) <= times[start]:
                self._conclude(max(pause_at, self._now))
            elif self.packets >= self._heads_at:
                self._conclude(max(self._last_at, self._now))
            else:
                most = min(
                    self._heads_at - self.packets, RULED_STRETCH if self.switch.entries else STRETCH
                )
                end = min(start + most, int(np.searchsorted(times, pause_at)))
                start += self._play(packets[start:end], passed[start:end])
        return passed

    def finish(self) -> None:
        """Judge what still waits, and the flows that were still open."""
        self._heads_at = 0
        if self.packets:
            self._conclude(max(self._last_at, self._now))
        self._waiting.append(self._engine.expire(np.inf))
        self._heads_at = 0
        self._judge_waiting()

    @property
    def incidents(self) -> list[Incident]:
        """All so far, in order of detection, with the times that the capture shows."""
        captured, latest = self._timeline.captured, self._incidents | self.defence.incidents
        return [
            replace(
                each, started_at=captured(each.started_at), detected_at=captured(each.detected_at)
            )
            for each in sorted(latest.values(), key=lambda each: each.detected_at)
        ]

    def take_flows(self) -> tuple[Rows, Rows]:
        """With `keep_flows`: the flows that finished since the last call, and their verdicts."""
        flows = self._engine.take_finished()
        verdicts = self.defence.bundle.judge_flows(flow_images(flows["sizes"], flows["gaps_s"]))
        verdicts["mutated"] &= flows["sizes"][:, MIN_HEAD - 1] != 0
        return flows, verdicts

    def _play(self, packets: Packets, passed: Mask) -> int:
        """Forward packets and show them to the defence, until it pauses. Returns how many."""
        if not self.switch.entries:
            step = self.defence.step(packets, self._now)
        else:
            fates, rule_ids = self.switch.forward(packets, trial=True)
            seen, diverted = join([packets]), fates == simulated.DIVERTED
            seen["path"][diverted] = DIVERTED
            # A packet that we would not get still counts in its flow. A capture holds the answers
            # that it drew, and these would otherwise look like flows of the victim's own.
            seen["weight"] *= diverted | (fates == simulated.COPIED)
            step = self.defence.step(seen, self._now, rule_ids[diverted])
            self.switch.forward(packets[: step.taken])
            passed[: step.taken] = fates[: step.taken] < simulated.DIVERTED
            passed[np.flatnonzero(diverted[: step.taken])] = step.admitted
        self._waiting.append(step.snapshots)
        self.packets += step.taken
        self._last_at = float(packets["time"][step.taken - 1])
        return step.taken

    def _conclude(self, now: float) -> None:
        """Do what a controller would have done by now, and set the next pause."""
        self._now, defence, entries = now, self.defence, self.switch.entries
        self._judge_waiting()
        if now >= self._polled_at + POLL_S:
            self._polled_at = now
            self._poll()
        self._engine.resume()
        self._waiting.append(defence.step(NO_PACKETS, now).snapshots)
        if len(self._waiting[-1].windows):
            self._judge_waiting()
        for change in defence.changes():
            is_new = isinstance(change, Install) and change.rule.id not in entries
            self.rules_used += is_new and not isinstance(change.rule.action, Count)
            self.switch.apply(change, now + RULE_DELAY_S)
        self._engine.pause_by(
            min(defence.due_at, self._polled_at + POLL_S if entries else math.inf)
        )

    def _poll(self) -> None:
        for rule_id, entry in list(self.switch.entries.items()):
            self.defence.counted(rule_id, entry.packets, entry.octets, self._now)

    def _judge_waiting(self) -> None:
        """Judge the windows, and the flow images too if they are due or may bear on an attack."""
        if not self._waiting:
            return
        windows, heads = (join(parts) for parts in zip(*self._waiting, strict=True))
        self._waiting, no_heads, verdicts = [], heads[:0], None
        if len(windows):
            verdicts = self._judge(Snapshots(windows, no_heads), self._engine)
        suspect = verdicts and (verdicts.windows["classes"][:, BENIGN] < 0.5).any()
        if self.packets >= self._heads_at or suspect:
            self._heads_at = self.packets + STRETCH
            if len(heads):
                # The order in which the engine finishes flows depends on the size of its table.
                due = Snapshots(windows[:0], heads.take(np.lexsort((heads["key"], heads["last"]))))
                self.defence.conclude(due, self._judge(due, self._engine), self._now)
        elif len(heads):
            self._waiting.append(Snapshots(windows[:0], heads))
        if verdicts:
            self.defence.conclude(Snapshots(windows, no_heads), verdicts, self._now)


def simulate(packets: Packets, bundle: Bundle, **options: Any) -> tuple[Simulation, Mask]:
    """A whole run over packets that are in memory."""
    simulation = Simulation(bundle, capacity=Capacity.for_packets(len(packets)), **options)
    passed = simulation.feed(packets)
    simulation.finish()
    return simulation, passed
