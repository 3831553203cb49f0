"""Sends the probes, announcements and requests that the topology and the hosts have asked for."""

import math
from functools import partial

from controller.network import probes
from controller.network.context import Context
from controller.network.hosts import Hosts
from controller.network.openflow import messages
from controller.network.openflow.messages import PROTOCOL, Message, ofp, parser
from controller.network.switch.connected import Switch
from controller.network.switch.pipeline import TO_NORMAL, Forwarding
from controller.network.topology import State, Topology

ANNOUNCED_AT_ONCE, ANNOUNCE_GAP_S = 64, 0.02
ROUNDS_S = (0.1, 1.0)
"""After the tree has changed: when every switch has opened its ports, and when Open vSwitch has
finished learning, from its cached flows' counters, where hosts were before."""


class Prober:
    def __init__(
        self, topology: Topology, hosts: Hosts, switches: dict[int, Switch], context: Context
    ) -> None:
        self.due_at = math.inf
        self._topology, self._hosts, self._switches = topology, hosts, switches
        self._context = context
        self._rounds: list[float] = []  # when to announce every host
        self._paced = False  # a round is under way
        self._used: set[int] = set()

    def send(self) -> set[int]:
        """Send what is due, and return the switches that it goes to."""
        topology, hosts, self._used = self._topology, self._hosts, set()
        if topology.to_probe:
            self._probe_ports()
        if topology.paths.bonds.to_send:
            for dpid, message in topology.paths.bonds.take_messages():
                self._send(dpid, message)
        while topology.audited:
            if switch := self._switches.get(dpid := topology.audited.pop()):
                read = partial(topology.audit.read, dpid, self._context.now)
                switch.channel.send(parser.OFPPortStatsRequest(PROTOCOL, 0, ofp.OFPP_ANY), read)
                self._used.add(dpid)
        for mac, vlan, ingress, address, _ in hosts.to_probe:
            frame = probes.host_probe(mac, vlan, address)
            self._send(ingress.dpid, messages.packet_out((ingress.port,), frame))
        hosts.to_probe.clear()
        if topology.tree_grew:
            topology.tree_grew, self._rounds = False, [self._context.now + s for s in ROUNDS_S]
            self.due_at = self._rounds[0]
        if self._context.now >= self.due_at or (hosts.to_announce and not self._paced):
            self._announce()
        return self._used

    def _probe_ports(self) -> None:
        topology = self._topology
        for ingress in topology.to_probe:
            switch, port = self._switches.get(ingress.dpid), topology.port(ingress)
            if switch and port and port.token:
                probe = messages.packet_out((ingress.port,), probes.link_probe(ingress, port.token))
                if port.state is State.HELD:
                    switch.channel.barrier()  # the hold is in force before the token is out
                self._send(ingress.dpid, probe)
                if port.state is State.HELD:
                    switch.channel.barrier(partial(topology.probe_left, ingress, port.token))
        topology.to_probe.clear()

    def _announce(self) -> None:
        """Show `NORMAL` where hosts are. OpenFlow cannot make it forget where they were."""
        hosts, now = self._hosts, self._context.now
        if self._rounds and now >= self._rounds[0] and not self._paced:
            hosts.to_announce, self._rounds = hosts.all(), self._rounds[1:]
        for host in hosts.to_announce[-ANNOUNCED_AT_ONCE:]:
            known = hosts.get(host.vlan << 48 | host.mac)
            dpid, port = host.ingress
            is_normal = self._topology.forwarding.get(dpid) is Forwarding.NORMAL
            if is_normal and known and known.ingress == host.ingress:
                frame = probes.announcement(host.mac, host.vlan)
                self._send(dpid, messages.packet_out(TO_NORMAL, frame, port))
        del hosts.to_announce[-ANNOUNCED_AT_ONCE:]
        self._paced = bool(hosts.to_announce)
        self.due_at = now + ANNOUNCE_GAP_S if self._paced else min(self._rounds, default=math.inf)

    def _send(self, dpid: int, message: Message) -> None:
        if switch := self._switches.get(dpid):
            switch.channel.send(message)
            self._used.add(dpid)
