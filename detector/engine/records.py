"""Records: each is a stretch of one flow, as its sender drove it and its peer answered."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.engine import layout as at
from detector.engine.flows import copy_ends, is_echo_request, is_opening, station_of
from detector.engine.slots import Slots, locate_either
from detector.jit import kernel
from detector.packets import (
    ACK,
    COUNTED,
    DIVERTED,
    DNS,
    FIN,
    ICMP,
    ICMPV6,
    IPV4_PREFIX,
    LATER_FRAGMENT,
    RST,
    SYN,
    TAPPED,
    TCP,
    UDP,
    WORKING,
    Rows,
)

RATE_JUMP = 4
BURST_S = 0.02


@kernel
def kind_of(packet: Any) -> int:
    protocol, flags = packet["protocol"], packet["flags"]
    if packet["fragment"] == LATER_FRAGMENT:
        return at.PIECE
    if protocol == UDP:
        return at.LOOKUP if packet["dport"] == DNS else at.DATAGRAM
    if protocol in (ICMP, ICMPV6):
        return at.ECHO if is_echo_request(packet) else at.ICMP_OTHER
    if protocol != TCP:
        return at.OTHER
    if flags & RST:
        return at.TCP_RST
    if flags & SYN and not flags & FIN:
        return at.TCP_SYN_ACK if flags & ACK else at.TCP_SYN
    return at.TCP_ACK if flags & (SYN | ACK) == ACK else at.TCP_ODD


@kernel
def is_group(packet: Any) -> bool:
    if packet["dst_hi"] == 0 and packet["dst_lo"] >= IPV4_PREFIX:
        address = packet["dst_lo"] & np.uint64(0xFFFFFFFF)
        by_address = 0xE0000000 <= address < 0xF0000000 or address == 0xFFFFFFFF
    else:
        by_address = packet["dst_hi"] >> np.uint64(56) == 0xFF
    return bool(by_address or packet["dst_mac"] >> np.uint64(40) & np.uint64(1))


@kernel
def path_of(packet: Any) -> int:
    """Which windows a packet belongs in. A rule holds back no flow that works."""
    return DIVERTED if packet["path"] == DIVERTED and not packet["standing"] & WORKING else TAPPED


@kernel
def describe(record: Any, packet: Any) -> None:
    """Copy all that a rule can match to a record."""
    copy_ends(record, packet)
    record["src_mac"], record["dst_mac"] = packet["src_mac"], packet["dst_mac"]
    record["ethertype"], record["fragment"] = packet["ethertype"], packet["fragment"]
    record["flags"], record["kind"] = packet["flags"], kind_of(packet)
    record["group"], record["path"] = is_group(packet), path_of(packet)
    record["started"] = packet["time"]


@kernel
def is_full(record: Any, packet: Any) -> bool:
    """Whether the packet should open a new record.

    Records grow with their flow, so a long transfer makes few. They shrink again as soon as its
    rate jumps, so a flow that turns into a flood is judged as quickly as a new one.
    """
    if packet["time"] - record["started"] > at.RECORD_S or station_of(packet) != station_of(record):
        return True
    if record["path"] != path_of(packet):
        return True
    if record["sent"] < at.RECORD_PACKETS:
        return False
    if record["sent"] >= min(record["flow_sent"] / 16, at.MAX_RECORD_PACKETS):
        return True
    usual_s = record["sent"] * record["flow_age_s"] / record["flow_sent"]
    return bool(record["span_s"] * RATE_JUMP < usual_s)


@kernel
def open_record(record: Any, serial: int, flow: Any, packet: Any) -> None:
    describe(record, packet)
    record["serial"], record["earlier_in_flow"] = serial, flow["record"]
    record["flow"] = flow["key"]
    record["flow_age_s"] = packet["time"] - flow["started"] if flow["sent"] else 0.0
    record["flow_sent"] = flow["sent"]
    record["span_s"] = record["sent"] = record["replies"] = record["caused"] = 0.0
    record["sent_payload"] = record["reply_payload"] = 0.0
    record["denoised"][0] = -1.0
    record["requests"] = record["answers"] = 0
    record["asked_s"] = record["delay_s"] = 0.0
    record["mutated"], record["attack"] = flow["mutated"], flow["attack"]
    flow["record"] = serial


@kernel
def turn_around(flow: Any, packet: Any, ring: Rows) -> None:
    """Watch side 1 from this packet on, and strike out the records of side 0's answers."""
    serial = flow["record"]
    while serial >= 0 and ring[serial % len(ring)]["serial"] == serial:
        ring[serial % len(ring)]["sent"] = 0.0
        serial = ring[serial % len(ring)]["earlier_in_flow"]
    flow["watched"], flow["record"], flow["sent"] = 1, -1, 0.0
    flow["from_syn"], flow["station"] = is_opening(packet), station_of(packet)
    flow["holed"] |= flow["dpid"] != packet["dpid"]  # its head is out of order


