"""The two-way flow table: which flow a packet belongs to, how far it has come, and its head."""

from typing import Any

import numpy as np

from detector.engine import layout as at
from detector.engine.slots import Slots, locate, mix
from detector.jit import kernel
from detector.packets import ACK, FIN, RST, SYN, TCP, Rows

MAX_SIZE = 32767
ACK_SLACK = 1 << 16
"""An acknowledgement this close to the challenge shows that its sender saw the SYN-ACK."""


@kernel
def station_of(packet: Any) -> Any:
    return np.uint32(mix(mix(packet["dpid"], packet["port"]), packet["src_mac"]) >> np.uint64(32))


@kernel
def flow_key(packet: Any, secret: Any) -> Any:
    src = mix(mix(mix(secret, packet["src_hi"]), packet["src_lo"]), packet["sport"])
    dst = mix(mix(mix(secret, packet["dst_hi"]), packet["dst_lo"]), packet["dport"])
    return mix(src + dst, packet["protocol"])


@kernel
def side_of(flow: Any, packet: Any) -> int:
    same_address = flow["src_lo"] == packet["src_lo"] and flow["src_hi"] == packet["src_hi"]
    return 0 if same_address and flow["sport"] == packet["sport"] else 1


@kernel
def is_opening(packet: Any) -> bool:
    return bool(packet["protocol"] == TCP and packet["flags"] & (SYN | ACK | RST) == SYN)


@kernel
def find_flow(keys: Any, times: Any, rows: Rows, packet: Any, secret: Any) -> tuple[int, Any]:
    """The slot and key of the packet's flow, which may be yet to open.

    A router on an edge port makes a flow enter twice. Each hop is then a flow of its own, told
    apart by its MACs; otherwise one hop would get all the replies and the other look like a flood.
    """
    key = flow_key(packet, secret)
    slot = locate(keys, times, key)
    if keys[slot] != key:
        return slot, key
    flow = rows[slot]
    elsewhere = flow["dpid"] != packet["dpid"] or flow["port"] != packet["port"]
    again = elsewhere and side_of(flow, packet) == 0
    if again or (flow["forked"] and elsewhere):
        hop_key = mix(key, packet["src_mac"] ^ packet["dst_mac"])
        hop_slot = locate(keys, times, hop_key)
        if again or keys[hop_slot] == hop_key:
            flow["forked"] = True
            return hop_slot, hop_key
    return slot, key


@kernel
def is_superseded(flow: Any, packet: Any) -> bool:
    idle = packet["time"] - flow["last"] > at.FLOW_IDLE_S
    return bool(idle or (flow["stage"] == at.CLOSED and is_opening(packet)))


@kernel
def open_flow(flow: Any, packet: Any, key: Any) -> None:
    copy_ends(flow, packet)
    flow["key"] = key
    flow["started"] = flow["last"] = packet["time"]
    flow["record"] = -1
    flow["station"] = station_of(packet)
    flow["from_syn"] = is_opening(packet)
    flow["packets"] = flow["challenge"] = 0
    flow["sent"] = flow["sent_at_s"] = 0.0
    flow["stage"] = flow["history"] = flow["watched"] = flow["attack"] = 0
    flow["ended"] = flow["head_done"] = flow["holed"] = flow["forked"] = flow["mutated"] = False
    for index in range(at.HEAD):
        flow["sizes"][index] = 0
        flow["gaps_s"][index] = 0


@kernel
def copy_ends(row: Any, packet: Any) -> None:
    """Copy where a packet entered, and between which services it runs, to a flow or a record."""
    row["src_hi"], row["src_lo"] = packet["src_hi"], packet["src_lo"]
    row["dst_hi"], row["dst_lo"] = packet["dst_hi"], packet["dst_lo"]
    row["sport"], row["dport"] = packet["sport"], packet["dport"]
    row["dpid"], row["port"] = packet["dpid"], packet["port"]
    row["protocol"], row["tag"] = packet["protocol"], packet["tag"]


@kernel
def extend_head(flow: Any, packet: Any, side: int) -> None:
    size = min(packet["size"], MAX_SIZE)
    flow["sizes"][flow["packets"]] = -size if side else size
    flow["gaps_s"][flow["packets"]] = max(0.0, packet["time"] - flow["last"])
    flow["holed"] |= packet["weight"] > 1


@kernel
def advance(flow: Any, packet: Any, side: int) -> None:
    """Move the flow to its next stage."""
    stage = flow["stage"]
    flags = packet["flags"] if packet["protocol"] == TCP else 0
    if flags & (FIN | RST):
        flow["ended"] = True
    if stage in (at.ESTABLISHED, at.SERVED):
        if flags & (FIN | RST):
            flow["stage"] = at.CLOSED
        elif side == 1 and packet["size"] > packet["header"] and not flags & SYN:
            flow["stage"] = at.SERVED
    elif stage == at.CLOSED:
        return
    elif side == 1 and flags & RST:
        if stage == at.UNANSWERED:
            flow["stage"] = at.REFUSED
    elif side == 1:
        if flags & SYN:
            flow["challenge"] = packet["seq"]
        if stage < at.ANSWERED:
            flow["stage"] = at.ANSWERED
            # Joined in mid-connection, the first packet may be the server's; watch the client.
            if flags and not flow["from_syn"] and flow["dport"] > flow["sport"]:
                flow["watched"], flow["record"] = 1, -1
    elif stage >= at.ANSWERED and flow["from_syn"]:
        if flags & RST:
            flow["stage"] = at.ABORTED
        elif flags & (SYN | ACK) == ACK:
            acknowledged = (np.int64(packet["ack"]) - np.int64(flow["challenge"]) - 1) & 0xFFFFFFFF
            if acknowledged < ACK_SLACK and station_of(packet) == flow["station"]:
                flow["stage"] = at.ESTABLISHED


@kernel
def finish_head(rows: Rows, slot: int, heads: Rows, progress: Any) -> None:
    flow = rows[slot]
    if not flow["head_done"] and flow["packets"] >= at.MIN_HEAD and not flow["holed"]:
        heads[progress["heads"]] = flow
        progress["heads"] += 1
    flow["head_done"] = True


@kernel
def finish_flow(rows: Rows, slot: int, heads: Rows, finished: Rows, progress: Any) -> None:
    finish_head(rows, slot, heads, progress)
    progress["live_flows"] -= 1
    if progress["keep_finished"]:
        finished[progress["finished"]] = rows[slot]
        progress["finished"] += 1


@kernel
def sweep(
    flows: Slots, soonest: Any, start: int, now: float, heads: Rows, finished: Rows, counts: Rows
) -> int:
    """Finish the flows that are due. Returns the block to go on from once the outboxes are read.

    No flow of a block is due before its `soonest`, which is infinite if the block is empty.
    """
    keys, due, rows = flows
    progress = counts[0]
    for block in range(start, len(soonest)):
        if soonest[block] > now or soonest[block] == np.inf:
            continue
        if max(progress["heads"], progress["finished"]) + at.BLOCK > len(heads):
            return block
        soonest[block] = np.inf
        for slot in range(block * at.BLOCK, min((block + 1) * at.BLOCK, len(keys))):
            if keys[slot] and due[slot] <= now:
                due[slot] = rows[slot]["last"] + at.FLOW_IDLE_S
                if due[slot] > now:
                    finish_head(rows, slot, heads, progress)
                else:
                    finish_flow(rows, slot, heads, finished, progress)
                    keys[slot] = 0
            if keys[slot]:
                soonest[block] = min(soonest[block], due[slot])
    return len(soonest)
