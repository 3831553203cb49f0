"""The network's core wired to mock switches, on a clock of its own."""

from ipaddress import IPv4Address

import dpkt

from controller.network.core import Network
from controller.network.openflow.framing import Framer
from controller.network.settings import NetworkSettings
from controller.rules import Install, Rule
from tests.controller.network.mock_switch import LLDP

EVERYONE = (1 << 48) - 1


def mac(host):
    return 0x02 << 40 | host


def ip(host):
    return IPv4Address("10.0.0.0") + host


def frame(source, target, flags=dpkt.tcp.TH_ACK, vlan=0, src=None, sport=40000, **numbers):
    """A TCP packet between two hosts, given by number. Target None is a broadcast."""
    tcp = dpkt.tcp.TCP(sport=sport, **{"dport": 80} | numbers, flags=flags)
    packet = dpkt.ip.IP(src=(src or ip(source)).packed, dst=ip(target or 0).packed, p=6, data=tcp)
    to = mac(target) if target else EVERYONE
    tag = b"\x81\0" + vlan.to_bytes(2) if vlan else b""
    return to.to_bytes(6) + mac(source).to_bytes(6) + tag + b"\x08\0" + bytes(packet)


class Recorder:
    """Stands where the defence does."""

    def __init__(self):
        self.counts, self.shares, self.macs, self.failures, self.adopted = {}, {}, {}, {}, []

    def counted(self, rule_id, packets, octets, now):
        self.counts[rule_id] = packets

    def missed(self, ingress, share):
        self.shares[ingress] = share

    def stations(self, ingress, macs):
        self.macs[ingress] = macs

    def adopt(self, rule, now):
        self.adopted.append(rule)

    def handed_over(self, dpid, now):
        return {rule.id for rule in self.adopted}

    def surveyed(self, dpid, abilities):
        self.abilities = abilities

    def installed(self, rule_id):
        self.failures.pop(rule_id, None)

    def failed(self, rule_id, why, now):
        self.failures[rule_id] = why


class Rig:
    def __init__(self, *switches, links=(), **settings):
        self.switches = {switch.dpid: switch for switch in switches}
        self.wires = {a: b for pair in links for a, b in (pair, pair[::-1])}
        self.now = 1000.0
        self.delivered = []  # (switch and port, frame) that left for a host
        self.diverted = []
        self.restart(**settings)
        self.wait(1)

    def restart(self, only=None, **settings):
        self.defence = Recorder()
        self.network = Network(NetworkSettings(**settings), self.defence)
        self.tapped = 0
        for dpid in only or self.switches:
            self.connect(dpid)

    def connect(self, dpid):
        self.switches[dpid].advance(self.now)
        self.switches[dpid].to_controller.clear()
        self.network.connect(dpid, "mock", self.now)
        self.settle()

    def turn(self):
        """One exchange between the controller and the switches. False if all is quiet."""
        outgoing = self.network.flush(self.now)
        for dpid, data in outgoing.items():
            self.switches[dpid].receive(data)
        moved = [self._drain(switch) for switch in self.switches.values()]
        return any(moved) or bool(outgoing) or self.network.due_at <= self.now

    def settle(self):
        assert not all(self.turn() for _ in range(200)), "a packet or message goes round for ever"

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            for switch in self.switches.values():
                switch.advance(self.now)
            self.network.tick(self.now)
            self.settle()

    def pause(self, seconds):
        """Let less than a tick go by."""
        self.now += seconds
        self.settle()

    def send(self, at, data):
        """The edge ports that a frame comes out of."""
        before = len(self.delivered)
        self.switches[at[0]].forward(at[1], data)
        self.settle()
        return sorted(port for port, out in self.delivered[before:] if out == data)

    def introduce(self, places, vlan=0):
        """Each host, by its number, speaks twice from its place."""
        for _ in range(2):
            for host, at in places.items():
                self.send(at, frame(host, None, vlan=vlan))
            self.wait(1)

    def install(self, rule_id, scope, action, priority=100, seconds=30, label="ddos"):
        rule = Rule(rule_id, scope, action, priority, self.now + seconds, label, "a test")
        self.change(Install(rule))
        return rule

    def change(self, change):
        self.network.apply([change], self.now)
        self.settle()

    def token_at(self, port):
        """The latest link probe that the host on this port received."""
        probes = [
            out for at, out in self.delivered if at == port and out[12:14] == LLDP.to_bytes(2)
        ]
        return probes[-1]

    def arrive(self, dpid, packets, diverted):
        self.tapped += len(packets) - len(diverted)
        self.diverted += diverted

    def _drain(self, switch):
        sent, switch.sent = switch.sent, []
        for port, data in sent:
            if (switch.dpid, port) not in self.wires:
                self.delivered.append(((switch.dpid, port), data))
            elif far := self.wires[switch.dpid, port]:
                self.switches[far[0]].forward(far[1], data)
        data, switch.to_controller = bytes(switch.to_controller), bytearray()
        if data and switch.dpid in self.network.connections:
            read = Framer().feed(data)
            self.arrive(
                switch.dpid, self.network.receive(switch.dpid, read, self.now), read.diverted
            )
        return bool(sent or data)
