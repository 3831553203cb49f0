"""Which packets or records a scope covers: what a switch decides, over arrays."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

import numpy as np

from controller.rules import IPV6_FRAGMENT, Ingress, Network, Scope
from detector.packets import IPV6, LATER_FRAGMENT, Address, Mask, Rows, to_halves


class Condition(NamedTuple):
    field: str
    value: int
    ignored: int = 0  # bits of the field


@lru_cache(maxsize=4096)
def conditions(scope: Scope) -> tuple[Condition, ...]:
    exact = {
        "src_mac": scope.src_mac,
        "dst_mac": scope.dst_mac,
        "ethertype": scope.frame_type,
        "sport": scope.sport,
        "dport": scope.dport,
        "flags": scope.arp_operation or scope.icmp_type,
    }
    found = [*_among(scope.src, "src"), *_among(scope.dst, "dst"), *_at(scope.ingress)]
    found += [Condition(field, value) for field, value in exact.items() if value is not None]
    found += _of_protocol(scope)
    if flags := scope.tcp_flags:
        found.append(Condition("flags", flags.value, 0xFF & ~flags.mask))
    return tuple(found)


def matches(scope: Scope, rows: Rows) -> Mask:
    return _meet(conditions(scope), rows)


def entered_at(ingress: Ingress, rows: Rows) -> Mask:
    return _meet(_at(ingress), rows)


def within(hosts: Address | Network, rows: Rows, end: str) -> Mask:
    """Which rows have their `src` or `dst` address among the hosts."""
    return _meet(_among(hosts, end), rows)


def ingress_of(rows: Rows) -> Ingress:
    """Where the first of the rows entered."""
    return Ingress(int(rows["dpid"][0]), int(rows["port"][0]))


def _of_protocol(scope: Scope) -> Iterator[Condition]:
    """A switch does not read on to the protocol in a later fragment of IPv6."""
    is_v6 = scope.frame_type == IPV6
    if is_v6 and scope.protocol == IPV6_FRAGMENT:
        yield Condition("fragment", LATER_FRAGMENT)
    elif scope.protocol is not None:
        yield Condition("protocol", scope.protocol)
        if is_v6:
            yield Condition("fragment", 0, 0xFF ^ LATER_FRAGMENT)


def _at(ingress: Ingress) -> tuple[Condition, Condition]:
    return Condition("port", ingress.port), Condition("dpid", ingress.dpid)


def _among(hosts: Address | Network | None, end: str) -> Iterator[Condition]:
    ignored = 0
    if isinstance(hosts, IPv4Network | IPv6Network):
        ignored, hosts = int(hosts.hostmask), hosts.network_address
    if hosts is not None:
        (hi, lo), (ignored_hi, ignored_lo) = to_halves(hosts), divmod(ignored, 1 << 64)
        yield Condition(f"{end}_lo", lo, ignored_lo)
        yield Condition(f"{end}_hi", hi, ignored_hi)


def _meet(wanted: Iterable[Condition], rows: Rows) -> Mask:
    mask = np.ones(rows.shape, np.bool_)
    for field, value, ignored in wanted:
        mask &= (rows[field] | ignored if ignored else rows[field]) == value | ignored
        if not np.count_nonzero(mask):
            break
    return mask
