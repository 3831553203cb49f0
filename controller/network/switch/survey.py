"""Asks a switch what it can do and what it already holds."""

import struct
from dataclasses import dataclass

from controller.network.openflow import messages
from controller.network.openflow.channel import TABLE_FULL, Channel, Refusal
from controller.network.openflow.messages import PROTOCOL, Entry, FlowStats, ofp, parser, unpack
from controller.network.switch.cookies import Kind, cookie, is_ours, kind_of
from controller.rules import Abilities
from detector.packets import IPV4, SYN, TCP

METER_FEATURES = struct.Struct("!III")
OPEN_VSWITCH = b"Nicira"
PATIENCE = 5  # ticks
ADDRESSES = {"ipv4_src", "ipv4_dst", "ipv6_src", "ipv6_dst", "arp_spa", "arp_tpa"}
EXACT = {"in_port", "eth_src", "eth_dst", "eth_type", "vlan_vid", "ip_proto"}
EXACT |= {"tcp_src", "tcp_dst", "udp_src", "udp_dst", "icmpv4_type", "icmpv6_type", "arp_op"}
FLAGS_TRIAL = Entry(
    0,
    1,
    messages.match(in_port=ofp.OFPP_LOCAL, eth_type=IPV4, ip_proto=TCP, tcp_flags=(SYN, SYN)),
    cookie(Kind.FIXED),
)


@dataclass(slots=True)
class Features:
    tables: int = 1
    meters: int = 0
    tcp_flags: bool = True

    @property
    def pipelined(self) -> bool:
        return self.tables >= 3

    @property
    def abilities(self) -> Abilities:
        return Abilities(bool(self.meters), self.tcp_flags, counting=self.pipelined)

    def shortcomings(self) -> list[str]:
        lacks = {
            "three tables: every packet is copied to the controller": self.pipelined,
            "meters: copies are not limited, and manual limits are refused": self.meters,
            "tcp_flags: rules against SYNs divert their whole service": self.tcp_flags,
        }
        return [text for text, present in lacks.items() if not present]


class Survey:
    def __init__(self, channel: Channel) -> None:
        self.features = Features()
        self.ports: dict[int, messages.PortDescription] = {}
        self.meter_rates: dict[int, int] = {}
        self.ours: list[tuple[Entry, FlowStats]] = []
        self.others_meters: set[int] = set()
        self.done = False
        self._channel, self._ticks = channel, 0
        channel.send(messages.add(FLAGS_TRIAL, lifetime_s=1), on_refusal=self._flags_refused)
        channel.barrier()
        channel.send(messages.delete(FLAGS_TRIAL))
        channel.barrier()
        channel.send(parser.OFPDescStatsRequest(PROTOCOL), self._described)
        channel.send(parser.OFPFeaturesRequest(PROTOCOL), self._features)
        channel.send(parser.OFPMeterFeaturesStatsRequest(PROTOCOL), self._meter_features)
        channel.send(parser.OFPMeterConfigStatsRequest(PROTOCOL), self._meters)
        channel.send(messages.flow_stats_request(), self._entries)
        channel.send(parser.OFPPortDescStatsRequest(PROTOCOL), self._ports)
        channel.barrier(self._finish)

    def tick(self) -> None:
        """A switch that leaves a question unanswered is taken to lack the feature."""
        self._ticks += 1
        self.done |= self._ticks > PATIENCE

    def port_changed(self, port: messages.PortDescription, removed: bool) -> None:
        self.ports[port.number] = port._replace(up=port.up and not removed)

    def _finish(self) -> None:
        self.done = True

    def _flags_refused(self, refusal: Refusal) -> None:
        self.features.tcp_flags = refusal == TABLE_FULL

    def _described(self, body: bytes) -> None:
        if OPEN_VSWITCH in body[: 2 * ofp.DESC_STR_LEN]:  # the maker and the hardware
            self._channel.send(messages.read_first_fragments())

    def _features(self, body: bytes) -> None:
        (self.features.tables,) = unpack(messages.FEATURES, body)

    def _meter_features(self, body: bytes) -> None:
        count, bands, capabilities = unpack(METER_FEATURES, body)
        if bands & 1 << ofp.OFPMBT_DROP and capabilities & ofp.OFPMF_PKTPS:
            self.features.meters = count

    def _meters(self, body: bytes) -> None:
        self.meter_rates = messages.meter_rates(body)

    def _entries(self, body: bytes) -> None:
        for stats in messages.flow_stats(body):
            entry = stats.entry()
            if _is_ours(entry):
                self.ours.append((entry, stats))
            else:
                self.others_meters.add(entry.meter)

    def _ports(self, body: bytes) -> None:
        self.ports = {port.number: port for port in messages.port_descriptions(body)}


def _is_ours(entry: Entry) -> bool:
    """It bears our signature, and is of a shape that we could have written."""
    fields = dict(entry.match)
    exact = fields.keys() - ADDRESSES - {"tcp_flags"}
    if not is_ours(entry.cookie) or not exact <= EXACT:
        return False
    masked = any(isinstance(fields[name], tuple) for name in exact)
    is_rule = kind_of(entry.cookie) == Kind.RULE
    return not masked and ("in_port" in fields if is_rule else not fields.keys() & ADDRESSES)
