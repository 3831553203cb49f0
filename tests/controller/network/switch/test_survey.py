"""Switches that are slow, odd, or someone else's."""

import pytest

from controller.network.openflow import messages
from controller.network.openflow.channel import Channel
from controller.network.openflow.messages import Entry, match, ofp
from controller.rules import Drop, Ingress, Scope
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import Rig, frame, ip

A, B = (1, 1), (1, 2)


def assert_forwards_and_blocks(rig):
    rig.introduce({1: A, 2: B})
    assert rig.send(A, frame(1, 2)) == [B]
    rig.install(7, Scope(Ingress(*A), dst=ip(2)), Drop())
    assert (rig.send(A, frame(1, 2)), rig.send(B, frame(2, 1))) == ([], [A])


def with_their_entry():
    switch, theirs = MockSwitch(), Channel()
    theirs.send(messages.add(Entry(0, 5, match(in_port=1), 0xBEEF, outputs=(2,))))
    switch.receive(theirs.drain())
    return switch


def test_a_switch_that_answers_late_is_guarded_once_it_has(caplog):
    switch, held = MockSwitch(), []
    switch.receive = held.append
    rig = Rig(switch)
    rig.wait(8)
    assert not rig.network.switches
    assert "Switch 1 is NOT GUARDED: it has not listed its entries and ports" in caplog.text
    del switch.receive
    switch.receive(b"".join(held))
    rig.wait(3)
    assert rig.network.connections[1].warning == ""
    assert_forwards_and_blocks(rig)


@pytest.mark.parametrize("table_ids", [(0,), (0, 60), (0, 100, 200), (0, 1, 50, 60)])
def test_the_tables_that_a_switch_really_has_are_used(table_ids):
    rig = Rig(MockSwitch(table_ids=table_ids))
    assert_forwards_and_blocks(rig)
    assert rig.defence.abilities.counting == (len(table_ids) > 2)
    rig.restart()
    assert [rule.action for rule in rig.defence.adopted] == [Drop()]


def test_a_switch_without_the_local_port_still_has_tcp_flags():
    switch = MockSwitch()
    flow_mod = switch._flow_mod
    switch._flow_mod = lambda raw: (
        switch._refuse(ofp.OFPET_BAD_MATCH, ofp.OFPBMC_BAD_VALUE)
        if ofp.OFPP_LOCAL.to_bytes(4) in raw
        else flow_mod(raw)
    )
    assert Rig(switch).defence.abilities.tcp_flags


def test_other_hardware_that_someone_forwards_on_is_left_alone_and_named(caplog):
    switch = with_their_entry()
    switch._flow_mod = switch._meter_mod = pytest.fail
    rig = Rig(switch)
    rig.wait(70)
    assert (rig.send(A, frame(1, 3)), rig.send(B, frame(2, 1))) == ([B], [])
    assert caplog.text.count("Switch 1 is NOT GUARDED: only Open vSwitch") == 1


def test_it_is_taken_over_when_the_config_says_so():
    rig = Rig(with_their_entry())
    rig.network.reconfigure(rig.network.context.settings.model_copy(update={"forwarding": "own"}))
    rig.wait(2)
    assert rig.send(B, frame(2, None)) == [A, (1, 3), (1, 4)]


@pytest.mark.parametrize("group", [0x0180C2000002, 0x0180C2000003])
def test_lacp_and_eapol_go_no_further_than_their_link(group):
    assert Rig(MockSwitch()).send(A, group.to_bytes(6) + frame(1, 2)[6:]) == []
