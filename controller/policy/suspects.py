"""From the records that the network blames to the narrowest scopes that cover them."""

from collections import Counter
from dataclasses import fields, replace
from typing import Any

import numpy as np

from controller.matching import Mask, within
from controller.rules import Flags, Ingress, Scope
from detector.engine import layout as at
from detector.packets import ACK, ICMP, ICMPV6, RST, SYN, TCP, UDP, Address, Rows, to_address

NEARLY_ALL = 0.9
"""A field narrows a scope if this share of the suspects agree on it; the rest may be misblamed."""
NAMED_SHARE = 0.2
"""A source is named in a rule of its own only if it sent this share of the suspects."""
DHCP_PORTS = (67, 68, 546, 547)
ANSWERS = np.isin(range(at.KINDS), (at.TCP_SYN_ACK, at.TCP_RST, at.ICMP_OTHER))
FLAGS_OF_KIND = {
    at.TCP_SYN: Flags(SYN, SYN | ACK),
    at.TCP_SYN_ACK: Flags(SYN | ACK, SYN | ACK),
    at.TCP_RST: Flags(RST, RST),
}


def ingress_of(rows: Rows) -> Ingress:
    return Ingress(int(rows["dpid"][0]), int(rows["port"][0]))


def addresses(rows: Rows, end: str) -> Counter[tuple[int, int]]:
    return Counter(zip(rows[f"{end}_hi"].tolist(), rows[f"{end}_lo"].tolist(), strict=True))


def usual(values: Counter[Any], share: float = NEARLY_ALL) -> Any:
    """The value that `share` of them have, or None."""
    value, count = values.most_common(1)[0]
    return value if count >= share * values.total() else None


def look_like_answers(rows: Rows) -> Mask:
    return ANSWERS[rows["kind"]]


def are_shared_services(rows: Rows) -> Mask:
    """Broadcast, multicast and DHCP, on which every host depends."""
    dhcp = (rows["protocol"] == UDP) & np.isin(rows["dport"], DHCP_PORTS)
    return np.logical_or(rows["group"], dhcp)


def without_strays(suspects: Rows) -> Rows:
    """Leave out an address's owner, whose flows may be blamed along with those forged in its name.

    A completed handshake is no part of a flood that completes none.
    """
    completed = suspects["stage"] >= at.ESTABLISHED
    completes = completed[-at.WINDOW // 2 :].mean() > 0.25
    return suspects if completes else suspects.compress(~completed)


def by_attacker(suspects: Rows) -> list[tuple[Address | None, Rows]]:
    """A few sources, each with its records, or else all the records under None."""
    sources = addresses(suspects, "src")
    named = {ends: n for ends, n in sources.items() if n >= max(3, NAMED_SHARE * len(suspects))}
    if sum(named.values()) < 0.75 * len(suspects):
        return [(None, suspects)]
    hosts = [to_address(*ends) for ends in named]
    return [(host, suspects.compress(within(host, suspects, "src"))) for host in hosts]


def narrowest_scope(source: Address | None, suspects: Rows) -> Scope:
    def shared(field: str, share: float = NEARLY_ALL) -> Any:
        return usual(Counter(suspects[field].tolist()), share)

    victim, protocol, kind = usual(addresses(suspects, "dst")), shared("protocol"), shared("kind")
    scope = Scope(
        ingress_of(suspects),
        src=source,
        dst=to_address(*victim) if victim else None,
        src_mac=shared("src_mac") or None,
        protocol=protocol,
    )
    if suspects["fragmented"].mean() > 1 - NEARLY_ALL:
        return scope  # a switch reads no ports or flags in fragments
    if protocol in (ICMP, ICMPV6):
        return replace(scope, icmp_type=shared("flags"))
    if protocol in (TCP, UDP):
        scope = replace(scope, sport=shared("sport"), dport=shared("dport"))
    # A connection that is complete does its harm after the SYN.
    if protocol == TCP and (suspects["stage"] >= at.ESTABLISHED).mean() < 0.5:
        odd = shared("flags") if kind == at.TCP_ODD else None
        flags = FLAGS_OF_KIND.get(kind) if odd is None else Flags(odd & 0x3F, 0x3F)
        scope = replace(scope, tcp_flags=flags)
    return scope


def common_scope(scopes: list[Scope]) -> Scope:
    """The narrowest scope that covers them all."""
    differing: dict[str, Any] = {
        field.name: None
        for field in fields(Scope)
        if len({getattr(scope, field.name) for scope in scopes}) > 1
    }
    return replace(scopes[0], **differing)
