"""The safety rules, with a judge that knows the truth."""

from dataclasses import replace
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from controller.respond.settings import PolicySettings
from controller.rules import Flags, Scope
from detector.packets import (
    ACK,
    BROADCAST_MAC,
    FIRST_FRAGMENT,
    IPV6,
    LATER_FRAGMENT,
    RST,
    SYN,
    TCP,
    UDP,
)
from models.synthetic.scene import MULTICAST, SERVER
from tests.traffic import (
    BOT,
    BOT_IP,
    BROKER,
    BY_LOOKS,
    DISTANT,
    DOS,
    EDGE,
    SCAN,
    SENSOR,
    SERVER_IP,
    THEFT,
    Run,
    oracle,
    scene,
    sensor_reports,
    syn_flood,
    times,
)

SYNS = Flags(SYN, SYN | ACK)


def test_forged_flood_on_its_own_port_gets_one_narrow_drop():
    s = scene()
    syn_flood(s, src_mac=0xB07)
    run = Run(s, own_port=True)
    (incident,) = run.incidents
    assert (incident.label, incident.action) == ("ddos", "drop")
    assert incident.scope == Scope(EDGE, None, SERVER_IP, 0xB07, TCP, None, BROKER, SYNS)
    assert run.stopped > 0.98


def test_forged_flood_on_a_shared_port_leaves_known_clients_connected():
    s = scene()
    sensor_reports(s)
    syn_flood(s)
    run = Run(s)
    assert [each.action for each in run.incidents] == ["limit"]
    assert run.stopped > 0.97
    assert run.lost == 0


def test_a_port_with_one_mac_and_many_real_hosts_is_shared():
    s = scene()
    sensor_reports(s)
    sensor_reports(s, src=SENSOR + 1)
    syn_flood(s)
    run = Run(s, own_port=True)
    assert [each.action for each in run.incidents] == ["limit"]
    assert run.lost == 0


def test_reflection_leaves_the_victim_its_own_resolver():
    s = scene()
    lookups = s.flows(UDP, SERVER, SENSOR, times(0, 8, 3), dport=53)
    s.send(lookups, 30, port=2)
    s.send(lookups.after(0.01), 90, back=True, port=1)
    s.tag = DOS
    s.send(s.flows(UDP, s.strangers(3000), SERVER, times(3, 3, 1000), 53, s.ports(3000)), 1200)
    run = Run(s)
    assert (run.ruled[0].scope.sport, run.ruled[0].scope.dport) == (53, None)
    assert run.stopped > 0.97
    assert run.lost == 0


def test_forging_an_address_does_not_get_its_owner_blocked():
    s = scene()
    sensor_reports(s)
    syn_flood(s, src=SENSOR, src_mac=0xB07)
    run = Run(s)
    assert [(each.action, each.scope.src_mac) for each in run.incidents] == [("limit", 0xB07)]
    assert run.stopped > 0.97
    assert run.lost == 0


def test_an_owner_keeps_its_flow_when_even_its_mac_is_forged():
    s = scene()
    s.ask(s.flows(UDP, SENSOR, SERVER, times(0, 10, 5), 4000, 5683), 30, 30)
    s.tag = DOS
    s.send(s.flows(UDP, SENSOR, SERVER, times(3, 3, 1000), 5000 + np.arange(3000), 5683), 30)
    run = Run(s)
    assert run.stopped > 0.97
    assert run.lost == 0


@pytest.mark.parametrize(
    ("answer", "action", "stopped"), [(None, "drop", 0.9), (100, "limit", 0.5)]
)
def test_a_flood_of_connections_loses_only_its_new_ones_to_its_victim(answer, action, stopped):
    s = scene()
    sensor_reports(s)
    s.ask(s.connect(s.flows(TCP, BOT, SERVER + 1, times(0, 10, 2))), 40, 40)
    s.tag = DOS
    s.ask(s.connect(s.flows(TCP, BOT, SERVER, times(3, 3, 1000), dport=BROKER)), 100, answer)
    run = Run(s, settings=BY_LOOKS if answer else None)
    (incident,) = run.incidents
    assert (incident.label, incident.action) == ("heavy" if answer else "dos", action)
    assert incident.scope == Scope(EDGE, BOT_IP, SERVER_IP, None, TCP, None, BROKER, SYNS)
    opening = (run.packets["tag"] > 0) & (run.packets["flags"] == SYN)
    assert 1 - run.passed[opening].mean() > stopped
    assert run.passed[~opening].all()


def test_a_victim_whose_answers_look_like_an_attack_gets_no_rule():
    s = scene()
    syn_flood(s)
    s.tag = SCAN  # the tap lost the SYNs that drew these, and the network is fooled
    answers = s.flows(TCP, SERVER, s.strangers(2000), times(4, 2, 1000), BROKER, s.ports(2000))
    s.send(answers, flags=SYN | ACK, port=2)
    assert [each.scope.ingress for each in Run(s).incidents] == [EDGE]