@kernel
def add_packet(record: Any, flow: Any, packet: Any, is_reply: bool) -> None:
    payload = packet["weight"] * max(0, np.int64(packet["size"]) - np.int64(packet["header"]))
    if is_reply:
        record["replies"] += packet["weight"]
        record["reply_payload"] += payload
        record["reply_dpid"], record["reply_port"] = packet["dpid"], packet["port"]
    else:
        sent_at_s = packet["time"] - flow["started"]
        record["span_s"] += max(0.0, sent_at_s - flow["sent_at_s"])
        record["sent"] += packet["weight"]
        record["sent_payload"] += payload
        flow["sent"] += packet["weight"]
        flow["sent_at_s"] = sent_at_s
    record["stage"] = flow["stage"]
    record["run"] = flow["run"] * (flow["speaker"] == flow["watched"])
    completed = flow["stage"] >= at.ESTABLISHED and not flow["one_port"]
    record["proven"] = completed and station_of(record) == flow["station"]


@kernel
def time_request(record: Any, flow: Any, packet: Any, is_reply: bool) -> None:
    """Count a packet that asks or answers, and add an answer's delay to the record."""
    is_tcp = packet["protocol"] == TCP
    speaks = not is_tcp or packet["size"] > packet["header"] or packet["flags"] & SYN
    age_s = packet["time"] - flow["started"]
    if is_tcp and packet["flags"] & (FIN | RST) and not is_reply:
        # Last words, such as MQTT's DISCONNECT or TLS's close_notify, await no answer.
        if flow["asked_s"] >= 0 and age_s - flow["asked_s"] < BURST_S and record["requests"]:
            record["requests"] -= 1
        flow["asked_s"] = -1.0
        return
    if not speaks or packet["path"] == COUNTED or (is_tcp and packet["flags"] & RST):
        return
    if is_reply and flow["asked_s"] >= 0:
        record["answers"] += 1
        record["delay_s"] += max(0.0, age_s - flow["asked_s"])
        flow["asked_s"] = -1.0
    elif not is_reply:
        # The segments of one request come close together.
        record["requests"] += flow["asked_s"] < 0 or not is_tcp or age_s - flow["asked_s"] > BURST_S
        flow["asked_s"], record["asked_s"] = age_s, packet["time"] - record["started"]


@kernel
def restore(flows: Slots, ring: Rows, heads: Rows, denoised: Any) -> None:
    """Pass the verdicts on flow images to their flows and records.

    `denoised` is (heads, 3). It stands in only for the packets that the denoiser saw: applied to
    the rest, a disguised start would hide whatever the flow did next.
    """
    keys, due, rows = flows
    for index in range(len(heads)):
        head = heads[index]
        slot = locate_either(keys, due, head["key"])
        serial = head["record"]
        if keys[slot] == head["key"] and rows[slot]["started"] == head["started"]:
            rows[slot]["mutated"], rows[slot]["attack"] = head["mutated"], head["attack"]
            serial = rows[slot]["record"]
        while serial >= 0 and ring[serial % len(ring)]["serial"] == serial:
            record = ring[serial % len(ring)]
            record["mutated"], record["attack"] = head["mutated"], head["attack"]
            if head["mutated"] and record["flow_sent"] < head["sent"] and head["watched"] == 0:
                for feature in range(3):
                    record["denoised"][feature] = denoised[index, feature]
            serial = record["earlier_in_flow"]


@kernel
def exchanges_at(ring: Rows, dpid: Any, port: int) -> NDArray[np.int64]:
    """Which records entered at this port and were answered or went on, or were answered here."""
    found, count = np.empty(len(ring), np.int64), 0
    for index in range(len(ring)):
        record = ring[index]
        asked = record["port"] == port and record["dpid"] == dpid
        replied = record["reply_port"] == port and record["reply_dpid"] == dpid
        lasting = asked and record["flow_sent"] >= at.HEAD
        if lasting or ((asked or replied) and record["replies"] > 0):
            found[count] = index
            count += 1
    return found[:count]
