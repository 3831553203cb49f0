"""Verdicts on one window add up until they are enough to act on."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from controller.policy.suspects import addresses
from detector.bundle import BENIGN, CLASSES, DOS, SCAN, THEFT, WindowSettings
from detector.engine import layout as at
from detector.packets import Rows

ENOUGH = 2.0
"""A certain verdict weighs 1 and a merely suspect one `SUSPECT_WEIGHT`."""
SUSPECT_WEIGHT = 0.25
FORGING_ENOUGH = 1.25
"""For one host that sends from many addresses, which no innocent host does."""
TWO_WAY_ENOUGH = 4.0
"""Traffic that its peer takes part in is more often a busy client, and costs more to block."""
THEFT_ENOUGH, THEFT_S = 24.0, 10.0
"""Theft is limited only on this much evidence, over this long."""
FEW_FLOWS, BURST_PACKETS = 8, 400
"""A web page or a flushed backlog can be a few hundred requests on a few connections."""
SCANNED_FLOWS, PROBE_PACKETS = 16, 160
"""Fewer are a client that tries a few ports a few times each, as when it crosses a NAT."""
WIDE_PACKETS = 256
"""What it takes to limit all of a protocol from any source behind a shared port."""
KEPT_RECORDS = 96
PATIENCE = ((0.25, 0), (0.04, 128), (0.0, 256))
"""Seconds and packets. Any pair is more than a burst that the tap held up."""
ROUND_TRIP_S, CROWD_PACKETS = 0.3, 512
"""By either, some of a crowd of distant clients have completed their handshakes."""


@dataclass(slots=True)
class Evidence:
    first_at: float  # when the first blamed record began
    first_verdict_at: float
    last_at: float = 0.0
    certain: bool = False  # the last verdict was
    weight: float = 0.0
    verdicts: int = 0
    packets: float = 0.0
    serials: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    classes: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(CLASSES)))
    known: Rows | None = None  # the exchanges at its port before it began, once looked up

    def add(self, suspects: Rows, classes: NDArray[np.float32], weight: float, now: float) -> None:
        fresh = suspects.compress(suspects["serial"] > self.serials.max(initial=-1))
        if len(fresh):
            self.serials = np.concatenate([self.serials, fresh["serial"]])[-KEPT_RECORDS:]
            self.classes += classes
            self.weight += weight
            self.verdicts += 1
            self.packets += float(fresh["sent"].sum())
            self.last_at, self.certain = now, weight == 1

    @property
    def likeliest(self) -> int:
        if self.classes[THEFT] > self.classes[DOS] + self.classes[SCAN]:
            return THEFT
        return DOS if self.classes[DOS] >= self.classes[SCAN] else SCAN

    @property
    def confidence(self) -> float:
        return float(1 - self.classes[BENIGN] / self.verdicts)

    def suffices(self, suspects: Rows, shared: bool) -> bool:
        """Whether to act now, given the blamed records as they have turned out."""
        opening, stage = suspects["kind"] == at.TCP_SYN, suspects["stage"]
        half_open = opening & (stage == at.ANSWERED)
        two_way = (stage >= at.ESTABLISHED) | (~opening & (stage == at.ANSWERED))
        forging = not shared and len(addresses(suspects, "src")) > len(suspects) / 2
        one_way_enough = FORGING_ENOUGH if forging and self.certain else ENOUGH
        if self.weight < (TWO_WAY_ENOUGH if two_way.mean() > 0.5 else one_way_enough):
            return False
        flows, span_s = len(np.unique(suspects["flow"])), self.last_at - self.first_verdict_at
        if self.likeliest == SCAN and flows < SCANNED_FLOWS:
            return False
        if two_way.mean() > 0.5 and flows <= FEW_FLOWS:
            return self.packets >= BURST_PACKETS
        if opening.mean() < 0.5 and flows <= FEW_FLOWS and self.packets < PROBE_PACKETS:
            return False
        if shared and half_open.mean() > 0.5:
            return span_s >= ROUND_TRIP_S or self.packets >= CROWD_PACKETS
        if any(span_s >= seconds and self.packets >= packets for seconds, packets in PATIENCE):
            return True
        ongoing = (suspects["flow_sent"] > 0) & ~opening
        return (two_way | ongoing).mean() < 0.5

    def convicts_of_theft(self, suspects: Rows, thresholds: WindowSettings) -> bool:
        """Only a DNS tunnel can be: by its headers, theft in bulk is the same as a backup."""
        lasting = self.weight >= THEFT_ENOUGH and self.last_at - self.first_at >= THEFT_S
        certain = self.confidence >= thresholds.certain
        return lasting and certain and bool((suspects["kind"] == at.LOOKUP).all())


def weigh(classes: NDArray[np.float32], suspects: Rows, thresholds: WindowSettings) -> float:
    """What one verdict adds. Doubt between a flood and theft counts towards neither."""
    attack = max(classes[DOS] + classes[SCAN], classes[THEFT])
    if attack < thresholds.suspect:
        return 0.0
    if attack >= thresholds.certain:
        return 1.0
    flow_images_agree = (suspects["attack"] != BENIGN).mean() > 0.5
    return SUSPECT_WEIGHT * (2 if flow_images_agree else 1)
