"""Harmless traffic that thresholds mistake for an attack gets no rule on real Open vSwitch."""

import json

import pytest

from scenarios.stage.live import perform
from scenarios.traffic import clients, crowds, everyday, services
from scenarios.traffic.recipe import at, finish, remote
from topologies.lab.isolation import Job
from topologies.networks import Star, numbered

pytestmark = pytest.mark.lab


def iperf(**options):
    def play(lab, client, server):
        services.iperf_server(server, at(server))
        report = json.loads(everyday.iperf(client, at(server), seconds=3, **options).result())
        assert report["end"]["sum_received"]["bytes"] > 5e6

    return play


def served(*jobs):
    assert all(clients.answered(attempts) == 1 for attempts in finish(jobs))


def modbus_polling(lab, client, server):
    services.device_server(server)
    served(clients.ask(client, at(server), clients.MODBUS_READ, rate=200, seconds=4))


def ping_polling(lab, client, server):
    assert " 0% packet loss" in everyday.ping(client, at(server), rate=200, seconds=4).result()


def camera_uploads(lab, client, server):
    services.device_server(server)
    finish(
        everyday.stream_video(client, at(server), megabits_s=4, seconds=4, udp=udp)
        for udp in (False, True)
    )


def padded_sensor(lab, client, server):
    services.device_server(server)
    report = clients.COAP_REPORT.padded(1472)
    served(clients.ask(client, at(server), report, rate=50, seconds=4, clients=4))


def browsers_behind_nat(lab, client, server):
    sites = [remote(number) for number in range(1, 11)]
    finish(crowds.browsers(lab.named("guest"), lab["internet"], sites, 10, seconds=4))


def server_down(lab, client, server):
    services.hide(client)
    retries = [
        clients.ask(device, at(down), clients.MQTT_PUBLISH, rate=1, seconds=4, timeout_s=1.5)
        for device in lab.named("device")
        for down in (client, server)
    ]
    assert not any(clients.answered(attempts) for attempts in finish(retries))


def mqtt_reconnect(lab, client, server):
    crowds.reconnect(lab.named("device"), server, 200)


def mqtt_reconnect_by_uplink(lab, client, server):
    crowds.reconnect([lab["internet"]], server, 200)


def pingall(lab, client, server):
    assert len(lab.hosts) == 50
    assert lab.ping_all() == []


def reboot(lab, client, server):
    crowds.power_cut(lab.named("device")[:40], server)


def play_in_turns(turns, devices, natted=0):
    """Play each turn's cases side by side, each with a client and a server of its own."""
    cases = [case for turn in turns for case in turn]

    def play(stage):
        lab = stage.lab
        pairs = iter(zip(lab.named("client"), lab.named("server"), strict=True))
        for turn in turns:
            jobs = [
                Job(lambda case=case, pair=pair: case(lab, *pair))
                for case, pair in zip(turn, pairs, strict=False)
            ]
            stage.wait(*jobs)

    hosts = [*numbered("client", len(cases)), *numbered("server", len(cases))]
    topology = Star(*hosts, *numbered("device", devices), natted=numbered("guest", natted))
    return perform(topology, play, watch=False)


def assert_no_rule(outcome):
    assert outcome.rules == [], [(each["scope"], each["reason"]) for each in outcome.incidents]


def test_bulk_transfers_get_no_rule():
    turns = [[iperf(streams=1)], [iperf(streams=32)], [iperf(udp_megabits_s=20), camera_uploads]]
    assert_no_rule(play_in_turns(turns, devices=0))


def test_polling_padding_browsing_retrying_and_reconnecting_get_no_rule():
    turns = [
        [modbus_polling, ping_polling, padded_sensor, server_down],
        [browsers_behind_nat],
        [mqtt_reconnect, mqtt_reconnect_by_uplink],
    ]
    assert_no_rule(play_in_turns(turns, devices=20, natted=3))


@pytest.mark.long
def test_pingall_among_50_hosts_and_40_devices_rebooting_get_no_rule():
    assert_no_rule(play_in_turns([[pingall], [reboot]], devices=45))
