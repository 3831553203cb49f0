"""How long a rule is to be renewed, written in its entry so that a standby can carry it on.

An idle timeout that is longer than the hard one never fires, so it is free to hold this: the
excess is the number of minutes that the rule has left once this entry has expired.
"""

import math

UNTIL_RELEASED = 0xFFFF


def idle_timeout(lifetime_s: int, beyond_s: float) -> int:
    """The idle timeout of an entry whose rule outlasts it by `beyond_s`, or 0."""
    if beyond_s <= 0:
        return 0
    if math.isinf(beyond_s):
        return UNTIL_RELEASED
    return math.ceil(min(lifetime_s + beyond_s / 60, UNTIL_RELEASED - 1))


def beyond_s(lifetime_s: int, idle_s: int) -> float:
    """By how much a rule outlasts its entry. No more than 43 days can be written."""
    return math.inf if idle_s == UNTIL_RELEASED else 60 * max(idle_s - lifetime_s, 0)
