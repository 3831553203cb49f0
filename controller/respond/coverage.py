"""Which blamed records need no new finding: they are dealt with, or are a victim's answers."""

from collections.abc import Iterator

import numpy as np

from controller.matching import ingress_of, matches, within
from controller.respond.exemptions import ANSWERS
from controller.respond.ledger import Entry, Ledger, State
from controller.rules import Drop, Ingress
from detector.findings.exchanges import works
from detector.findings.finding import Progress
from detector.packets import ARP, ICMPV6, Mask, Rows, addresses, to_address

CAPTURE = Ingress(0, 0)
RECONSIDER_S = 5.0
"""An alert covers its attack for this long. Then there may be room or reason for a rule."""


def covering(
    ledger: Ledger, records: Rows, now: float, hostile: bool = False
) -> Iterator[tuple[Entry, Mask]]:
    """Each incident that deals with some of the records, and which they are.

    What is done about heavy traffic is too little for `hostile` records.
    """
    undecided = np.ones(len(records), np.bool_)  # by a rule of higher priority
    for entry in sorted(ledger.at(ingress_of(records)), key=lambda each: -each.plan.priority):
        incident = entry.incident
        if not _deals_with_attacks(entry, now) or (hostile and incident.label == "heavy"):
            continue
        mask = matches(entry.plan.scope, records)
        if entry.plan.reach != entry.plan.scope:
            mask |= matches(entry.plan.reach, records) & works(records)
        for rule in incident.rules[1:]:
            mask |= matches(rule.scope, records)
        if entry.state is State.LIFTED:
            mask &= records["started"] < entry.forgiven_until
        elif entry.state is not State.ALERT and mask.any():
            mask &= undecided
            if entry.state is not State.FAILED:
                undecided = undecided & ~mask
            for allow in incident.passes:
                mask &= ~matches(allow.scope, records)
            if entry.state is State.MANUAL:
                mask &= isinstance(incident.rules[0].action, Drop)
            elif entry.plan.progress is Progress.FAILING:
                mask &= ~works(records)  # which its gate spares
        if mask.any():
            yield entry, mask


def _deals_with_attacks(entry: Entry, now: float) -> bool:
    label = entry.incident.label
    if entry.state is State.ALERT:  # evidence of theft must go on growing
        return label in ("dos", "ddos", "scan", "heavy") and now < entry.since + RECONSIDER_S
    return label != "manual" or entry.incident.enforced


def during_leases(ledger: Ledger, records: Rows) -> Mask:
    """Which records began before a lease on their traffic ran out, and so say nothing of today."""
    stale = np.zeros(len(records), np.bool_)
    for entry in ledger.at(ingress_of(records)):
        if entry.state is State.LIFTED and entry.plan.progress is Progress.WORKING:
            stale |= matches(entry.plan.reach, records) & (records["started"] < entry.since)
    return stale


def answers_of_victims(ledger: Ledger, records: Rows) -> Mask:
    """Which records a victim sends back to an attack, or to find the senders that it forges.

    When the tap misses a flood's packets, the answers seem to be the victim's own idea.
    """
    answers, ingress = np.zeros(len(records), np.bool_), ingress_of(records)
    for victim in {to_address(*ends) for ends in addresses(records[-8:], "src")}:
        attacks = (each.incident for each in ledger.against(victim))
        # From the attack's own port, it is only another address that the attacker forges.
        elsewhere = (
            each for each in attacks if each.scope.ingress != ingress or ingress == CAPTURE
        )
        for dport in {each.scope.dport for each in elsewhere if each.label != "manual"}:
            asks = (records["ethertype"] == ARP) | (records["protocol"] == ICMPV6)
            shaped = ANSWERS[records["kind"]] | (records["sport"] == dport) | asks
            answers |= shaped & within(victim, records, "src")
    return answers
