"""What a scenario can demand of its outcome."""

from collections.abc import Callable
from typing import NamedTuple

from scenarios.stage.outcome import Outcome


class Check(NamedTuple):
    expected: str
    measured: str
    passed: bool


Expectation = Callable[[Outcome], Check]


def _share(expected: str, part: int, whole: int, least: float, *, if_none: bool) -> Check:
    """Check that `part` is enough of `whole`. `if_none` is the result if nothing was sent."""
    expected = f"at least {least:.1%} of {expected}"
    if not whole:
        return Check(expected, "none were sent", if_none)
    return Check(expected, f"{part:,} of {whole:,} ({part / whole:.1%})", whole * least <= part)


def _ran(outcome: Outcome) -> bool:
    """Whether any packet was sent. A run without one is broken, and must not pass."""
    return len(outcome.attack.sent) + len(outcome.benign.sent) > 0


def attack_stopped(least: float) -> Expectation:
    def check(outcome: Outcome) -> Check:
        sent, delivered = len(outcome.attack.sent), len(outcome.attack.delivered)
        return _share("attack packets are stopped", sent - delivered, sent, least, if_none=False)

    return check


def benign_delivered(least: float = 0.999) -> Expectation:
    def check(outcome: Outcome) -> Check:
        sent, delivered = len(outcome.benign.sent), len(outcome.benign.delivered)
        return _share("benign packets arrive", delivered, sent, least, if_none=_ran(outcome))

    return check


def requests_answered(least: float = 1.0) -> Expectation:
    def check(outcome: Outcome) -> Check:
        answered = sum(request.answered for request in outcome.requests)
        expected, sent = "clients' requests are answered", len(outcome.requests)
        return _share(expected, answered, sent, least, if_none=_ran(outcome))

    return check


def attack_gets_a_rule(outcome: Outcome) -> Check:
    count = sum(rule.on_attackers_port and rule.packets > 0 for rule in outcome.rules)
    return Check("a rule catches the attack where it enters", f"{count} in the switch", count > 0)


def no_rule_on_the_innocent(outcome: Outcome) -> Check:
    wrong = [rule.text for rule in outcome.rules if not rule.on_attackers_port]
    return Check("no rule on a port without an attacker", "; ".join(wrong) or "none", not wrong)


def incident(*labels: str) -> Expectation:
    def check(outcome: Outcome) -> Check:
        found = [each for each in outcome.incidents if each["label"] in labels]
        reasons = [f"{each['label']}: {each['reason']}" for each in found or outcome.incidents]
        expected = f"an incident labelled {' or '.join(labels)}"
        return Check(expected, "; ".join(reasons[:3]) or "none", bool(found))

    return check


LEFT_ALONE = (no_rule_on_the_innocent, requests_answered(), benign_delivered())


def flood_defeated(least_stopped: float) -> list[Expectation]:
    return [attack_gets_a_rule, attack_stopped(least_stopped), *LEFT_ALONE]
