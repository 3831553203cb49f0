"""Give every address of a trace a part in the lab.

1. Each of the busiest addresses becomes a host of its own.
2. The others, such as a flood's forged sources, become silent addresses behind `internet`.
3. Broadcast and multicast go to all of the lab's hosts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv6Address

import numpy as np

from detector.packets import ARP, IPV4_PREFIX, IPV6, Packets, in_order, to_halves
from topologies import addresses
from topologies.addresses import FORGED, GATEWAY, LAN
from topologies.networks import Network, numbered

HOSTS = 24
LEAST_PACKETS = 16  # that earn an address a host, when there are too few hosts for all
EVERYONE = {4: LAN[4].broadcast_address, 6: IPv6Address("ff02::1")}
EVERY_MAC = {4: 0xFFFF_FFFF_FFFF, 6: 0x3333_0000_0001}


@dataclass(frozen=True, slots=True)
class Cast:
    packets: Packets  # in order of time, with the lab's addresses
    hosts: list[str]


def cast(traces: Sequence[Packets], topology: Network, most_hosts: int = HOSTS) -> Cast:
    """Merge the traces and rewrite them, adding the hosts that they need to the topology."""
    packets = in_order(*traces)
    to_all = _to_a_group(packets)
    hi = np.concatenate([packets["src_hi"], packets["dst_hi"][~to_all]])
    lo = np.concatenate([packets["src_lo"], packets["dst_lo"][~to_all]])
    # Sorting one word is far quicker than sorting pairs; the factor keeps distinct pairs apart.
    _, which, counts = np.unique(
        hi * np.uint64(0x9E3779B97F4A7C15) + lo, return_inverse=True, return_counts=True
    )
    ranks = np.argsort(np.argsort(-counts, kind="stable"))[which]
    busy = len(counts) if len(counts) <= most_hosts else int((counts >= LEAST_PACKETS).sum())
    names = numbered("trace", min(busy, most_hosts))
    topology.add_hosts(names, "s1")
    numbers = np.array([*(topology.nodeInfo(name)["number"] for name in names), GATEWAY])

    sources, targets = ranks[: len(packets)], np.zeros(len(packets), np.int64)
    targets[~to_all] = ranks[len(packets) :]
    for side, rank in (("src", sources), ("dst", targets)):
        number = numbers[np.minimum(rank, len(names))]
        packets[f"{side}_mac"] = addresses.mac(0) + number
        for version in (4, 6):
            chosen = (packets["ethertype"] == IPV6) == (version == 6)
            own, other = chosen & (number != GATEWAY), chosen & (number == GATEWAY)
            room = min(FORGED[version].num_addresses, 1 << 32)
            _write(packets, side, own, to_halves(LAN[version][0]), number[own])
            _write(packets, side, other, to_halves(FORGED[version][0]), rank[other] % room)
            if side == "dst":
                _write(packets, side, chosen & to_all, to_halves(EVERYONE[version]), 0)
                packets["dst_mac"][chosen & to_all] = EVERY_MAC[version]
    packets["dst_mac"][(packets["ethertype"] == ARP) & (packets["flags"] == 1)] = EVERY_MAC[4]
    packets["vlan"] = 0
    return Cast(packets, names)


def _to_a_group(packets: Packets) -> np.ndarray:
    is_ipv6 = packets["ethertype"] == IPV6
    ipv4 = packets["dst_lo"] ^ IPV4_PREFIX
    group = np.where(
        is_ipv6, packets["dst_hi"] >> 56 == 0xFF, (ipv4 >> 28 == 14) | (ipv4 == 0xFFFFFFFF)
    )
    return np.asarray(
        (group | (packets["dst_mac"] == EVERY_MAC[4])) & (packets["ethertype"] != ARP)
    )


def _write(
    packets: Packets, side: str, where: np.ndarray, base: tuple[int, int], steps: np.ndarray | int
) -> None:
    packets[f"{side}_hi"][where] = base[0]
    packets[f"{side}_lo"][where] = np.uint64(base[1]) + np.asarray(steps, np.uint64)
