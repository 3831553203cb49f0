"""The two-way flow table: which flow a packet belongs to, how far it has come, and its head."""

from typing import Any

import numpy as np

from detector.engine import layout as at
from detector.engine.slots import Slots, locate_either, mix
from detector.jit import kernel
from detector.packets import ACK, COUNTED, DNS, FIN, ICMP, ICMPV6, RST, SYN, TCP, UDP, Rows

MAX_SIZE = 32767
MAX_RUN, PAUSE_S = 255, 0.15
UNANSWERED_RUN = 32
"""A flow works until one side has sent this many packets in a row."""
ACK_SLACK = 1 << 16
"""An acknowledgement this close to the challenge shows that its sender saw the SYN-ACK."""
TUNNEL_PORTS = (4789, 4790, 6081, 8472)  # VXLAN, its GPE, Geneve, and VXLAN as Linux began it
EPHEMERAL = 32768  # clients draw their ports from here up

# Bits for what one side of a flow has shown.
SPOKE, ASKED, CHALLENGED, RESPONDED, SENT_DATA, FINISHED, RESET = (1 << bit for bit in range(7))


@kernel
def station_of(packet: Any) -> Any:
    return np.uint32(mix(mix(packet["dpid"], packet["port"]), packet["src_mac"]) >> np.uint64(32))


@kernel
def is_tunnelled(packet: Any) -> bool:
    """Whether it is of a tunnel in which both ends send to one port, from any."""
    return bool(packet["protocol"] == UDP and packet["dport"] in TUNNEL_PORTS)


@kernel
def flow_key(packet: Any, secret: Any) -> Any:
    sport = packet["dport"] if is_tunnelled(packet) else packet["sport"]
    src = mix(mix(mix(secret, packet["src_hi"]), packet["src_lo"]), sport)
    dst = mix(mix(mix(secret, packet["dst_hi"]), packet["dst_lo"]), packet["dport"])
    return mix(src + dst, packet["protocol"])


@kernel
def side_of(flow: Any, packet: Any) -> int:
    same_address = flow["src_lo"] == packet["src_lo"] and flow["src_hi"] == packet["src_hi"]
    return 0 if same_address and (flow["sport"] == packet["sport"] or is_tunnelled(packet)) else 1


@kernel
def is_opening(packet: Any) -> bool:
    return bool(packet["protocol"] == TCP and packet["flags"] & (SYN | ACK | RST) == SYN)


@kernel
def enters_elsewhere(flow: Any, packet: Any) -> bool:
    return bool(flow["dpid"] != packet["dpid"] or flow["port"] != packet["port"])


@kernel
def is_disowning(flow: Any, packet: Any) -> bool:
    """Whether an address's owner resets a connection that another station opened in its name."""
    reset = packet["protocol"] == TCP and packet["flags"] & RST and flow["from_syn"]
    unproven = reset and flow["stage"] < at.ESTABLISHED and side_of(flow, packet) == flow["watched"]
    return bool(unproven and station_of(packet) != flow["station"])


@kernel
def find_flow(keys: Any, times: Any, rows: Rows, packet: Any, secret: Any) -> tuple[int, Any]:
    """The slot and key of the packet's flow, which may be yet to open.

    A router on an edge port makes a flow enter twice. Each hop is then a flow of its own, told
    apart by its MACs; otherwise one hop would get all the replies and the other look like a flood.
    """
    key = flow_key(packet, secret)
    slot = locate_either(keys, times, key)
    if keys[slot] != key:
        return slot, key
    flow = rows[slot]
    elsewhere = enters_elsewhere(flow, packet)
    again = elsewhere and side_of(flow, packet) == 0 and not is_disowning(flow, packet)
    if again or (flow["forked"] and elsewhere):
        hop_key = mix(key, packet["src_mac"] ^ packet["dst_mac"])
        hop_slot = locate_either(keys, times, hop_key)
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
    flow["packets"] = flow["challenge"] = flow["response"] = flow["speaker"] = flow["run"] = 0
    flow["sequence"], flow["asked_s"] = packet["seq"], -1.0
    flow["heard_s"][0] = flow["heard_s"][1] = -1.0
    flow["shown"][0] = flow["shown"][1] = 0
    flow["one_port"], flow["heeds"] = False, at.HEEDING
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
def is_echo_request(packet: Any) -> bool:
    protocol, kind = packet["protocol"], packet["flags"]
    return bool((protocol == ICMP and kind == 8) or (protocol == ICMPV6 and kind == 128))


