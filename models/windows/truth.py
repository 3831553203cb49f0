"""Whether a labelled attack is hostile or only heavy, decided from its traffic.

Publishers call any flood `dos`, but some of those are what an honest program could send. Unlike
the controller, this rule sees how each flow ended.
"""

import numpy as np

from detector.bundle import BENIGN, DOS, HEAVY, SCAN, THEFT
from detector.engine import Capacity, Engine
from detector.engine import layout as at
from detector.findings.exchanges import FEW_FLOWS
from detector.packets import FIRST_FRAGMENT, TCP, Mask, Packets, Rows, join
from models.labels import Labelled

FAST, NEW_FLOWS = 100, 1000
"""Packets a second of a fast stream, and unanswered flows a second that no honest senders open."""
LONGEST_RUN = 128
"""Segments that a stack may send without an acknowledgement."""


def is_password_guessing(row: Labelled) -> bool:
    """Whether its `kind` says so. By its headers it is a client that logs in."""
    return row.label != "benign" and "brute force" in row.kind.lower()


def class_of(row: Labelled, packets: Packets) -> int:
    """The class of the attack among these packets: hostile if most of it has a hostile cause."""
    if row.label in ("benign", "heavy"):
        return BENIGN if row.label == "benign" else HEAVY
    packets = join([packets])
    packets["tag"] = row.attack_mask(packets)
    engine = Engine(Capacity.for_packets(len(packets)))
    engine.feed(packets)
    records = engine.recent_records()
    records = records.compress((records["tag"] > 0) & (records["sent"] > 0))
    if row.label == "theft":  # in bulk, it is a backup by its headers
        return HEAVY if (records["protocol"] == TCP).sum() > len(records) / 2 else THEFT
    if not len(records):
        return HEAVY
    # A flood is judged by its packets, and a scan by its flows.
    weights = records["flow_sent"] == 0 if row.label == "scan" else records["sent"]
    if (_has_cause(records) * weights).sum() <= weights.sum() / 2:
        return HEAVY
    return SCAN if row.label == "scan" else DOS


def _has_cause(records: Rows) -> Mask:
    flows, which = np.unique(records["flow"], return_inverse=True)
    ended = np.zeros(len(flows), np.uint8)
    np.maximum.at(ended, which, records["stage"])
    kind, stage = records["kind"], ended[which]
    served = np.bincount(which, records["reply_payload"])[which] > 0
    spoke = np.bincount(which, records["sent_payload"])[which] > 0
    lasted = np.bincount(which, records["flow_age_s"] > 1)[which] > 0
    seconds = _busy_seconds(records["started"])
    is_fast = records["sent"].sum() >= FAST * seconds
    unanswered, is_tcp = stage < at.ANSWERED, kind < at.DATAGRAM
    one_way = (stage == at.UNANSWERED) & (records["signs"] & at.IN_ORDER > 0)
    is_sweep = len(np.unique(records[["dst_hi", "dst_lo", "dport"]])) > max(16, len(flows) / 4)
    connected = stage >= at.ESTABLISHED
    causes = (
        (kind == at.TCP_SYN) & ~connected,
        is_tcp & unanswered & ~((kind == at.TCP_ACK) & one_way),
        connected & (records["run"] > LONGEST_RUN),
        connected & spoke & ~served & lasted & (len(flows) > FEW_FLOWS),
        (stage == at.ESTABLISHED) & spoke & (len(flows) > FEW_FLOWS),
        unanswered & (kind == at.ICMP_OTHER),
        (kind == at.PIECE) & (records["fragment"] != FIRST_FRAGMENT).all(),
        unanswered & (is_sweep or len(flows) >= NEW_FLOWS * seconds),
        unanswered & ~is_tcp & (records["signs"] & at.OUTBOUND > 0) & is_fast,
        (records["replies"] == 0) & (records["history"] & at.REJECTED > 0) & is_fast,
    )
    return np.asarray(np.any(causes, axis=0))


def _busy_seconds(times: Rows) -> float:
    """How long it went on, less its pauses."""
    return float(np.minimum(np.diff(times), at.RECORD_S).sum())