@pytest.mark.parametrize(
    ("dport", "dst_mac"), [(67, 7), (68, 7), (547, 7), (9, BROADCAST_MAC), (67, BROADCAST_MAC)]
)
def test_no_port_or_destination_mac_shields_a_flood_at_one_host(dport, dst_mac):
    s = scene()
    s.tag = DOS
    s.send(s.flows(UDP, BOT, SERVER, times(0, 3, 2000), dport=dport), 200, dst_mac=dst_mac)
    assert Run(s, own_port=True).stopped > 0.98


def test_a_multicast_stream_is_at_most_an_alert():
    s = scene()
    s.tag = DOS  # the network is fooled
    s.send(s.flows(UDP, BOT, MULTICAST + (1 << 16), times(0, 2, 1000), 5004, 5004), 1316)
    run = Run(s, own_port=True)
    assert ([each.action for each in run.incidents], run.stopped) == (["alert"], 0)


@pytest.mark.parametrize("version", [4, 6])
def test_a_rule_against_fragments_stops_the_later_ones_too(version):
    s = scene()
    s.tag, ip = DOS, {"ethertype": IPV6, "src_hi": 1, "dst_hi": 1} if version == 6 else {}
    flows = s.flows(UDP, BOT, SERVER, times(0, 3, 1200), dport=9)
    s.send(flows, 1472, fragment=FIRST_FRAGMENT, **ip)
    for piece in range(1, 6):
        s.send(flows.after(piece * 1e-5), 1472, fragment=LATER_FRAGMENT, sport=0, dport=0, **ip)
    s.tag = 0
    s.send(s.flows(UDP, BOT, SERVER, times(1, 2, 2), dport=514), 90, **ip)
    run = Run(s, own_port=True)
    assert run.stopped > 0.97
    assert run.lost == 0


def test_a_rule_against_syns_stops_the_resets_that_abort_them_and_no_other():
    s = scene()
    answered = s.reply(syn_flood(s, src=BOT), flags=SYN | ACK)
    working = s.ask(s.connect(s.flows(TCP, BOT, SERVER, 1, 80, BROKER)), 40, 4)
    s.send(working.after(4), flags=RST)
    s.tag = DOS
    s.send(answered, flags=RST)
    run = Run(s)
    assert (run.stopped > 0.95, run.lost) == (True, 0)


def test_a_burst_of_queries_to_a_distant_server_is_given_a_round_trip():
    s = scene()
    s.tag, s.server_s = DOS, 0.05
    s.ask(s.flows(UDP, BOT, DISTANT, times(0, 0.1, 2000), dport=53), 40, 80)
    assert not Run(s).ruled


def test_an_old_stray_segment_does_not_shorten_the_round_trip_of_later_ones():
    s = scene()
    s.tag, s.server_s = DOS, 0.1
    s.send(s.flows(TCP, BOT, SERVER, 0), 40, ACK)
    s.ask(s.flows(TCP, BOT, SERVER, times(3, 0.09, 700)), 40, 40)
    assert not Run(s).ruled


def test_segments_that_their_target_resets_are_given_no_round_trip():
    s = scene()
    s.tag, flows = DOS, s.flows(TCP, BOT, SERVER, times(0, 1, 2000), dport=BROKER)
    s.send(flows, flags=ACK)
    s.reply(flows, flags=RST)
    assert Run(s).stopped > 0.95


def test_later_fragments_are_no_attack_while_their_first_ones_are_there():
    s = scene()
    writes = s.flows(UDP, BOT, SERVER, times(0, 2, 100), 789, 2049)
    s.send(writes, 1472, fragment=FIRST_FRAGMENT)
    s.reply(writes, 100)
    s.tag = DOS
    for piece in range(1, 6):
        s.send(writes.after(piece * 1e-5), 1472, fragment=LATER_FRAGMENT, sport=0, dport=0)
    assert not Run(s).ruled


def test_chatter_to_every_host_is_no_flood_whatever_the_network_says():
    s = scene()
    s.tag = DOS
    s.send(s.flows(UDP, BOT, MULTICAST, times(0, 30, 20), 5353, 5353), 200)
    assert not Run(s).ruled


def test_weak_evidence_takes_longer_and_only_limits():
    s = scene()
    syn_flood(s, seconds=0.5)
    (sure,), (weak,) = (Run(s, True, judge=oracle(p)).incidents for p in (1.0, 0.95))
    assert (sure.action, weak.action) == ("drop", "limit")
    assert weak.detected_at > sure.detected_at
    assert not Run(s, True, judge=oracle(0.6)).incidents


