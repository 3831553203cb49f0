"""From the packets that the engine's storm counters report to findings."""

from collections import OrderedDict
from dataclasses import replace

import numpy as np

from detector.bounded import remember
from detector.engine import Engine
from detector.engine import layout as at
from detector.findings.exchanges import exchanges
from detector.findings.finding import Finding, packet_rate
from detector.packets import Rows, addresses, join

NAMES = {
    at.ARP_ASK: "ARP requests",
    at.ARP_ANSWER: "ARP answers that nobody asked for",
    at.ND_ASK: "neighbour solicitations",
    at.ND_ANSWER: "neighbour advertisements that nobody asked for",
    at.DHCP_ASK: "DHCP requests",
    at.DHCP_ANSWER: "DHCP answers that nobody asked for",
    at.BROADCAST: "broadcast frames",
    at.NEW_MAC: "MAC addresses that each send one frame",
}
MAX_PARTIAL = 1024
MANY_CALLERS, MOST_CALLS = 32, 256


class StormAssessor:
    def __init__(self) -> None:
        self._partial: OrderedDict[int, Rows] = OrderedDict()  # reports by counter

    def add(self, reported: Rows) -> list[Finding]:
        """Gather each counter's packets, and return a finding for each report that is whole."""
        findings = []
        for counter in dict.fromkeys(reported["flow"].tolist()):
            own = reported.compress(reported["flow"] == counter)
            records = join([self._partial.pop(counter, own[:0]), own])
            if len(ends := np.flatnonzero(records["serial"] == 0) + 1):
                whole, records = records[: ends[-1]][-at.STORM_RECORDS :], records[ends[-1] :]
                if len(whole) == at.STORM_RECORDS:
                    findings.append(_finding(whole.copy()))
            if len(records):
                remember(self._partial, counter, records, MAX_PARTIAL)
        return findings


def is_provoked(finding: Finding, engine: Engine, now: float) -> bool:
    """Whether a host only looks for the many senders that have just called on it from elsewhere.

    The victim of a forged flood does that, and may do it before the flood has a rule.
    """
    records = finding.records
    askers = addresses(records, "src")
    if records["attack"][0] not in (at.ARP_ASK, at.ND_ASK) or len(askers) > 1:
        return False
    calls = engine.records_to(*next(iter(askers)), now - at.RECORD_S, MOST_CALLS)
    calls = calls.compress(calls["src_mac"] != records["src_mac"][0])
    return len(addresses(calls, "src")) >= MANY_CALLERS


def with_neighbours(finding: Finding, engine: Engine, now: float) -> Finding:
    """The finding, with the exchanges of the other stations at its port."""
    records = finding.records
    known = exchanges(engine, int(records["dpid"][0]), int(records["port"][0]), now)
    return replace(finding, honest=known.compress(~np.isin(known["src_mac"], records["src_mac"])))


def _finding(records: Rows) -> Finding:
    kind, rate = int(records["attack"][0]), packet_rate(records)
    reason = f"a storm of {NAMES[kind]}: {rate:,.0f} a second"
    label = "dos" if len(set(records["src_mac"].tolist())) == 1 else "ddos"
    return Finding(label, None, records, reason, records["started"][0], rate=rate, is_storm=True)  # type: ignore[arg-type]
