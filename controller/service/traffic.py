"""The last hour of traffic, second by second, and when rules came and went."""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise

from controller import clock
from controller.service.recorder import Event
from controller.service.schema import Mark, Sample, TrafficView

KEPT_READINGS = 3600
MAX_SAMPLES, MAX_MARKS = 300, 100
ARRIVALS = ("packet_ins", "copies_lost", "packets_counted", "packets_stopped", "packets_passed_on")
"""A packet is copied to us, missed by the tap, counted instead, stopped, or passed on."""


class Traffic:
    def __init__(self) -> None:
        self._readings: deque[tuple[float, int, int]] = deque(maxlen=KEPT_READINGS)
        self._marks: deque[Mark] = deque(maxlen=MAX_MARKS)

    def read(self, counters: Mapping[str, int], now: float) -> None:
        arrived = sum(counters.get(name, 0) for name in ARRIVALS)
        self._readings.append((now, arrived, counters.get("packets_stopped", 0)))

    def mark(self, event: Event, now: float) -> None:
        incident = event.incident
        if incident.enforced and incident.action != "alert":
            over = "ended" if incident.lifted else incident.action
            kind = event.kind if event.kind in ("released", "ended") else over
            earlier = [mark.kind for mark in self._marks if mark.text == incident.scope]
            if earlier[-1:] != [kind]:
                self._marks.append(Mark(time=now, kind=kind, text=incident.scope))

    def since(self, start: float) -> TrafficView:
        """The samples and marks since `start` on the steady clock, at their wall times."""
        lead_s = clock.wall_lead_s()
        readings = [reading for reading in self._readings if reading[0] >= start - 1]
        # Switches report once a second too, so single seconds would beat against their reports.
        step = 1 + len(readings) // MAX_SAMPLES
        spans = (
            zip(readings, readings[2:], strict=False) if step == 1 else pairwise(readings[::step])
        )
        samples = [
            Sample(
                time=end[0] + lead_s,
                packets=(end[1] - first[1]) / (end[0] - first[0]),
                stopped=(end[2] - first[2]) / (end[0] - first[0]),
            )
            for first, end in spans
        ]
        marks = [
            mark.model_copy(update={"time": mark.time + lead_s})
            for mark in self._marks
            if mark.time >= start
        ]
        return TrafficView(samples=samples, marks=marks)
