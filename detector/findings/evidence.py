"""Verdicts on one window add up until they are enough to act on."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.bundle import BENIGN, DOS, HEAVY, SCAN, THEFT, WINDOW_CLASSES, Manifest
from detector.engine import layout as at
from detector.findings.exchanges import has_few_flows
from detector.findings.finding import AttackLabel
from detector.packets import Rows, addresses
from detector.thresholds import EvidenceSettings

SUSPECT_WEIGHT, NEARLY_CERTAIN = 0.25, 0.95
"""Of a verdict that is barely suspect, and the most for any that is not certain."""
KEPT_RECORDS = 96


class Suspicion(NamedTuple):
    """One verdict that leans to attack."""

    window: int  # its key
    time: float
    image: NDArray[np.uint8]
    classes: NDArray[np.float32]
    weight: float  # 1 if it is certain
    records: Rows  # those that it blames
    window_records: Rows  # all of them
    is_spread: bool  # over many sources and targets

    @property
    def is_heavy(self) -> bool:
        """Whether it is of heavy traffic, and not of hostile."""
        return not self.weight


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
    counted: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    """How many packets each of those records had when it was last seen."""
    classes: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(WINDOW_CLASSES)))
    shared: bool | None = None  # its port, once looked up
    unmarked: int = 0  # looks at which it sufficed, but showed no mark of hostility
    alerted_at: float = -np.inf

    def add(self, suspicion: Suspicion) -> None:
        """Take a verdict that blames new records. The older ones may have grown meanwhile."""
        serials, sent = suspicion.records["serial"], suspicion.records["sent"]
        if not (fresh := serials > self.serials.max(initial=-1)).any():
            return
        self.serials = np.concatenate([self.serials, serials[fresh]])[-KEPT_RECORDS:]
        self.counted = np.concatenate([self.counted, 0 * sent[fresh]])[-KEPT_RECORDS:]
        places = self.serials.searchsorted(serials)
        kept = self.serials[places] == serials
        self.packets += float((sent - self.counted[places])[kept].sum())
        self.counted[places[kept]] = sent[kept]
        self.classes += suspicion.classes
        self.weight += suspicion.weight
        self.verdicts += 1
        self.last_at, self.certain = suspicion.time, suspicion.weight == 1

    @property
    def confidence(self) -> float:
        return float(1 - self.classes[BENIGN] / self.verdicts)

    def is_lasting(self, least: EvidenceSettings) -> bool:
        """Whether it is enough to report heavy traffic."""
        return self._reaches(least.heavy)

    def is_forging(self, suspects: Rows) -> bool:
        """Whether one host on a port of its own sends from many addresses."""
        return not self.shared and len(addresses(suspects, "src")) > len(suspects) / 2

    def suffices(self, suspects: Rows, least: EvidenceSettings) -> bool:
        """Whether to act now, given the blamed records as they have turned out."""
        opening, stage = suspects["kind"] == at.TCP_SYN, suspects["stage"]
        half_open = opening & (stage == at.ANSWERED)
        two_way = (stage >= at.ESTABLISHED) | (~opening & (stage == at.ANSWERED))
        forging = self.is_forging(suspects)
        one_way_weight = least.forging_weight if forging and self.certain else least.weight
        if self.weight < (least.two_way_weight if two_way.mean() > 0.5 else one_way_weight):
            return False
        if (
            likeliest(self.classes) == SCAN
            and len(np.unique(suspects["flow"])) < least.scanned_flows
        ):
            return False
        if has_few_flows(suspects):
            if two_way.mean() > 0.5:
                return self.packets >= least.burst_packets or likeliest(self.classes) == THEFT
            if opening.mean() < 0.5 and self.packets < least.probe_packets:
                return False
        if self.shared and half_open.mean() > 0.5:
            return self._reaches(least.crowd)
        ongoing = (suspects["flow_sent"] > 0) & ~opening
        return self._reaches(least.patience) or (two_way | ongoing).mean() < 0.5

    def convicts_of_theft(self, suspects: Rows, manifest: Manifest) -> bool:
        """Whether it is one host's DNS tunnel. By its headers, theft in bulk is a backup."""
        least = manifest.evidence
        lasting = (
            self.weight >= least.theft_weight and self.last_at - self.first_at >= least.theft_s
        )
        lookups = (suspects["kind"] == at.LOOKUP).all() and len(addresses(suspects, "src")) == 1
        return bool(lasting and lookups and self.confidence >= manifest.window.certain)

    def _reaches(self, marks: tuple[tuple[float, float], ...]) -> bool:
        span_s = self.last_at - self.first_verdict_at
        return any(span_s >= seconds and self.packets >= packets for seconds, packets in marks)


def weigh(classes: NDArray[np.float32], suspects: Rows, manifest: Manifest) -> float:
    """What one verdict adds. Doubt between a flood and theft counts towards neither."""
    attack = max(classes[DOS] + classes[SCAN], classes[THEFT])
    if attack < manifest.window.suspect:
        return 0.0
    if attack >= manifest.window.certain:
        return 1.0
    flow_images_agree = (suspects["attack"] != BENIGN).mean() > 0.5
    # It rises as doubt shrinks, so that little hangs on which side of a threshold a network falls.
    doubts = 1 - manifest.window.suspect, 1 - attack
    weight = SUSPECT_WEIGHT * max(math.sqrt(doubts[0] / doubts[1]), 2 * flow_images_agree)
    return min(weight, NEARLY_CERTAIN)


def is_heavy(classes: NDArray[np.float32]) -> bool:
    """Whether a verdict that is not surely an attack is likely not on ordinary traffic either."""
    return bool(classes[HEAVY] + classes[DOS] + classes[SCAN] > 0.5)


def likeliest(classes: NDArray[np.floating]) -> int:
    """The likeliest class of attack."""
    if classes[THEFT] > classes[DOS] + classes[SCAN]:
        return THEFT
    return DOS if classes[DOS] >= classes[SCAN] else SCAN


def label_of(classes: NDArray[np.floating], named: bool) -> AttackLabel:
    """The label for a source that is named, or for a crowd."""
    if (kind := likeliest(classes)) == THEFT:
        return "theft"
    if not named:
        return "ddos"
    return "scan" if kind == SCAN else "dos"
