"""One target whose load has risen.

1. Find when it rose, and how the target served each of its clients before that.
2. The heavy senders are those whose own load has risen. The other clients are the witnesses.
3. There is harm if the heavy senders are most of the load, and the witnesses now wait much longer
   or go unanswered, or the target's link is full, or a distant target is past the ceiling.
4. Ask for limits, and for tighter ones while the harm goes on. If they do not help, give up.
"""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from detector.engine import layout as at
from detector.engine.targets import SHARED_LOAD
from detector.findings.exchanges import opens_connections
from detector.findings.finding import Finding, Progress, counted
from detector.findings.windows import by_sender
from detector.harm.probes import Probes
from detector.harm.service import Service, asked_at, is_transfer, onset
from detector.harm.witnesses import suffering, witnesses
from detector.packets import TCP, Mask, Rows, sender_of
from detector.thresholds import HarmSettings

HISTORY_S, WITNESS_S, LOAD_S = 30.0, 6.0, 2.0
"""How far back it looks for the calm, for the witnesses' answers, and for the load."""
RISEN = 3.0
STEADY_S, HARM_S, SETTLE_S, FINE_S, UNKNOWN_S = 1.0, 0.5, 1.0, 2.5, 8.0
"""How long a load takes to show its shape, harm must last, a limit takes to work, a target must
be fine, and a watch waits without any evidence."""
FAIR_SHARE, UNKNOWN_CAPACITY, MOST_ROUNDS = 0.25, 0.4, 3
"""Heavy senders keep this share of what the target serves, or of that share of a one-way load."""
PRELUDES_S, ONSET_ERROR_S = (1.5, 3.0), 0.25
"""From so long before the rise, it looks for trouble that the rise cannot have caused."""
SERVED_SHARE = 0.02
PROBED_LOAD = 100.0
MOST_RECORDS, KEPT_RECORDS = 8192, 96

Senders = NDArray[np.uint64]


class Outcome(Enum):
    WATCHING = auto()
    FINE = auto()  # the target bears this load as far as can be seen, or has recovered
    BLAMELESS = auto()  # it suffers, but not from any sender
    NOT_HELPED = auto()


