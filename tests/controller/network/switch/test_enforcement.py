import logging
import math
from dataclasses import replace

import pytest

from controller.network.openflow import messages
from controller.network.openflow.channel import Channel
from controller.rules import Allow, Count, Divert, Drop, Flags, Ingress, Limit, Remove, Scope
from detector.packets import ACK, SYN, TCP
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import Rig, frame, ip

BOT, SERVER, CLIENT = ((1, port) for port in (1, 2, 3))
SYNS = Scope(Ingress(*BOT), dst=ip(2), protocol=TCP, dport=80, tcp_flags=Flags(SYN, SYN | ACK))


def rig_of(**features):
    rig = Rig(MockSwitch(**features))
    rig.introduce({1: BOT, 2: SERVER, 3: CLIENT})
    return rig, rig.switches[1]


def passed(rig, count, source=1, at=BOT, flags=SYN):
    return sum(rig.send(at, frame(source, 2, flags)) == [SERVER] for _ in range(count))


def test_a_drop_rule_stops_only_its_scope_and_is_logged_with_its_reason(caplog):
    caplog.set_level(logging.INFO)
    rig, _ = rig_of()
    rig.install(7, SYNS, Drop())
    assert (passed(rig, 5), passed(rig, 5, flags=ACK), passed(rig, 5, 3, CLIENT)) == (0, 5, 5)
    assert f"Rule 7: drop {SYNS} for 30 s: a test" in caplog.text
    assert rig.network.placements()[7].state == "installed"


def test_a_limit_passes_its_rate_and_all_of_an_allowed_peer():
    rig, _ = rig_of()
    rig.install(8, replace(SYNS, src=ip(9)), Allow(), priority=200)
    rig.install(7, SYNS, Limit(10))
    assert (passed(rig, 30), passed(rig, 30, source=9)) == (10, 30)
    rig.wait(1)
    assert rig.defence.counts == {7: 30, 8: 30}
    assert rig.network.placements()[7].stopped == 20


def test_a_counting_rule_spares_the_tap_and_not_the_traffic():
    rig, _ = rig_of()
    rig.install(7, SYNS, Count())
    before = rig.tapped
    assert passed(rig, 5) == 5
    rig.wait(1)
    assert (rig.tapped, rig.defence.counts[7]) == (before, 5)


def test_counters_run_on_when_a_rule_is_renewed_or_hardened():
    rig, switch = rig_of()
    meters = set(switch.meters)
    for action in (Limit(10), Limit(5), Drop()):
        rig.install(7, SYNS, action)
        passed(rig, 20)
        rig.wait(1)
    assert rig.defence.counts[7] == 60
    assert (len(switch.rules()), set(switch.meters)) == (1, meters)


def test_an_expired_rule_leaves_nothing_behind(caplog):
    rig, switch = rig_of()
    meters = set(switch.meters)
    rig.install(7, SYNS, Limit(10), seconds=5)
    rig.wait(8)
    assert (switch.rules(), set(switch.meters), rig.network.placements()) == ([], meters, {})
    assert "vanished" not in caplog.text


def test_a_rule_may_outlast_what_a_switch_can_count():
    rig, switch = rig_of()
    rig.install(7, SYNS, Drop(), seconds=math.inf)
    rig.now += 65_500
    rig.wait(100)
    assert len(switch.rules()) == 1


def test_a_restart_adopts_rules_and_meters_and_leaves_others_alone():
    rig, switch = rig_of()
    foreign = Channel()
    foreign.send(messages.set_meter(900, 5, 5, exists=False))
    foreign.send(messages.add(messages.Entry(0, 500, messages.match(in_port=4), 0xBEEF, 900)))
    switch.receive(foreign.drain())
    rules = [
        rig.install(8, replace(SYNS, src=ip(9)), Allow(), priority=200),
        rig.install(7, SYNS, Limit(10)),
    ]
    rig.install(6, replace(SYNS, dport=81), Limit(10), seconds=1)
    flows, meters = len(switch.flows) - 1, len(switch.meters) - 1
    rig.now += 5
    rig.restart()
    assert [replace(rule, reason="a test") for rule in rig.defence.adopted] == rules[::-1]
    assert (len(switch.flows), len(switch.meters)) == (flows, meters)
    assert 900 in switch.meters


def test_changes_made_while_a_switch_is_away_reach_it_when_it_returns():
    rig, switch = rig_of()
    released = rig.install(7, SYNS, Limit(10))
    rig.network.disconnect(1)
    rig.change(Remove(released))
    rig.install(8, replace(SYNS, dport=81), Drop())
    rig.connect(1)
    assert [flow.match["tcp_dst"] for flow in switch.rules()] == [81]
    assert not rig.defence.adopted


@pytest.mark.parametrize("reconnects", [False, True])
def test_vanished_rules_are_put_back_with_a_warning(caplog, reconnects):
    rig, switch = rig_of()
    rig.install(7, SYNS, Limit(10))
    if reconnects:
        switch.flows, switch.meters = {}, {}
        rig.connect(1)
    else:
        switch.flows = {key: flow for key, flow in switch.flows.items() if key[1] < 1000}
    rig.wait(1)
    rig.introduce({2: SERVER})
    assert "1 rules vanished from switch 1" in caplog.text
    assert passed(rig, 30) == 10


