"""An OpenFlow 1.3 switch in memory, written from the specification, with features to order."""

import struct
from dataclasses import dataclass
from ipaddress import ip_address

import dpkt

from controller.network.openflow.messages import PROTOCOL, ofp, parser

LLDP = 0x88CC


def message(kind, body=b"", xid=0):
    return struct.pack("!BBHI", 4, kind, 8 + len(body), xid) + body


def packed(match):
    buffer = bytearray()
    parser.OFPMatch(**match).serialize(buffer, 0)
    return bytes(buffer)


def packet_in(port, frame, cookie=0):
    fixed = struct.pack("!IHBBQ", ofp.OFP_NO_BUFFER, len(frame), ofp.OFPR_ACTION, 2, cookie)
    return message(ofp.OFPT_PACKET_IN, fixed + packed({"in_port": port}) + bytes(2) + frame)


def fields_of(port, frame):
    ethernet = dpkt.ethernet.Ethernet(frame)
    tag = getattr(ethernet, "vlan_tags", [None])[0]
    fields = {
        "in_port": port,
        "eth_src": ethernet.src.hex(":"),
        "eth_dst": ethernet.dst.hex(":"),
        "eth_type": tag.type if tag else ethernet.type,
        "vlan_vid": tag.id | ofp.OFPVID_PRESENT if tag else 0,
    }
    if isinstance(ip := ethernet.data, dpkt.ip.IP):
        fields |= {"ipv4_src": str(ip_address(ip.src)), "ipv4_dst": str(ip_address(ip.dst))}
        fields["ip_proto"] = ip.p
        if isinstance(tcp := ip.data, dpkt.tcp.TCP):
            fields |= {"tcp_src": tcp.sport, "tcp_dst": tcp.dport, "tcp_flags": tcp.flags}
    return fields


@dataclass
class Flow:
    mod: object
    instructions: bytes
    born: float
    packets: int = 0

    def __post_init__(self):
        self.match = dict(self.mod.match.items())

    def matches(self, fields):
        return all(
            fields.get(name, 0) & value[1] == value[0]
            if name == "tcp_flags"
            else fields.get(name) == value
            for name, value in self.match.items()
        )


@dataclass
class Meter:
    rate: int
    burst: int
    tokens: float
    packets: int = 0
    dropped: int = 0


