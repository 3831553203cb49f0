"""Counting rules: a heavy benign flow is counted in the switch instead of copied to us."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from controller.matching import MIRRORED, matches, turned
from controller.rules import Change, Count, Ingress, Install, Remove, Rule, Scope
from detector.packets import ACK, IPV4, IPV6, TCP, UDP, Packets, Rows, blank, join, to_address

HEAVY_PACKETS, HEAVY_RATE = 256, 200.0
LIFETIME_S = 60.0
"""After this the flow is tapped again, and must earn its next rule."""
RATE_JUMP = 4.0
ETHERNET_HEADER = 14


@dataclass(slots=True)
class Counted:
    rule: Rule
    packet: Packets  # one row that stands for the direction's packets
    counted_at: float
    packets: int = 0
    size: int = 0
    rates: tuple[float, ...] = ()  # its first two readings


class Counting:
    def __init__(self, ids: Iterator[int]) -> None:
        self.changes: list[Change] = []
        self._ids = ids
        self._counted: dict[int, Counted] = {}
        self._scopes: set[Scope] = set()
        self._reports: list[Packets] = []

    def offer(self, records: Rows, budget: int, now: float) -> None:
        """Count both directions of the heavy flows among records of benign windows."""
        heavy = records["flow_sent"] >= np.maximum(
            HEAVY_PACKETS, HEAVY_RATE * records["flow_age_s"]
        )
        whole = np.isin(records["protocol"], (TCP, UDP)) & ~records["fragmented"]
        records = records[heavy & whole]
        records = records[np.argsort(-records["replies"])]  # replies show the way back
        for record in records[np.unique(records["flow"], return_index=True)[1]]:
            for packet in _directions(record):
                scope = _scope_of(packet[0])
                if scope not in self._scopes and len(self._counted) < budget:
                    rule = Rule(next(self._ids), scope, Count(), 100, now + LIFETIME_S)
                    self._counted[rule.id] = Counted(rule, packet, now)
                    self._scopes.add(scope)
                    self.changes.append(Install(rule))

    def counted(self, rule_id: int, packets: int, size: int, now: float) -> None:
        flow = self._counted.get(rule_id)
        if flow is None or now <= flow.counted_at:
            return
        new_packets, new_size = packets - flow.packets, size - flow.size
        rate = new_packets / (now - flow.counted_at)
        flow.packets, flow.size, flow.counted_at = packets, size, now
        if new_packets > 0:
            report = flow.packet.copy()
            report["weight"] = new_packets
            report["size"] = max(report["header"][0], new_size // new_packets - ETHERNET_HEADER)
            self._reports.append(report)
        if len(flow.rates) < 2:
            flow.rates += (rate,)
        elif new_packets <= 0 or rate > RATE_JUMP * max(*flow.rates, HEAVY_RATE):
            self.remove(rule_id)

    def reports(self, now: float) -> Packets:
        """What the counters showed since the last call, as weighted packets."""
        for flow in list(self._counted.values()):
            if flow.rule.expires_at <= now:
                self.remove(flow.rule.id)
        packets, self._reports = join([blank(0), *self._reports]), []
        packets["time"] = now
        return packets

    def tap_again(self, suspects: Rows) -> None:
        sports = set(suspects["sport"].tolist())
        for flow in list(self._counted.values()):
            if flow.rule.scope.sport in sports and matches(flow.rule.scope, suspects).any():
                self.remove(flow.rule.id)

    def tap_all(self) -> None:
        for rule_id in list(self._counted):
            self.remove(rule_id)

    def remove(self, rule_id: int) -> None:
        if flow := self._counted.pop(rule_id, None):
            self._scopes.remove(flow.rule.scope)
            self.changes.append(Remove(flow.rule))


def _directions(record: np.void) -> list[Packets]:
    out = blank(1)
    for field in (*chain(*MIRRORED), "protocol", "dpid", "port"):
        out[field] = record[field]
    is_v4 = to_address(record["src_hi"], record["src_lo"]).version == 4
    is_tcp = record["protocol"] == TCP
    out["ethertype"], out["flags"] = IPV4 if is_v4 else IPV6, ACK if is_tcp else 0
    out["header"] = (20 if is_v4 else 40) + (32 if is_tcp else 8)
    return [out, turned(out, record["reply_dpid"], record["reply_port"])][
        : 1 + bool(record["replies"])
    ]


def _scope_of(packet: np.void) -> Scope:
    return Scope(
        Ingress(int(packet["dpid"]), int(packet["port"])),
        src=to_address(packet["src_hi"], packet["src_lo"]),
        dst=to_address(packet["dst_hi"], packet["dst_lo"]),
        protocol=int(packet["protocol"]),
        sport=int(packet["sport"]),
        dport=int(packet["dport"]),
    )
