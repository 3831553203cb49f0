"""A capture's own clock, made to run forwards only.

A packet is late if one before it has a later time.

1. A few late packets are reordering. They get the latest time so far.
2. The clock has stepped back if a packet is over `JUMP_S` late, or if `STEP_PACKETS` in a row are
   much later than the capture's recent reordering. Time goes on from where it was, so no rate is
   inflated. The seam between merged captures is such a step.
3. If the old clock returns at once, those packets were only delayed, and the step is taken back.
4. Steps of up to `JUMP_S` that keep recurring are reordering after all: a capture of several
   interfaces holds each one's packets in blocks, and every block but the first starts late.

No rule looks ahead, so the result is the same however the packets are cut into batches.
"""

from bisect import bisect_right
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from detector.jit import kernel

Seconds: TypeAlias = NDArray[np.float64]

JUMP_S = 1.0
STEP_PACKETS = 4
FADING = 0.99
"""What is left of the recent reordering after each packet that is in order."""
RECURRING = 1.5
"""A step is reordering if the recent ones add up to this many times its size: the third alike."""
MEMORY_S = 30.0
"""The time in which that sum fades to 1/e."""
CLOCK = np.dtype(
    [
        ("now", "f8"),  # steady; times not marked so are as captured
        ("offset_s", "f8"),  # from captured to steady
        ("latest", "f8"),
        ("gap_s", "f8"),  # by which `latest` last rose
        ("reordering_s", "f8"),  # how late packets have recently been
        ("lateness_s", "f8"),  # the greatest since the last packet that was in order
        ("run", "i8"),  # packets in a row that are too late for reordering
        ("run_first", "f8"),
        ("run_latest", "f8"),
        ("recent_steps_s", "f8"),  # the sum of those up to JUMP_S, whether taken out or not
        ("summed_at", "f8"),  # steady
        # The clock before the last step, which may return while `latest` is below `settled_at`.
        ("old_latest", "f8"),
        ("old_offset_s", "f8"),
        ("settled_at", "f8"),
    ]
)


class Timeline:
    def __init__(self) -> None:
        self._clock = np.zeros(1, CLOCK)
        for name in ("now", "latest", "summed_at", "settled_at"):
            self._clock[name] = -np.inf
        self._seams = [-np.inf]  # steady times from which each offset holds
        self._offsets = [0.0]

    def steady(self, times: Seconds) -> Seconds:
        """The next packets' times, as a clock that never steps back would have shown them."""
        steady, offsets = np.array(times, np.float64), np.empty(len(times))
        _steady(steady, offsets, self._clock)
        seams = np.diff(offsets, prepend=self._offsets[-1]) != 0
        self._seams += steady[seams].tolist()
        self._offsets += offsets[seams].tolist()
        return steady

    def captured(self, steady: float) -> float:
        """What the capture's clock showed at a steady time."""
        return steady - self._offsets[bisect_right(self._seams, steady) - 1]


@kernel
def _steady(times: Seconds, offsets: Seconds, clocks: NDArray[np.void]) -> None:
    """Make `times` steady in place, and give the offset that holds at each."""
    clock = clocks[0]
    for index in range(len(times)):
        time = times[index]
        if time == 0 and clock["now"] > -np.inf:
            pass  # a packet without a timestamp is as old as the one before it
        elif time >= clock["latest"]:
            _take_in_order(clock, time)
        else:
            _take_late(clock, time)
        clock["now"] = max(clock["now"], clock["latest"] + clock["offset_s"])
        times[index], offsets[index] = clock["now"], clock["offset_s"]


@kernel
def _take_in_order(clock: Any, time: float) -> None:
    if clock["latest"] < clock["settled_at"] and time >= clock["old_latest"]:
        clock["offset_s"] = max(clock["old_offset_s"], clock["now"] - time)
        clock["latest"] = clock["old_latest"]
    if time > clock["latest"]:
        clock["gap_s"], clock["latest"] = time - clock["latest"], time
    clock["reordering_s"] = max(FADING * clock["reordering_s"], clock["lateness_s"])
    clock["lateness_s"] = clock["run"] = 0


@kernel
def _take_late(clock: Any, time: float) -> None:
    lateness_s = clock["latest"] - time
    clock["lateness_s"] = max(clock["lateness_s"], lateness_s)
    if lateness_s <= min(2 * clock["reordering_s"], JUMP_S):
        clock["run"] = 0
        return
    if clock["run"] == 0 or lateness_s > JUMP_S:
        clock["run_first"] = clock["run_latest"] = time
    clock["run_latest"] = max(clock["run_latest"], time)
    clock["run"] += 1
    if lateness_s > JUMP_S:
        _step(clock)
    elif clock["run"] == STEP_PACKETS:
        _step_unless_recurring(clock)


@kernel
def _step_unless_recurring(clock: Any) -> None:
    """Add a small step to the recent ones, and take it out if it stands out from them."""
    step_s = clock["latest"] - clock["run_first"]
    recent_s = clock["recent_steps_s"] * np.exp((clock["summed_at"] - clock["now"]) / MEMORY_S)
    clock["recent_steps_s"], clock["summed_at"] = recent_s + step_s, clock["now"]
    if recent_s < RECURRING * step_s:
        _step(clock)


@kernel
def _step(clock: Any) -> None:
    """Go on from the run of late packets. The gap that the step hides is taken to be the last."""
    step_s = clock["latest"] - clock["run_first"]
    clock["old_latest"], clock["old_offset_s"] = clock["latest"], clock["offset_s"]
    clock["settled_at"] = clock["run_first"] + min(step_s / 2, JUMP_S)
    clock["offset_s"] += step_s + min(clock["gap_s"], step_s, JUMP_S)
    clock["latest"] = clock["run_latest"]
    clock["lateness_s"] = clock["run"] = 0
