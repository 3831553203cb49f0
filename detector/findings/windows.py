"""From the verdicts on windows to findings.

1. Of the records that a verdict blames, leave out those that entered elsewhere first.
2. Add the rest to the window's evidence, and stop if that is not yet enough.
3. Name the few sources, or none if they are many, and make a finding for each.
4. What the network calls heavy, or calls hostile without a mark of that, is reported once it lasts.

Records are picked with `compress`, which copies whole rows and is five times as fast as a mask.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np

from detector.bounded import remember
from detector.bundle import DOS, HEAVY, THEFT, WINDOW_CLASSES, Manifest
from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.evidence import Evidence, Suspicion, is_heavy, label_of, likeliest, weigh
from detector.findings.exchanges import (
    exchanges,
    has_many_hosts,
    newest_of_each_flow,
    progress_of,
    works,
)
from detector.findings.finding import Finding, Progress, counted, packet_rate
from detector.findings.flows import explain_flows
from detector.findings.hostility import Context, is_past_doubt, mark_of
from detector.packets import IPV4_PREFIX, Address, Mask, Rows, addresses, to_address, to_halves

MAX_EVIDENCE = 4096
NAMED_SHARE = 0.2
"""A source is named in a finding of its own only if it sent this share of the suspects."""
MOST_UNMARKED = 8
"""After this many looks that found no mark, a window's verdicts are no longer in a hurry."""
STALE_S = 5.0
"""An attack whose newest record is this old is over, though the window may still show it."""
REMIND_S = 30.0
"""Theft whose evidence goes on growing is reported again this often."""


class WindowAssessor:
    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self.manifest = manifest
        self._engine = engine
        self._hostile: OrderedDict[int, Evidence] = OrderedDict()
        self._heavy: OrderedDict[int, Evidence] = OrderedDict()

    def suspicion(self, snapshot: Any, verdict: Any) -> Suspicion | None:
        """What a verdict blames, or None if that is too little or too unsure."""
        records, present = self._engine.records(snapshot["serials"])
        # A host that has no address yet can only be asking for one, which the storms count.
        addressed = (records["src_hi"] > 0) | (records["src_lo"] & ~np.uint64(IPV4_PREFIX) > 0)
        own = present & (addressed | ~records["group"]) & (2 * records["caused"] < records["sent"])
        suspects = records.compress(own & (verdict["records"] >= 0.5))
        if len(suspects) < max(2, (present & ~own).sum() / 4):
            return None
        if snapshot["time"] > suspects["started"].max() + STALE_S:
            return None
        classes = verdict["classes"]
        weight = weigh(classes, suspects, self.manifest)
        if not (weight or is_heavy(classes)):
            return None
        if weight < 1 and is_past_doubt(suspects, self._engine, self.manifest.evidence):
            classes, weight = classes.copy(), 1.0
            classes[[DOS, HEAVY]] = classes[DOS] + classes[HEAVY], 0
        seen = records.compress(own)
        window, time, image = int(snapshot["key"]), float(snapshot["time"]), snapshot["image"]
        is_spread = snapshot["grouping"] == at.BY_PORT
        return Suspicion(window, time, image, classes, weight, suspects, seen, is_spread)

    def clear(self, windows: set[int]) -> None:
        """Drop the evidence against windows that were judged benign."""
        for table in (self._hostile, self._heavy):
            for window in windows & table.keys():
                del table[window]

    def expire(self, now: float) -> None:
        for table in (self._hostile, self._heavy):
            while table and next(iter(table.values())).last_at < now - at.WINDOW_S:
                table.popitem(last=False)

    def add(self, suspicion: Suspicion, one_station: bool) -> list[Finding]:
        """Add to a window's evidence, and return what it then proves."""
        if suspicion.is_heavy and suspicion.classes[HEAVY] > 0.5:
            self._hostile.pop(suspicion.window, None)
        elif not suspicion.is_heavy:
            evidence = _add(self._hostile, suspicion)
            findings = list(self._hostile_findings(evidence, suspicion, one_station))
            if findings and all(each.only_alert for each in findings):
                evidence.alerted_at = suspicion.time
            elif findings:
                self.clear({suspicion.window})
            elif evidence.alerted_at == -np.inf and evidence.unmarked < MOST_UNMARKED:
                self._engine.hurry(suspicion.window)
            if findings or likeliest(suspicion.classes) == THEFT:
                return findings
        return list(self._heavy_findings(_add(self._heavy, suspicion), suspicion))

    def _hostile_findings(
        self, evidence: Evidence, suspicion: Suspicion, one_station: bool
    ) -> Iterator[Finding]:
        least = self.manifest.evidence
        if evidence.weight < min(least.forging_weight, least.weight):
            return
        if len(records := self._records(evidence)) < 2:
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
        for source, own in by_sender(suspects):
            rate = packet_rate(own)
            is_wide = evidence.shared and evidence.packets < least.wide_packets and _is_mixed(own)
            if source is None and (is_wide or rate < least.slowest_spread * suspicion.is_spread):
                continue
            forging = evidence.is_forging(own) and progress is Progress.FAILING
            tried = suspicion.window_records.compress(_from(source, suspicion.window_records))
            seconds = evidence.last_at - evidence.first_verdict_at
            context = Context(progress, rate, evidence.packets, seconds, tried, forging)
            mark = mark_of(own, context, least)
            if not (mark or is_theft):
                evidence.unmarked += 1
                continue
            if known is None:
                known = exchanges(self._engine, *port, suspicion.time)
            label = label_of(evidence.classes, named=source is not None)
            judged = WINDOW_CLASSES[likeliest(evidence.classes)]
            yield Finding(
                label,
                source,
                own,
                _explain(own, evidence, judged, rate, None if is_theft else mark),
                evidence.first_at,
                evidence.last_at - evidence.first_verdict_at,
                progress,
                evidence.confidence,
                evidence.certain,
                rate,
                only_alert=unproven,
                shared=evidence.shared,
                honest=_honest(known, suspects, progress, evidence.first_at),
                window_image=suspicion.image.copy(),
            )

    def _heavy_findings(self, evidence: Evidence, suspicion: Suspicion) -> Iterator[Finding]:
        if suspicion.is_spread or not evidence.is_lasting(self.manifest.evidence):
            return
        del self._heavy[suspicion.window]
        if len(records := self._records(evidence)) < 2:
            return
        for source, own in by_sender(records):
            rate = packet_rate(own)
            yield Finding(
                "heavy",
                source,
                own,
                _explain(own, evidence, "heavy", rate, None),
                evidence.first_at,
                evidence.last_at - evidence.first_verdict_at,
                progress_of(own),
                evidence.confidence,
                rate=rate,
                window_image=suspicion.image.copy(),
            )

    def _records(self, evidence: Evidence) -> Rows:
        records, present = self._engine.records(evidence.serials)
        return records.compress(present)


