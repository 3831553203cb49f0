"""An operator's rules, through the defence and a mock switch."""

import math

import pytest

from controller.rules import Drop, Ingress, Limit, Scope
from detector.packets import blank
from models.synthetic.scene import START
from tests.controller.loop import Loop
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import frame, ip
from tests.traffic import BOT, BOT_IP, EDGE, Run, scene, syn_flood

HOST = Scope(Ingress(1, 1), ip(1))


class Controller(Loop):
    def minutes(self, count):
        for _ in range(count):
            self.now += 59
            self.wait(1)

    def block(self, action, seconds=math.inf):
        self.defence.impose(HOST, action, "a test", self.now, self.now + seconds)
        self.settle()

    def passed(self):
        return sum((1, 2) in self.send((1, 1), frame(1, 2)) for _ in range(10))


@pytest.mark.parametrize(("action", "meanwhile"), [(Drop(), 0), (Limit(4), 4)])
def test_a_short_rule_leaves_a_lasting_block_in_place(action, meanwhile):
    controller = Controller(MockSwitch())
    controller.block(Drop())
    controller.block(action, 600)
    assert controller.passed() == meanwhile
    controller.minutes(11)
    assert controller.passed() == 0


def test_a_rule_that_lasts_as_long_replaces_its_twin():
    controller = Controller(MockSwitch())
    controller.block(Drop())
    controller.block(Limit(4))
    assert (controller.passed(), len(controller.defence.incidents)) == (4, 1)


@pytest.mark.parametrize(("seconds", "in_the_end"), [(math.inf, 0), (7200, 10)])
def test_a_standby_carries_a_manual_rule_on_until_its_end(seconds, in_the_end):
    controller = Controller(MockSwitch())
    controller.block(Drop(), seconds)
    controller.minutes(10)
    controller.restart()
    controller.minutes(108)
    assert controller.passed() == 0
    controller.minutes(4)
    assert controller.passed() == in_the_end


def test_a_standby_does_not_bring_back_what_the_master_has_released():
    controller = Controller(switch := MockSwitch())
    controller.block(Drop())
    controller.restart()
    controller.network.connections[1].election.hear(2**48 - 1)
    controller.wait(1)
    assert controller.passed() == 0
    switch.flows = {slot: flow for slot, flow in switch.flows.items() if flow not in switch.rules()}
    controller.connect(1)
    controller.minutes(40)
    assert controller.passed() == 10


def test_manual_rules_are_no_offences():
    def blocked_often(defence):
        for turn in range(4):
            defence.impose(Scope(EDGE, BOT_IP), Drop(), "a test", START - 99, START - 90 + turn)
            defence.step(blank(0), START - 9)

    s = scene()
    syn_flood(s, src=BOT)
    incident = Run(s, own_port=True, before=blocked_often).incidents[-1]
    assert incident.ends_by - incident.detected_at == 30


@pytest.mark.parametrize("released", [False, True])
def test_a_controller_that_gets_its_switch_back_has_its_own_rules_as_it_left_them(released):
    controller = Controller(switch := MockSwitch())
    controller.block(Drop())
    controller.network.connections[1].election.hear(2**48 - 1)
    controller.wait(1)
    if released:
        controller.defence.release(*controller.defence.incidents, controller.now)
        controller.settle()
    else:
        switch.flows = {slot: flow for slot, flow in switch.flows.items() if slot[1] < 1000}
    controller.connect(1)
    assert controller.passed() == 10 * released
