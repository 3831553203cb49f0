"""The rows of the engine's tables, and the constants that shape them.

Kernels inline these values; the @kernel cache is keyed on this file for that reason.
"""

import numpy as np

HEAD = 16
"""Packets in a flow image."""
MIN_HEAD = 4
"""A shorter flow shows too little to be called mutated."""
WINDOW = 48
"""Records in a window."""
FEATURES = 16
WAYS = 8
"""Slots that a key may take in a table. When all are taken, the stalest is given up."""
BLOCK = 64
"""Slots of the flow table that a sweep skips together, if none of their flows is due."""

FLOW_IDLE_S = 120.0
FLOW_SETTLE_S = 2.0
"""After a FIN or RST and this much silence, a short flow's image is final."""
RETRY_S = 20.0
"""After this much silence, a flow that never became two-way is a new attempt, not a retry."""
RECORD_S = 1.0
RECORD_PACKETS = 8
MAX_RECORD_PACKETS = 512
WINDOW_S = 60.0
"""Older records drop out of a window."""
LOAD_S = 4.0
"""The time constant of a window's counts of flows, which reach back beyond its records."""
ACQUAINTED_S = 3600.0
REJECTED_S = 5.0

BY_DESTINATION, BY_SOURCE, BY_PORT = range(3)
"""A window by port holds the first records of strangers' flows, whatever their destination."""

# How far a flow has come. Only a TCP handshake leads past ANSWERED; SERVED means that the
# responder has also sent data.
STAGES = 7
UNANSWERED, REFUSED, ANSWERED, ABORTED, ESTABLISHED, SERVED, CLOSED = range(STAGES)

# What kind of packet opened a record. A LOOKUP is a DNS query, and a PIECE a later fragment.
KINDS = 11
TCP_SYN, TCP_SYN_ACK, TCP_RST, TCP_ACK, TCP_ODD = range(5)
DATAGRAM, LOOKUP, ECHO, ICMP_OTHER, PIECE, OTHER = range(5, KINDS)

# Bits for what is known of a record's sender from outside its flow.
KNOWN_SENDER, KNOWN_PAIR, REJECTED = 1, 2, 4
HISTORIES = 8

# Bits for what else a record shows: it goes from a local address to a distant one; its TCP numbers
# follow on from its flow's last; it asks again.
HEEDING, WAITING, DEAF = range(3)
"""A TCP sender waits when its segments go unacknowledged. A deaf one sent 255 without a pause."""
OUTBOUND, IN_ORDER, RETRIED = 1, 2, 4
CONTEXT_FEATURES = 6

_ADDRESSES = [("src_hi", "u8"), ("src_lo", "u8"), ("dst_hi", "u8"), ("dst_lo", "u8")]
_SERVICE = [("sport", "u2"), ("dport", "u2"), ("protocol", "u1"), ("tag", "u1")]

FLOW = np.dtype(
    [
        *_ADDRESSES,  # side 0, the sender of the first packet seen, is `src`
        ("key", "u8"),
        ("dpid", "u8"),
        ("started", "f8"),
        ("last", "f8"),
        ("record", "i8"),  # serial of its open record, or -1
        ("port", "u4"),
        ("packets", "u4"),
        ("sent", "f4"),  # weighted packets from the watched side
        ("sent_at_s", "f4"),  # the last of them, after `started`
        ("challenge", "u4"),  # the responder's first sequence number
        ("response", "u4"),  # the acknowledgement that answered it
        ("sequence", "u4"),  # of the watched side's last packet
        ("asked_s", "f4"),  # its last request that has no answer yet, after `started`; or -1
        ("heard_s", "f4", (2,)),  # each side's last packet but a reset, after `started`; or -1
        ("station", "u4"),  # a hash of the watched side's port and MAC
        ("gaps_s", "f4", (HEAD,)),
        ("sizes", "i2", (HEAD,)),  # negative from side 1, 0 for no packet
        *_SERVICE,
        ("stage", "u1"),
        ("history", "u1"),
        ("speaker", "u1"),  # the side that sent the last packet
        ("run", "u1"),  # and how many it has sent in a row
        ("watched", "u1"),  # the side whose packets make records
        ("shown", "u1", (2,)),  # by each side
        ("from_syn", "?"),
        ("one_port", "?"),  # both sides entered at one port, so one sender may have made both up
        ("heeds", "u1"),  # HEEDING, WAITING or DEAF
        ("ended", "?"),
        ("head_done", "?"),
        ("holed", "?"),  # the tap may have missed packets of its head
        ("forked", "?"),  # the same flow also enters elsewhere, with other MACs
        ("mutated", "?"),
        ("attack", "u1"),  # the class given to its flow image
    ],
    align=True,
)

