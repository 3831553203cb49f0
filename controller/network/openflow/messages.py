"""Flow entries and meters as plain values, to and from the framework's messages.

Replies that hold lists are walked here: the framework's own parsers loop for ever on an item whose
length is zero, and build a dozen objects for an entry of which we want two counters.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from controller import framework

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
NX_MATCH_FRAGMENTS = 3
ALL_BITS = 2**64 - 1
FEATURES = struct.Struct("!12xB11x")
FLOW_MOD = struct.Struct("!BBH4xQQBBHHHIIIH2x")
FLOW_STATS = struct.Struct("!2xBxI4xHHH6xQQQ")
PACKET_OUT = struct.Struct("!BBH4xIIH6x")
OUTPUT = struct.Struct("!HHI8x")
METER_STATS = struct.Struct("!I12xQ16xQ")
METER_CONFIG = struct.Struct("!4xI4xI")
PORT = struct.Struct("!I12x16sII24x")


class Malformed(Exception):
    pass


class Entry(NamedTuple):
    """Its instructions run in the order of the last three fields. With none, it drops."""

    table: int
    priority: int
    match: Match
    cookie: int
    meter: int = 0
    outputs: tuple[int, ...] = ()
    goto: int = 0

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

    def entry(self) -> Entry:
        try:
            found = parser.OFPMatch.parser(self.rest, 0)
            fields = frozenset(found.items())
        except Exception as error:  # it raises whatever the bad field's conversion does
            raise Malformed from error
        meter, goto, outputs = 0, 0, []
        for instruction in chain(self.rest[(found.length + 7) // 8 * 8 :], length_at=2):
            kind = int.from_bytes(instruction[:2])
            if kind == ofp.OFPIT_METER:
                meter = int.from_bytes(instruction[4:8])
            elif kind == ofp.OFPIT_GOTO_TABLE:
                goto = instruction[4]
            elif kind == ofp.OFPIT_APPLY_ACTIONS:
                outputs = [
                    int.from_bytes(action[4:8])
                    for action in chain(instruction[8:], length_at=2)
                    if int.from_bytes(action[:2]) == ofp.OFPAT_OUTPUT
                ]
        return Entry(self.table, self.priority, fields, self.cookie, meter, tuple(outputs), goto)


class PortDescription(NamedTuple):
    number: int
    name: str
    up: bool


def match(**fields: Any) -> Match:
    return frozenset(fields.items())


def add(
    entry: Entry, lifetime_s: int = 0, idle_s: int = 0, copy_bytes: int = COPY_BYTES
) -> Message:
    # We never delete a table's last resort, so its removal tells us that the table was wiped.
    flags = 0 if entry.match else ofp.OFPFF_SEND_FLOW_REM
    instructions = _instruction_bytes(entry.meter, entry.outputs, entry.goto, copy_bytes)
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
def _instruction_bytes(meter: int, outputs: tuple[int, ...], goto: int, copy_bytes: int) -> bytes:
    data = bytearray()
    if meter:
        parser.OFPInstructionMeter(meter).serialize(data, len(data))
    if outputs:
        actions = [parser.OFPActionOutput(port, copy_bytes) for port in outputs]
        parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions).serialize(data, len(data))
    if goto:
        parser.OFPInstructionGotoTable(goto).serialize(data, len(data))
    return bytes(data)


def set_meter(meter: int, rate: int, burst: int, exists: bool) -> Message:
    command = ofp.OFPMC_MODIFY if exists else ofp.OFPMC_ADD
    flags = ofp.OFPMF_PKTPS | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    band = parser.OFPMeterBandDrop(rate, burst)
    return parser.OFPMeterMod(PROTOCOL, command, flags, meter, [band])


def delete_meter(meter: int) -> Message:
    return parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_DELETE, 0, meter)


def packet_out(
    ports: Sequence[int], frame: bytes, entered_at: int = ofp.OFPP_CONTROLLER
) -> Message:
    actions = b"".join(OUTPUT.pack(ofp.OFPAT_OUTPUT, OUTPUT.size, port) for port in ports)
    size = PACKET_OUT.size + len(actions) + len(frame)
    header = ofp.OFP_VERSION, ofp.OFPT_PACKET_OUT, size, ofp.OFP_NO_BUFFER
    return PACKET_OUT.pack(*header, entered_at, len(actions)) + actions + frame


def read_first_fragments() -> Message:
    """Have Open vSwitch match the ports of a datagram's first fragment, as other switches do."""
    return parser.OFPSetConfig(PROTOCOL, NX_MATCH_FRAGMENTS, 0)


def flow_stats_request(cookie: int = 0, mask: int = 0) -> Message:
    return parser.OFPFlowStatsRequest(PROTOCOL, cookie=cookie, cookie_mask=mask)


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
        )
        for number, name, config, state in PORT.iter_unpack(body)
    ]
