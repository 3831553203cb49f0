"""The simulated switch against an independent one: real Open vSwitch."""

import time
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from controller.respond.scopes import SYNS, later_fragments
from controller.rules import Allow, Divert, Drop, Ingress, Install, Rule, Scope
from controller.simulation.switch import DIVERTED, SimulatedSwitch
from detector import packets as p
from detector.capture.decode import decode
from detector.capture.frames import build_frames
from scenarios.traffic.frames import transmit
from scenarios.traffic.monitor import LEFT, Monitor
from tests.controller.live.test_rules import converse
from topologies.addresses import mac
from topologies.lab.isolation import isolated
from topologies.lab.network import Lab
from topologies.lab.openvswitch import ofctl, run
from topologies.networks import Star

PORT, COUNT, ROUNDS = Ingress(1, 1), 1500, 8
HOSTS = {4: ip_address("10.0.0.8"), 6: ip_address("fd00::8")}
STAMP = 0x02AA << 32
"""Each frame's destination MAC is this and its number."""


def traffic(rng):
    rows = p.blank(COUNT)
    choices = {
        "ethertype": [p.IPV4, p.IPV4, p.IPV6, p.IPV6, p.ARP, 0x88B5],
        "protocol": [p.TCP, p.TCP, p.UDP, p.UDP, p.ICMP, 47],
        "fragment": [p.WHOLE, p.WHOLE, p.FIRST_FRAGMENT, p.LATER_FRAGMENT],
        "vlan": [0, 0, 10],
        "src_mac": [mac(1), mac(9)],
        "sport": [53, 4000],
        "dport": [0, 80, 80],
        "flags": [p.SYN, p.SYN | p.ACK, p.ACK, 8, 0, 1],
    }
    for field, values in choices.items():
        rows[field] = rng.choice(values, COUNT)
    is_v6 = rows["ethertype"] == p.IPV6
    rows["protocol"][is_v6 & (rows["protocol"] == p.ICMP)] = p.ICMPV6
    for end in ("src", "dst"):
        halves = np.array([p.to_halves(HOSTS[6 if v6 else 4]) for v6 in is_v6], np.uint64)
        rows[f"{end}_hi"], rows[f"{end}_lo"] = (
            halves[:, 0],
            halves[:, 1] + rng.integers(3, size=COUNT, dtype="u8"),
        )
    rows["size"], rows["dst_mac"] = 128, STAMP + np.arange(COUNT)
    return build_frames(rows)


def some_scope(rng):
    def maybe(*values):
        return (None, *values)[rng.integers(len(values) + 1)]

    host = HOSTS[version := rng.choice([4, 6])]
    near = ip_network((host, host.max_prefixlen - 1))
    src, dst, src_mac = maybe(host, near), (host + 1, near)[rng.integers(2)], maybe(None, mac(9))
    if version == 4 and rng.random() < 0.2:
        return Scope(PORT, src, src_mac=src_mac, ethertype=p.ARP, arp_operation=maybe(1, 2))
    details = {
        None: {},
        p.TCP: {"dport": maybe(80), "tcp_flags": maybe(SYNS)},
        p.UDP: {"sport": maybe(53), "dport": maybe(80)},
        p.ICMP if version == 4 else p.ICMPV6: {"icmp_type": maybe(8, 0)},
    }
    protocol = list(details)[rng.integers(4)]
    scope = Scope(PORT, src, dst, src_mac, protocol, **details[protocol])
    return (later_fragments(scope) if rng.random() < 0.3 else None) or scope


@pytest.mark.lab
@isolated
def test_both_switches_pass_the_same_packets_under_the_same_rules():
    rng = np.random.default_rng(0)
    batch = traffic(rng)
    packets = decode(batch.buffer, batch.starts, batch.lengths, batch.wire_lengths)
    packets["dpid"], packets["port"], stopped = *PORT, np.zeros(COUNT, bool)
    with Lab(Star("a", "b"), warm_up=False) as lab:
        for _ in range(ROUNDS):
            actions = [(Drop(), Divert(), Allow())[rng.integers(3)] for _ in range(12)]
            rules = [
                Rule(number, some_scope(rng), action, 10 * number, time.time() + 60)
                for number, action in enumerate(actions, 1)
            ]
            ofctl("del-flows", "s1")
            assert not converse(lab.folder, list(map(Install, rules))).failures
            ofctl("add-flow", "s1", "table=201,priority=900,in_port=1,actions=output:2")
            run("ovs-appctl", "revalidator/purge")
            monitor = Monitor(lab)
            lab["a"].call(
                transmit, lab["a"], zip(np.arange(COUNT) / 5000, batch, strict=True)
            ).result()
            time.sleep(0.2)
            seen = monitor.stop()
            arrived = np.isin(packets["dst_mac"], seen["dst_mac"][seen["tag"] == LEFT])

            simulated = SimulatedSwitch()
            for rule in rules:
                simulated.apply(Install(rule), 0)
            passed = simulated.forward(packets).fates < DIVERTED
            assert (passed == arrived).all(), (packets[passed != arrived][:3], rules)
            stopped |= ~passed
    kinds = set(packets[stopped][["ethertype", "fragment", "vlan"]].tolist())
    assert {(kind, piece, 10) for kind in (p.IPV4, p.IPV6) for piece in range(3)} <= kinds