class Watch:
    def __init__(self, history: Rows, now: float, settings: HarmSettings, limited: Senders) -> None:
        """`limited` are the senders whose limits helped before. They have no usual load."""
        self.rose_at = self.since = onset(history, now - HISTORY_S, now)
        """`since` is when the present conditions began: the rise, or the last limit's effect."""
        self.mac = int(history["dst_mac"][-1])
        self.load = self.harmful_load = 0.0
        self.limited = limited
        self.probes = Probes(settings.probe_s)
        self.wants_probes = False
        self._settings, self._rounds, self._past_ceiling = settings, 0, False
        history = history.compress(~np.isin(sender_of(history), limited))
        before_s = self.rose_at - asked_at(history)
        self._calm = Service.of(history.compress(before_s > 0))
        self.ailed_before = False
        for prelude_s in PRELUDES_S:
            parts = before_s > prelude_s, (before_s <= prelude_s) & (before_s > ONSET_ERROR_S)
            calm, prelude = (Service.of(history.compress(which)) for which in parts)
            self.ailed_before |= bool(suffering(calm, prelude, now, False, settings).is_harmed)
        self._harmed_at = self._fine_at = np.inf  # since when it has been so without a break
        self._judged_at = now

    def look(self, records: Rows, now: float, lossy: bool) -> tuple[Outcome, list[Finding]]:
        """Take the target's records of the last `WITNESS_S`. `lossy`: the tap may miss answers."""
        span_s = min(LOAD_S, now - self.since)
        if span_s < HARM_S:
            return Outcome.WATCHING, []
        if len(records) >= MOST_RECORDS:
            span_s = min(span_s, max(now - float(records["started"][0]), 1e-3))
        records = records.compress(asked_at(records) >= self.since)
        recent = records.compress(records["started"] >= now - span_s)
        self.load = float(recent["sent"].sum()) / span_s
        heavy = self._heavy(recent, span_s)
        witnessed = records.compress(~np.isin(sender_of(records), sender_of(heavy)))
        is_harmed, harm, starved = suffering(
            self._calm, Service.of(witnessed), now, lossy, self._settings
        )
        lately = Service.of(witnessed.compress(asked_at(witnessed) >= now - STEADY_S))
        if is_harmed and suffering(self._calm, lately, now, lossy, self._settings)[0] is False:
            is_harmed = False
        if not starved:  # a transfer that backs off makes others wait, but lets them through
            heavy = heavy.compress(~is_transfer(heavy))
        is_distant = bool(len(heavy)) and (heavy["signs"] & at.OUTBOUND > 0).mean() > 0.5
        streams = heavy["sent"][heavy["protocol"] != TCP].sum() / span_s
        self.wants_probes |= bool(streams >= PROBED_LOAD and not is_distant)
        if is_harmed is None and (is_harmed := self.probes.verdict):
            if self._rounds and not self.probes.lost:
                return Outcome.NOT_HELPED, []  # its link is long rather than full
            harm = f"its link is full: {self.probes}"
        if is_distant and streams >= self._settings.ceiling and not self._rounds:
            is_harmed = self._past_ceiling = True
            harm = f"that is past the ceiling of {self._settings.ceiling:,.0f}"
        if outcome := self._pending(is_harmed, now):
            return outcome, []

        heavy = self._to_blame(heavy, recent, span_s, now)
        if not len(heavy) or self._rounds == MOST_ROUNDS:
            return Outcome.NOT_HELPED if self._rounds else Outcome.BLAMELESS, []
        findings = list(self._findings(heavy, witnessed, span_s, harm, now))
        self.limited = np.union1d(self.limited, sender_of(heavy))
        self.harmful_load = max(self.harmful_load, self.load)
        self._rounds, self.since, self._harmed_at = self._rounds + 1, now + SETTLE_S, np.inf
        self.probes.forget()
        return Outcome.WATCHING, findings

    def has_witnesses(self) -> bool:
        return bool(len(witnesses(self._calm).senders))

    def _pending(self, is_harmed: bool | None, now: float) -> Outcome | None:
        """The outcome, unless harm has lasted long enough to act on."""
        if is_harmed is None:
            patience_s = UNKNOWN_S if self.has_witnesses() or self._rounds else FINE_S
            if now <= self._judged_at + patience_s:
                return Outcome.WATCHING
            unproven = self._rounds and self._fine_at == np.inf and not self._past_ceiling
            return Outcome.NOT_HELPED if unproven else Outcome.FINE
        self._judged_at = now
        self._harmed_at = min(self._harmed_at, now) if is_harmed else np.inf
        self._fine_at = np.inf if is_harmed else min(self._fine_at, now)
        if now >= self._fine_at + FINE_S - HARM_S:
            return Outcome.FINE
        is_early = now < max(self._harmed_at, self.rose_at + STEADY_S) + HARM_S
        return Outcome.WATCHING if is_early else None

    def _heavy(self, recent: Rows, span_s: float) -> Rows:
        """The records of the senders whose load has risen, the lightest of those aside."""
        recent = recent.compress(~(is_transfer(recent) & (recent["protocol"] == TCP)))
        now, calm = Service.of(recent), self._calm
        usual = np.zeros(len(now.senders))
        _, own, theirs = np.intersect1d(now.senders, calm.senders, return_indices=True)
        usual[own] = calm.packets[theirs] / np.maximum(self.rose_at - calm.first_at[theirs], 1)
        risen: Mask = now.packets > RISEN * usual * max(span_s, 1)
        if risen.any():
            risen &= now.packets >= now.packets[risen].mean() / 4
        return recent.compress(np.isin(sender_of(recent), now.senders[risen]))

    def _to_blame(self, heavy: Rows, recent: Rows, span_s: float, now: float) -> Rows:
        """The heavy senders' records if they are most of the load, or else of those limited."""
        # Clients that were served before, and of which none is now, only retry.
        clients = np.isin(sender_of(heavy), self._calm.senders[self._calm.answers > 0])
        latest = heavy.compress(clients & (heavy["started"] >= now - STEADY_S))
        if latest["answers"].sum() <= SERVED_SHARE * latest["requests"].sum():
            heavy = heavy.compress(~clients)
        sent = heavy["sent"].sum()
        if 2 * sent > max(recent["sent"].sum(), SHARED_LOAD * span_s):
            return heavy
        return heavy.compress(np.isin(sender_of(heavy), self.limited) & bool(self._rounds))

    def _findings(
        self, heavy: Rows, witnessed: Rows, span_s: float, harm: str, now: float
    ) -> Iterator[Finding]:
        """A finding for each heavy sender or crowd at each port, with its fair rate."""
        asked, served = heavy["requests"].sum(dtype=float), heavy["answers"].sum(dtype=float)
        is_served = served > SERVED_SHARE * asked
        share = FAIR_SHARE * (min(served / asked, 1) if is_served else UNKNOWN_CAPACITY)
        rate, senders = heavy["sent"].sum() / span_s, len(np.unique(sender_of(heavy)))
        reason = (
            f"{rate:,.0f} packets/s from {counted(senders, 'sender')} are {rate / self.load:.0%} "
            f"of the target's load, and {harm}"
        )
        spared = witnessed.compress(np.isin(sender_of(witnessed), self._calm.senders))
        # In its first moments any load is of new connections, and one slow sender shows too little.
        steady = heavy.compress(heavy["started"] >= self.rose_at + STEADY_S)
        opens = opens_connections(steady if len(steady) else heavy)
        for dpid, port in set(heavy[["dpid", "port"]].tolist()):
            here = heavy.compress((heavy["dpid"] == dpid) & (heavy["port"] == port))
            for source, own in by_sender(here):
                records = own[-KEPT_RECORDS:]
                units = (own["kind"] == at.TCP_SYN).sum() if opens else own["sent"].sum()
                yield Finding(
                    "heavy",
                    source,
                    records,
                    reason,
                    self.rose_at,
                    now - self.rose_at,
                    Progress.WORKING,
                    rate=float(own["sent"].sum()) / span_s,
                    fair_rate=share * float(units) / span_s,
                    fair_openings=opens,
                    honest=spared,
                )
