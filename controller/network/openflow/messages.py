"""Flow entries and meters as plain values, to and from the framework's messages.

Replies that hold lists are walked here: the framework's own parsers loop for ever on an item whose
length is zero, and build a dozen objects for an entry of which we want two counters.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from controller import framework
from controller.network.openflow import nicira

ofp = framework.load("ofproto.ofproto_v1_3")
parser = framework.load("ofproto.ofproto_v1_3_parser")
PROTOCOL = framework.load("ofproto.ofproto_protocol").ProtocolDesc(ofp.OFP_VERSION)

Message: TypeAlias = Any
"""One of the framework's, or its bytes."""
Match: TypeAlias = frozenset[tuple[str, Any]]
Slot: TypeAlias = tuple[int, int, Match]
"""Table, priority and match: a switch holds one entry for each."""

COPY_BYTES = 256  # enough for tags, IPv6 with extension headers, and TCP
KEPT_MATCHES = 16_384  # twice the default for `max_hosts`
ALL_BITS = 2**64 - 1
FEATURES = struct.Struct("!Q4xBB10x")  # datapath id, tables, auxiliary id
FLOW_MOD = struct.Struct("!BBH4xQQBBHHHIIIH2x")
FLOW_STATS = struct.Struct("!2xBxI4xHHH6xQQQ")
PACKET_OUT = struct.Struct("!BBH4xIIH6x")
OUTPUT = struct.Struct("!HHIH6x")
APPLY = struct.Struct("!HH4x")
AGGREGATE = struct.Struct("!16xI")
PORT_STATS = struct.Struct("!I4xQQ88x")
METER_STATS = struct.Struct("!I12xQ16xQ")
METER_CONFIG = struct.Struct("!4xI4xI")
PORT = struct.Struct("!I4x6s2x16sII24x")


class Malformed(Exception):
    pass


class Entry(NamedTuple):
    """It meters, marks, outputs and goes to a table, in that order. With none of them it drops."""

    table: int
    priority: int
    match: Match
    cookie: int
    meter: int = 0
    outputs: tuple[int, ...] = ()
    goto: int = 0
    controller: int = 0  # the id of the connections that its packet-ins are for
    marks: bool = False  # the packet, as having been through our guard

    @property
    def slot(self) -> Slot:
        return self.table, self.priority, self.match


