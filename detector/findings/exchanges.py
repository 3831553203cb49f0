"""Which records work, and who else depends on an attacker's port."""

import numpy as np

from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.finding import Progress
from detector.packets import IPV4, IPV6, TCP, Mask, Rows, join, sender_of, turned

FEW_FLOWS = 8
OWN_ADDRESSES = {IPV4: 1, IPV6: 3}
"""How many addresses one host may use at once: IPv6 has link-local, global and temporary ones."""
MOST_EXCHANGES = 4096


def works(records: Rows) -> Mask:
    """Which records were answered, by more than a refusal or half a handshake."""
    stage = records["stage"]
    answered = (stage == at.ANSWERED) & (records["kind"] != at.TCP_SYN)
    return (answered | (stage >= at.ESTABLISHED)) & (records["replies"] > 0)


def has_few_flows(records: Rows) -> bool:
    return len(set(records["flow"].tolist())) <= FEW_FLOWS


def newest_of_each_flow(records: Rows) -> Rows:
    return records[::-1].take(np.unique(records["flow"][::-1], return_index=True)[1])


def opens_connections(records: Rows) -> bool:
    """Whether most of the records are of new TCP connections."""
    return bool((records["kind"] == at.TCP_SYN).mean() > 0.5)


def progress_of(records: Rows) -> Progress:
    """How far the newer of the records got. The newest have had no time for a handshake."""
    newer = records[-at.WINDOW :]
    working = works(newer)
    if working.mean() <= (0.25 if newer["protocol"][-1] == TCP else 0.5):
        return Progress.FAILING
    held = working & (newer["stage"] == at.ESTABLISHED) & (newer["sent"] < at.RECORD_PACKETS)
    is_held = 2 * held.sum() > working.sum() and not has_few_flows(newer.compress(held))
    return Progress.HELD if is_held else Progress.WORKING


def exchanges(engine: Engine, dpid: int, port: int, now: float) -> Rows:
    """The newest record of each flow at a port that works or has lasted, oldest first.

    Each is turned so that `src` is the host behind the port. A forger can make a victim answer, so
    an answer alone counts only when the flow went on, or when it is what came through this port.
    """
    records = engine.exchanges_at(dpid, port)
    recent, working = records["started"] > now - at.ACQUAINTED_S, works(records)
    went_on = (records["sent"] > 1) | (records["flow_sent"] > 0) | (records["history"] > 0)
    lasted = (records["flow_sent"] >= at.HEAD) & (records["flow_age_s"] > at.RECORD_S)
    asked = (records["port"] == port) & (records["dpid"] == dpid) & ((working & went_on) | lasted)
    replied = (records["reply_port"] == port) & (records["reply_dpid"] == dpid) & working
    parts = _newest(records, recent & asked), _newest(records, recent & replied)
    found = join([parts[0], turned(parts[1], dpid, port)])
    return found.take(np.argsort(found["started"], kind="stable"))


def _newest(records: Rows, mask: Mask) -> Rows:
    """A record of each flow, so that one long transfer does not crowd out the other peers."""
    chosen = np.flatnonzero(mask)
    chosen = chosen[np.argsort(-records["serial"][chosen])]
    chosen = chosen[np.sort(np.unique(records["flow"][chosen], return_index=True)[1])]
    return records.take(chosen[:MOST_EXCHANGES])


def has_many_hosts(known: Rows) -> bool:
    """Whether a port's exchanges show more addresses in use than one host has.

    A host that changes its address uses one after the other. Hosts that share a port overlap, or
    soon outnumber the changes that one would make.
    """
    working = known.compress(works(known))
    for ethertype, own in OWN_ADDRESSES.items():
        rows = working.compress(working["ethertype"] == ethertype)
        hosts, which = np.unique(sender_of(rows), return_inverse=True)
        if len(hosts) > own + 2:
            return True
        first, last = np.full(len(hosts), np.inf), np.full(len(hosts), -np.inf)
        np.minimum.at(first, which, rows["started"] - rows["flow_age_s"])
        np.maximum.at(last, which, rows["started"])
        if any(((first <= moment) & (moment <= last)).sum() > own for moment in first):
            return True
    return False
