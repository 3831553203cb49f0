"""A capture's own clock, made to run forwards only."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

JUMP_S = 1.0
"""A step back of more than this is a seam between merged captures; less is mere reordering."""


class Timeline:
    def __init__(self) -> None:
        self._previous = -np.inf  # the last time seen, as captured
        self._now = -np.inf
        self._seams = [-np.inf]  # steady times from which each offset holds
        self._offsets = [0.0]

    def steady(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """The next packets' times, each seam turned into a pause so that no rate is inflated."""
        if not len(times):
            return times
        if not times.all():  # a packet without a timestamp is as old as the one before it
            known = np.maximum.accumulate(np.where(times != 0, np.arange(len(times)), -1))
            times = np.where(known >= 0, times[known], max(self._previous, 0))
        steps = np.diff(times, prepend=self._previous)
        seams = steps < -JUMP_S
        offsets = self._offsets[-1] + np.cumsum(np.where(seams, JUMP_S - steps, 0))
        steady = np.maximum(np.maximum.accumulate(times + offsets), self._now)
        self._seams += steady[seams].tolist()
        self._offsets += offsets[seams].tolist()
        self._previous, self._now = float(times[-1]), float(steady[-1])
        return steady

    def captured(self, steady: float) -> float:
        """What the capture's clock showed at a steady time."""
        return steady - self._offsets[bisect_right(self._seams, steady) - 1]
