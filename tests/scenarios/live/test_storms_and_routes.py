"""Floods that enter twice, come in fragments, or are of the traffic that every host needs."""

import socket
import time
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from detector import packets as p
from floodwall.main import main
from scenarios.stage.live import perform
from scenarios.traffic import booting, clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.frames import send
from scenarios.traffic.recipe import at, local, sleep_until
from tests.controller.live.steps import api, blocked, pings, received
from topologies.addresses import FORGED
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager
from topologies.lab.network import Lab
from topologies.networks import Star, Tree

pytestmark = pytest.mark.lab
COUNT = 6000


def route(router, *pairs):
    """Have hosts reach each other only through the router, by its one port."""
    quiet = [f"net.ipv4.conf.{name}.send_redirects=0" for name in ("all", router.interface)]
    router.run("sysctl", "-qw", "net.ipv4.ip_forward=1", *quiet)
    for pair in pairs:
        for host, peer in (pair, pair[::-1]):
            host.run("ip", "route", "add", peer.ip, "via", router.ip)


@pytest.mark.parametrize(
    ("topology", "names"),
    [
        (Star("router", "server", "near", wireless=("bot", "wifi")), "bot router server near wifi"),
        pytest.param(Tree(), "h7 h1 h4 h2 h8", marks=pytest.mark.long),
    ],
    ids=["behind an access point", "across switches"],
)
def test_a_routed_flood_gets_one_rule_where_it_first_enters(topology, names):
    def play(stage):
        bot, router, server, *bystanders = (stage.lab[name] for name in names.split())
        route(router, *((host, server) for host in (bot, *bystanders)))
        services.device_server(server)
        assert pings(router, server.ip, 1)
        by_router = replace(at(server), mac=at(router).mac)
        stage.attack(bot, by_router)
        attack = flood(
            bot, by_router, Flood("syn", 2000, 10_000, services.MODBUS, sources=FORGED[4])
        )
        stage.pause(1)
        stage.sensors_report(bystanders, server, seconds=4)
        stage.wait(attack)

    outcome = perform(topology, play)
    assert [rule.on_attackers_port for rule in outcome.rules] == [True]
    assert len(outcome.incidents) == 1
    assert clients.answered(outcome.requests) == 1


def storm(bot, **fields):
    rows = Flood("udp", 2000, COUNT, flows=1).packets(at(bot), local(0x4000))
    for name, value in ({"dst_mac": p.BROADCAST_MAC} | fields).items():
        rows[name] = value
    return send(bot, rows)


RANDOM = np.random.default_rng(0).integers(1 << 40, size=(2, COUNT)) | 1 << 41
ND = {"ethertype": p.IPV6, "protocol": p.ICMPV6, "flags": 135, "size": 72, "src_hi": 0xFD << 56}
STORMS = {
    "arp": lambda bot: booting.arp_flood(bot, rate=2000, count=COUNT),
    "nd": lambda bot: storm(bot, **ND, dst_hi=0xFF02 << 48, dst_lo=1, dst_mac=0x3333_0000_0001),
    "dhcp": lambda bot: booting.dhcp_flood(bot, rate=2000, count=COUNT),
    "broadcast": lambda bot: storm(bot, dst_lo=p.IPV4_PREFIX | 0x0A00FFFF),
    "frames": lambda bot: storm(bot, ethertype=0x88B5),
    "macs": lambda bot: storm(
        bot,
        src_mac=RANDOM[0],
        dst_mac=RANDOM[1],
        src_lo=p.to_halves(FORGED[4][0])[1] + np.arange(COUNT),
        dst_lo=p.to_halves(FORGED[4][0])[1] + RANDOM[1] % 65_536,
    ),
}


@pytest.mark.parametrize(
    "kind",
    [
        name if name in ("arp", "dhcp") else pytest.param(name, marks=pytest.mark.long)
        for name in STORMS
    ],
)
@isolated
def test_a_storm_is_limited_at_its_port_while_others_resolve_and_get_leases(kind):
    with Lab(Star("server", "wired", "idle", wireless=("bot", "wifi")), Manager()) as lab:
        bot, server = lab["bot"], lab["server"]
        services.name_and_address_server(server)
        before = received(lab["idle"])
        attack = STORMS[kind](bot)
        blocked(lab, bot)
        for host in (lab["wired"], lab["wifi"]):
            host.run("ip", "neighbour", "flush", "all")
            assert pings(host, server.ip) == pings(host, server.ip6) == 5
            assert booting.lease(host).result()
        attack.result()
        assert len(lab.rules()) == len(lab.rules(bot))
        assert received(lab["idle"]) - before < COUNT / 10


def large_datagrams(target, count):
    """Each leaves in six fragments."""
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as wire:
        start = time.monotonic()
        for number in range(count):
            sleep_until(start + number / 1000)
            wire.sendto(bytes(8000), (target, 9))


@isolated
def test_fragments_are_stopped_by_a_detected_rule_and_by_a_block_of_their_port():
    with Lab(Star("bot", "noisy", "server"), Manager()) as lab:
        bot, noisy, server = lab["bot"], lab["noisy"], lab["server"]
        services.device_server(server)
        api(lab.manager)
        for version in (4, 6):
            large, target = clients.COAP_REPORT.padded(4000), at(server, version)
            for port, share in ((9, 1), (services.COAP, 0)):
                block = ("block", noisy.address(version), "--protocol", "udp", "--dport", port)
                assert CliRunner().invoke(main, list(map(str, block))).exit_code == 0
                asked = clients.ask(noisy, target, large, rate=20, seconds=0.2, timeout_s=0.2)
                assert clients.answered(asked.result()) == share

        before = received(server)
        bot.call(large_datagrams, server.ip6, 3000).result()
        assert received(server) - before < 0.05 * 6 * 3000
