"""Hosts whose flow images are often mutated or unknown. That is only ever an alert."""

import math
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from controller.matching import matches
from controller.policy.exemptions import exempt
from controller.policy.incident import (
    FLOW_IMAGES,
    SHOWN_FLOWS,
    Incident,
    busiest_sources,
    explain_flows,
)
from controller.policy.rulebook import Rulebook
from controller.policy.settings import Label
from controller.policy.suspects import addresses, ingress_of
from controller.rules import Scope
from detector.flow_image import flow_images
from detector.packets import Address, Rows, to_address, to_halves

LABELS: tuple[Label, ...] = ("mutated", "unknown")
SURE = 0.9
MIN_FLOWS, MIN_SHARE = 5, 0.7
"""A busy host has some misjudged flows, so an alert takes both a number and a share."""
MEMORY_S = 1800.0
BUCKETS = 1 << 14
KEPT_IMAGES = 1024


class FlowAlerts:
    def __init__(self, book: Rulebook, ids: Iterator[int]) -> None:
        self._book, self._ids = book, ids
        self._counts = np.zeros((1 + len(LABELS), BUCKETS))  # all judged flows, then each label's
        self._faded_at = -math.inf
        self._images: OrderedDict[int, NDArray[np.float32]] = OrderedDict()

    def add(self, heads: Rows, verdicts: Rows, now: float) -> None:
        if now - self._faded_at > MEMORY_S / 16:
            self._counts *= math.exp((self._faded_at - now) / MEMORY_S)
            self._faded_at = now
        hosts = (heads["src_hi"] ^ heads["src_lo"]) * np.uint64(0x9E3779B97F4A7C15)
        buckets = (hosts >> np.uint64(50)).astype(np.intp)
        np.add.at(self._counts[0], buckets, 1)
        if verdicts["mutated"].any():
            self._keep_images(heads, verdicts)
            self._illustrate(heads.compress(verdicts["mutated"]))
        for row, label in enumerate(LABELS, 1):
            doubtful = verdicts["mutated_score"] < SURE if label == "mutated" else False
            flagged = np.flatnonzero(verdicts[label] & np.logical_not(doubtful))
            np.add.at(self._counts[row], buckets[flagged], 1)
            totals, counts = self._counts[0, buckets[flagged]], self._counts[row, buckets[flagged]]
            due = flagged[counts >= np.maximum(MIN_FLOWS - 0.5, MIN_SHARE * totals)]
            for bucket, index in dict(zip(buckets[due].tolist(), due, strict=True)).items():
                hi, lo = heads["src_hi"][index], heads["src_lo"][index]
                scope = Scope(ingress_of(heads[index:]), src=to_address(hi, lo))
                if not self._renew(label, scope, now) and self._book.admits_alert():
                    own = (heads["src_hi"][due] == hi) & (heads["src_lo"][due] == lo)
                    flows = heads.take(due[own])
                    self._alert(label, scope, flows, self._counts[[row, 0], bucket], now)

    def images(self, flow_keys: NDArray[np.uint64]) -> list[NDArray[np.float32]]:
        """A few of these flows, if mutated, before and after denoising."""
        keys = dict.fromkeys(flow_keys.tolist())
        return [self._images[key] for key in keys if key in self._images][:SHOWN_FLOWS]

    def _renew(self, label: Label, scope: Scope, now: float) -> bool:
        for twin in self._book.at(scope.ingress):
            if (twin.label, twin.scope) == (label, scope):
                twin.active_at = now
                return True
        return False

    def _alert(
        self, label: Label, scope: Scope, flows: Rows, counts: NDArray[np.float64], now: float
    ) -> None:
        if exempt(self._book.settings.allow, label, flows, scope.ingress).all():
            return
        looks = "padded or shaped" if label == "mutated" else "unlike any known traffic"
        reason = f"{counts[0]:.0f} of its last {counts[1]:.0f} flow images look {looks}"
        times = float(flows["started"].min()), float(flows["last"].max())
        incident = Incident(next(self._ids), label, "alert", scope, *times, reason)
        incident.sources = busiest_sources(flows)
        incident.flow_images = self.images(flows["key"])
        self._book.open(incident, (), now)

    def _illustrate(self, mutated: Rows) -> None:
        """Add mutated flows to the attacks that were caught before their heads were complete."""
        bare = [i for i in self._book.incidents.values() if i.window and not i.flow_images]
        senders = addresses(mutated, "src") if bare else ()
        for incident in bare:
            scope = incident.scope
            if isinstance(scope.src, Address) and to_halves(scope.src) in senders:
                own = mutated[matches(Scope(scope.ingress, scope.src, scope.dst), mutated)]
                incident.flow_images = self.images(own["key"])
                if incident.flow_images:
                    if FLOW_IMAGES not in incident.reason:
                        incident.reason += explain_flows(own)
                    self._book.tell(incident)

    def _keep_images(self, heads: Rows, verdicts: Rows) -> None:
        mutated = np.flatnonzero(verdicts["mutated"])[-KEPT_IMAGES:]
        before = flow_images(heads["sizes"][mutated], heads["gaps_s"][mutated])
        pairs = np.stack([before, verdicts["denoised"][mutated]], axis=1)
        self._images.update(zip(heads["key"][mutated].tolist(), map(np.copy, pairs), strict=True))
        while len(self._images) > KEPT_IMAGES:
            self._images.popitem(last=False)
