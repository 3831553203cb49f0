"""Hosts whose flow images are often mutated or unknown. That is only ever an alert."""

import math
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from detector.bounded import remember
from detector.engine.layout import RECORD
from detector.findings.finding import Finding, FlowLabel
from detector.flow_image import flow_images
from detector.packets import IPV4, IPV6, Rows, recast, sender_of, to_address

LABELS: tuple[FlowLabel, ...] = ("mutated", "unknown")
SURE = 0.9
MIN_FLOWS, MIN_SHARE = 5, 0.7
"""A busy host has some misjudged flows, so an alert takes both a number and a share."""
MEMORY_S = 1800.0
REMIND_S = 30.0
"""A host is reported no more often than this."""
FINDINGS_AT_ONCE = 8
BUCKETS = 1 << 14
KEPT_IMAGES, SHOWN_FLOWS = 1024, 4
FLOW_IMAGES = "; flow images: "


class FlowAssessor:
    def __init__(self) -> None:
        self._counts = np.zeros((1 + len(LABELS), BUCKETS))  # all judged flows, then each label's
        self._reported_at = np.full((1 + len(LABELS), BUCKETS), -np.inf)
        self._faded_at = -math.inf
        self._images: OrderedDict[int, NDArray[np.float32]] = OrderedDict()

    def add(self, heads: Rows, verdicts: Rows, now: float) -> list[Finding]:
        """Count the verdicts on flow images, and return the hosts that they tell against."""
        if now - self._faded_at > MEMORY_S / 16:
            self._counts *= math.exp((self._faded_at - now) / MEMORY_S)
            self._faded_at = now
        hosts = sender_of(heads) * np.uint64(0x9E3779B97F4A7C15)
        buckets = (hosts >> np.uint64(50)).astype(np.intp)
        np.add.at(self._counts[0], buckets, 1)
        if verdicts["mutated"].any():
            self._keep_images(heads, verdicts)
        flags = verdicts["mutated"] & (verdicts["mutated_score"] >= SURE), verdicts["unknown"]
        return [
            finding
            for row, flagged in enumerate(map(np.flatnonzero, flags), 1)
            for finding in self._count(row, heads.take(flagged), buckets[flagged], now)
        ]

    def images(self, flow_keys: NDArray[np.uint64]) -> tuple[NDArray[np.float32], ...]:
        """A few of these flows, if mutated, before and after denoising: each (2, 4, 4, 3)."""
        keys = dict.fromkeys(flow_keys.tolist())
        return tuple(self._images[key] for key in keys if key in self._images)[:SHOWN_FLOWS]

    def _count(
        self, row: int, flagged: Rows, buckets: NDArray[np.intp], now: float
    ) -> Iterator[Finding]:
        np.add.at(self._counts[row], buckets, 1)
        totals, counts = self._counts[0, buckets], self._counts[row, buckets]
        enough = counts >= np.maximum(MIN_FLOWS - 0.5, MIN_SHARE * totals)
        due = np.flatnonzero(enough & (now - self._reported_at[row, buckets] >= REMIND_S))
        label = LABELS[row - 1]
        looks = "padded or shaped" if label == "mutated" else "unlike any known traffic"
        for index in list(dict(zip(buckets[due].tolist(), due, strict=True)).values())[
            :FINDINGS_AT_ONCE
        ]:
            self._reported_at[row, buckets[index]] = now
            hi, lo = flagged["src_hi"][index], flagged["src_lo"][index]
            own = as_records(
                flagged.compress((flagged["src_hi"] == hi) & (flagged["src_lo"] == lo))
            )
            reason = f"{counts[index]:.0f} of its last {totals[index]:.0f} flow images look {looks}"
            started_at = float(own["started"].min())
            yield Finding(label, to_address(hi, lo), own, reason, started_at, only_alert=True)

    def _keep_images(self, heads: Rows, verdicts: Rows) -> None:
        mutated = np.flatnonzero(verdicts["mutated"])[-KEPT_IMAGES:]
        before = flow_images(heads["sizes"][mutated], heads["gaps_s"][mutated])
        pairs = np.stack([before, verdicts["denoised"][mutated]], axis=1)
        for key, pair in zip(heads["key"][mutated].tolist(), pairs, strict=True):
            remember(self._images, key, pair.copy(), KEPT_IMAGES)


def as_records(heads: Rows) -> Rows:
    """A record for each flow, without MACs, which a flow does not keep."""
    records = recast(heads, RECORD)
    is_v4 = (heads["dst_hi"] == 0) & (heads["dst_lo"] >> np.uint64(32) == 0xFFFF)
    records["flow"], records["ethertype"] = heads["key"], np.where(is_v4, IPV4, IPV6)
    return records


def explain_flows(flows: Rows) -> str:
    """What the flow images add to a reason, if anything."""
    mutated, attacks = flows["mutated"].sum(), np.count_nonzero(flows["attack"])
    return f"{FLOW_IMAGES}{mutated} mutated, {attacks} classed as attack" * bool(mutated or attacks)
