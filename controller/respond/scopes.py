"""The narrowest scope that covers some records, and the algebra of scopes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import fields, replace
from ipaddress import ip_network
from typing import Any

from controller.matching import ingress_of
from controller.rules import IPV6_FRAGMENT, Flags, Network, Scope
from detector.engine import layout as at
from detector.packets import (
    ACK,
    ARP,
    ICMP,
    ICMPV6,
    IPV4,
    IPV6,
    LATER_FRAGMENT,
    RST,
    SYN,
    TCP,
    UDP,
    WHOLE,
    Address,
    Rows,
    addresses,
    to_address,
)

NEARLY_ALL = 0.9
"""A field narrows a scope if this share of the records agree on it; the rest may be misblamed."""
SITE_BITS = {4: 16, 6: 48}
"""Targets within one prefix of this length are one site, and a rule spares all others."""
SYNS = Flags(SYN, SYN | ACK)
FLAGS_OF_KIND = {
    at.TCP_SYN: SYNS,
    at.TCP_SYN_ACK: Flags(SYN | ACK, SYN | ACK),
    at.TCP_RST: Flags(RST, RST),
}
NAMES = tuple(field.name for field in fields(Scope))


def usual(values: Rows | Counter[Any]) -> Any:
    """The value that nearly all of them have, or None."""
    counts = values if isinstance(values, Counter) else Counter(values.tolist())
    value, count = counts.most_common(1)[0]
    return value if count >= NEARLY_ALL * counts.total() else None


def narrowest(source: Address | None, records: Rows) -> Scope:
    """Name each field on which nearly all the records agree."""
    ethertype = usual(records["ethertype"]) or None
    scope = Scope(ingress_of(records), source, src_mac=usual(records["src_mac"]) or None)
    if ethertype == ARP:
        return replace(scope, ethertype=ARP, arp_operation=usual(records["flags"]) or None)
    if ethertype not in (IPV4, IPV6):
        return replace(scope, ethertype=ethertype)
    scope = replace(scope, dst=_targets(records), protocol=usual(records["protocol"]))
    scope = scope if scope.src or scope.dst else replace(scope, ethertype=ethertype)
    headed = records.compress(records["fragment"] != LATER_FRAGMENT)
    if not len(headed):
        return later_fragments(replace(scope, sport=0, icmp_type=0)) or scope
    if scope.protocol in (ICMP, ICMPV6):
        return replace(scope, icmp_type=usual(headed["flags"]))
    if scope.protocol in (TCP, UDP):
        scope = replace(scope, sport=usual(headed["sport"]), dport=usual(headed["dport"]))
    if scope.protocol == TCP:
        kind = usual(headed["kind"])
        odd = usual(headed["flags"]) if kind == at.TCP_ODD else None
        flags = FLAGS_OF_KIND.get(kind) if odd is None else Flags(odd & 0x3F, 0x3F)
        scope = replace(scope, tcp_flags=flags)
    return scope


def _targets(records: Rows) -> Address | Network | None:
    targets = addresses(records, "dst")
    if victim := usual(targets):
        return to_address(*victim)
    hosts = [to_address(*ends) for ends in targets]
    sites = Counter(ip_network((host, SITE_BITS[host.version]), strict=False) for host in hosts)
    return usual(sites)


def is_fragmented(records: Rows) -> bool:
    return bool((records["fragment"] != WHOLE).mean() > 1 - NEARLY_ALL)


def later_fragments(scope: Scope) -> Scope | None:
    """The scope for a datagram's fragments after its first, unless this one covers them.

    They have no ports, flags or type, which a switch reads as 0. In IPv6 they have no protocol.
    """
    bare = replace(scope, sport=None, dport=None, tcp_flags=None, icmp_type=None)
    if scope.protocol is not None and scope.frame_type == IPV6:
        return replace(bare, protocol=IPV6_FRAGMENT)
    if bare == scope:
        return None
    if scope.protocol in (TCP, UDP):
        return replace(bare, sport=0, dport=0)
    return replace(bare, icmp_type=0) if scope.protocol == ICMP else None


def overlap(one: Scope, other: Scope) -> Scope | None:
    """The packets that both cover, or None if there are none."""
    if one.ingress != other.ingress or len({one.frame_type, other.frame_type} - {None}) > 1:
        return None
    both = {}
    for name in NAMES:
        mine, theirs = getattr(one, name), getattr(other, name)
        if mine is None or theirs is None or mine == theirs:
            both[name] = theirs if mine is None else mine
        elif (narrower := _narrower(mine, theirs)) is None:
            return None
        else:
            both[name] = narrower
    return Scope(**both)


def _narrower(one: Any, other: Any) -> Any:
    if isinstance(one, Flags):
        agree = not (one.value ^ other.value) & one.mask & other.mask
        return Flags(one.value | other.value, one.mask | other.mask) if agree else None
    if isinstance(one, int) or not ip_network(one).overlaps(ip_network(other)):
        return None
    hosts = max(ip_network(one), ip_network(other), key=lambda network: network.prefixlen)
    return hosts.network_address if hosts.num_addresses == 1 else hosts


def covers(outer: Scope, inner: Scope) -> bool:
    """Whether every packet of `inner` is in `outer`."""
    both = overlap(outer, inner)
    return both is not None and replace(both, ethertype=inner.ethertype) == inner


def common(scopes: Iterable[Scope]) -> Scope:
    """The scope that names only what these, of one port and ethertype, all agree on."""
    first, *others = scopes
    differing: dict[str, Any] = {
        name: None
        for name in NAMES
        if any(getattr(other, name) != getattr(first, name) for other in others)
    }
    return replace(first, **differing)
