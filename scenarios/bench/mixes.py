"""Traffic in any amount: captures over and over, each time between new addresses."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from detector.capture.reader import read_packets
from detector.packets import ARP, IPV4, IPV6, MTU, Packets, join, to_halves
from models.labels import Labelled
from models.synthetic import attacks, benign
from models.synthetic.scene import START, Scene
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from topologies import addresses
from topologies.addresses import FORGED, LAN

IOT, EVERYDAY, ATTACKS, FLOOD = "iot", "everyday", "attack", "forged flood"
"""The first three are folders of the labelled captures."""
HOME_PACKETS = 512
LONGEST_GAP_S = 300
SCENES_OF_A_KIND = 4
BROADCAST = (1 << 48) - 1
IPV4_GROUP, IPV6_GROUP = 0xFFFF_E000_0001, 0xFF02 << 48
FIRST_IPV4 = 0xFFFF_0A01_0000  # 10.1.0.0, above the lab's own hosts


def in_turn(mix: str, captures: Sequence[Labelled], count: int, hosts: int = 128) -> Packets:
    """Whole captures one after another, with their own gaps: a long capture."""
    return _laid_out(_pieces(mix, captures), count, hosts)[0]


def at_once(mix: str, captures: Sequence[Labelled], count: int, hosts: int) -> Packets:
    """Many stretches of capture side by side, each in its own order: a campus. Times are void."""
    if mix == FLOOD:
        return forged_flood(count)
    pieces = _pieces(mix, captures)
    if mix != ATTACKS:  # short, or the speed-up would turn every device into a flood
        pieces = [
            p[at : at + HOME_PACKETS] for p in pieces for at in range(0, len(p), HOME_PACKETS)
        ]
    packets, lengths = _laid_out(pieces, count, hosts)
    rng = np.random.default_rng(0)
    places = np.concatenate([(np.arange(n) + rng.random()) / n for n in lengths])
    return packets.take(np.argsort(places[:count], kind="stable"))


def forged_flood(count: int) -> Packets:
    """SYNs from the first host to the second, each from a new address and so a new flow."""
    packets = Flood("syn", 100_000, count, sources=FORGED[4]).packets(local(1), local(2))
    packets["time"] += START
    return packets


def _pieces(mix: str, captures: Sequence[Labelled]) -> list[Packets]:
    """The `test` captures, on which nothing was trained or tuned."""
    chosen = [each for each in captures if each.split == "test" and each.file.startswith(mix)]
    if chosen:
        return [read_packets(each.path) for each in chosen]
    rng, pieces = np.random.default_rng(0), []
    for write in [*(attacks if mix == ATTACKS else benign).SCENES] * SCENES_OF_A_KIND:
        write(scene := Scene(rng))
        pieces.append(scene.packets())
    return pieces


def _laid_out(pieces: list[Packets], count: int, hosts: int) -> tuple[Packets, list[int]]:
    pieces = [piece[np.isin(piece["ethertype"], (IPV4, IPV6, ARP))] for piece in pieces]
    parts, total, first = [], 0, 0
    for piece, numbers in cycle([(each, _numbers(each)) for each in pieces if len(each)]):
        parts.append(_readdressed(piece, numbers + np.uint64(first), hosts))
        total, first = total + len(piece), first + int(numbers.max()) + 1
        if total >= count:
            break
    packets = join(parts)[:count]
    gaps_s = np.diff(packets["time"], prepend=np.inf).clip(0, LONGEST_GAP_S)
    packets["time"], packets["vlan"] = START + np.cumsum(gaps_s), 0
    packets["size"] = np.minimum(packets["size"], MTU)
    return packets, [len(part) for part in parts]


def _numbers(piece: Packets) -> NDArray[np.uint64]:
    """(2, 2, packets): for source and destination, numbers from zero for address and station."""
    ips = np.stack([piece[f"{end}_hi"] ^ piece[f"{end}_lo"] for end in ("src", "dst")])
    macs = np.stack([piece["src_mac"], piece["dst_mac"]])
    stations = np.where(macs[0] == macs[1], ips, macs)  # some captures have no MACs
    numbers = [np.unique(ends, return_inverse=True)[1].reshape(2, -1) for ends in (ips, stations)]
    return np.stack(numbers, axis=1).astype(np.uint64)


def _readdressed(piece: Packets, numbers: NDArray[np.uint64], hosts: int) -> Packets:
    """Each station is behind one of the hosts, as behind a router or an access point."""
    rows, is_v6 = join([piece]), piece["ethertype"] == IPV6
    for end, (address, station) in zip(("src", "dst"), numbers, strict=True):
        rows[f"{end}_hi"] = is_v6 * np.uint64(to_halves(LAN[6][0])[0])
        rows[f"{end}_lo"] = address + np.uint64(FIRST_IPV4)
        rows[f"{end}_mac"] = station % np.uint64(hosts) + np.uint64(addresses.mac(1))
    group = piece["dst_mac"] >> 40 & 1 == 1
    rows["dst_mac"][group] = BROADCAST
    rows["dst_hi"][group & is_v6] = IPV6_GROUP
    rows["dst_lo"][group & (piece["ethertype"] != ARP)] = IPV4_GROUP
    return rows
