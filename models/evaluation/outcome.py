"""What one detector did to one labelled capture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from controller.matching import matches
from controller.respond.incident import Incident
from controller.respond.settings import PolicySettings
from controller.simulation.runner import RULE_DELAY_S, Judge, simulate
from detector.bundle import Bundle
from detector.capture.reader import read_packets
from detector.mutations import mutate_packets
from detector.packets import Packets, is_ip
from detector.timeline import Timeline
from models.labels import Labelled

Detector = Callable[[Packets], Judge | None]
"""Gives the judge for a capture; None leaves it to the bundle."""
ATTACK, REPLY = 1, 2  # tags
LONGEST_PAUSE_S = 600
"""A longer silence was not recorded, and does not count as time without a false rule."""


@dataclass(frozen=True, slots=True)
class Outcome:
    label: str
    hours: float
    attack_packets: int
    attack_stopped: int
    bystander_packets: int
    bystanders_lost: int
    first_rule_s: float | None  # after the first attack packet
    rules: int  # the allow rules for peers included
    false_rules: int  # drop and limit rules that no attack packet earned
    alerts: int
    detected: bool  # an incident covers some of the attack


def tagged_packets(row: Labelled) -> Packets:
    packets = read_packets(row.path)
    packets["time"] = Timeline().steady(packets["time"])
    packets["tag"] = np.where(row.attack_mask(packets), ATTACK, row.reply_mask(packets) * REPLY)
    return packets


def mutated(packets: Packets, number: int, seed: int) -> Packets:
    """The attackers' packets mutated, or all of them in a benign capture. Mutation 0 is none."""
    if not number:
        return packets
    attack = packets["tag"] == ATTACK
    rng = np.random.default_rng([seed, number])
    return mutate_packets(packets, number, rng, attack if attack.any() else None)


def measure(
    label: str,
    packets: Packets,
    bundle: Bundle,
    detector: Detector = lambda _: None,
    settings: PolicySettings | None = None,
) -> Outcome:
    simulation, passed = simulate(packets, bundle, settings=settings, judge_with=detector(packets))
    attack, bystander = packets["tag"] == ATTACK, is_ip(packets) & (packets["tag"] == 0)
    attack_packets, incidents = packets[attack], simulation.incidents
    true = [each for each in incidents if _is_about(each, attack_packets)]
    ruled_at = [each.detected_at + RULE_DELAY_S for each in true if each.action != "alert"]
    return Outcome(
        label=label,
        hours=float(np.minimum(np.diff(packets["time"]), LONGEST_PAUSE_S).sum()) / 3600,
        attack_packets=len(attack_packets),
        attack_stopped=int((attack & ~passed).sum()),
        bystander_packets=int(bystander.sum()),
        bystanders_lost=int((bystander & ~passed).sum()),
        first_rule_s=min(ruled_at) - float(attack_packets["time"][0]) if ruled_at else None,
        rules=simulation.rules_used,
        false_rules=sum(each.action != "alert" for each in incidents) - len(ruled_at),
        alerts=sum(each.action == "alert" for each in incidents),
        detected=bool(true),
    )


def _is_about(incident: Incident, attack: Packets) -> bool:
    times = attack["time"]
    seen = (times >= incident.started_at) & (times <= incident.detected_at)
    return bool((seen & matches(incident.scope, attack)).any())
