"""All the switches together. Call `flush` after any other method, and send what it returns."""

import logging
from dataclasses import dataclass
from functools import partial

from controller.network import probes
from controller.network.context import Context, Listener
from controller.network.hosts import Hosts
from controller.network.openflow import messages
from controller.network.openflow.channel import HEADER, Channel
from controller.network.openflow.framing import NOTHING, Diverted, Read
from controller.network.openflow.messages import Malformed, ofp
from controller.network.openflow.roles import Role
from controller.network.routing import Router
from controller.network.settings import NetworkSettings
from controller.network.switch import cookies
from controller.network.switch.connected import Switch
from controller.network.switch.cookies import Kind, kind_of
from controller.network.switch.enforcement import Enforcement, Placement, Site
from controller.network.switch.survey import Survey
from controller.network.switch.tap import Tap
from controller.network.topology import PATIENCE, State, Topology
from controller.rules import Change, Ingress, Install
from detector.packets import Packets, parse_mac

log = logging.getLogger(__name__)
PORT_STATES: dict[int, State] = {Kind.EDGE: State.EDGE, Kind.LINK: State.LINK}
NO_PORTS = Tap().ports


@dataclass(slots=True)
class Connection:
    address: str
    channel: Channel
    role: Role
    survey: Survey | None = None  # under way