def test_a_refused_rule_is_shown_as_failed(caplog):
    rig, switch = rig_of()
    switch.tcp_flags = False  # though it claimed them
    rig.install(7, SYNS, Drop())
    assert "OFPBMC_BAD_FIELD" in rig.defence.failures[7]
    assert rig.network.placements()[7].state == "failed"
    assert "Rule 7 failed" in caplog.text


def test_attack_rules_get_into_a_full_table_until_nothing_is_left_to_give_up():
    rig, switch = rig_of()
    rig.install(99, replace(SYNS, dport=1), Count())
    switch.room = len(switch.flows)
    for rule_id in range(1, 14):
        rig.install(rule_id, replace(SYNS, dport=79 + rule_id), Drop())
    assert list(rig.defence.failures) == [99, 13]
    assert SERVER in rig.send(CLIENT, frame(3, 2))
    passed(rig, 1)
    rig.wait(1)
    rig.install(14, replace(SYNS, dport=7), Drop())
    assert list(rig.defence.failures) == [99, 13, 2]  # an idle rule, and not the busy one
    assert rig.network.placements()[14].state == "installed"


def test_entries_that_were_given_up_return_when_there_is_room():
    rig, switch = rig_of()
    before = set(switch.flows)
    switch.room = len(before)
    rig.install(7, SYNS, Drop(), seconds=3)
    rig.wait(15)
    assert set(switch.flows) == before


def test_one_table_and_no_meters_still_forwards_taps_and_blocks(caplog):
    rig, _ = rig_of(tables=1, meters=0)
    before = rig.tapped
    assert passed(rig, 5) == 5 == rig.tapped - before
    rig.install(8, replace(SYNS, src=ip(9)), Allow(), priority=200)
    rig.install(7, SYNS, Divert())
    assert (passed(rig, 5), passed(rig, 5, source=9), passed(rig, 5, 3, CLIENT)) == (0, 5, 5)
    assert [each.rule_id for each in rig.diverted] == [7] * 5
    assert "lacks three tables" in caplog.text and "lacks meters" in caplog.text


def test_without_meters_a_limit_fails_and_drops_nothing():
    rig, _ = rig_of(meters=0)
    rig.install(7, SYNS, Limit(10))
    assert (passed(rig, 20), rig.defence.failures) == (20, {7: "the switch has no meters"})


@pytest.mark.parametrize(("target", "ports"), [(2, [2]), (77, [2, 3, 4])])
def test_a_diverted_frame_that_is_passed_on_goes_where_it_would_have(target, ports):
    rig, _ = rig_of()
    rig.install(7, Scope(Ingress(*BOT), ip(1)), Divert())
    assert [rig.send(BOT, frame(1, target)) for _ in range(3)] == [[]] * 3
    rig.delivered.clear()
    rig.network.pass_on(1, rig.diverted[0])
    rig.wait(1)
    assert [port for (_, port), out in rig.delivered if out == frame(1, target)] == ports
    assert rig.network.context.totals["packets_stopped"] == 2


def test_busy_rules_share_the_switchs_budget_for_diverted_packets():
    rig, switch = rig_of()
    for rule_id in range(1, 9):
        rig.install(rule_id, Scope(Ingress(*BOT), ip(rule_id)), Divert())
    for busy, rate in ((8, 2500), (1, 20_000)):
        for _ in range(2):
            for source in range(1, busy + 1):
                passed(rig, 1, source)
            rig.wait(1)
        meters = [flow.mod.instructions[0].meter_id for flow in switch.rules()]
        assert {switch.meters[meter].rate for meter in meters} == {rate}


def test_with_too_few_meters_every_port_is_still_tapped_and_a_limit_fails():
    rig, _ = rig_of(meters=8)
    before = rig.tapped
    assert passed(rig, 1, 3, CLIENT) + passed(rig, 1, 4, (1, 4)) == 2 == rig.tapped - before
    rig.install(7, SYNS, Limit(10))
    assert rig.defence.failures == {7: "the switch has no meter left"}


def test_the_share_that_a_tap_lost_is_reported_and_then_cleared():
    rig = Rig(MockSwitch(), tap_rate=100, tap_burst=100)
    rig.introduce({1: BOT, 2: SERVER})
    assert passed(rig, 400) == 400
    rig.wait(1)
    assert rig.defence.shares[BOT] == pytest.approx(0.75)
    rig.wait(1)
    assert rig.defence.shares[BOT] == 0


def test_copies_lost_after_the_meter_count_as_missed_too():
    rig, switch = rig_of()
    passed(rig, 100)
    for _ in range(300):
        switch.forward(1, frame(1, 2))
    switch.to_controller.clear()
    rig.wait(1)
    assert rig.defence.shares[BOT] == pytest.approx(0.75)
