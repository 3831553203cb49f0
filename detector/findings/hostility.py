"""Whether blamed records bear one of the marks that no honest program goes on showing.

The network says that traffic is hostile. This check keeps it from being so by its looks alone,
whatever the bundle: without a mark, the traffic is only heavy.
"""

from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.exchanges import newest_of_each_flow, progress_of, works
from detector.findings.finding import Progress, packet_rate
from detector.packets import (
    BROADCAST_MAC,
    FIRST_FRAGMENT,
    ICMP,
    ICMPV6,
    Rows,
    addresses,
    sender_of,
    to_address,
)
from detector.thresholds import EvidenceSettings

EVERY_HOST = tuple(map(ip_network, ("224.0.0.0/24", "239.255.255.250", "ff02::/16")))
MOST_EARLIER = 4096
TRIES = 4
"""A sweep tries each target fewer times than this."""
FOUND_SHARE = 0.25
"""A sweep that reaches more of its targets than this is a client that knows them."""


class Context(NamedTuple):
    """What is known of blamed records beyond themselves."""

    progress: Progress
    rate: float
    packets: float  # in all the evidence
    seconds: float  # since its first verdict; one old record must not vouch for many young ones
    window: Rows  # their sender's records in the last window, blamed or not
    forging: bool  # one host on a port of its own has many addresses


def mark_of(records: Rows, context: Context, least: EvidenceSettings) -> str | None:
    """The mark that most of the records bear, in words."""
    progress, rate, packets, seconds, window, forging = context
    if forging:
        return "one host sends from many addresses"
    if progress is Progress.WORKING:
        return None
    if progress is Progress.HELD:
        half_sent = (records["sent_payload"] > 0).mean() > 0.5
        return "its requests are held half-sent" if half_sent else None
    kind, failed = records["kind"], ~works(records)
    fresh = failed & (records["signs"] & at.RETRIED == 0)
    new_rate = rate * float((fresh & (records["flow_sent"] == 0)).sum() / records["sent"].sum())
    targets = len(np.unique(records[["dst_hi", "dst_lo", "dport"]]))
    if targets > len(records) / TRIES and len(addresses(records, "src")) == 1 and targets >= 12:
        may_poll = packets < least.swept_hosts and len(np.unique(records["dport"])) == 1
        finds_many = works(window).sum() >= FOUND_SHARE * max(len(window), 1)
        return None if may_poll or finds_many else "it finds almost nobody"
    if rate * fresh.mean() < least.slowest_flood:
        return None
    is_icmp = np.isin(records["protocol"], (ICMP, ICMPV6))
    # One direction of a transfer is in order, and seldom or never hears from its peer.
    unproven = np.isin(records["stage"], (at.UNANSWERED, at.ANSWERED))
    one_way = (records["signs"] & at.IN_ORDER > 0) & unproven
    # Stations with MACs of their own are real. If those are forged too, that is a storm.
    fresh &= len(np.unique(records["src_mac"])) < len(records) / 2
    strangers = len(addresses(records, "src")) > 0.9 * len(records) and not records["history"].any()
    unending = strangers and new_rate >= least.strangers[0] and packets >= least.strangers[1]
    fast = (kind != at.TCP_ACK) & (rate >= least.fast_stream)
    newest = newest_of_each_flow(window)
    answered = np.isin(records["flow"], newest["flow"][newest["stage"] >= at.ANSWERED])
    outbound = (records["signs"] & at.OUTBOUND > 0) & ~answered
    headless = (kind == at.PIECE).all() and FIRST_FRAGMENT not in window["fragment"]
    # For a round trip, connections that we join in their middle show no acknowledgement, and
    # queries to a distant server no answer.
    waited = seconds >= least.round_trip_s or packets >= least.wide_packets
    ignored = ~one_way & (waited | (records["stage"] == at.REFUSED))
    unanswered = fresh & (waited | (records["signs"] & at.OUTBOUND == 0))
    marks = {
        "its sources are ever new": fresh & unending,
        "its handshakes are never completed": kind == at.TCP_SYN,
        "its flags are impossible": kind == at.TCP_ODD,
        "nobody asked for these answers": np.isin(kind, (at.TCP_SYN_ACK, at.TCP_RST))
        | (is_icmp & (kind == at.ICMP_OTHER)),
        "its segments are never acknowledged": (kind == at.TCP_ACK) & ignored,
        "its target refuses it": fast & (records["history"] & at.REJECTED > 0),
        "its distant target never answers": fast & outbound & (seconds >= least.round_trip_s),
        "its fragments have no start": (kind == at.PIECE) & headless,
        "it opens flows that nobody answers": unanswered & (new_rate >= least.new_flows),
        "it goes to every host": fast & records["group"] & _is_for_everyone(records),
    }
    if (np.any(list(marks.values()), axis=0) & failed).mean() <= 0.5:
        return None
    return max(marks, key=lambda words: marks[words].sum())


def is_past_doubt(records: Rows, engine: Engine, least: EvidenceSettings) -> bool:
    """Whether records that are not benign are a broadcast flood, or held connections.

    No one window sets these apart from their honest twins, and their harm cannot be measured in
    time: a broadcast has no one target, and a limit frees no connection.
    """
    last = records[-1]
    if last["dst_mac"] == BROADCAST_MAC:
        return packet_rate(records) >= least.fast_broadcast
    if last["load"][at.BY_DESTINATION] < least.held_connections or _is_served(records):
        return False
    if progress_of(records) is not Progress.HELD or len(addresses(records, "src")) > 1:
        return False
    # A client that was served a moment ago only waits for a server that has slowed.
    since = float(last["started"]) - at.WINDOW_S
    earlier = engine.records_to(int(last["dst_hi"]), int(last["dst_lo"]), since, MOST_EARLIER)
    return not _is_served(earlier.compress(sender_of(earlier) == sender_of(last)))


def _is_served(records: Rows) -> bool:
    """Whether more are answered than the few with which an attack tests its victim."""
    return bool((records["reply_payload"] > 0).sum() > len(records) / 20)


def _is_for_everyone(records: Rows) -> bool:
    """Whether a group's traffic is a broadcast or discovery, and not a stream for its members."""
    target = to_address(records["dst_hi"][-1], records["dst_lo"][-1])
    return not target.is_multicast or any(target in group for group in EVERY_HOST)