class MockSwitch:
    def __init__(
        self, dpid=1, ports=4, tables=254, meters=1000, tcp_flags=True, room=10_000, **odd
    ):
        self.dpid, self.tables, self.max_meters, self.tcp_flags = dpid, tables, meters, tcp_flags
        self.room = room  # entries, in all tables together
        self.ports = dict.fromkeys(range(1, ports + 1), True)
        self.flows, self.meters = {}, {}
        self.table_ids, self.auxiliary = (
            odd.get("table_ids", range(tables)),
            odd.get("auxiliary", 0),
        )
        self.now = 0.0
        self.sent = []  # (port, frame)
        self.to_controller = bytearray()
        self._unread = b""

    def rules(self):
        return [flow for flow in self.flows.values() if flow.mod.priority > 1000]

    def set_port(self, port, up):
        self.ports[port] = up
        body = struct.pack("!B7x", ofp.OFPPR_MODIFY) + self._port(port)
        self.to_controller += message(ofp.OFPT_PORT_STATUS, body)

    def advance(self, now):
        for meter in self.meters.values():
            meter.tokens = min(meter.burst, meter.tokens + meter.rate * (now - self.now))
        self.now = now
        self._keep(lambda flow: not 0 < flow.mod.hard_timeout <= now - flow.born)

    def forward(self, port, frame):
        fields, table = fields_of(port, frame), 0
        while table is not None:
            hits = [f for f in self.flows.values() if f.mod.table_id == table and f.matches(fields)]
            if not hits:
                return
            flow, table = max(hits, key=lambda flow: flow.mod.priority), None
            flow.packets += 1
            for step in flow.mod.instructions:
                if step.type == ofp.OFPIT_METER and not self._admits(self.meters[step.meter_id]):
                    return
                if step.type == ofp.OFPIT_GOTO_TABLE:
                    table = step.table_id
                for action in getattr(step, "actions", ()):
                    if action.port == ofp.OFPP_CONTROLLER:
                        self.to_controller += packet_in(port, frame, flow.mod.cookie)
                    elif action.port != port:
                        self.sent.append((action.port, frame))

    def receive(self, data):
        data = self._unread + data
        while len(data) >= 8 and len(data) >= (length := int.from_bytes(data[2:4])):
            self._request, data = data[:length], data[length:]
            self._handle(self._request[1], self._request[8:])
        self._unread = data

    def _admits(self, meter):
        admitted = meter.tokens >= 1
        meter.packets += 1
        meter.dropped += not admitted
        meter.tokens -= admitted
        return admitted

    def _keep(self, wanted):
        self.flows = {key: flow for key, flow in self.flows.items() if wanted(flow)}

    def _reply(self, kind, body=b""):
        self.to_controller += message(kind, body, int.from_bytes(self._request[4:8]))

    def _refuse(self, kind, code):
        self._reply(ofp.OFPT_ERROR, struct.pack("!HH", kind, code) + self._request[:64])

    def _handle(self, kind, body):
        if kind == ofp.OFPT_HELLO:
            self._reply(kind)
        elif kind in (ofp.OFPT_ECHO_REQUEST, ofp.OFPT_BARRIER_REQUEST):
            self._reply(kind + 1, body)
        elif kind == ofp.OFPT_FEATURES_REQUEST:
            self._reply(
                kind + 1, struct.pack("!QIBB10x", self.dpid, 0, self.tables, self.auxiliary)
            )
        elif kind == ofp.OFPT_EXPERIMENTER:
            self._refuse(ofp.OFPET_BAD_REQUEST, ofp.OFPBRC_BAD_EXPERIMENTER)
        elif kind == ofp.OFPT_PACKET_OUT:
            end = 16 + int.from_bytes(body[8:10])
            ports = [int.from_bytes(body[at + 4 : at + 8]) for at in range(16, end, 16)]
            if ports == [ofp.OFPP_CONTROLLER]:
                self.to_controller += packet_in(ofp.OFPP_CONTROLLER, body[end:], 2**64 - 1)
            self.sent += [(port, body[end:]) for port in ports if port != int.from_bytes(body[4:8])]
        elif kind == ofp.OFPT_FLOW_MOD:
            self._flow_mod(self._request)
        elif kind == ofp.OFPT_METER_MOD:
            self._meter_mod(body)
        elif kind == ofp.OFPT_MULTIPART_REQUEST:
            self._multipart(int.from_bytes(body[:2]), body[8:])

    def _flow_mod(self, raw):
        mod = parser.OFPFlowMod.parser(PROTOCOL, 4, raw[1], len(raw), 0, raw)
        flow = Flow(mod, raw[48 + (mod.match.length + 7) // 8 * 8 :], self.now)
        key = mod.table_id, mod.priority, frozenset(flow.match.items())
        tables = [mod.table_id, *(getattr(step, "table_id", 0) for step in mod.instructions)]
        meters = {step.meter_id for step in mod.instructions if step.type == ofp.OFPIT_METER}
        if "tcp_flags" in flow.match and not self.tcp_flags:
            self._refuse(ofp.OFPET_BAD_MATCH, ofp.OFPBMC_BAD_FIELD)
        elif any(table not in self.table_ids for table in tables):
            self._refuse(ofp.OFPET_FLOW_MOD_FAILED, ofp.OFPFMFC_BAD_TABLE_ID)
        elif meters - self.meters.keys():
            self._refuse(ofp.OFPET_METER_MOD_FAILED, ofp.OFPMMFC_UNKNOWN_METER)
        elif mod.command == ofp.OFPFC_DELETE_STRICT:
            self.flows.pop(key, None)
        elif key not in self.flows and len(self.flows) >= self.room:
            self._refuse(ofp.OFPET_FLOW_MOD_FAILED, ofp.OFPFMFC_TABLE_FULL)
        else:
            flow.packets = self.flows[key].packets if key in self.flows else 0
            self.flows[key] = flow

    def _meter_mod(self, body):
        command, meter = struct.unpack_from("!H2xI", body)
        if command == ofp.OFPMC_DELETE:
            self.meters.pop(meter, None)
            self._keep(
                lambda f: meter not in [getattr(s, "meter_id", 0) for s in f.mod.instructions]
            )
        elif meter > self.max_meters or (command == ofp.OFPMC_ADD) == (meter in self.meters):
            self._refuse(ofp.OFPET_METER_MOD_FAILED, ofp.OFPMMFC_INVALID_METER)
        else:
            rate, burst = struct.unpack_from("!12xII", body)
            self.meters[meter] = Meter(rate, burst, burst)

    def _multipart(self, kind, body):
        meters = self.meters.items()
        if kind == ofp.OFPMP_PORT_DESC:
            items = [self._port(port) for port in self.ports]
        elif kind == ofp.OFPMP_FLOW:
            cookie, mask = struct.unpack_from("!16xQQ", body)
            items = [self._stats(f) for f in self.flows.values() if f.mod.cookie & mask == cookie]
        elif kind == ofp.OFPMP_DESC:
            items = [b"A mock".ljust(1056, b"\0")]
        elif not self.max_meters:
            self._refuse(ofp.OFPET_BAD_REQUEST, ofp.OFPBRC_BAD_MULTIPART)
            return
        elif kind == ofp.OFPMP_METER_FEATURES:
            items = [struct.pack("!III4x", self.max_meters, 1 << ofp.OFPMBT_DROP, 0xF)]
        elif kind == ofp.OFPMP_METER_CONFIG:
            items = [struct.pack("!H2xIHHII4x", 24, n, 1, 16, m.rate, m.burst) for n, m in meters]
        else:
            items = [struct.pack("!IH10xQ16xQ8x", n, 56, m.packets, m.dropped) for n, m in meters]
        for index, item in enumerate(items or [b""], 1):
            self._reply(
                ofp.OFPT_MULTIPART_REPLY, struct.pack("!HH4x", kind, index < len(items)) + item
            )

    def _port(self, port):
        state = 0 if self.ports[port] else ofp.OFPPS_LINK_DOWN
        return struct.pack("!I12x16sII24x", port, b"eth%d" % port, 0, state)

    def _stats(self, flow):
        mod, rest = flow.mod, packed(flow.match) + flow.instructions
        place = 48 + len(rest), mod.table_id, int(self.now - flow.born), mod.priority
        counts = mod.cookie, flow.packets, 60 * flow.packets
        return (
            struct.pack("!HBxI4xHHH6xQQQ", *place, mod.idle_timeout, mod.hard_timeout, *counts)
            + rest
        )
