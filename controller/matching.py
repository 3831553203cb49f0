"""Which packets or records a scope covers: what a switch decides, over arrays."""

from ipaddress import IPv4Network, IPv6Network

import numpy as np
from numpy.typing import NDArray

from controller.rules import Ingress, Network, Scope
from detector.packets import Address, Rows, to_halves

Mask = NDArray[np.bool_]
MIRRORED = ("src_hi", "dst_hi"), ("src_lo", "dst_lo"), ("src_mac", "dst_mac"), ("sport", "dport")


def matches(scope: Scope, rows: Rows) -> Mask:
    mask = entered_at(scope.ingress, rows)
    for end, hosts in (("src", scope.src), ("dst", scope.dst)):
        if hosts is not None:
            mask &= within(hosts, rows, end)
    exact = {
        "src_mac": scope.src_mac,
        "protocol": scope.protocol,
        "sport": scope.sport,
        "dport": scope.dport,
        "flags": scope.icmp_type,
    }
    for field, value in exact.items():
        if value is not None:
            mask &= rows[field] == value
    if scope.tcp_flags is not None:
        mask &= rows["flags"] & scope.tcp_flags.mask == scope.tcp_flags.value
    return mask


def entered_at(ingress: Ingress, rows: Rows) -> Mask:
    return np.logical_and(rows["port"] == ingress.port, rows["dpid"] == ingress.dpid)


def within(hosts: Address | Network, rows: Rows, end: str) -> Mask:
    """Which rows have their `src` or `dst` address among the hosts."""
    his, los = rows[f"{end}_hi"], rows[f"{end}_lo"]
    if isinstance(hosts, IPv4Network | IPv6Network):
        spare_hi, spare_lo = map(np.uint64, divmod(int(hosts.hostmask), 1 << 64))
        his, los, hosts = his & ~spare_hi, los & ~spare_lo, hosts.network_address
    hi, lo = to_halves(hosts)
    return np.logical_and(los == lo, his == hi)


def turned(rows: Rows, dpid: int, port: int) -> Rows:
    """The same flows' other direction, which enters at the given port."""
    back = rows.copy()
    back["dpid"], back["port"] = dpid, port
    for one, other in MIRRORED:
        back[one], back[other] = rows[other], rows[one]
    return back
