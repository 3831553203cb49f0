"""Checks for the kernel datapath. `test_kernel.py` runs them on a kernel that has it."""

import json

import pytest
from mininet.topo import Topo

from scenarios.traffic import services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from tests.controller.live.steps import api, blocked, pings, received
from topologies.addresses import FORGED
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.networks import Star

RATE, COUNT = 300, 6_000
"""What one slow processor can send, switch and judge."""


def arriving(source, target, shape):
    before = received(target)
    flood(source, at(target), shape).result()
    return received(target) - before


@isolated
def test_a_flood_is_stopped_and_stays_so_through_a_restart():
    syns = Flood("syn", RATE, COUNT, sources=FORGED[4])
    with Lab(Star("bot", "client", "server"), Manager()) as lab:
        bot, client, server = lab["bot"], lab["client"], lab["server"]
        assert lab.datapath == "kernel"
        print("leaked:", leaked := arriving(bot, server, syns), "of", COUNT)
        assert 10 < leaked <= 0.025 * COUNT + 4 * COUNT / RATE  # and the samples
        api(lab.manager).call("POST", "rules", {"src": bot.ip, "dst": client.ip})
        wait_for(lambda: len(lab.rules(bot)) == 2, "the manual rule")
        lab.manager.kill()
        assert arriving(bot, server, Flood("syn", RATE, RATE, sources=FORGED[4])) < 10
        lab.manager.start()
        lab.manager.wait_for_log("adopted from the switch")
        assert (pings(client, server.ip), pings(bot, client.ip, 1)) == (5, 0)


@isolated
def test_a_limit_passes_its_rate():
    with Lab(Star("bot", "server"), Manager()) as lab:
        bot, server = lab["bot"], lab["server"]
        api(lab.manager).call("POST", "rules", {"src": bot.ip, "protocol": "udp", "rate": 20})
        blocked(lab, bot)
        print("passed:", passed := arriving(bot, server, Flood("udp", RATE, 5 * RATE, flows=1)))
        assert 80 <= passed <= 160  # five seconds' worth, and a burst of one


@isolated
def test_a_bulk_transfer_with_offloads_gets_no_rule_and_is_soon_only_counted():
    with Lab(Star("client", "server"), Manager()) as lab:
        client, server = lab["client"], lab["server"]
        assert "tcp-segmentation-offload: on" in client.run("ethtool", "-k", client.interface)
        services.iperf_server(server, at(server))
        report = json.loads(client.run("iperf3", "-J", "-t", 10, "-c", server.ip))
        print(
            "Mbit/s:", [round(each["sum"]["bits_per_second"] / 1e6) for each in report["intervals"]]
        )
        segments = report["end"]["sum_received"]["bytes"] / 1448
        counters = api(lab.manager).get("status")["counters"]
        print("segments:", round(segments), counters)
        assert not lab.rules()
        assert counters["packet_ins"] < segments / 5
        assert "Traceback" not in lab.manager.log


class Shaped(Topo):
    def build(self):
        switch = self.addSwitch("s1")
        self.addLink(self.addHost("near"), switch)
        self.addLink(self.addHost("far"), switch, bw=5, delay="40ms")


@isolated
def test_a_link_has_the_delay_that_its_topology_gives_it():
    with Lab(Shaped(), Manager()) as lab:
        wait_for(lambda: pings(lab["near"], lab["far"].ip, 1), "forwarding")
        times = lab["near"].run("ping", "-nqc", 3, lab["far"].ip).rpartition("=")[2]
        assert float(times.partition("/")[0]) == pytest.approx(100, abs=20)
