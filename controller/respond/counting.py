"""Counting rules: a heavy benign flow is counted in the switch instead of copied to us."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from controller.matching import matches
from controller.rules import Abilities, Change, Count, Ingress, Install, Remove, Rule, Scope
from detector.engine.storms import DHCP_CLIENTS, DHCP_SERVERS
from detector.packets import (
    ACK,
    COUNTED,
    IPV4,
    PACKET,
    TCP,
    UDP,
    WHOLE,
    Packets,
    Rows,
    blank,
    join,
    recast,
    to_address,
    turned,
)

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
    def __init__(self, ids: Iterator[int], abilities: Mapping[int, Abilities]) -> None:
        self.changes: list[Change] = []
        self._ids, self._abilities = ids, abilities
        self._counted: dict[int, Counted] = {}
        self._scopes: set[Scope] = set()
        self._reports: list[Packets] = []

    def offer(self, records: Rows, budget: int, now: float) -> None:
        """Count both directions of the heavy flows among records of benign windows."""
        heavy = records["flow_sent"] >= np.maximum(
            HEAVY_PACKETS, HEAVY_RATE * records["flow_age_s"]
        )
        whole = np.isin(records["protocol"], (TCP, UDP)) & (records["fragment"] == WHOLE)
        is_dhcp = np.isin(records["dport"], DHCP_SERVERS + DHCP_CLIENTS)  # which storms must see
        records = records[heavy & whole & ~is_dhcp]
        records = records[np.argsort(-records["replies"])]  # replies show the way back
        for index in np.unique(records["flow"], return_index=True)[1].tolist():
            for packet in _directions(records[index : index + 1]):
                scope = _scope_of(packet[0])
                able = self._abilities.get(scope.ingress.dpid, Abilities()).counting
                if able and scope not in self._scopes and len(self._counted) < budget:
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

    @property
    def has_reports(self) -> bool:
        return bool(self._reports)

    def reports(self, now: float) -> Packets:
        """What the counters showed since the last call, as weighted packets."""
        packets, self._reports = join([blank(0), *self._reports]), []
        packets["time"] = now
        return packets

    def expire(self, now: float) -> None:
        """Remove the rules that have run out by then."""
        for flow in list(self._counted.values()):
            if flow.rule.expires_at <= now:
                self.remove(flow.rule.id)

    def tap_again(self, suspects: Rows) -> None:
        sports = set(suspects["sport"].tolist())
        for flow in list(self._counted.values()):
            if flow.rule.scope.sport in sports and matches(flow.rule.scope, suspects).any():
                self.remove(flow.rule.id)

    def remove(self, rule_id: int) -> None:
        if flow := self._counted.pop(rule_id, None):
            self._scopes.remove(flow.rule.scope)
            self.changes.append(Remove(flow.rule))


def _directions(records: Rows) -> list[Packets]:
    """A packet that stands for each direction of one record's flow, if it has been answered."""
    record, out = records[0], recast(records, PACKET)
    is_tcp = record["protocol"] == TCP
    out["path"], out["flags"] = COUNTED, ACK if is_tcp else 0
    out["header"] = (20 if record["ethertype"] == IPV4 else 40) + (32 if is_tcp else 8)
    back = turned(out, record["reply_dpid"], record["reply_port"])
    return [out, back] if record["replies"] else [out]


def _scope_of(packet: np.void) -> Scope:
    return Scope(
        Ingress(int(packet["dpid"]), int(packet["port"])),
        src=to_address(packet["src_hi"], packet["src_lo"]),
        dst=to_address(packet["dst_hi"], packet["dst_lo"]),
        protocol=int(packet["protocol"]),
        sport=int(packet["sport"]),
        dport=int(packet["dport"]),
    )
