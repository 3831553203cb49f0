"""Whether the clients that a target used to serve well are now served badly."""

from typing import NamedTuple

import numpy as np

from detector.findings.finding import counted
from detector.harm.service import Service
from detector.thresholds import HarmSettings

CALM_ANSWERS, CALM_SHARE, LOSS_SHARE, LONG_WAIT_S = 3, 0.8, 0.7, 1.0
"""A witness had this many answers, to this share of its requests. It suffers with less of that."""


class Suffering(NamedTuple):
    is_harmed: bool | None  # None if the witnesses show nothing
    figures: str = ""
    starved: bool = False  # they go unanswered, and do not merely wait


def witnesses(calm: Service) -> Service:
    return calm.only((calm.answers >= CALM_ANSWERS) & (calm.answers >= CALM_SHARE * calm.requests))


def suffering(
    calm: Service, present: Service, now: float, lossy: bool, settings: HarmSettings
) -> Suffering:
    """Whether most witnesses suffer. `lossy`: the tap may have missed answers."""
    calm = witnesses(calm)
    _, own, theirs = np.intersect1d(present.senders, calm.senders, return_indices=True)
    present, calm = present.only(own), calm.only(theirs)
    limit_s = np.maximum(settings.slower_times * calm.delay_s, calm.delay_s + settings.slower_s)
    waited_s, unanswered = now - present.asked_at, present.requests - present.answers
    lost = np.maximum(unanswered - (waited_s < limit_s), 0) * (not lossy)
    overdue = (unanswered > 0) & (waited_s > limit_s)
    slow = (present.answers + overdue >= 2) & (present.delay_s > limit_s)
    failing = (lost >= 2) & (present.answers < LOSS_SHARE * (present.answers + lost))
    failing |= (lost >= 1) & (waited_s > np.maximum(LONG_WAIT_S, limit_s)) & (present.answers < 2)
    suffers, shows = slow | failing, (present.answers >= 2) | slow | failing
    if not shows.any():
        return Suffering(None)
    if 2 * suffers.sum() < shows.sum():
        return Suffering(False)
    whom, starved = counted(int(suffers.sum()), "other client"), 2 * failing.sum() > suffers.sum()
    if slow.sum() >= failing.sum():
        waits, waited = (1000 * each.delay_s[slow].mean() for each in (present, calm))
        figures = f"it takes {waits:,.0f} ms instead of {waited:,.1f} to answer {whom}"
    else:
        missed, asked = lost[failing].sum(), (present.answers + lost)[failing].sum()
        figures = f"it left {missed:.0f} of {asked:.0f} requests from {whom} unanswered"
    return Suffering(True, figures, bool(starved))
