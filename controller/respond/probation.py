"""Whether the traffic that a rule diverts has started to work, going by what its gate passed on."""

from typing import NamedTuple

import numpy as np

from controller.respond.gate import MOST_TRIES, SAMPLED, STOPPED, TRIED, Admission, Gate
from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.finding import Progress
from detector.packets import Mask, Packets, blank, join

SETTLE_S = 1.0
"""A packet that has drawn nothing for this long has failed."""
RUN, RUN_FAILURES, KEPT_SAMPLES = 8, 1, 128
"""Traffic works once a run of this many samples has no more failures than that."""
REFUSAL_GAP_S, UNREFUSED, ROUND_TRIP_S = 1.1, 2, 0.1
"""Hosts send an ICMP error each second. Two samples that draw none after that were accepted."""
STILL_ACTIVE, MOST_EXPECTED = 0.25, 200.0
"""An attack goes on while it has this share of the rate that earned its rule, or this rate."""
WORKS, ACCEPTED = "its traffic works", "its target no longer refuses it"


class Review(NamedTuple):
    disproof: str | None
    goes_on: bool
    """Whether new attempts still arrive, and still fail."""


class Probation:
    def __init__(
        self, admission: Admission, progress: Progress, samples: Packets, seed: int, now: float
    ) -> None:
        """`samples` are of the attack itself, which may only have been too young to work."""
        self.gate = Gate(admission, seed, now)
        self._progress = progress
        self.refused_since = np.inf
        """If its target refuses it from then on, that is what it is judged by."""
        self._expected = min(STILL_ACTIVE * admission.attack_rate, MOST_EXPECTED)
        self._samples, self._tries = samples[-RUN:], blank(0)  # a try's `standing` is its fate
        self._rewarded_until = self._last_at = now
        self._counted = now, 0  # the gate's fresh packets

    def admit(self, packets: Packets) -> Mask:
        """Which of the diverted packets to pass on."""
        fates, self._last_at = self.gate.admit(packets), float(packets["time"][-1])
        if fates.any():
            samples, tries = packets.compress(fates == SAMPLED), packets.compress(fates >= TRIED)
            tries["standing"] = fates[fates >= TRIED]
            self._samples = join([self._samples, samples])[-KEPT_SAMPLES:]
            self._tries = join([self._tries, tries])[-int(MOST_TRIES) :]
        return fates != STOPPED

    def review(self, engine: Engine, now: float) -> Review:
        """Look up what came of the packets that were passed on, and reward the gate for them."""
        if now > self._last_at + 2 * SETTLE_S:
            return Review(None, goes_on=False)
        times, tried = self._samples["time"], len(self._tries)
        outcomes = engine.outcomes(join([self._tries, self._samples]))
        least_stage = at.SERVED if self._progress is Progress.HELD else at.ANSWERED
        worked = outcomes["answered"] & (outcomes["stage"] >= least_stage)
        # Traffic that worked all along is told nothing by its samples.
        good_tries, good = worked[:tried], worked[tried:] & (self._progress is not Progress.WORKING)
        self.gate.reward(
            np.sum(good & (times > self._rewarded_until)), self._tries["standing"][good_tries]
        )
        self._rewarded_until = times[good].max(initial=self._rewarded_until)
        self._tries = self._tries.compress(~good_tries & (self._tries["time"] > now - SETTLE_S))

        # Samples after the newest that worked may just be on their way.
        run = np.trim_zeros(good, "b")[-RUN:]
        refused_at = outcomes["refused_at"][tried:].max(initial=-np.inf)
        unrefused = (times > refused_at + REFUSAL_GAP_S) & (times < now - ROUND_TRIP_S)
        disproof = None
        if run.sum() >= RUN - RUN_FAILURES:
            disproof = WORKS
        elif refused_at >= self.refused_since and unrefused.sum() >= UNREFUSED:
            disproof = ACCEPTED
        failed = bool((~good & (times < now - SETTLE_S) & (times > now - 4 * SETTLE_S)).any())
        return Review(disproof, self._keeps_its_rate(now) and failed)

    def _keeps_its_rate(self, now: float) -> bool:
        since, fresh = self._counted
        if now - since < SETTLE_S:
            return False
        self._counted = now, self.gate.fresh
        return self.gate.fresh - fresh > self._expected * (now - since)
