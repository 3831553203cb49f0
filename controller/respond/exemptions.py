"""The allowlist, as scopes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from controller.matching import ingress_of, matches, within
from controller.respond.scopes import overlap
from controller.respond.settings import Exemption, Label
from controller.rules import IPV6_FRAGMENT, Ingress, Scope
from detector.engine import layout as at
from detector.packets import ARP, TCP, UDP, Mask, Rows, addresses, parse_mac

ANSWERS = np.isin(range(at.KINDS), (at.TCP_SYN_ACK, at.TCP_RST, at.ICMP_OTHER))
"""For each kind of record, whether it is shaped like an answer."""


def exempt(entries: Sequence[Exemption], label: Label, records: Rows) -> Mask:
    """Which records of one port are exempt, or are answers to an exempt source."""
    mask = np.zeros(len(records), np.bool_)
    for entry in entries:
        for scope in _scopes(entry, label, ingress_of(records)):
            no_macs = label in ("mutated", "unknown")  # these are about flows, which keep none
            mask |= matches(replace(scope, src_mac=None) if no_macs else scope, records)
        if entry.source:
            # From many strangers, the same packets are a reflection attack on that source.
            known = records["history"] & (at.KNOWN_SENDER | at.KNOWN_PAIR) != 0
            known |= len(addresses(records, "src")) == 1
            mask |= within(entry.source, records, "dst") & ANSWERS[records["kind"]] & known
    return mask


def exempt_within(entries: Sequence[Exemption], label: Label, rule: Scope) -> list[Scope]:
    """The parts of a rule's scope that must be let through for it to spare all exempt traffic."""
    if rule.protocol == IPV6_FRAGMENT or rule.sport == rule.dport == 0:  # they show no service
        entries = [entry.model_copy(update={"service": None}) for entry in entries]
    scopes = (scope for entry in entries for scope in _scopes(entry, label, rule.ingress))
    return [part for scope in scopes if (part := overlap(rule, scope))]


def _scopes(entry: Exemption, label: Label, ingress: Ingress) -> list[Scope]:
    kinds = {"heavy", "dos", "ddos"} if label == "heavy" else {label}  # it is a kind of flood
    if entry.labels is not None and not kinds & entry.labels:
        return []
    if entry.ingress is not None and entry.ingress.ingress != ingress:
        return []
    mac = parse_mac(entry.mac) if entry.mac else None
    scope = Scope(ingress, src=entry.source, dst=entry.destination, src_mac=mac)
    if entry.service is not None:
        return [replace(scope, protocol=protocol, dport=entry.service) for protocol in (TCP, UDP)]
    is_v4 = any(hosts and hosts.version == 4 for hosts in (entry.source, entry.destination))
    return [scope, replace(scope, ethertype=ARP)] if is_v4 else [scope]
