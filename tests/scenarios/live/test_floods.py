"""Attacks on real Open vSwitch, under the real controller and the shipped bundle."""

from dataclasses import replace
from ipaddress import ip_network

import pytest

from scenarios.replay.casting import cast
from scenarios.replay.timing import Timing
from scenarios.replay.traces import read_trace
from scenarios.stage.live import perform
from scenarios.studies import floods
from scenarios.traffic import attacks, clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from topologies.addresses import FORGED
from topologies.lab.manager import Manager
from topologies.networks import SmartHome, Star

pytestmark = pytest.mark.lab

FORGED_SYNS = Flood("syn", 2_000, 4_000, services.MODBUS, sources=FORGED[4])


def all_answered(outcome):
    return clients.answered(outcome.requests) == 1


@pytest.mark.parametrize(
    ("program", "size"), [("ryu-manager", 40), ("ryu-manager", 1400), ("osken-manager", 40)]
)
def test_a_forged_syn_flood_is_stopped_while_a_client_is_served(program, size):
    def play(stage):
        bot, client, server = stage.lab["bot"], stage.lab["client"], stage.lab["server"]
        services.web_server(server)
        stage.clients(
            clients.ask(client, at(server), clients.WEB_PAGE, rate=10, seconds=5.5, reconnect=True)
        )
        stage.attack(bot, at(server))
        shape = replace(FORGED_SYNS, count=10_000, size=size, port=services.HTTP)
        stage.wait(flood(bot, at(server), shape))

    outcome = perform(Star("bot", "client", "server"), play, Manager(program))
    assert len(outcome.attack.sent) == 10_000
    assert outcome.stopped >= 0.975
    assert sum(rule.packets for rule in outcome.rules) >= 9_750  # by the rule, not by overload
    assert all_answered(outcome)
    assert all(rule.on_attackers_port for rule in outcome.rules)


def test_a_real_flood_is_stopped_beside_a_real_device(data):
    attack = read_trace(data / "attack/stopddos/pkt.TCP.synflood.spoofed.pcap.gz", Timing())
    attack["tag"] = 1
    capture = min((data / "iot/aalto-iot-sentinel/HueBridge").glob("*.pcap.gz"))
    device = read_trace(capture, Timing(attack["time"][-1], busiest=True))
    topology = Star()
    parts = cast([attack, device], topology)

    outcome = perform(topology, lambda stage: stage.replay(parts))
    assert len(outcome.attack.sent) == 37_841
    assert outcome.stopped >= 0.9
    assert sum(rule.packets for rule in outcome.rules) > 0
    assert len(outcome.benign.sent) > 100
    assert all(rule.on_attackers_port for rule in outcome.rules)


@pytest.mark.long
@pytest.mark.parametrize("name", floods.STUDIES)
def test_the_usual_floods_are_stopped_wherever_they_are_hostile(name):
    print(stopped := floods.STUDIES[name]())
    heavy = ("local", "localping") if name == "hping_icmp" else ()  # pings that are answered
    wrong = [bot for bot in floods.BOTS if (stopped[bot] >= 0.975) == (bot in heavy)]
    assert wrong == [], stopped


CLOSED = 9
ONE_FLOW = {"rate": 2_000, "count": 3_000, "one_flow": True}
ATTACKS = {
    "syn": lambda bot, victim: attacks.hping(bot, victim, "syn", **ONE_FLOW),
    "udp": lambda bot, victim: attacks.hping(bot, victim, "udp", **ONE_FLOW),
    "turncoat": lambda bot, victim: flood(
        bot, victim, Flood("udp", 2_000, 3_000, CLOSED, size=60, flows=1, calm=16)
    ),
    "slowloris": lambda bot, victim: attacks.slow_http(bot, victim, seconds=3),
    "disguised": lambda bot, victim: flood(
        bot, victim, Flood("udp", 2_000, 3_000, CLOSED, flows=100, mutation=10)
    ),
}


@pytest.fixture(scope="module")
def one_after_another():
    """Each attack comes from its own port, in the order of ATTACKS, while a client asks."""

    def play(stage):
        server = stage.lab["server"]
        services.web_server(server)
        services.device_server(server)
        for name, attack in ATTACKS.items():
            stage.attack(stage.lab[name], at(server))
            client = stage.lab["client"]
            stage.clients(
                clients.ask(client, at(server), clients.WEB_PAGE, rate=5, seconds=2, reconnect=True)
            )
            stage.wait(attack(stage.lab[name], at(server)))

    return perform(Star(*ATTACKS, "client", "server"), play)


@pytest.mark.parametrize("name", ATTACKS)
def test_each_kind_of_attack_gets_a_rule(one_after_another, name):
    port = list(ATTACKS).index(name) + 1
    assert any(rule.port == port and rule.packets for rule in one_after_another.rules)


def test_others_are_served_through_every_kind_of_attack(one_after_another):
    assert all_answered(one_after_another)
    assert all(rule.on_attackers_port for rule in one_after_another.rules)


def test_a_disguised_attack_has_the_flow_image_verdict_in_its_reason(one_after_another):
    port = list(ATTACKS).index("disguised") + 1
    incidents = [each for each in one_after_another.incidents if each["port"] == port]
    assert any("flow images" in each["reason"] for each in incidents if each["enforced"]), incidents


def test_forging_an_address_does_not_cost_its_owner_any_traffic():
    forgers = {"camera1": "internet", "camera2": "sensor1", "wifi1": "wifi2"}

    def play(stage):
        lab, jobs = stage.lab, []
        stage.sensors_report([lab[owner] for owner in forgers.values()], lab["server"], seconds=4)
        stage.pause(1)
        for bot, owner in forgers.items():
            stage.attack(lab[bot], at(lab["server"]))
            shape = replace(FORGED_SYNS, rate=1_000, count=2_500, sources=ip_network(lab[owner].ip))
            jobs.append(flood(lab[bot], at(lab["server"]), replace(shape, seed=lab[bot].number)))
        stage.wait(*jobs)

    outcome = perform(SmartHome(cameras=2, wireless=2), play)
    assert len({rule.port for rule in outcome.rules}) == len(forgers)
    assert all(rule.on_attackers_port for rule in outcome.rules)
    assert all_answered(outcome)


def test_a_bots_neighbours_behind_an_access_point_or_nat_keep_working():
    def play(stage):
        lab, server, laptop = stage.lab, stage.lab["server"], stage.lab["laptop"]
        stage.sensors_report([lab["wifi2"]], server, seconds=4)
        # Behind NAT only a lasting connection, or another server, sets a neighbour apart.
        stage.sensors_report([lab["guest2"]], laptop, seconds=4)
        stage.clients(
            clients.ask(lab["guest2"], at(server), clients.MODBUS_READ, rate=10, seconds=4)
        )
        stage.pause(1)
        stage.attack(lab["wifi1"], at(server))
        stage.attack(lab["nat"], at(server))
        stage.wait(
            flood(lab["wifi1"], at(server), FORGED_SYNS),
            attacks.hping(
                lab["guest1"], at(server), "syn", rate=2_000, count=4_000, port=services.MODBUS
            ),
        )

    outcome = perform(SmartHome(sensors=0, wireless=2, natted=2), play)
    assert len({rule.port for rule in outcome.rules}) == 2
    ruled_at = max(rule.installed_at for rule in outcome.rules)
    assert (outcome.attack.delivered > ruled_at).sum() < (outcome.attack.sent > ruled_at).sum() / 10
    assert all_answered(outcome)
