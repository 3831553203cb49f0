"""A capture's packet rate against time, in a fixed number of bins however long it runs."""

import numpy as np
from numpy.typing import NDArray

BINS = 240


class Profile:
    def __init__(self) -> None:
        self._width_s = 2.0**-10
        self._times = np.empty(0)  # the start of each bin
        self._counts = np.empty((2, 0))  # packets, and those stopped

    def add(self, times: NDArray[np.float64], passed: NDArray[np.bool_]) -> None:
        counts = np.hstack([self._counts, [np.ones(len(times)), ~passed]])
        times = np.concatenate([self._times, times])
        while np.ptp(times) > BINS * self._width_s:
            self._width_s *= 2
        bins = np.floor(times / self._width_s)
        places = (bins - bins.min()).astype(np.intp)
        self._counts = np.array([np.bincount(places, row) for row in counts])
        self._times = (bins.min() + np.arange(self._counts.shape[1])) * self._width_s

    def samples(self) -> list[dict[str, float]]:
        rates = self._counts / self._width_s
        return [
            {"time": time, "packets": packets, "stopped": stopped}
            for time, packets, stopped in zip(self._times.tolist(), *rates.tolist(), strict=True)
        ]
