"""From the verdicts on windows to findings.

1. Of the records that a verdict blames, leave out those that entered elsewhere first.
2. Add the rest to the window's evidence, and stop if that is not yet enough.
3. Name the few sources, or none if they are many, and make a finding for each.

Records are picked with `compress`, which copies whole rows and is five times as fast as a mask.
"""

from collections import OrderedDict
from collections.abc import Iterator
from ipaddress import ip_network
from typing import Any

import numpy as np

from detector.bundle import CLASSES, THEFT, Manifest
from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.evidence import Evidence, Suspicion, label_of, likeliest, weigh
from detector.findings.exchanges import exchanges, has_few_flows, has_many_hosts, progress_of, works
from detector.findings.finding import Finding, Progress, counted, packet_rate
from detector.findings.flows import explain_flows
from detector.packets import IPV4_PREFIX, Address, Rows, addresses, to_address

MAX_EVIDENCE = 4096
NAMED_SHARE = 0.2
"""A source is named in a finding of its own only if it sent this share of the suspects."""
REMIND_S = 30.0
"""Theft whose evidence goes on growing is reported again this often."""
EVERY_HOST = tuple(map(ip_network, ("224.0.0.0/24", "239.255.255.250", "ff02::/16")))
"""The groups for discovery, which reach every host as a broadcast does."""


class WindowAssessor:
    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self.manifest = manifest
        self._engine = engine
        self._evidence: OrderedDict[int, Evidence] = OrderedDict()

    def suspicion(self, snapshot: Any, verdict: Any) -> Suspicion | None:
        """What a verdict blames, or None if that is too little or too unsure."""
        records, present = self._engine.records(snapshot["serials"])
        # A host that has no address yet can only be asking for one, which the storms count.
        addressed = (records["src_hi"] > 0) | (records["src_lo"] & ~np.uint64(IPV4_PREFIX) > 0)
        own = present & (addressed | ~records["group"]) & (2 * records["caused"] < records["sent"])
        suspects = records.compress(own & (verdict["records"] >= 0.5))
        if len(suspects) < max(2, (present & ~own).sum() / 4):
            return None
        if not (weight := weigh(verdict["classes"], suspects, self.manifest)):
            return None
        window, time = int(snapshot["key"]), float(snapshot["time"])
        return Suspicion(window, time, snapshot["image"], verdict["classes"], weight, suspects)

    def clear(self, windows: set[int]) -> None:
        """Drop the evidence against windows that were judged benign."""
        for window in windows & self._evidence.keys():
            del self._evidence[window]

    def expire(self, now: float) -> None:
        while self._evidence and next(iter(self._evidence.values())).last_at < now - at.WINDOW_S:
            self._evidence.popitem(last=False)

    def add(self, suspicion: Suspicion, one_station: bool) -> list[Finding]:
        """Add to a window's evidence, and return what it then proves."""
        evidence = self._evidence.pop(suspicion.window, None)
        evidence = evidence or Evidence(float(suspicion.records["started"][0]), suspicion.time)
        evidence.add(suspicion)
        findings = list(self._findings(evidence, suspicion, one_station))
        if all(each.label == "theft" and each.only_alert for each in findings):
            self._evidence[suspicion.window] = evidence
            if evidence.alerted_at == -np.inf:
                self._engine.hurry(suspicion.window)
            if findings:
                evidence.alerted_at = suspicion.time
            if len(self._evidence) > MAX_EVIDENCE:
                self._evidence.popitem(last=False)
        return findings

    def _findings(
        self, evidence: Evidence, suspicion: Suspicion, one_station: bool
    ) -> Iterator[Finding]:
        least = self.manifest.evidence
        if evidence.weight < min(least.forging_weight, least.weight):
            return
        records, present = self._engine.records(evidence.serials)
        if len(records := records.compress(present)) < 2:
            return
        # An address's owner may be blamed along with the flows that are forged in its name.
        progress = progress_of(records)
        suspects = records.compress(~works(records)) if progress is Progress.FAILING else records
        port, known = (int(records["dpid"][0]), int(records["port"][0])), None
        if evidence.shared is None:
            known = exchanges(self._engine, *port, suspicion.time) if one_station else None
            evidence.shared = known is None or has_many_hosts(known)
        if len(suspects) < 2 or not evidence.suffices(suspects, least):
            return
        is_theft = likeliest(evidence.classes) == THEFT
        unproven = is_theft and not evidence.convicts_of_theft(suspects, self.manifest)
        if unproven and suspicion.time < evidence.alerted_at + REMIND_S:
            return
        for source, own in _by_attacker(suspects):
            rate = packet_rate(own)
            is_wide = evidence.shared and evidence.packets < least.wide_packets and _is_mixed(own)
            if source is None and (is_wide or rate < least.slowest_crowd):
                continue
            if known is None:
                known = exchanges(self._engine, *port, suspicion.time)
            yield Finding(
                label_of(evidence.classes, named=source is not None),
                source,
                own,
                _explain(own, evidence, rate),
                evidence.first_at,
                evidence.last_at - evidence.first_verdict_at,
                progress,
                evidence.confidence,
                evidence.certain,
                rate,
                only_alert=unproven or _may_be_a_stream(own),
                shared=evidence.shared,
                honest=_honest(known, suspects, progress, evidence.first_at),
                window_image=suspicion.image.copy(),
            )


