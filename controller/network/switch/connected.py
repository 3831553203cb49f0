"""A surveyed switch, kept in step with the topology."""

from collections.abc import Iterator

from controller.network.context import Context
from controller.network.openflow import messages, nicira
from controller.network.openflow.channel import Channel
from controller.network.openflow.messages import ALL_BITS, PROTOCOL, Entry, ofp, parser, unpack
from controller.network.switch.cookies import KIND_MASK, Kind, kind_of
from controller.network.switch.enforcement import Enforcement
from controller.network.switch.inventory import Inventory
from controller.network.switch.meters import Meters
from controller.network.switch.pipeline import COPY_REST, FIXED, Forwarding
from controller.network.switch.survey import Features
from controller.network.switch.tables import Tables
from controller.network.switch.tap import Tap
from controller.network.topology import Port, State
from controller.rules import Ingress

CONTROL_RATE = 1000  # ARP, ND and LLDP copies a second, and at once
RETRY_EVERY = 10  # ticks


class Switch:
    def __init__(
        self,
        dpid: int,
        channel: Channel,
        features: Features,
        inventory: Inventory,
        rules: Enforcement,
        context: Context,
    ) -> None:
        self.dpid, self.channel, self.features = dpid, channel, features
        self.pipeline, self._others_entries = features.pipeline, inventory.others.in_first_table
        self.stale = self.wiped = False
        """Whether others have changed its entries, so that it needs a new survey; and ours too."""
        self.first_table_changed = False
        """Whether others who forward on it have changed the number of their entries there."""
        self.found = [entry for entry, _ in inventory.ours if kind_of(entry.cookie) != Kind.RULE]
        self.tables = Tables(dpid, channel, self.found)
        self.meters = Meters(dpid, channel, inventory)
        self.tap = Tap()
        self.next_hops: dict[int, int] | None = None  # that its routes follow, by destination
        self._rules, self._context = rules, context
        self._tap_meters: dict[int, int] = {}  # port by meter
        self._edges: set[int] = set()
        self._limited: dict[int, int] = {}  # packets dropped by meter
        self._ticks = 0
        for entry in self.found:
            if entry.meter:
                port = dict(entry.match).get("in_port")
                copies_ip = entry.priority == COPY_REST
                self.meters.adopt(("tap" if copies_ip else "control", port), entry.meter)
        if self.pipeline.forwarding is not Forwarding.OWN:
            self.tables.keep_routes(())

    def set_ports(self, ports: dict[int, Port], off_tree: set[int]) -> None:
        edges = {number for number, port in ports.items() if port.state is State.EDGE}
        self.meters.changed = False
        self._tap_meters = {}
        self.tables.set_frame(self._frame(ports, off_tree))
        for number in self._edges - edges:
            self.meters.release(("tap", number))
            self.meters.release(("control", number))
        self.tap.set_ports({number: number in edges for number in ports})
        if edges - self._edges:
            self._read_meters()  # where their counters start
        self._edges = edges

    def tick(self) -> None:
        self._ticks += 1
        if self.tap.tick() or self._rules.limits():
            self._read_meters()
        if self._ticks % RETRY_EVERY == 0:
            self.tables.retry_missing()
        if self.pipeline.in_front:
            self._count_entries()

    def configure(self, inventory: Inventory, was_ours: bool) -> None:
        """Have the ports of a datagram's first fragment matched, unless others' entries would be.

        A service connection gets no packet-in until it has asked for some bytes of each.
        """
        fragments = nicira.MATCH_FRAGMENTS
        if self.pipeline.forwarding is Forwarding.EXISTING:
            fragments = ofp.OFPC_FRAG_NORMAL if was_ours else inventory.fragments
        miss_bytes = inventory.miss_bytes or ofp.OFPCML_NO_BUFFER
        self.channel.send(parser.OFPSetConfig(PROTOCOL, fragments, miss_bytes))

    def _count_entries(self) -> None:
        """Notice when others delete or rewrite entries of ours, or add their own to table 0."""
        expected = self.tables.held(Kind.FIXED)

        def ours_counted(body: bytes) -> None:
            (count,) = unpack(messages.AGGREGATE, body)
            self.wiped |= count < min(expected, self.tables.held(Kind.FIXED))

        def all_counted(body: bytes) -> None:
            (count,) = unpack(messages.AGGREGATE, body)
            if self.pipeline.forwarding is Forwarding.NORMAL:
                self.stale |= count != self._others_entries + 2
            elif count != self._others_entries + 1:
                self._others_entries, self.first_table_changed = count - 1, True

        def first_listed(body: bytes) -> None:
            self.wiped |= not all(self.tables.wants(s.entry()) for s in messages.flow_stats(body))

        self.channel.send(messages.count_request(cookie=FIXED, mask=KIND_MASK), ours_counted)
        if expected:
            self.channel.send(messages.count_request(table=0), all_counted)
            self.channel.send(messages.flow_stats_request(FIXED, ALL_BITS, table=0), first_listed)

    def _frame(self, ports: dict[int, Port], off_tree: set[int]) -> Iterator[Entry]:
        pipeline, settings = self.pipeline, self._context.settings
        for number, port in ports.items():
            if port.state is State.EDGE:
                meter = 0
                if pipeline.pipelined:
                    rate, burst = settings.tap_rate, settings.tap_burst
                    meter = self.meters.provide(("tap", number), rate, burst)
                    self._tap_meters[meter] = number
                yield from pipeline.edge_port(number, meter, self._control_meter(number))
                continue
            if port.state in (State.LINK, State.SILENT):
                yield pipeline.link_port(number)
            if number in off_tree:
                yield pipeline.off_tree(number)
            elif port.state is not State.LINK and pipeline.forwarding is not Forwarding.EXISTING:
                yield pipeline.held_port(number)
        floods = tuple(sorted(number for number, port in ports.items() if port.floods))
        yield from pipeline.common(self._control_meter(None), floods)
        yield from pipeline.spares()

    def _control_meter(self, port: int | None) -> int:
        return self.meters.provide(("control", port), CONTROL_RATE, CONTROL_RATE)

    def _read_meters(self) -> None:
        if self.features.meters:
            self.channel.send(parser.OFPMeterStatsRequest(PROTOCOL), self._metered)

    def _metered(self, body: bytes) -> None:
        limits, totals = self._rules.limits(), self._context.totals
        limited = {}
        for meter, offered, dropped in messages.meter_stats(body):
            if meter and (port := self._tap_meters.get(meter)):
                lost, share = self.tap.settle(port, offered, dropped)
                totals["copies_lost"] += lost
                self._context.listener.missed(Ingress(self.dpid, port), share)
            elif placement := limits.get(meter):
                limited[meter] = dropped
                before = self._limited.get(meter, 0)
                new = dropped - before if dropped >= before else dropped
                placement.stopped += new
                totals["packets_stopped"] += new
        self._limited = limited
