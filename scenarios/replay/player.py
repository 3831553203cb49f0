"""Put a cast's packets on the lab's wires."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from scenarios.replay.casting import Cast
from scenarios.traffic import services
from scenarios.traffic.frames import load_kernels, timed_frames, transmit_from
from topologies.lab.isolation import Job
from topologies.lab.network import Lab


@dataclass(frozen=True, slots=True)
class Drift:
    """How much later than planned the packets left."""

    packets: int
    median_ms: float
    p99_ms: float
    worst_ms: float

    @classmethod
    def of(cls, late_s: NDArray[np.float64]) -> Self:
        return cls(len(late_s), *np.percentile(late_s * 1000, (50, 99, 100)).round(3).tolist())

    def __str__(self) -> str:
        return (
            f"{self.packets:,} packets replayed, late by {self.median_ms:.2f} ms at the median, "
            f"{self.p99_ms:.2f} ms at the 99th percentile and {self.worst_ms:.2f} ms at worst"
        )


def play(lab: Lab, cast: Cast) -> Job[Drift]:
    hosts = [lab[name] for name in cast.hosts]
    for host in hosts:
        services.hide(host, None)  # the trace holds the answers, so the kernel must add none
    load_kernels()
    # One process sends for all the hosts, so that no answer can overtake its question.
    return Job(
        lambda: Drift.of(transmit_from([lab["internet"], *hosts], timed_frames(cast.packets)))
    )