class FlowStats(NamedTuple):
    table: int
    age_s: int
    priority: int
    idle_s: int
    lifetime_s: int
    cookie: int
    packets: int
    octets: int
    rest: bytes

    @property
    def match_bytes(self) -> bytes:
        return self.rest[: int.from_bytes(self.rest[2:4])]

    @property
    def is_table_miss(self) -> bool:
        return not self.table and len(self.match_bytes) <= 4

    @property
    def instructions(self) -> dict[int, bytes]:
        """The body of each, by its type."""
        found = chain(self.rest[(len(self.match_bytes) + 7) // 8 * 8 :], length_at=2)
        return {int.from_bytes(each[:2]): each[4:] for each in found}

    @property
    def meter(self) -> int:
        return int.from_bytes(self.instructions.get(ofp.OFPIT_METER, b""))

    def entry(self) -> Entry:
        """The entry, as far as it is made of what ours are."""
        try:
            fields = frozenset(parser.OFPMatch.parser(self.rest, 0).items())
        except Exception as error:  # it raises whatever the bad field's conversion does
            raise Malformed from error
        instructions, outputs, controller, marks = self.instructions, [], 0, False
        for action in chain(instructions.get(ofp.OFPIT_APPLY_ACTIONS, b"")[4:], length_at=2):
            if (kind := int.from_bytes(action[:2])) == ofp.OFPAT_OUTPUT:
                outputs.append(int.from_bytes(action[4:8]))
            elif kind == nicira.EXPERIMENTER_ACTION:
                *_, subtype, _, controller, _ = unpack(nicira.ACTION, action)
                outputs.append(ofp.OFPP_TABLE if subtype == nicira.CLONE else ofp.OFPP_CONTROLLER)
            marks |= kind == ofp.OFPAT_SET_FIELD
        goto = instructions.get(ofp.OFPIT_GOTO_TABLE, b"\0")[0]
        doing = self.meter, tuple(outputs), goto, controller, marks
        return Entry(self.table, self.priority, fields, self.cookie, *doing)


class PortDescription(NamedTuple):
    number: int
    name: str
    up: bool
    mac: int = 0


def match(**fields: Any) -> Match:
    return frozenset(fields.items())


def add(
    entry: Entry, lifetime_s: int = 0, idle_s: int = 0, copy_bytes: int = COPY_BYTES
) -> Message:
    # We never delete a table's last resort, so its removal tells us that the table was wiped.
    flags = 0 if entry.match else ofp.OFPFF_SEND_FLOW_REM
    instructions = _instruction_bytes(*entry[4:], copy_bytes)
    return _flow_mod(entry, ofp.OFPFC_ADD, 0, (idle_s, lifetime_s), flags, instructions)


def delete(entry: Entry) -> Message:
    return _flow_mod(entry, ofp.OFPFC_DELETE_STRICT, ALL_BITS, (0, 0), 0, b"")


def _flow_mod(
    entry: Entry,
    command: int,
    cookie_mask: int,
    timeouts: tuple[int, int],
    flags: int,
    instructions: bytes,
) -> Message:
    """Put together from cached parts: the framework takes 50 µs over each route of each switch."""
    recurs = len(entry.match) <= 2  # a host's or a port's; a rule's is longer, and serves once
    rest = (_kept_match_bytes if recurs else _match_bytes)(entry.match) + instructions
    header = ofp.OFP_VERSION, ofp.OFPT_FLOW_MOD, FLOW_MOD.size + len(rest)
    fields = entry.cookie, cookie_mask, entry.table, command, *timeouts, entry.priority
    unused = ofp.OFP_NO_BUFFER, ofp.OFPP_ANY, ofp.OFPG_ANY
    return FLOW_MOD.pack(*header, *fields, *unused, flags) + rest


@lru_cache(maxsize=KEPT_MATCHES)
def _kept_match_bytes(fields: Match) -> bytes:
    return _match_bytes(fields)


def _match_bytes(fields: Match) -> bytes:
    parser.OFPMatch(**dict(fields)).serialize(data := bytearray(), 0)
    return bytes(data)


@lru_cache(maxsize=1024)
def _instruction_bytes(
    meter: int, outputs: tuple[int, ...], goto: int, controller: int, marks: bool, copy_bytes: int
) -> bytes:
    data = bytearray()
    if meter:
        parser.OFPInstructionMeter(meter).serialize(data, len(data))
    if actions := _action_bytes(outputs, controller, marks, copy_bytes):
        data += APPLY.pack(ofp.OFPIT_APPLY_ACTIONS, APPLY.size + len(actions)) + actions
    if goto:
        parser.OFPInstructionGotoTable(goto).serialize(data, len(data))
    return bytes(data)


@lru_cache(maxsize=1024)
def _action_bytes(outputs: tuple[int, ...], controller: int, marks: bool, copy_bytes: int) -> bytes:
    data = bytearray()
    if marks:
        parser.OFPActionSetField(**{nicira.MARK: 1}).serialize(data, 0)
    for port in outputs:
        action = OUTPUT.pack(ofp.OFPAT_OUTPUT, OUTPUT.size, port, copy_bytes)
        if port == ofp.OFPP_TABLE:  # what others' entries do to the packet must not reach our copy
            action = nicira.clone(action)
        elif port == ofp.OFPP_CONTROLLER and controller:
            action = nicira.to_controller(controller, copy_bytes)
        data += action
    return bytes(data)


def set_meter(meter: int, rate: int, burst: int, exists: bool) -> Message:
    command = ofp.OFPMC_MODIFY if exists else ofp.OFPMC_ADD
    flags = ofp.OFPMF_PKTPS | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    band = parser.OFPMeterBandDrop(rate, burst)
    return parser.OFPMeterMod(PROTOCOL, command, flags, meter, [band])


def delete_meter(meter: int) -> Message:
    return parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_DELETE, 0, meter)


def packet_out(
    ports: tuple[int, ...], frame: bytes, entered_at: int = ofp.OFPP_CONTROLLER, controller: int = 0
) -> Message:
    """A frame for table 0 is marked, so that it does not meet our guard again."""
    actions = _action_bytes(ports, controller, ofp.OFPP_TABLE in ports, COPY_BYTES)
    size = PACKET_OUT.size + len(actions) + len(frame)
    header = ofp.OFP_VERSION, ofp.OFPT_PACKET_OUT, size, ofp.OFP_NO_BUFFER
    return PACKET_OUT.pack(*header, entered_at, len(actions)) + actions + frame


def count_request(table: int = ofp.OFPTT_ALL, cookie: int = 0, mask: int = 0) -> Message:
    """Asks how many entries there are. `AGGREGATE` reads the answer."""
    anywhere = ofp.OFPP_ANY, ofp.OFPG_ANY
    return parser.OFPAggregateStatsRequest(
        PROTOCOL, 0, table, *anywhere, cookie, mask, parser.OFPMatch()
    )


def flow_stats_request(cookie: int = 0, mask: int = 0, table: int = ofp.OFPTT_ALL) -> Message:
    return parser.OFPFlowStatsRequest(PROTOCOL, table_id=table, cookie=cookie, cookie_mask=mask)


def chain(data: bytes, length_at: int, shortest: int = 8) -> Iterator[bytes]:
    """The items of a list in which each states its own length."""
    at = 0
    while at < len(data):
        length = int.from_bytes(data[at + length_at : at + length_at + 2])
        if length < shortest or at + length > len(data):
            raise Malformed
        yield data[at : at + length]
        at += length


def unpack(layout: struct.Struct, data: bytes) -> tuple[Any, ...]:
    if len(data) < layout.size:
        raise Malformed
    return layout.unpack_from(data)


def flow_stats(body: bytes) -> list[FlowStats]:
    return [
        FlowStats._make((*unpack(FLOW_STATS, item), item[FLOW_STATS.size :]))
        for item in chain(body, length_at=0)
    ]


def meter_stats(body: bytes) -> Iterator[tuple[int, int, int]]:
    """Each meter's id, the packets offered to it, and those that it dropped."""
    for item in chain(body, length_at=4):
        if len(item) >= METER_STATS.size:
            yield METER_STATS.unpack_from(item)


def port_stats(body: bytes) -> Iterator[tuple[int, int, int]]:
    """Each port's number, and the packets that it has received and sent."""
    if len(body) % PORT_STATS.size:
        raise Malformed
    return PORT_STATS.iter_unpack(body)


def meter_rates(body: bytes) -> dict[int, int]:
    items = chain(body, length_at=0)
    return dict(unpack(METER_CONFIG, item.ljust(METER_CONFIG.size, b"\0")) for item in items)


def port_descriptions(body: bytes) -> list[PortDescription]:
    if len(body) % PORT.size:
        raise Malformed
    return [
        PortDescription(
            number,
            name.partition(b"\0")[0].decode(errors="replace"),
            not (config & ofp.OFPPC_PORT_DOWN or state & ofp.OFPPS_LINK_DOWN),
            int.from_bytes(mac),
        )
        for number, mac, name, config, state in PORT.iter_unpack(body)
    ]