def test_a_limit_becomes_a_drop_when_what_it_passes_is_certainly_an_attack():
    s = scene()
    syn_flood(s, seconds=8, rate=2000)

    def surer_in_time(due, engine):
        return oracle(1.0 if engine.count("flows") > 5000 else 0.95)(due, engine)

    run = Run(s, own_port=True, judge=surer_in_time)
    assert [(each.action, each.confidence < 0.99) for each in run.incidents] == [("drop", True)]


def test_a_scanner_is_limited_and_keeps_its_connection():
    s = scene()
    s.ask(s.repeat(s.connect(s.flows(TCP, BOT, SERVER, 0, dport=22)), 50, 10), 40, 40)
    s.tag = SCAN
    s.send(s.flows(TCP, BOT, SERVER + np.arange(2000), times(1, 4, 500), dport=23), flags=SYN)
    run = Run(s, own_port=True)
    (incident,), site = run.incidents, ip_network("10.2.0.0/16")
    assert (incident.label, incident.action, incident.scope.dst) == ("scan", "limit", site)
    assert run.stopped > 0.9
    assert run.lost == 0


@pytest.mark.parametrize(
    ("protocol", "seconds", "actions"),
    [(UDP, 5, ["alert"]), (UDP, 40, ["alert", "limit"]), (TCP, 40, ["alert"])],
)
def test_theft_is_limited_only_as_a_lasting_dns_tunnel(protocol, seconds, actions):
    s = scene()
    s.tag = THEFT
    s.ask(s.connect(s.flows(protocol, BOT, SERVER, times(0, seconds, 30), dport=53)), 250, 300)
    incidents = Run(s, own_port=True).incidents
    assert [(each.label, each.action) for each in incidents] == [("theft", a) for a in actions]


def test_an_attack_that_keeps_changing_shape_gets_one_rule_for_all():
    s = scene()
    for turn in range(20):
        syn_flood(s, start=turn, seconds=1, src=BOT + 100 + turn, dport=80 + turn)
    run = Run(s)
    assert len(run.incidents) == 4
    assert run.incidents[-1].scope == Scope(EDGE, dst=SERVER_IP, protocol=TCP, tcp_flags=SYNS)


def test_a_few_bots_are_named_one_by_one():
    s = scene()
    syn_flood(s, src=BOT + np.arange(2))
    assert {each.scope.src for each in Run(s).incidents} == {BOT_IP, ip_address("10.1.0.2")}


def test_theft_by_many_hosts_is_only_an_alert():
    s = scene()
    s.tag = THEFT
    s.ask(s.flows(UDP, BOT + np.arange(8), SERVER, times(0, 40, 50), dport=53), 250, 300)
    assert [(each.label, each.action) for each in Run(s).incidents] == [("theft", "alert")]


def test_a_quiet_uplinks_one_peer_passes_however_busy_other_ports_are():
    s = scene()
    sensor_reports(s, seconds=1)
    elsewhere = s.flows(UDP, BOT + 9, SERVER + 1, times(1, 50, 125))
    s.send(elsewhere, 30, port=5)
    s.send(elsewhere.after(0.001), 30, back=True, port=6)
    syn_flood(s, start=52)
    sensor_reports(s, start=53)
    run = Run(s, own_port=True)
    assert run.stopped > 0.98
    assert run.lost == 0


def test_neither_multicast_nor_dhcp_shields_a_flood():
    s = scene()
    s.tag = DOS
    s.send(s.flows(UDP, BOT, MULTICAST + np.arange(4), times(0, 0.3, 1000)), 200)
    s.send(s.flows(UDP, BOT, SERVER, times(70, 5, 1000), dport=[67, *[9] * 7]), 200)
    run = Run(s, own_port=True)
    assert run.passed[run.packets["dport"] == 9].mean() < 0.03


def test_a_peer_that_floods_through_its_pass_loses_it():
    s = scene()
    sensor_reports(s, seconds=2)
    syn_flood(s, seconds=1)
    syn_flood(s, start=5, seconds=5, src=SENSOR)
    assert Run(s, judge=oracle(0.95)).stopped > 0.9


@pytest.mark.parametrize("tag", [DOS, SCAN])
def test_probes_that_cross_a_nat_are_too_few_for_a_rule(tag):
    s = scene()
    s.tag = tag  # the network is fooled
    s.send(s.flows(UDP, BOT, SERVER, times(0, 1.2, 100), 4000, 39_000 + np.arange(5)), 40)
    assert not Run(s).incidents


def test_one_direction_of_a_transfer_is_at_most_an_alert():
    s = scene()
    s.tag = DOS  # the network is fooled
    s.send(s.flows(TCP, BOT, SERVER, times(0, 2, 1000), 80, 40_000), 1400, ACK)
    assert [each.action for each in Run(s).incidents] == ["alert"]


