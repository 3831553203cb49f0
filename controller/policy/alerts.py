"""Hosts whose flow images are often mutated or unknown. That is only ever an alert."""

import math
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from controller.matching import within
from controller.policy.incident import SHOWN_FLOWS
from controller.policy.settings import Label
from detector.flow_image import flow_images
from detector.packets import Rows, to_address

LABELS: tuple[Label, ...] = ("mutated", "unknown")
SURE = 0.9
MIN_FLOWS, MIN_SHARE = 4, 0.5
"""A busy host has some misjudged flows, so an alert takes both a number and a share."""
MEMORY_S = 1800.0
BUCKETS = 1 << 14
KEPT_IMAGES = 1024


class HostTally:
    def __init__(self) -> None:
        self._counts = np.zeros((1 + len(LABELS), BUCKETS))  # all judged flows, then each label's
        self._faded_at = -math.inf
        self._images: OrderedDict[int, NDArray[np.float32]] = OrderedDict()

    def add(
        self, heads: Rows, verdicts: Rows, now: float
    ) -> Iterator[tuple[Label, Rows, int, int]]:
        """For each host that is due an alert: the label, its flows here, its flagged and all."""
        if now - self._faded_at > MEMORY_S / 16:
            self._counts *= math.exp((self._faded_at - now) / MEMORY_S)
            self._faded_at = now
        hosts = (heads["src_hi"] ^ heads["src_lo"]) * np.uint64(0x9E3779B97F4A7C15)
        buckets = (hosts >> np.uint64(50)).astype(np.intp)
        np.add.at(self._counts[0], buckets, 1)
        self._keep_images(heads, verdicts)
        for row, label in enumerate(LABELS, 1):
            doubtful = verdicts["mutated_score"] < SURE if label == "mutated" else False
            flagged = np.flatnonzero(verdicts[label] & np.logical_not(doubtful))
            np.add.at(self._counts[row], buckets[flagged], 1)
            totals, counts = self._counts[0, buckets[flagged]], self._counts[row, buckets[flagged]]
            due = flagged[counts >= np.maximum(MIN_FLOWS - 0.5, MIN_SHARE * totals)]
            for bucket, index in dict(zip(buckets[due].tolist(), due, strict=True)).items():
                host = to_address(heads["src_hi"][index], heads["src_lo"][index])
                flows = heads[due][within(host, heads[due], "src")]
                yield label, flows, round(self._counts[row, bucket]), round(self._counts[0, bucket])

    def images(self, flow_keys: NDArray[np.uint64]) -> list[NDArray[np.float32]]:
        """A few of these flows, if mutated, before and after denoising."""
        keys = dict.fromkeys(flow_keys.tolist())
        return [self._images[key] for key in keys if key in self._images][:SHOWN_FLOWS]

    def _keep_images(self, heads: Rows, verdicts: Rows) -> None:
        mutated = np.flatnonzero(verdicts["mutated"])[-KEPT_IMAGES:]
        if len(mutated):
            before = flow_images(heads["sizes"][mutated], heads["gaps_s"][mutated])
            pairs = np.stack([before, verdicts["denoised"][mutated]], axis=1)
            self._images.update(zip(heads["key"][mutated].tolist(), pairs, strict=True))
            while len(self._images) > KEPT_IMAGES:
                self._images.popitem(last=False)
