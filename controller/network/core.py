"""All the switches together. Call `flush` after any other method, and send what it returns."""

import logging
from functools import partial

from controller.network.attachment import Attachment
from controller.network.context import Context, Listener
from controller.network.hosts import Hosts
from controller.network.openflow import messages
from controller.network.openflow.channel import HEADER
from controller.network.openflow.framing import NOTHING, Diverted, Read
from controller.network.openflow.messages import Malformed, ofp
from controller.network.prober import Prober
from controller.network.routing import Router
from controller.network.settings import NetworkSettings
from controller.network.switch import cookies
from controller.network.switch.connected import Switch
from controller.network.switch.cookies import Kind, kind_of
from controller.network.switch.enforcement import Enforcement, Placement, Site
from controller.network.switch.inventory import Inventory
from controller.network.switch.pipeline import HOLD, OFF_TREE, Forwarding
from controller.network.switch.survey import Features
from controller.network.switch.tap import Tap
from controller.network.topology import PATIENCE, State, Topology
from controller.rules import Change, Ingress, Install
from detector.packets import Packets, parse_mac

log = logging.getLogger(__name__)
PORT_STATES: dict[int, State] = {Kind.EDGE: State.EDGE, Kind.LINK: State.LINK}
NO_PORTS = Tap().ports


