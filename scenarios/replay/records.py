"""Packets made from Bot-IoT's flow records: as many, as large and as long as each one says."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector import packets as p
from detector.errors import InputError
from detector.packets import Packets
from scenarios.replay.timing import MOST_PACKETS, Timing

Records = Mapping[str, NDArray[Any]]
"""An array for each of COLUMNS."""

COLUMNS = (
    *("stime", "ltime", "proto", "saddr", "sport", "daddr", "dport"),
    *("spkts", "dpkts", "sbytes", "dbytes", "state", "category"),
)
PROTOCOLS = {"tcp": p.TCP, "udp": p.UDP, "icmp": p.ICMP, "ipv6-icmp": p.ICMPV6}
ECHO = {p.ICMP: (8, 0), p.ICMPV6: (128, 129)}
ETHERNET_HEADER, SMALLEST_FRAME = 14, 60
REPLY_DELAY_S = 0.0005


def record_packets(records: Records, timing: Timing) -> Packets:
    """The packets in the timing's stretch, with a `tag` of 1 on those that an attacker sent."""
    order = np.flatnonzero(np.isin(records["proto"], list(PROTOCOLS)))
    order = order[np.argsort(records["stime"][order], kind="stable")]
    starts = timing.offsets(records["stime"][order])
    chosen = timing.within(starts)
    records = {name: records[name][order[chosen]] for name in COLUMNS}
    sides = [_side(records, starts[chosen], timing, reply) for reply in (False, True)]
    return p.in_order(*sides)


def _side(records: Records, starts: NDArray[np.float64], timing: Timing, reply: bool) -> Packets:
    near, far = "ds" if reply else "sd"
    rows = p.blank(len(starts))
    for side, column in (("src", near), ("dst", far)):
        _set_addresses(rows, side, records[f"{column}addr"])
    rows["protocol"] = [PROTOCOLS[name] for name in records["proto"]]
    ported = np.isin(rows["protocol"], (p.TCP, p.UDP))
    rows["sport"], rows["dport"] = (
        np.maximum(records[f"{column}port"], 0) * ported for column in (near, far)
    )
    counts = np.maximum(records[f"{near}pkts"], 1)
    rows["size"] = np.clip(records[f"{near}bytes"] / counts - ETHERNET_HEADER, 0, p.MTU)
    rows["tag"] = (records["category"] != "Normal") & (not reply)

    # A record's packets are spread evenly over its life; only those in the stretch are made.
    life_s = np.maximum(records["ltime"] - records["stime"], 0) / timing.speed
    gaps_s = np.maximum(life_s / np.maximum(counts - 1, 1), 1e-6)
    made = np.minimum(records[f"{near}pkts"], np.ceil((timing.seconds - starts) / gaps_s))
    if made.sum() > MOST_PACKETS:
        raise InputError(f"these records make over {MOST_PACKETS:,} packets: replay fewer seconds")
    record = np.repeat(np.arange(len(rows)), made.astype(np.int64))
    place = np.arange(len(record)) - np.searchsorted(record, record)
    packets = rows.take(record)
    packets["time"] = starts[record] + place * gaps_s[record] + reply * REPLY_DELAY_S
    opening, later = _tcp_flags(records, reply)
    is_tcp = packets["protocol"] == p.TCP
    packets["flags"] = np.where(place == 0, opening[record], later[record]) * is_tcp
    packets["ack"] = packets["flags"] & p.ACK > 0
    packets["seq"] = place > 0
    for protocol, kinds in ECHO.items():
        packets["flags"][packets["protocol"] == protocol] = kinds[reply]
    packets["header"] = np.where(packets["ethertype"] == p.IPV4, 20, 40) + np.where(is_tcp, 20, 8)
    packets["size"] = np.maximum(packets["size"], packets["header"])
    return packets


def _set_addresses(rows: Packets, side: str, texts: NDArray[Any]) -> None:
    distinct, which = np.unique(texts.astype(str), return_inverse=True)
    try:
        parsed = [ip_address(str(text)) for text in distinct]
    except ValueError as error:
        raise InputError(f"a Bot-IoT record's address is bad: {error}") from error
    halves = np.array([p.to_halves(each) for each in parsed], np.uint64).reshape(-1, 2)
    rows[f"{side}_hi"], rows[f"{side}_lo"] = halves[which].T
    rows["ethertype"] = np.array([p.IPV4 if a.version == 4 else p.IPV6 for a in parsed])[which]


def _tcp_flags(records: Records, reply: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """The flags of one side's first packet, and of its others, going by Argus's state."""
    reset = records["state"] == "RST"
    answered_with_data = records["dbytes"] > records["dpkts"] * SMALLEST_FRAME
    established = np.isin(records["state"], ("CON", "FIN", "CLO")) | (reset & answered_with_data)
    if reply:
        opening = np.where(reset & ~established, p.RST | p.ACK, p.SYN | p.ACK)
    else:
        opening = np.full(len(reset), p.SYN)
    return opening, np.where(established, p.ACK, opening)