class Network:
    def __init__(self, settings: NetworkSettings, listener: Listener) -> None:
        self.context = Context(settings, listener)
        self.topology = Topology(self.context)
        self.hosts = Hosts(self.topology, self.context)
        self.connections: dict[int, Connection] = {}
        self.switches: dict[int, Switch] = {}  # those surveyed, and ours to command
        self._router = Router(self.topology, self.hosts, self.switches)
        self._rules: dict[int, Enforcement] = {}
        self._away: dict[int, int] = {}  # for how many ticks
        self._unsent: set[int] = set()

    @property
    def due_at(self) -> float:
        """When `flush` next has something to do, if nothing else happens."""
        if self._router.busy:
            return self.context.now
        return min(self.topology.held.values(), default=float("inf"))

    def placements(self) -> dict[int, Placement]:
        """Every rule by its id, with its state in the switch and its counters."""
        return {key: p for rules in self._rules.values() for key, p in rules.placements.items()}

    def connect(self, dpid: int, address: str, now: float) -> bool:
        """False if the switch is not permitted."""
        self.context.now, settings = now, self.context.settings
        if settings.datapaths and dpid not in settings.datapaths:
            log.warning("Switch %x at %s is refused: its id is not in `datapaths`", dpid, address)
            return False
        self._let_go(dpid)
        channel = Channel()
        self.connections[dpid] = Connection(address, channel, Role(channel, settings.standby))
        if settings.standby:
            log.info("Standing by for switch %x", dpid)
        self._advance(dpid)
        return True

    def disconnect(self, dpid: int) -> None:
        log.warning("Switch %x disconnected", dpid)
        del self.connections[dpid]
        self._let_go(dpid)

    def receive(self, dpid: int, read: Read, now: float) -> Packets:
        """Take one read from a switch. Returns what its taps copied and its rules diverted."""
        self.context.now, connection = now, self.connections[dpid]
        tapped, packets = NOTHING, read.packets
        if len(packets) and connection.role.commands:
            self.context.totals["packet_ins"] += len(packets) - len(read.diverted)
            self.context.totals["packets_diverted"] += len(read.diverted)
            switch = self.switches.get(dpid)
            tapped = self.hosts.observe(packets, dpid, switch.tap.ports if switch else NO_PORTS)
        for message in read.messages:
            try:
                self._handle(dpid, connection, message)
            except Malformed:
                self.context.totals["malformed_messages"] += 1
            self._advance(dpid)
        return tapped

    def pass_on(self, dpid: int, diverted: Diverted) -> None:
        """Send a diverted frame on its way, as the forward table would have."""
        if diverted.frame and (switch := self.switches.get(dpid)):
            ports = self._router.ports_to(dpid, diverted.frame)
            switch.channel.send(messages.packet_out(ports, diverted.frame, diverted.port))
            self._rules[dpid].passed_on(diverted.rule_id)
            self._unsent.add(dpid)

    def apply(self, changes: list[Change], now: float) -> None:
        self.context.now = now
        for change in changes:
            dpid = change.rule.scope.ingress.dpid
            rules = self._rules_of(dpid)
            (rules.install if isinstance(change, Install) else rules.remove)(change.rule)
            self._unsent.add(dpid)

    def tick(self, now: float) -> None:
        """Once a second. Patience is counted in ticks, so a stall here blames no link or host."""
        self.context.now = now
        for dpid, connection in self.connections.items():
            connection.role.tick()
            if connection.survey:
                connection.survey.tick()
            self._advance(dpid)
        self.topology.tick()
        self.hosts.tick()
        for switch in self.switches.values():
            switch.tick()
        for rules in self._rules.values():
            rules.tick()
        for dpid in list(self._away):
            self._away[dpid] += 1
            if self._away[dpid] > PATIENCE:
                del self._away[dpid]
                self.topology.leave(dpid)
        for dpid in self._rules.keys() - self.switches.keys():
            if self._rules[dpid].empty:
                del self._rules[dpid]

    def flush(self, now: float) -> dict[int, bytes]:
        """What to send to each switch."""
        self.context.now, topology, hosts = now, self.topology, self.hosts
        if topology.held:
            topology.open_due()
        if topology.changed:
            hosts.vacate(topology.vacated)
            topology.vacated.clear()
            replanned = topology.plan()
            for dpid in topology.changed & self.switches.keys():
                self.switches[dpid].set_ports(topology.ports[dpid])
                self._unsent.add(dpid)
            topology.changed.clear()
            if replanned:
                self._router.follow_paths()
        if self._router.busy:
            self._router.work()
            self._unsent.update(self.switches)
        if topology.to_probe or hosts.to_probe:
            self._probe()
        if not self._unsent:
            return {}
        channels = {d: self.connections[d].channel for d in self._unsent & self.connections.keys()}
        self._unsent.clear()
        return {dpid: channel.drain() for dpid, channel in channels.items() if channel.outbox}

    def _handle(self, dpid: int, connection: Connection, message: bytes) -> None:
        version, kind, _ = HEADER.unpack_from(message)
        body = message[HEADER.size :]
        if version != ofp.OFP_VERSION:
            raise Malformed
        if kind == ofp.OFPT_PORT_STATUS:
            for port in messages.port_descriptions(body[8:]):
                if connection.survey:
                    connection.survey.port_changed(port, removed=body[0] == ofp.OFPPR_DELETE)
                elif dpid in self.switches and body[0] == ofp.OFPPR_DELETE:
                    self.topology.remove(Ingress(dpid, port.number))
                elif dpid in self.switches:
                    self.topology.describe(dpid, port)
        elif kind == ofp.OFPT_FLOW_REMOVED:
            if dpid in self.switches and cookies.is_ours(int.from_bytes(body[:8])):
                log.warning("Our entries vanished from switch %x and are put back", dpid)
                self._let_go(dpid)
        else:
            connection.channel.receive(message)

    def _advance(self, dpid: int) -> None:
        connection, switch = self.connections[dpid], self.switches.get(dpid)
        self._unsent.add(dpid)
        if not connection.role.commands:
            connection.survey = None
            if switch:
                log.warning("Another controller took over switch %x: standing by", dpid)
                self._let_go(dpid)
                self._rules[dpid].forget(self.context.listener.handed_over(dpid, self.context.now))
        elif switch:
            if switch.meters.changed:
                self.topology.changed.add(dpid)
        elif connection.survey is None:
            connection.survey = Survey(connection.channel)
        elif connection.survey.done:
            self._take(dpid, connection, connection.survey)
            connection.survey = None

    def _take(self, dpid: int, connection: Connection, survey: Survey) -> None:
        log.info("Switch %x connected from %s", dpid, connection.address)
        for shortcoming in survey.features.shortcomings():
            log.warning("Switch %x lacks %s", dpid, shortcoming)
        rules, channel = self._rules_of(dpid), connection.channel
        switch = self.switches[dpid] = Switch(dpid, channel, survey, rules, self.context)
        self._away.pop(dpid, None)
        self._read_back(switch, survey)
        self.context.listener.surveyed(dpid, switch.features.abilities)
        ports_for = partial(self._router.ports_for, dpid)
        site = Site(channel, switch.features, switch.meters, switch.tables, ports_for)
        rules.attach(site, [pair for pair in survey.ours if kind_of(pair[0].cookie) == Kind.RULE])
        switch.meters.delete_orphans()

    def _read_back(self, switch: Switch, survey: Survey) -> None:
        """Take ports and hosts from the switch's entries, so that a restart interrupts nothing."""
        states, floods, routes = {}, set[int](), []
        for entry in switch.found:
            fields, kind = dict(entry.match), kind_of(entry.cookie)
            if kind in PORT_STATES and "in_port" in fields:
                states[fields["in_port"]] = PORT_STATES[kind]
            elif kind == Kind.ROUTE and entry.outputs and "eth_dst" in fields:
                routes.append((fields, entry))
            elif not fields:
                floods.update(entry.outputs)
        self.topology.join(switch.dpid, list(survey.ports.values()), states, floods)
        for fields, entry in routes:
            mac, vlan = parse_mac(fields["eth_dst"]), fields.get("vlan_vid", 0) & 0xFFF
            ingress = Ingress(switch.dpid, entry.outputs[0])
            self.hosts.adopt(mac, vlan, ingress, cookies.value_of(entry.cookie))

    def _let_go(self, dpid: int) -> None:
        """Its links and hosts are kept for a while, since it goes on forwarding without us."""
        if self.switches.pop(dpid, None):
            self._rules[dpid].detach()
            self._away[dpid] = 0

    def _rules_of(self, dpid: int) -> Enforcement:
        if dpid not in self._rules:
            self._rules[dpid] = Enforcement(dpid, self.context)
        return self._rules[dpid]

    def _probe(self) -> None:
        topology = self.topology
        for ingress in topology.to_probe:
            switch, port = self.switches.get(ingress.dpid), topology.port(ingress)
            if switch and port and port.token:
                probe = messages.packet_out((ingress.port,), probes.link_probe(ingress, port.token))
                if port.state is State.HELD:
                    switch.channel.barrier()  # the hold is in force before the token is out
                switch.channel.send(probe)
                if port.state is State.HELD:
                    switch.channel.barrier(partial(topology.probe_left, ingress, port.token))
                self._unsent.add(ingress.dpid)
        for mac, vlan, ingress, address, _ in self.hosts.to_probe:
            if switch := self.switches.get(ingress.dpid):
                frame = probes.host_probe(mac, vlan, address)
                switch.channel.send(messages.packet_out((ingress.port,), frame))
                self._unsent.add(ingress.dpid)
        topology.to_probe.clear()
        self.hosts.to_probe.clear()