RECORD = np.dtype(
    [
        *_ADDRESSES,
        ("src_mac", "u8"),
        ("dst_mac", "u8"),
        ("dpid", "u8"),
        ("reply_dpid", "u8"),  # with `reply_port`: where its replies entered, if it had any
        ("flow", "u8"),  # its flow's key
        ("serial", "i8"),
        ("earlier", "i8", (3,)),  # the serial before it in each of its windows, or -1
        ("earlier_in_flow", "i8"),
        ("started", "f8"),
        ("port", "u4"),
        ("reply_port", "u4"),
        ("load", "f4", (3,)),  # in each of its windows: how many flows opened lately
        ("completed", "f4", (3,)),  # and how many became two-way exchanges
        ("span_s", "f4"),  # from the sender's packet before this record to its last one in it
        ("flow_age_s", "f4"),
        ("flow_sent", "f4"),  # before this record
        ("sent", "f4"),  # 0 once it has turned out to be an answer; windows then skip it
        ("replies", "f4"),
        ("sent_payload", "f4"),
        ("reply_payload", "f4"),
        ("caused", "f4"),  # those of `sent` that a router relayed, or that were asked for
        ("asked_s", "f4"),  # its last request, after `started`
        ("delay_s", "f4"),  # of its answers together
        ("denoised", "f4", (3,)),  # mean gap, payload and reply payload; negative if not denoised
        ("requests", "u2"),
        ("answers", "u2"),
        ("ethertype", "u2"),
        *_SERVICE,
        ("flags", "u1"),
        ("fragment", "u1"),
        ("path", "u1"),  # DIVERTED for packets that a rule holds back, and else TAPPED
        ("kind", "u1"),
        ("stage", "u1"),
        ("history", "u1"),
        ("signs", "u1"),
        ("run", "u1"),  # packets that its flow has sent since it was last answered
        ("proven", "?"),  # its sender completed this flow's handshake
        ("group", "?"),  # sent to a broadcast or multicast address
        ("mutated", "?"),
        ("attack", "u1"),
    ],
    align=True,
)

CHAIN = np.dtype(
    [
        ("newest", "i8"),
        ("judged_at", "f8"),
        ("unjudged", "f4"),
        ("load", "f4"),
        ("completed", "f4"),
        ("streak", "u2"),  # snapshots since its traffic last began to fail
        ("failing", "?"),
        ("hurried", "?"),  # its next snapshot is not to wait for others
    ],
    align=True,
)
"""A window costs only this: its records are linked to each other in one shared ring."""

SNAPSHOT = np.dtype(
    [
        ("time", "f8"),
        ("key", "u8"),
        ("serials", "i8", (WINDOW,)),  # oldest first, -1 before the first
        ("image", "u1", (16, FEATURES, 3)),  # record `channel * 16 + row`
        ("context", "u1", (WINDOW, CONTEXT_FEATURES)),
        ("grouping", "u1"),
        ("path", "u1"),
    ],
    align=True,
)

HOP = np.dtype(
    [
        ("time", "f8"),
        ("serial", "i8"),  # of the last packet's record, or -1 once it is explained
        ("key", "u4"),
        ("ingress", "u4"),  # a hash
        ("relays", "u4"),  # how often that packet had entered before
        ("credit", "f4"),  # packets that a router may yet bring back
    ]
)
"""Alike packets that lately entered with one TTL."""

# What the storm counters count. Each kind that can be answered is followed by its answers.
STORM_KINDS = 9
NO_STORM, ARP_ASK, ARP_ANSWER, ND_ASK, ND_ANSWER, DHCP_ASK, DHCP_ANSWER = range(7)
BROADCAST, NEW_MAC = 7, 8
STORM_RECORDS = 32
"""The packets that a storm is reported with."""

TARGET = np.dtype(
    [
        ("sender", "u8"),  # a hash of the last
        ("other_at", "f8"),  # when the sender last changed
        ("reported_at", "f8"),
        ("lately", "f4"),  # packets a second, over about a second
        ("usually", "f4"),  # and over half a minute
    ]
)

COUNTER = np.dtype(
    [
        ("since", "f8"),  # a MAC's first frame, or a storm's last report
        ("levels", "f4", (2,)),  # of its two leaky buckets
        ("pending", "i4"),  # packets yet to report; for a MAC, 1 until it speaks again
    ],
    align=True,
)

PROGRESS = np.dtype(
    [
        ("secret", "u8"),  # keys every hash, so that nobody can aim flows at one set of slots
        ("packets", "i8"),
        ("records", "i8"),
        ("flows", "i8"),
        ("live_flows", "i8"),
        ("evicted_flows", "i8"),
        ("snapshots", "i8"),  # this and the next four: rows filled in the outboxes
        ("heads", "i8"),
        ("finished", "i8"),
        ("storms", "i8"),
        ("rises", "i8"),
        ("waiting", "i8"),  # snapshots since the last pause
        ("pause_at", "f8"),
        ("storm_bursts", "f4", (2,)),
        ("storm_rates", "f4", (2,)),
        ("asked", "f4", (STORM_KINDS,)),  # questions of each kind that may yet be answered
        ("keep_finished", "?"),
        ("pauses", "?"),
    ],
    align=True,
)
