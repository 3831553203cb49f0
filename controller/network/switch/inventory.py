"""What a switch says of itself and holds. Asking changes nothing in it."""

import struct

from controller.network.openflow import messages, nicira
from controller.network.openflow.channel import Channel
from controller.network.openflow.messages import PROTOCOL, Entry, FlowStats, ofp, parser, unpack
from controller.network.switch.cookies import Kind, is_ours, kind_of
from controller.network.switch.forwarding import Others
from controller.network.switch.pipeline import TO_TABLE

METER_FEATURES, CONFIG = struct.Struct("!III"), struct.Struct("!HH")
OPEN_VSWITCH = b"Nicira"
ADDRESSES = {"ipv4_src", "ipv4_dst", "ipv6_src", "ipv6_dst", "arp_spa", "arp_tpa"}
EXACT = {"in_port", "eth_src", "eth_dst", "eth_type", "vlan_vid", "ip_proto", nicira.MARK}
EXACT |= {"tcp_src", "tcp_dst", "udp_src", "udp_dst", "icmpv4_type", "icmpv6_type", "arp_op"}


class Inventory:
    def __init__(self, channel: Channel, table: int = ofp.OFPTT_ALL) -> None:
        self.is_open_vswitch = False
        self.tables, self.meters = 1, 0  # how many it has room for
        self.fragments = self.miss_bytes = 0
        self.ports: dict[int, messages.PortDescription] = {}
        self.meter_rates: dict[int, int] = {}
        self.ours: list[tuple[Entry, FlowStats]] = []
        self.others = Others()
        self.others_meters: set[int] = set()
        self.unanswered = {"entries", "ports"}
        """What it has yet to list. It is taken to lack anything else that it is silent on."""
        channel.send(parser.OFPDescStatsRequest(PROTOCOL), self._described)
        channel.send(parser.OFPFeaturesRequest(PROTOCOL), self._features)
        channel.send(parser.OFPGetConfigRequest(PROTOCOL), self._config)
        channel.send(parser.OFPMeterFeaturesStatsRequest(PROTOCOL), self._meter_features)
        channel.send(parser.OFPMeterConfigStatsRequest(PROTOCOL), self._meters)
        channel.send(messages.flow_stats_request(table=table), self._entries)
        channel.send(parser.OFPPortDescStatsRequest(PROTOCOL), self._ports)

    @property
    def forwards_for_us(self) -> bool:
        """Whether an entry of ours is the last resort of its traffic."""
        last = [entry for entry, _ in self.ours if not entry.match]
        in_front = any(entry.outputs == TO_TABLE for entry in last)
        return any(not (in_front and entry.table) for entry in last)

    @property
    def port_macs(self) -> frozenset[int]:
        return frozenset(port.mac for port in self.ports.values()) - {0}

    def port_changed(self, port: messages.PortDescription, removed: bool) -> None:
        self.ports[port.number] = port._replace(up=port.up and not removed)

    def _described(self, body: bytes) -> None:
        self.is_open_vswitch = OPEN_VSWITCH in body[: 2 * ofp.DESC_STR_LEN]  # maker and hardware

    def _features(self, body: bytes) -> None:
        _, self.tables, _ = unpack(messages.FEATURES, body)

    def _config(self, body: bytes) -> None:
        self.fragments, self.miss_bytes = unpack(CONFIG, body)

    def _meter_features(self, body: bytes) -> None:
        count, bands, capabilities = unpack(METER_FEATURES, body)
        if bands & 1 << ofp.OFPMBT_DROP and capabilities & ofp.OFPMF_PKTPS:
            self.meters = count

    def _meters(self, body: bytes) -> None:
        self.meter_rates = messages.meter_rates(body)

    def _entries(self, body: bytes) -> None:
        for stats in messages.flow_stats(body):
            if is_ours(stats.cookie) and _has_our_shape(entry := stats.entry()):
                self.ours.append((entry, stats))
            else:
                self.others.add(stats)
                self.others_meters.add(stats.meter)
        self.unanswered.discard("entries")

    def _ports(self, body: bytes) -> None:
        self.ports = {port.number: port for port in messages.port_descriptions(body)}
        self.unanswered.discard("ports")


def _has_our_shape(entry: Entry) -> bool:
    """Whether we could have written it."""
    fields = dict(entry.match)
    exact = fields.keys() - ADDRESSES - {"tcp_flags"}
    if not exact <= EXACT:
        return False
    if kind_of(entry.cookie) != Kind.RULE:
        return not fields.keys() & ADDRESSES
    return "in_port" in fields and not any(isinstance(fields[name], tuple) for name in exact)
