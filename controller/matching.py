"""Which packets or records a scope covers: what a switch decides, over arrays."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from controller.rules import Ingress, Network, Scope
from detector.packets import Address, Rows, to_halves

Mask = NDArray[np.bool_]
MIRRORED = ("src_hi", "dst_hi"), ("src_lo", "dst_lo"), ("src_mac", "dst_mac"), ("sport", "dport")


class Condition(NamedTuple):
    field: str
    value: int
    ignored: int = 0  # bits of the field


@lru_cache(maxsize=256)
def conditions(scope: Scope) -> tuple[Condition, ...]:
    exact = {
        "src_mac": scope.src_mac,
        "protocol": scope.protocol,
        "sport": scope.sport,
        "dport": scope.dport,
        "flags": scope.icmp_type,
    }
    found = [*_among(scope.src, "src"), *_among(scope.dst, "dst"), *_at(scope.ingress)]
    found += [Condition(field, value) for field, value in exact.items() if value is not None]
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


def turned(rows: Rows, dpid: int, port: int) -> Rows:
    """The same flows' other direction, which enters at the given port."""
    back = rows.copy()
    back["dpid"], back["port"] = dpid, port
    for one, other in MIRRORED:
        back[one], back[other] = rows[other], rows[one]
    return back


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
