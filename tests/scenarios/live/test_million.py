import pytest

from controller.respond.settings import Caps
from scenarios.stage.live import perform
from scenarios.traffic import clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from topologies.addresses import FORGED
from topologies.networks import SmartHome

MEMORY_CAP_MB = 400


@pytest.mark.lab
@pytest.mark.long
def test_a_million_forged_addresses_stay_under_the_caps_and_hide_no_second_attack():
    def play(stage):
        lab, uplink = stage.lab, stage.lab["internet"]
        server, laptop, camera = lab["server"], lab["laptop"], lab["camera1"]
        stage.sensors_report(lab.named("sensor"), server, seconds=40)
        million = Flood("syn", 25_000, 1_000_000, services.MODBUS, sources=FORGED[6])
        first = flood(uplink, at(server, 6), million)
        stage.pause(15)
        second = Flood("udp", 1_000, 3_000, sources=FORGED[4])
        stage.wait(flood(uplink, at(laptop), second), flood(camera, at(laptop), second))
        stage.pause(1)
        for port in (uplink, camera):
            caught = [rule for rule in lab.rules(port) if rule.match.get("nw_dst") == laptop.ip]
            assert sum(rule.packets for rule in caught) >= second.count / 2
        stage.wait(first)
        assert any(rule.match.get("ipv6_dst") == server.ip6 for rule in lab.rules(uplink))
        assert len(lab.entries()) < Caps().rules
        assert lab.manager.memory_mb() < MEMORY_CAP_MB

    outcome = perform(SmartHome(), play, watch=False)
    assert clients.answered(outcome.requests) == 1