def _by_attacker(suspects: Rows) -> Iterator[tuple[Address | None, Rows]]:
    """A few sources, each with its records, or else all the records under None."""
    sources = addresses(suspects, "src")
    named = {ends: n for ends, n in sources.items() if n >= max(3, NAMED_SHARE * len(suspects))}
    if sum(named.values()) < 0.75 * len(suspects):
        yield None, suspects
        return
    for hi, lo in named:
        own = (suspects["src_hi"] == hi) & (suspects["src_lo"] == lo)
        yield to_address(hi, lo), suspects.compress(own)


def _honest(known: Rows, suspects: Rows, progress: Progress, first_at: float) -> Rows:
    """The exchanges that are no part of the attack: they began before it, or only they work."""
    apart = known["started"] - known["flow_age_s"] < first_at - at.RECORD_S * ~works(known)
    if progress is Progress.FAILING:
        apart |= works(known)
    return known.compress(apart & ~np.isin(known["flow"], suspects["flow"]))


def _is_mixed(suspects: Rows) -> bool:
    """Whether no port or TCP flags set the records apart from the rest of their protocol."""
    flagged = np.isin(suspects["kind"], (at.TCP_SYN, at.TCP_SYN_ACK, at.TCP_RST, at.TCP_ODD))
    usual = [suspects[name] == np.median(suspects[name]) for name in ("sport", "dport")]
    ported = (suspects["sport"] > 0) | (suspects["dport"] > 0)
    return (
        max(float(np.mean(mask)) for mask in (flagged, usual[0] & ported, usual[1] & ported)) < 0.9
    )


def _may_be_a_stream(suspects: Rows) -> bool:
    """Whether these are a few flows that no answer of any kind would be seen for.

    A transfer may have only one direction on our switches, and nobody answers a multicast stream.
    """
    unheard = (suspects["kind"] == at.TCP_ACK) & (suspects["stage"] == at.UNANSWERED)
    target = to_address(suspects["dst_hi"][-1], suspects["dst_lo"][-1])
    to_members = target.is_multicast and not any(target in group for group in EVERY_HOST)
    return has_few_flows(suspects) and bool(unheard.mean() > 0.5 or to_members)


def _explain(suspects: Rows, evidence: Evidence, rate: float) -> str:
    newest = suspects[::-1][np.unique(suspects["flow"][::-1], return_index=True)[1]]
    return (
        f"{evidence.verdicts} windows judged {CLASSES[likeliest(evidence.classes)]} "
        f"at {evidence.confidence:.1%}: {rate:,.0f} packets/s in {counted(len(newest), 'flow')} "
        f"from {counted(len(addresses(suspects, 'src')), 'source')}, "
        f"{(newest['replies'] > 0).mean():.0%} answered{explain_flows(newest)}"
    )
