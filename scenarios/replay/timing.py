"""Which stretch of a trace is replayed, and how fast."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]

MOST_PACKETS = 2_000_000
LEAD_IN = 0.05  # of the replay's length


@dataclass(frozen=True, slots=True)
class Timing:
    seconds: float = 300.0  # the replay ends after this long
    speed: float = 1.0
    longest_gap_s: float | None = None  # longer silences are cut to this
    busiest: bool = False  # start at the busiest stretch, not at the beginning

    def offsets(self, times: Times) -> Times:
        """Sorted times as seconds into the replay. Those before its start are negative."""
        gaps_s = np.diff(times, prepend=times[:1]) / self.speed
        offsets: Times = np.cumsum(np.minimum(gaps_s, self.longest_gap_s or np.inf))
        if self.busiest and len(offsets):
            ends = offsets + (1 - LEAD_IN) * self.seconds
            following = np.searchsorted(offsets, ends) - np.arange(len(offsets))
            # A burst is often the answer to something just before it.
            offsets -= max(offsets[following.argmax()] - LEAD_IN * self.seconds, 0)
        return offsets

    def within(self, offsets: Times) -> NDArray[np.bool_]:
        return (offsets >= 0) & (offsets < self.seconds)
