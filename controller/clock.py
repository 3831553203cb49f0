"""The live controller's clock, which never steps. Wall time is only for showing and storing."""

import time

_ORIGIN = time.time() - time.monotonic()


def now() -> float:
    """Seconds that agree with wall time at the start, and then ignore its steps."""
    return _ORIGIN + time.monotonic()


def wall_lead_s() -> float:
    """How far wall time has stepped since the start; rounded, so that it is steady in between."""
    return round(time.time() - now(), 1)


def to_wall(moment: float) -> float:
    return moment + wall_lead_s()


def from_wall(wall: float) -> float:
    return wall - wall_lead_s()
