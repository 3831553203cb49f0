"""A connected switch: first surveyed, then kept in step with the topology."""

from collections.abc import Iterator

from controller.network.context import Context
from controller.network.openflow import messages
from controller.network.openflow.channel import Channel
from controller.network.openflow.messages import PROTOCOL, Entry, parser
from controller.network.switch.cookies import Kind, kind_of
from controller.network.switch.enforcement import Enforcement
from controller.network.switch.meters import Meters
from controller.network.switch.pipeline import COPY_REST, TAP, Pipeline
from controller.network.switch.survey import Survey
from controller.network.switch.tables import Tables
from controller.network.switch.tap import Tap
from controller.network.topology import Port, State
from controller.rules import Ingress

CONTROL_RATE = 1000  # ARP, ND and LLDP copies a second, and at once
RETRY_EVERY = 10  # ticks


class Switch:
    def __init__(
        self, dpid: int, channel: Channel, survey: Survey, rules: Enforcement, context: Context
    ) -> None:
        self.dpid, self.channel, self.features = dpid, channel, survey.features
        self.pipeline = Pipeline(self.features.pipelined)
        self.found = [entry for entry, _ in survey.ours if kind_of(entry.cookie) != Kind.RULE]
        self.tables = Tables(dpid, channel, self.found)
        self.meters = Meters(dpid, channel, survey)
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
                copies_ip = (entry.table, entry.priority) == (TAP, COPY_REST)
                self.meters.adopt(("tap" if copies_ip else "control", port), entry.meter)

    def set_ports(self, ports: dict[int, Port]) -> None:
        edges = {number for number, port in ports.items() if port.state is State.EDGE}
        self.meters.changed = False
        self._tap_meters = {}
        self.tables.set_frame(self._frame(ports))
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

    def _frame(self, ports: dict[int, Port]) -> Iterator[Entry]:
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
            if port.state is not State.LINK:
                yield pipeline.held_port(number)
            elif not port.on_tree:
                yield pipeline.off_tree(number)
        yield from pipeline.common(self._control_meter(None))
        yield pipeline.flood(tuple(sorted(n for n, port in ports.items() if port.floods)))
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