def test_a_host_that_changed_its_address_still_has_its_port_to_itself():
    s = scene()
    sensor_reports(s, seconds=1)
    sensor_reports(s, start=1.5, seconds=1, src=BOT)
    syn_flood(s, src=BOT, dport=80)
    assert [each.action for each in Run(s, own_port=True).incidents] == ["drop"]


@pytest.mark.parametrize("scan_first", [True, False])
def test_leave_to_scan_is_no_leave_to_flood(scan_first):
    s = scene()
    s.tag = SCAN  # of a crowd, which gets a rule that the allowed host is let past
    s.send(
        s.flows(TCP, s.strangers(6000), SERVER, times(0 if scan_first else 2, 6, 1000)), flags=SYN
    )
    syn_flood(s, start=1, seconds=5, src=BOT)
    allow = [{"source": str(BOT_IP), "labels": ["scan", "ddos"]}]
    run = Run(s, settings=PolicySettings(allow=allow))
    assert run.passed[run.packets["src_lo"] == BOT].mean() < 0.05


@pytest.mark.parametrize("translated", [False, True])
@pytest.mark.parametrize("lead_s", [1e-4, -1e-4], ids=["in order", "overtaken"])
def test_a_routed_flood_is_blamed_where_it_first_enters(translated, lead_s):
    s = scene()
    seq = np.arange(3000)
    flows = syn_flood(s, src_mac=0xB07, ttl=64, seq=seq)
    again = replace(flows, src=np.full(3000, SENSOR)) if translated else flows
    s.tag = DOS
    s.send(again[:60].after(lead_s), flags=SYN, port=7, src_mac=0xA1, ttl=63, seq=seq[:60])
    assert [each.scope.ingress for each in Run(s).incidents] == [EDGE]


def test_connections_that_are_joined_in_their_middle_get_a_round_trip():
    s = scene()
    s.tag = DOS  # as a network might take them
    flows = s.flows(TCP, s.strangers(100), SERVER, times(0, 0.2, 500), dport=443)
    s.send(flows, 500, ACK)
    s.send(flows.after(0.15), 0, ACK, back=True)
    assert Run(s).ruled == []


def test_an_accomplice_cannot_make_a_flood_pass_for_a_routed_one():
    s = scene()
    s.send(s.flows(UDP, BOT, DISTANT, times(0, 6, 20), 4000, 9), 99, port=7, src_mac=0xA1, ttl=64)
    s.tag = DOS
    s.send(s.flows(UDP, BOT, DISTANT, times(1, 5, 1000), 4000, 9), 99, src_mac=0xB07, ttl=63)
    assert Run(s).stopped > 0.9


@pytest.mark.parametrize("ports", [[1], [1, 7]])
@pytest.mark.parametrize("step", [1, -1])
def test_a_flood_cannot_pass_for_its_own_copies_by_its_ttls(ports, step):
    s, turn = scene(), np.arange(3000)
    syn_flood(s, ttl=64 + step * (turn % 16), src_mac=10 + turn % 2, port=np.resize(ports, 3000))
    assert Run(s).stopped > 0.45 if ports[1:] else Run(s).stopped > 0.95


def test_a_rule_against_new_connections_hides_no_flood_of_segments():
    s = scene()
    s.tag = DOS
    s.connect(s.flows(TCP, BOT, SERVER, times(0, 8, 100), dport=80))
    s.send(s.flows(TCP, BOT, SERVER, times(4, 4, 2000), dport=80), 777, ACK)
    run = Run(s, own_port=True)
    assert run.passed[run.packets["size"] == 817].mean() < 0.05


def test_forging_a_victims_address_excuses_nothing():
    s = scene()
    syn_flood(s, start=0, seconds=0.3, dst=SERVER + 77, dport=4444)
    s.tag = DOS
    s.send(s.flows(UDP, SERVER + 77, SERVER, times(1, 3, 2000), 4444, s.ports(6000)), 777)
    assert Run(s, own_port=True).stopped > 0.95


def test_two_floods_of_fragments_at_one_victim_need_no_entry_twice():
    s = scene()
    s.tag = DOS
    for start, sport in ((0, 53), (1, 123)):
        flows = s.flows(UDP, s.strangers(4000), SERVER, times(start, 2, 2000), sport, s.ports(4000))
        s.send(flows, 1472, fragment=FIRST_FRAGMENT)
        s.send(flows.after(1e-5), 500, fragment=LATER_FRAGMENT, sport=0, dport=0)
    run = Run(s)
    slots = [(rule.scope, rule.priority) for each in run.incidents for rule in each.rules]
    assert len(slots) == len(set(slots)) >= 3
    assert run.stopped > 0.95