@kernel
def came_second(flow: Any, packet: Any) -> bool:
    """Whether side 1, of which this is the first packet, is really the client.

    We may have joined in mid-connection, or one switch's copy of an answer may have overtaken
    another's copy of the request.
    """
    if flow["shown"][0] & ASKED:
        return False
    if packet["protocol"] == TCP:
        from_higher_port = flow["dport"] > flow["sport"] and not packet["flags"] & RST
        return bool(is_opening(packet) or from_higher_port)
    if packet["protocol"] == UDP:
        may_answer = flow["dpid"] != packet["dpid"] or flow["sport"] == DNS
        return bool(may_answer and flow["sport"] < EPHEMERAL <= flow["dport"])
    return is_echo_request(packet)


@kernel
def advance(flow: Any, packet: Any, side: int) -> None:
    """Note what the packet shows. The stage follows from that, in whatever order it came."""
    flags = packet["flags"] if packet["protocol"] == TCP else 0
    shown = flow["shown"][side]
    if flags & SYN and not flags & RST:
        shown &= ~RESET
    shown |= RESET if flags & RST else SPOKE
    if is_opening(packet) or is_echo_request(packet):
        shown |= ASKED
    elif flags & (SYN | RST) == SYN:
        shown |= CHALLENGED
        flow["challenge"] = packet["seq"]
    elif packet["size"] > packet["header"] and not flags & RST:
        shown |= SENT_DATA
    if flags & FIN:
        shown |= FINISHED
    flow["ended"] |= flags & (FIN | RST) != 0
    if side == 1 and packet["dpid"] and not enters_elsewhere(flow, packet):
        flow["one_port"] = True

    own = side == flow["watched"] and station_of(packet) == flow["station"]
    if own and flags & (SYN | RST | ACK) == ACK and flow["stage"] < at.ESTABLISHED:
        shown |= RESPONDED
        flow["response"] = packet["ack"]
    flow["shown"][side] = shown
    if is_echo_request(packet) and flow["speaker"] == side and flow["run"] >= UNANSWERED_RUN:
        flow["shown"][1 - side] = 0  # an answer to one ping is no consent to all later ones
    flow["stage"] = stage_of(flow)
    if not flags & RST:
        flow["heard_s"][side] = packet["time"] - flow["started"]
        if flow["speaker"] == flow["watched"] != side:
            unbroken = flow["run"] == MAX_RUN and flow["heeds"] != at.WAITING
            flow["heeds"] = at.DEAF if unbroken and flow["protocol"] == TCP else at.HEEDING
        elif side == flow["watched"] and packet["time"] - flow["last"] >= PAUSE_S:
            flow["heeds"] = at.WAITING
        flow["run"] = min(flow["run"] + 1, MAX_RUN) if flow["speaker"] == side else 1
        flow["speaker"] = side
    if side == flow["watched"]:
        flow["sequence"] = packet["seq"]
    flow["packets"] += packet["path"] != COUNTED
    flow["last"] = packet["time"]


@kernel
def is_two_way(flow: Any) -> bool:
    return bool(flow["stage"] >= (at.ESTABLISHED if flow["from_syn"] else at.ANSWERED))


@kernel
def stage_of(flow: Any) -> int:
    client, server = flow["shown"][flow["watched"]], flow["shown"][1 - flow["watched"]]
    if not server & SPOKE:
        return at.REFUSED if server else at.UNANSWERED
    if not flow["from_syn"]:
        return at.ANSWERED
    acknowledged = (np.int64(flow["response"]) - np.int64(flow["challenge"]) - 1) & 0xFFFFFFFF
    proven = client & RESPONDED and server & CHALLENGED and acknowledged < ACK_SLACK
    if not proven and flow["stage"] < at.ESTABLISHED:
        return at.ABORTED if client & RESET else at.ANSWERED
    if (client | server) & (FINISHED | RESET):
        return at.CLOSED
    return at.SERVED if server & SENT_DATA else at.ESTABLISHED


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


@kernel
def move(old: Slots, new: Slots, soonest: Any) -> None:
    """Put every flow in a larger table."""
    for index in range(len(old.keys)):
        if old.keys[index]:
            slot = locate_either(new.keys, new.times, old.keys[index])
            new.keys[slot], new.times[slot] = old.keys[index], old.times[index]
            new.rows[slot] = old.rows[index]
            soonest[slot // at.BLOCK] = min(soonest[slot // at.BLOCK], old.times[index])
