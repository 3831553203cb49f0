import socket
import time
from dataclasses import replace
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from controller.network.core import Network
from controller.network.openflow.framing import Framer
from controller.network.settings import NetworkSettings
from controller.rules import Allow, Count, Divert, Drop, Flags, Ingress, Install, Limit, Rule, Scope
from detector.packets import ACK, ARP, BROADCAST_MAC, ICMP, ICMPV6, IPV4, SYN, TCP, UDP
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from tests.controller.live.steps import READY, api, blocked, pings, received, syn_flood
from tests.controller.network.mock_switch import message
from tests.controller.network.rig import Recorder
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.lab.openvswitch import ofctl, run
from topologies.networks import Star

pytestmark = pytest.mark.lab


@isolated
def test_drop_and_meter_rules_work_and_expire_even_without_the_controller():
    with Lab(Star("dropped", "limited", "server"), Manager()) as lab:
        dropped, limited, server = lab["dropped"], lab["limited"], lab["server"]
        assert not lab.ping_all()
        assert "tensorflow" not in Path(f"/proc/{lab.manager.process.pid}/maps").read_text()
        for host, rate in ((dropped, None), (limited, 20)):
            rule = {"src": host.ip, "protocol": "udp", "rate": rate, "seconds": 6}
            api(lab.manager).call("POST", "rules", rule)
        wait_for(lambda: len(lab.rules()) == 2, "both rules")
        lab.manager.kill()

        def arriving(host):
            before = received(server)
            flood(host, at(server), Flood("udp", 1000, 300, flows=1)).result()
            assert pings(host, server.ip, 1)  # and so the queue is empty
            return received(server) - before

        assert arriving(dropped) <= 4
        assert 20 <= arriving(limited) <= 80
        wait_for(lambda: not lab.rules(), "the rules to expire")
        assert min(arriving(dropped), arriving(limited)) > 250


def converse(folder, changes):
    """Run a fresh core against the switch, until all that it has to send is confirmed."""
    network, framer = Network(NetworkSettings(forwarding="normal"), Recorder()), Framer()
    with socket.socket(socket.AF_UNIX) as wire:

        def exchange_until(done):
            while not done:
                wire.sendall(network.flush(time.time()).get(1, b""))
                network.receive(1, framer.feed(wire.recv(1 << 16)), time.time())

        wire.connect(str(folder / "s1.mgmt"))
        wire.sendall(message(0))
        network.connect(1, "test", time.time())
        network.apply(changes, time.time())
        exchange_until(network.switches)
        wire.sendall(network.flush(time.time())[1])
        confirmed, channel = [], network.connections[1].channel
        channel.barrier(lambda: confirmed.append(True))
        wire.sendall(channel.drain())
        exchange_until(confirmed)
    return network.context.listener


@isolated
def test_every_kind_of_rule_is_accepted_and_reads_back_the_same():
    port, v4, v6 = Ingress(1, 1), ip_address("10.0.0.2"), ip_address("fd00::2")
    asked = [
        (Scope(port, dst=v4, protocol=TCP, dport=80, tcp_flags=Flags(SYN, SYN | ACK)), Drop()),
        (Scope(port, dst=v6, src_mac=0x02AB00000001, protocol=UDP, sport=53), Limit(25)),
        (Scope(port, ip_network("10.1.0.0/20"), v4, protocol=ICMP, icmp_type=0), Allow()),
        (Scope(port, v6, ip_network("fd01::/64"), protocol=ICMPV6, icmp_type=128), Drop()),
        (Scope(port, v4 + 1, v4, protocol=TCP, sport=4000, dport=22), Count()),
        (Scope(port, v4, ethertype=ARP, dst_mac=BROADCAST_MAC, arp_operation=1), Divert()),
        (Scope(port, src_mac=0x02AB00000001, ethertype=0x88B5), Divert()),
        (Scope(port, protocol=TCP, ethertype=IPV4), Divert()),
    ]
    rules = [Rule(1 << 39 | n, *pair, 100, time.time() + 90, "dos") for n, pair in enumerate(asked)]
    with Lab(Star("a")) as lab:
        assert not converse(lab.folder, list(map(Install, rules))).failures
        adopted = sorted(converse(lab.folder, []).adopted, key=lambda rule: rule.id)
    for rule, found in zip(rules, adopted, strict=True):
        assert found.expires_at == pytest.approx(rule.expires_at, abs=5)
        assert replace(found, expires_at=rule.expires_at, reason="") == rule


@isolated
def test_a_wiped_switch_and_a_reconnected_one_get_their_rules_back():
    with Lab(Star("bot", "server"), Manager()) as lab:
        bot, server = lab["bot"], lab["server"]
        api(lab.manager).call("POST", "rules", {"src": bot.ip, "dst": server.ip})
        blocked(lab, bot)
        ofctl("del-flows", "s1")
        lab.manager.wait_for_log("1 rules vanished from switch 1")
        blocked(lab, bot)
        wait_for(lambda: pings(lab["internet"], server.ip, 1), "forwarding to resume")
        run("ovs-appctl", "bridge/reconnect", "s1")
        lab.manager.wait_for_log("Switch 1 connected", count=3)
        assert len(lab.rules(bot)) == 1
        syn_flood(lab["internet"], server)
        blocked(lab, lab["internet"])


@isolated
def test_the_attack_rule_gets_into_a_full_flow_table():
    with Lab(Star("bot", "server"), Manager()) as lab:
        lab.manager.wait_for_log(READY)
        limit = sum(entry.table == 200 for entry in lab.entries())
        table = ("--id=@t", "create", "Flow_Table", f"flow_limit={limit}", "overflow_policy=refuse")
        run("ovs-vsctl", "--", *table, "--", "set", "Bridge", "s1", "flow_tables=200=@t")
        with pytest.raises(Exception, match="TABLE_FULL"):
            ofctl("add-flow", "s1", "table=200,priority=5,in_port=78,actions=drop")
        syn_flood(lab["bot"], lab["server"])
        blocked(lab, lab["bot"])
        assert pings(lab["internet"], lab["server"].ip) == 5
