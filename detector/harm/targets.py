"""The targets that are being watched, and what each look at them shows."""

import math
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from detector.bounded import remember
from detector.engine import Engine
from detector.engine.layout import RECORD_S
from detector.findings.finding import Finding
from detector.harm.watch import HISTORY_S, LOAD_S, MOST_RECORDS, WITNESS_S, Outcome, Senders, Watch
from detector.packets import TCP, Address, Packets, Rows, to_address
from detector.thresholds import HarmSettings

LOOK_S = 0.25
MAX_WATCHED, LOOKS_AT_ONCE = 32, 8
MAX_BORNE, BORNE_S, BORNE_MARGIN = 4096, 60.0, 1.5
"""A load that a target has borne does not count as the cause of what it suffers later."""
AILING_S = 10.0
"""A target that suffers by itself is left alone this long, while its clients come back."""
MAX_HELPED, HELPED_S = 256, 3600.0
NOBODY = np.zeros(0, np.uint64)

Halves = tuple[int, int]


class Looks(NamedTuple):
    findings: list[Finding]
    not_helped: list[Address]  # targets whose limits are to be lifted
    probes: list[int]  # the MACs to probe now


class Targets:
    def __init__(self, engine: Engine, settings: HarmSettings) -> None:
        self.settings = settings
        self.due_at = math.inf
        self.shed = 0
        self.watched: OrderedDict[Halves, Watch] = OrderedDict()
        self._engine = engine
        self._borne: OrderedDict[Halves, tuple[float, float]] = OrderedDict()  # load, until when
        self._helped: OrderedDict[Halves, tuple[Senders, float]] = OrderedDict()  # who was limited

    def risen(self, rises: Rows, now: float) -> None:
        """Take a record for each target whose load has risen."""
        for hi, lo, protocol in dict.fromkeys(rises[["dst_hi", "dst_lo", "protocol"]].tolist()):
            if (hi, lo) in self.watched:
                continue
            if len(self.watched) >= MAX_WATCHED:
                self.shed += 1
                continue
            if self._is_borne(hi, lo, now):
                continue
            if len(history := self._engine.records_to(hi, lo, now - HISTORY_S, MOST_RECORDS)) < 2:
                continue
            limited, until = self._helped.get((hi, lo), (NOBODY, now))
            watch = Watch(history, now, self.settings, limited if now < until else NOBODY)
            if not watch.ailed_before and (protocol != TCP or watch.has_witnesses()):
                self.watched[hi, lo] = watch
                self.due_at = min(self.due_at, now + LOOK_S)

    def look(self, now: float, lossy: bool) -> Looks:
        """Look at the targets whose turn it is."""
        looks = Looks([], [], [])
        for target in list(self.watched)[:LOOKS_AT_ONCE]:
            watch = self.watched.pop(target)
            records = self._engine.records_to(
                *target, max(watch.since - RECORD_S, now - WITNESS_S), MOST_RECORDS
            )
            outcome, findings = watch.look(records, now, lossy)
            looks.findings.extend(findings)
            if outcome is Outcome.WATCHING:
                self.watched[target] = watch
                if watch.wants_probes and now >= watch.since and watch.probes.send(now):
                    looks.probes.append(watch.mac)
            elif outcome is Outcome.NOT_HELPED:
                looks.not_helped.append(to_address(*target))
                self._helped.pop(target, None)
                self._bear(target, watch.harmful_load, now)
            elif outcome is Outcome.BLAMELESS:
                remember(self._borne, target, (math.inf, now + AILING_S), MAX_BORNE)
            else:
                self._bear(target, watch.load, now)
                if watch.harmful_load:
                    limited = watch.limited[:MOST_RECORDS]
                    remember(self._helped, target, (limited, now + HELPED_S), MAX_HELPED)
        self.due_at = now + LOOK_S if self.watched else math.inf
        return looks

    def probed(self, answers: Packets) -> None:
        """Take the answers to probes."""
        times = dict(answers[["src_mac", "time"]].tolist())
        for watch in self.watched.values():
            if watch.mac in times:
                watch.probes.answered(times[watch.mac])

    def _is_borne(self, hi: int, lo: int, now: float) -> bool:
        """Whether the target has lately borne about as much as it now gets."""
        borne, until = self._borne.get((hi, lo), (0.0, now))
        if now >= until or borne == math.inf:
            return now < until
        recent = self._engine.records_to(hi, lo, now - LOAD_S, MOST_RECORDS)
        return bool(recent["sent"].sum() / LOAD_S <= BORNE_MARGIN * borne)

    def _bear(self, target: Halves, load: float, now: float) -> None:
        remember(self._borne, target, (load, now + BORNE_S), MAX_BORNE)
