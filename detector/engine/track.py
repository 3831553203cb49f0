"""The per-packet loop. For each packet:

1. Find its flow, or open one, and extend the flow's head and stage.
2. Add it to the flow's open record, or open the next record and link it into its windows.
3. Put each head that is complete, each window that is due, and each storm in an outbox.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.engine import (
    flows,
    history,
    hops,
    pauses,
    records,
    standing,
    storms,
    targets,
    windows,
)
from detector.engine import layout as at
from detector.engine.lookahead import look_ahead
from detector.engine.slots import Slots
from detector.jit import lean_kernel
from detector.packets import DIVERTED, IPV4, IPV6, REPEATED, TCP, Packets, Rows


class Outboxes(NamedTuple):
    snapshots: Rows
    heads: Rows
    finished: Rows
    storms: Rows
    rises: Rows


@lean_kernel
def track(
    packets: Packets,
    start: int,
    table: Slots,
    soonest: NDArray[np.float64],
    ring: Rows,
    chains: Slots,
    facts: Slots,
    counters: Slots,
    loads: Slots,
    sightings: Rows,
    outboxes: Outboxes,
    traits: NDArray[np.uint64],
    notes: NDArray[np.uint64],
    counts: Rows,
) -> int:
    """Returns the packet to go on from, once the outboxes are read or the pause is over."""
    keys, due, rows = table
    snapshots, heads, finished, reports, rises = outboxes
    progress = counts[0]
    secret = progress["secret"]
    for index in range(start, len(packets)):
        filled = max(progress["snapshots"], progress["heads"], progress["finished"])
        if max(filled, progress["storms"], progress["rises"]) + 3 > len(heads):
            return index
        if packets[index]["time"] >= progress["pause_at"]:
            return index
        look_ahead(packets, index, notes, table, ring, chains, facts, secret)
        packet = packets[index]
        progress["packets"] += 1
        now = packet["time"]
        discovery = history.is_discovery(packet)
        if discovery:
            history.note_neighbour(facts, packet, secret)
        storm = storms.kind_of(packet)
        asked_for = storm != at.NO_STORM and storms.count(
            counters, packet, storm, reports, progress
        )
        if packet["ethertype"] != IPV4 and packet["ethertype"] != IPV6:
            storms.meet(counters, packet, reports, progress)
            continue
        if history.is_rejection(packet):
            history.note_rejection(facts, packet, secret)

        slot, key = flows.find_flow(keys, due, rows, packet, secret)
        flow = rows[slot]
        if keys[slot] != key or flows.is_superseded(flow, packet):
            if keys[slot]:
                progress["evicted_flows"] += not flows.is_superseded(flow, packet)
                flows.finish_flow(rows, slot, heads, finished, progress)
            keys[slot] = key
            flows.open_flow(flow, packet, key)
            progress["flows"] += 1
            progress["live_flows"] += 1
        side, was_two_way = flows.side_of(flow, packet), flows.is_two_way(flow)
        diverted, station = packet["path"] == DIVERTED, flows.station_of(packet)
        if diverted or flow["packets"] < 3 or (not side and station != flow["station"]):
            storms.meet(counters, packet, reports, progress)
        retried = standing.is_repeated(flow, packet)
        if diverted and retried:
            packet["standing"] |= REPEATED
        in_order = (
            flow["packets"] and (np.int64(packet["seq"]) - flow["sequence"]) & 0xFFFFFFFF < 1 << 20
        )
        if flow["ended"] and now - flow["last"] > at.FLOW_SETTLE_S:
            flows.finish_head(rows, slot, heads, progress)
        if not flow["head_done"]:
            flows.extend_head(flow, packet, side)
        turns = side == 1 and not flow["shown"][1] and flows.came_second(flow, packet)
        if turns:
            records.turn_around(flow, packet, ring)
        flows.advance(flow, packet, side)
        if diverted:
            packet["standing"] |= standing.in_flow(facts, flow, packet, side, secret)
        settling = flow["ended"] and not flow["head_done"]
        due[slot] = now + (at.FLOW_SETTLE_S if settling else at.FLOW_IDLE_S)
        soonest[slot // at.BLOCK] = min(soonest[slot // at.BLOCK], due[slot])

        age_s = now - flow["started"]
        if not was_two_way and side == flow["watched"] and age_s - flow["sent_at_s"] > at.RETRY_S:
            flow["record"], flow["sent"], flow["sent_at_s"] = -1, 0.0, age_s
        record = ring[flow["record"] % len(ring)]
        is_open = flow["record"] >= 0 and record["serial"] == flow["record"]
        is_reply = side != flow["watched"]
        is_seen = packet["weight"] > 0 and not discovery
        if flows.is_disowning(flow, packet):  # no evidence against the owner
            is_seen = False
            if is_open:
                record["stage"] = flow["stage"]
        is_new = is_seen and not is_reply and (not is_open or records.is_full(record, packet))
        if is_new:
            unjudged = min(record["sent"], at.RECORD_PACKETS) if is_open else 1.0
            lately = record["sent"] if is_open else 1.0
            record = ring[progress["records"] % len(ring)]
            records.open_record(record, progress["records"], flow, packet)
            record["history"] = history.history_of(facts, flow, packet, secret)
            record["signs"] = at.OUTBOUND * history.is_outbound(facts, packet, secret)
            # A stranger's SYN that comes again too late for a retry follows on nothing.
            is_fresh = flows.is_opening(packet) and not retried and not record["history"]
            follows = packet["protocol"] == TCP and not is_fresh
            record["signs"] |= at.IN_ORDER * (in_order and follows) | at.RETRIED * retried
            records.add_packet(record, flow, packet, False)
            targets.add_load(loads, record, lately, rises, progress)
            if turns:
                record["replies"] = flow["packets"] - 1
                record["reply_dpid"], record["reply_port"] = flow["dpid"], flow["port"]
            progress["records"] += 1
            for grouping in range(windows.groupings(record)):
                window = windows.link(chains, ring, record, grouping, unjudged, secret)
                if window >= 0:
                    snapshot = snapshots[progress["snapshots"]]
                    snapshot["key"] = chains.keys[window]
                    windows.draw(snapshot, ring, record["serial"], grouping, traits)
                    progress["snapshots"] += 1
                    if progress["pauses"]:
                        pauses.after_snapshot(chains.rows[window], snapshot, ring, progress)
        elif is_seen and is_open:
            records.add_packet(record, flow, packet, is_reply)
        if is_seen and (is_new or is_open):
            records.time_request(record, flow, packet, is_reply)
        if is_seen and not is_reply:
            relayed = hops.is_relayed(sightings, ring, packet, record["serial"], secret)
            record["caused"] += packet["weight"] * (relayed or asked_for)

        if flows.is_two_way(flow) and (is_new or not was_two_way):
            history.note_exchange(facts, flow, now, secret)
            if not was_two_way and (is_new or is_open):
                windows.complete(chains, record, secret)
        if flow["packets"] == at.HEAD:
            flows.finish_head(rows, slot, heads, progress)
    return len(packets)
