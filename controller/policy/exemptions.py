"""The allowlist, as scopes."""

from collections.abc import Sequence
from dataclasses import replace
from ipaddress import ip_network

import numpy as np

from controller.matching import Mask, matches, within
from controller.policy.settings import Exemption, Label
from controller.policy.suspects import addresses, look_like_answers
from controller.rules import Ingress, Scope
from detector.engine.layout import KNOWN_PAIR, KNOWN_SENDER
from detector.packets import TCP, UDP, Rows, parse_mac


def exempt(entries: Sequence[Exemption], label: Label, rows: Rows, ingress: Ingress) -> Mask:
    """Which records or flows of one port are exempt, or are answers to an exempt source."""
    mask = np.zeros(len(rows), np.bool_)
    are_flows = label in ("mutated", "unknown")  # which keep no MAC
    for entry in entries:
        for scope in _scopes(entry, label, ingress):
            mask |= matches(replace(scope, src_mac=None) if are_flows else scope, rows)
        if entry.source and not are_flows:
            # From many strangers, the same packets are a reflection attack on that source.
            known = rows["history"] & (KNOWN_SENDER | KNOWN_PAIR) != 0
            known |= len(addresses(rows, "src")) == 1
            mask |= within(entry.source, rows, "dst") & look_like_answers(rows) & known
    return mask


def passes(entries: Sequence[Exemption], label: Label, rule: Scope) -> list[Scope]:
    """What must be let through ahead of a rule for it to spare all exempt traffic."""
    scopes = [scope for entry in entries for scope in _scopes(entry, label, rule.ingress)]
    return [scope for scope in scopes if _overlap(scope, rule)]


def _scopes(entry: Exemption, label: Label, ingress: Ingress) -> list[Scope]:
    if entry.labels is not None and label not in entry.labels:
        return []
    if entry.ingress is not None and entry.ingress.ingress != ingress:
        return []
    mac = parse_mac(entry.mac) if entry.mac else None
    scope = Scope(ingress, src=entry.source, dst=entry.destination, src_mac=mac)
    if entry.service is None:
        return [scope]
    return [replace(scope, protocol=protocol, dport=entry.service) for protocol in (TCP, UDP)]


def _overlap(one: Scope, other: Scope) -> bool:
    if len({end.version for end in (one.src, one.dst, other.src, other.dst) if end}) > 1:
        return False
    for mine, theirs in ((one.src, other.src), (one.dst, other.dst)):
        if mine and theirs and not ip_network(mine).overlaps(ip_network(theirs)):
            return False
    exact = (one.src_mac, other.src_mac), (one.protocol, other.protocol), (one.dport, other.dport)
    return all(None in pair or pair[0] == pair[1] for pair in exact)
