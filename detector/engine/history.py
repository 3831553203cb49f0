"""What is known of a sender from outside one flow: a lossy table of recent facts."""

from typing import Any

import numpy as np

from detector.engine import layout as at
from detector.engine.slots import Slots, find, locate, mix
from detector.jit import kernel
from detector.packets import ARP, ICMP, ICMPV6

LINK_S = 86_400.0
UNREACHABLE, UNREACHABLE_V6 = 3, 1
FIRST_DISCOVERY, LAST_DISCOVERY = 133, 137  # the ICMPv6 types of neighbour discovery


@kernel
def sender_key(packet: Any, secret: Any) -> Any:
    ingress = mix(mix(secret, packet["dpid"]), packet["port"])
    return mix(mix(ingress, packet["src_hi"]), packet["src_lo"])


@kernel
def ends_of(packet: Any, secret: Any) -> tuple[Any, Any]:
    src = mix(mix(secret, packet["src_hi"]), packet["src_lo"])
    return src, mix(mix(secret, packet["dst_hi"]), packet["dst_lo"])


@kernel
def remember(facts: Slots, key: Any, now: float, witness: Any) -> None:
    slot = locate(facts.keys, facts.times, key)
    facts.keys[slot], facts.times[slot], facts.rows[slot] = key, now, witness


@kernel
def recall(facts: Slots, key: Any, since: float, asker: Any) -> bool:
    """Whether a flow other than the asker has shown the fact lately."""
    slot = find(facts.keys, key, key)
    return bool(slot >= 0 and facts.times[slot] > since and facts.rows[slot] != asker)


@kernel
def is_discovery(packet: Any) -> bool:
    if packet["protocol"] == ICMPV6:
        return bool(FIRST_DISCOVERY <= packet["flags"] <= LAST_DISCOVERY)
    return bool(packet["ethertype"] == ARP)


@kernel
def is_rejection(packet: Any) -> bool:
    if packet["protocol"] == ICMPV6:
        return bool(packet["flags"] == UNREACHABLE_V6)
    return bool(packet["protocol"] == ICMP and packet["flags"] == UNREACHABLE)


@kernel
def note_neighbour(facts: Slots, packet: Any, secret: Any) -> None:
    remember(facts, sender_key(packet, secret), packet["time"], np.uint64(0))
    if packet["ethertype"] == ARP:
        remember(
            facts,
            _link_key(packet["src_hi"], packet["src_lo"], secret),
            packet["time"],
            np.uint64(0),
        )
    else:  # neighbours announce themselves mostly by their link-local addresses
        for hi, lo in ((packet["src_hi"], packet["src_lo"]), (packet["dst_hi"], packet["dst_lo"])):
            remember(facts, _link_key(hi, lo, secret), packet["time"], np.uint64(0))


@kernel
def _link_key(hi: Any, lo: Any, secret: Any) -> Any:
    """One key for all addresses of a /24, or of a /64."""
    return mix(mix(~secret, hi), np.uint64(0) if hi else lo >> np.uint64(8))


@kernel
def is_local(facts: Slots, hi: Any, lo: Any, now: float, secret: Any) -> bool:
    """Whether an address is private, a group's, or on a link where ARP or ND has been heard."""
    if hi:
        private = hi >> np.uint64(56) >= 0xFC
    else:
        a, b = lo >> np.uint64(24) & np.uint64(0xFF), lo >> np.uint64(16) & np.uint64(0xFF)
        private = a in (0, 10, 127) or a >= 224 or (a == 172 and 16 <= b < 32)
        private |= (
            (a == 192 and b == 168) or (a == 169 and b == 254) or (a == 100 and 64 <= b < 128)
        )
    return bool(private or recall(facts, _link_key(hi, lo, secret), now - LINK_S, np.uint64(1)))


@kernel
def is_outbound(facts: Slots, packet: Any, secret: Any) -> bool:
    if is_local(facts, packet["dst_hi"], packet["dst_lo"], packet["time"], secret):
        return False
    return is_local(facts, packet["src_hi"], packet["src_lo"], packet["time"], secret)


@kernel
def pair_key(row: Any, secret: Any) -> Any:
    src, dst = ends_of(row, secret)
    return mix(src + dst, 0)


@kernel
def rejection_key(sender: Any, peer: Any) -> Any:
    return mix(mix(sender, 0), peer)


@kernel
def note_rejection(facts: Slots, packet: Any, secret: Any) -> None:
    src, dst = ends_of(packet, secret)
    remember(facts, rejection_key(dst, src), packet["time"], np.uint64(0))


@kernel
def note_exchange(facts: Slots, flow: Any, now: float, secret: Any) -> None:
    remember(facts, pair_key(flow, secret), now, flow["key"])
    remember(facts, sender_key(flow, secret), now, flow["key"])


@kernel
def questions(packet: Any, secret: Any) -> tuple[Any, Any, Any]:
    """The keys of three facts: its sender is known, the pair is, and the peer has rejected it."""
    src, dst = ends_of(packet, secret)
    return sender_key(packet, secret), pair_key(packet, secret), rejection_key(src, dst)


@kernel
def history_of(facts: Slots, flow: Any, packet: Any, secret: Any) -> Any:
    sender, pair, rejection = questions(packet, secret)
    now, asker = packet["time"], flow["key"]
    if recall(facts, sender, now - at.ACQUAINTED_S, asker):
        flow["history"] |= at.KNOWN_SENDER
    if recall(facts, pair, now - at.ACQUAINTED_S, asker):
        flow["history"] |= at.KNOWN_PAIR
    rejected = recall(facts, rejection, now - at.REJECTED_S, asker)
    return flow["history"] | (at.REJECTED if rejected else 0)