class Network:
    def __init__(self, settings: NetworkSettings, listener: Listener) -> None:
        self.context = Context(settings, listener)
        self.topology = Topology(self.context)
        self.hosts = Hosts(self.topology, self.context)
        self.connections: dict[int, Attachment] = {}
        self.switches: dict[int, Switch] = {}  # those surveyed, and ours to command
        self._router = Router(self.topology, self.hosts, self.switches)
        self._prober = Prober(self.topology, self.hosts, self.switches, self.context)
        self._surveyed: set[int] = set()  # the switches whose surveys are under way
        self._rules: dict[int, Enforcement] = {}
        self._away: dict[int, int] = {}  # for how many ticks
        self._unsent: set[int] = set()

    @property
    def due_at(self) -> float:
        """When `flush` next has something to do, if nothing else happens."""
        if self._router.busy:
            return self.context.now
        surveys = (self.connections[dpid].due_at for dpid in self._surveyed)
        return min(
            self.hosts.moves.due_at, self._prober.due_at, *self.topology.held.values(), *surveys
        )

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
        self.connections[dpid] = Attachment(dpid, address, self.context)
        if settings.standby:
            log.info("Standing by for switch %x", dpid)
        self._advance(dpid)
        return True

    def disconnect(self, dpid: int) -> None:
        log.warning("Switch %x disconnected", dpid)
        del self.connections[dpid]
        self._surveyed.discard(dpid)
        self._let_go(dpid)

    def reconfigure(self, settings: NetworkSettings) -> None:
        """Take new settings. If they change who is to forward, every switch is surveyed again."""
        before, self.context.settings = self.context.settings, settings
        self.topology.changed.update(self.switches)
        for dpid, connection in self.connections.items():
            if settings.forwarding != before.forwarding:
                connection.survey = None
                self._let_go(dpid)
                self._advance(dpid)

    def receive(self, dpid: int, read: Read, now: float) -> Packets:
        """Take one read from a switch. Returns what its taps copied and its rules diverted."""
        self.context.now, connection = now, self.connections[dpid]
        tapped, packets = NOTHING, read.packets
        if (beacons := packets["port"] == ofp.OFPP_CONTROLLER).any():
            for beacon in packets["src_mac"][beacons].tolist():
                connection.election.hear(beacon)
            packets = packets.compress(~beacons)
            self._advance(dpid)
        if len(packets) and connection.is_guarding:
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
            ports = switch.pipeline.onward or self._router.ports_to(dpid, diverted.frame)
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
            connection.tick()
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
        for dpid in [each for each in self._surveyed if self.connections[each].due_at <= now]:
            self._advance(dpid)
        if hosts.moves.due_at <= now:
            hosts.settle_moves()
        if topology.held:
            topology.open_due()
        if topology.changed or topology.needs_plan:
            hosts.vacate(topology.vacated)
            topology.vacated.clear()
            replanned = topology.plan()
            for dpid in topology.changed & self.switches.keys():
                self.switches[dpid].set_ports(topology.ports[dpid], topology.off_tree(dpid))
                self._unsent.add(dpid)
            topology.changed.clear()
            if replanned:
                self._router.follow_paths()
        if self._router.busy:
            self._router.work()
            self._unsent.update(self.switches)
        self._unsent |= self._prober.send()
        if not self._unsent:
            return {}
        channels = {d: self.connections[d].channel for d in self._unsent & self.connections.keys()}
        self._unsent.clear()
        return {dpid: channel.drain() for dpid, channel in channels.items() if channel.outbox}

    def _handle(self, dpid: int, connection: Attachment, message: bytes) -> None:
        version, kind, _ = HEADER.unpack_from(message)
        body = message[HEADER.size :]
        if version != ofp.OFP_VERSION:
            raise Malformed
        if kind == ofp.OFPT_PORT_STATUS:
            for port in messages.port_descriptions(body[8:]):
                if connection.survey:
                    connection.survey.inventory.port_changed(
                        port, removed=body[0] == ofp.OFPPR_DELETE
                    )
                elif dpid in self.switches and body[0] == ofp.OFPPR_DELETE:
                    self.topology.remove(Ingress(dpid, port.number))
                elif dpid in self.switches:
                    self.topology.describe(dpid, port)
        elif kind == ofp.OFPT_FLOW_REMOVED:
            if cookies.is_ours(int.from_bytes(body[:8])):
                connection.survey = None  # what it has read is out of date
                if switch := self.switches.get(dpid):
                    switch.wiped |= any(map(switch.tables.has_last_resort, body[11:12]))
        else:
            connection.channel.receive(message)

    def _advance(self, dpid: int) -> None:
        connection, switch = self.connections[dpid], self.switches.get(dpid)
        self._unsent.add(dpid)
        if not connection.election.commands:
            connection.stand_by()
            self._surveyed.discard(dpid)
            if switch:
                log.warning("Another controller took over switch %x: standing by", dpid)
                self._let_go(dpid)
                self._rules[dpid].forget(self.context.listener.handed_over(dpid, self.context.now))
        elif switch and not (switch.wiped or switch.stale or connection.clashes):
            if switch.meters.changed:
                self.topology.changed.add(dpid)
            if switch.first_table_changed:
                switch.first_table_changed = not connection.review()
        else:
            if switch and switch.wiped:
                log.warning("Our entries vanished from switch %x and are put back", dpid)
            self._let_go(dpid)
            self._surveyed.add(dpid)
            if found := connection.advance():
                self._surveyed.discard(dpid)
                self._take(dpid, connection, *found)

    def _take(
        self, dpid: int, connection: Attachment, features: Features, inventory: Inventory
    ) -> None:
        forwarding = features.pipeline.forwarding
        log.info(
            "Switch %x connected from %s; forwarding: %s", dpid, connection.address, forwarding
        )
        for shortcoming in features.shortcomings():
            log.warning("Switch %x lacks %s", dpid, shortcoming)
        rules, channel = self._rules_of(dpid), connection.channel
        switch = Switch(dpid, channel, features, inventory, rules, self.context)
        self.switches[dpid] = switch
        if inventory.is_open_vswitch:
            was_ours = connection.has_forwarded(Forwarding.NORMAL, Forwarding.OWN)
            switch.configure(inventory, was_ours or inventory.forwards_for_us)
        stayed = connection.features is not None and dpid in self.topology.ports
        self._away.pop(dpid, None)
        self._read_back(switch, inventory, stayed)
        connection.finish(features, inventory)
        self.context.listener.surveyed(dpid, features.abilities)
        ports_for = partial(self._router.ports_for, dpid)
        site = Site(channel, features, switch.meters, switch.tables, ports_for)
        found = [pair for pair in inventory.ours if kind_of(pair[0].cookie) == Kind.RULE]
        rules.attach(site, found)
        switch.meters.delete_orphans()

    def _read_back(self, switch: Switch, inventory: Inventory, stayed: bool) -> None:
        """Take ports and hosts from the switch's entries, so that a restart interrupts nothing."""
        states, shut, routes = {}, set[int](), []
        for entry in switch.found:
            fields, kind = dict(entry.match), kind_of(entry.cookie)
            if kind in PORT_STATES and "in_port" in fields:
                states[fields["in_port"]] = PORT_STATES[kind]
            elif kind == Kind.ROUTE and entry.outputs and "eth_dst" in fields:
                routes.append((fields, entry))
            elif entry.priority in (HOLD, OFF_TREE) and "in_port" in fields:
                shut.add(fields["in_port"])
        forwarding, ports = switch.pipeline.forwarding, list(inventory.ports.values())
        if forwarding is not Forwarding.EXISTING and not inventory.forwards_for_us:
            states = {}  # no tree of ours has kept them free of loops
        self.topology.join(switch.dpid, forwarding, ports, None if stayed else states, shut)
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