def _add(table: OrderedDict[int, Evidence], suspicion: Suspicion) -> Evidence:
    evidence = table.get(suspicion.window)
    evidence = evidence or Evidence(float(suspicion.records["started"][0]), suspicion.time)
    evidence.add(suspicion)
    remember(table, suspicion.window, evidence, MAX_EVIDENCE)
    return evidence


def _from(source: Address | None, records: Rows) -> Mask:
    if source is None:
        return np.ones(len(records), np.bool_)
    hi, lo = to_halves(source)
    return (records["src_hi"] == hi) & (records["src_lo"] == lo)


def by_sender(suspects: Rows) -> Iterator[tuple[Address | None, Rows]]:
    """A few sources, each with its records, or else all the records under None."""
    sources = addresses(suspects, "src")
    least = max(3, NAMED_SHARE * len(suspects)) if len(sources) > 1 else 1
    named = {ends: n for ends, n in sources.items() if n >= least}
    if sum(named.values()) < 0.75 * len(suspects):
        yield None, suspects
        return
    for source in (to_address(*ends) for ends in named):
        yield source, suspects.compress(_from(source, suspects))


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


def _explain(suspects: Rows, evidence: Evidence, judged: str, rate: float, mark: str | None) -> str:
    newest = newest_of_each_flow(suspects)
    return (
        f"{evidence.verdicts} windows judged {judged} "
        f"at {evidence.confidence:.1%}: {rate:,.0f} packets/s in {counted(len(newest), 'flow')} "
        f"from {counted(len(addresses(suspects, 'src')), 'source')}, "
        f"{(newest['replies'] > 0).mean():.0%} answered"
        f"{f'; {mark}' if mark else ''}{explain_flows(newest)}"
    )
