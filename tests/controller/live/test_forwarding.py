import socket
import time

import dpkt
import numpy as np
import pytest

from controller.network.settings import NetworkSettings
from scenarios.traffic import frames
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import at
from tests.controller.live.steps import (
    READY,
    api,
    blocked,
    configured,
    next_probe,
    pings,
    received,
    syn_flood,
)
from topologies.addresses import FORGED
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.networks import Mesh, Star

pytestmark = pytest.mark.lab


def routing(folder):
    return configured(folder / "floodwall.toml", '[network]\nforwarding = "own"')


def port_of(lab, mac, vlan=0):
    """Where the switch sends frames for this address, if it knows."""
    for entry in lab.entries():
        if entry.match.get("dl_dst") == mac and int(entry.match.get("dl_vlan", 0)) == vlan:
            return "s1", int(entry.actions.split(",")[0].removeprefix("output:"))
    return None


def unanswered(targets):
    lost = []
    for target in targets:
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as wire:
            wire.settimeout(3)
            wire.connect((target, 0))
            wire.send(bytes(dpkt.icmp.ICMP(type=8, data=bytes(60))))
            try:
                while dpkt.ip.IP(wire.recv(200)).icmp.type != 0:
                    pass  # its own request to us
            except TimeoutError:
                lost.append(target)
    return lost


def ping_all(lab):
    """As `pingall`, but 16 hosts at a time and without a process for each pair."""
    lost = []
    for first in range(0, len(lab.hosts), 16):
        jobs = {
            host.name: host.call(unanswered, [each.ip for each in lab.hosts if each is not host])
            for host in lab.hosts[first : first + 16]
        }
        lost += [(name, target) for name, job in jobs.items() for target in job.result()]
    return lost


@pytest.mark.parametrize("size", [(6, 8), pytest.param((20, 60), marks=pytest.mark.long)], ids=str)
@isolated
def test_a_looped_mesh_loses_no_ping_to_a_cut_link_and_stops_a_flood_where_it_enters(size):
    with Lab(Mesh(*size), Manager()) as lab:
        assert not ping_all(lab)
        lab.net.configLinkStatus("s1", "s2", "down")
        wait_for(lambda: pings(lab["h1"], lab["h2"].ip, 1), "a way round")
        time.sleep(1.5)  # for the second round of announcements
        assert not ping_all(lab)
        assert pings(lab["h1"], lab["h2"].ip6) == 5
        assert not lab.rules()
        syn_flood(lab["h3"], lab["h6"])
        assert len(blocked(lab, lab["h3"])) == len(lab.rules())
        for neighbour in ("s2", "s4"):
            lab.net.configLinkStatus("s3", neighbour, "down")
        wait_for(lambda: pings(lab["h3"], lab["h6"].ip) == 5, "another way round", 5)
        time.sleep(1.5)
        before = received(lab["h6"])
        time.sleep(1)
        assert received(lab["h6"]) - before < 100  # of a thousand SYNs


@pytest.mark.parametrize("version", [4, pytest.param(6, marks=pytest.mark.long)])
@isolated
def test_a_forged_mac_is_put_back_and_a_real_move_is_followed(version, tmp_path):
    with Lab(Star("owner", "thief", "client"), routing(tmp_path), warm_up=False) as lab:
        owner, thief, client = lab["owner"], lab["thief"], lab["client"]
        wait_for(lambda: pings(client, owner.address(version)) == 5, "the first pings")
        assert wait_for(lambda: port_of(lab, owner.mac), "a route") == lab.ingress(owner)
        posing = Flood("udp", 4, 200, flows=1).packets(at(owner, version), at(client, version))
        client.run("ip", "route", "add", "blackhole", owner.address(version))  # no replies
        frames.send(thief, posing)
        wait_for(lambda: api(lab.manager).get("status")["counters"].get("macs_forged", 0) >= 2, "2")
        assert port_of(lab, owner.mac) == lab.ingress(owner)

        owner.run("ip", "address", "flush", "dev", owner.interface)
        wait_for(lambda: port_of(lab, owner.mac) == lab.ingress(thief), "the route to follow")


@isolated
def test_normal_is_shown_again_where_a_forged_mac_really_is():
    with Lab(Star("owner", "thief", "client"), Manager()) as lab:
        owner, thief, client = lab["owner"], lab["thief"], lab["client"]
        assert pings(client, owner.ip) == 5
        frames.send(thief, Flood("udp", 1, 1).packets(at(owner), at(client))).result()
        lab.manager.wait_for_log("still answers")
        wait_for(lambda: pings(client, owner.ip) == 5, "the owner's traffic to return", 3)


@isolated
def test_forged_macs_stay_under_the_caps_and_a_second_attack_is_still_caught():
    with Lab(Star("bot1", "bot2", "server1", "server2"), Manager()) as lab:
        lab.manager.wait_for_log(READY)
        bot, server, cap = lab["bot1"], lab["server1"], NetworkSettings().max_hosts_per_port
        entries = len(lab.entries())
        rows = Flood("udp", 4000, 16_000, sources=FORGED[4]).packets(at(bot), at(server))
        rows["src_mac"] = 0x06 << 40 | np.random.default_rng(0).integers(1 << 40, size=len(rows))
        # Some keep their address and speak only to a group, as real stations might.
        rows["src_mac"][::4] = 0x0A << 40 | np.arange(len(rows) // 4) % (2 * cap)
        rows["ethertype"][::4], rows["dst_mac"][::4] = 0x88B5, 0x0100_5E00_0001
        sending = frames.send(bot, rows)
        blocked(lab, bot)
        sending.result()
        assert len(lab.entries()) - entries <= cap + 64
        assert lab.manager.memory_mb() < 400
        assert "No room for more hosts on switch 1 port 1" in lab.manager.log

        assert pings(lab["bot2"], lab["server2"].ip) == 5
        syn_flood(lab["bot2"], lab["server2"])
        blocked(lab, lab["bot2"])
        before = len(lab.rules(bot))
        syn_flood(bot, lab["internet"])
        wait_for(lambda: len(lab.rules(bot)) > before, "a second rule on the same port")


@isolated
def test_tagged_frames_are_learned_in_their_own_vlan(tmp_path):
    with Lab(Star("a", "b", "c"), routing(tmp_path)) as lab:
        a, b, c = lab["a"], lab["b"], lab["c"]

        def talk(source, target, count):
            rows = Flood("udp", 20, count, flows=1).packets(at(source), at(target))
            rows["vlan"] = 7
            frames.send(source, rows).result()

        talk(b, a, 1)
        talk(a, b, 1)
        assert wait_for(lambda: port_of(lab, b.mac, vlan=7), "a route") == lab.ingress(b)
        before = received(b), received(c)
        talk(a, b, 20)
        wait_for(lambda: received(b) - before[0] >= 20, "the tagged frames")
        assert received(c) - before[1] < 10


@isolated
def test_hosts_that_replay_and_relay_lldp_stay_tapped():
    with Lab(Star("bot", "accomplice", "server"), Manager()) as lab:
        bot, accomplice = lab["bot"], lab["accomplice"]
        lab.manager.wait_for_log(READY)
        heard = [host.call(next_probe, host) for host in (bot, accomplice)]
        probes = [job.result() for job in heard]
        for host in (bot, accomplice):
            replay = [(n / 100, probes[n % 2]) for n in range(50)]
            host.call(frames.transmit, host, replay).result()
        wait_for(lambda: pings(bot, accomplice.ip, 1), "both ports to be open")
        assert "Link up" not in lab.manager.log
        syn_flood(bot, lab["server"])
        blocked(lab, bot)
