"""What reaches the victim through switches that lack something, and beside manual rules."""

from itertools import count

import pytest

from controller.rules import Drop, Ingress, Limit, Scope
from detector.packets import ACK, SYN
from tests.controller.loop import ATTACK_PORTS, Loop
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import frame, ip

UPLINK, SERVER = (1, 1), (1, 2)
ROUTER, PEER, NEWCOMER = 1, ip(50), ip(51)
TO_SERVER = Scope(Ingress(*UPLINK), dst=ip(2))


class Uplink(Loop):
    def __init__(self, **abilities):
        self.forged = count()
        super().__init__(MockSwitch(**abilities))
        self.introduce({ROUTER: UPLINK, 2: SERVER})

    def reaches(self, flags, src=PEER, sport=40_000, **numbers):
        return SERVER in self.send(UPLINK, frame(ROUTER, 2, flags, src=src, sport=sport, **numbers))

    def answer(self, flags, to):
        packet = bytearray(frame(2, ROUTER, flags, sport=80, dport=40_000, seq=0))
        packet[30:34] = to.packed
        self.send(SERVER, bytes(packet))

    def handshake(self, src):
        """Whether a client connects, with one repeat of its SYN."""
        if not self.reaches(SYN, src):
            self.wait(1)
            if not self.reaches(SYN, src):
                return False
        self.answer(SYN | ACK, src)
        return self.reaches(ACK, src, ack=1)

    def flood(self, packets=600):
        """The share of a forged flood, at 1,000 a second, that gets through."""
        passed = 0
        for _ in range(packets):
            self.now, number = self.now + 0.001, next(self.forged)
            passed += self.reaches(SYN, ip(1000 + number), ATTACK_PORTS + number)
        return passed / packets


@pytest.mark.parametrize(
    "abilities",
    [{}, {"tcp_flags": False}, {"meters": 0}, {"tables": 1, "meters": 0, "tcp_flags": False}],
    ids=str,
)
def test_the_flood_stops_while_peers_go_on_and_newcomers_get_in(abilities):
    uplink = Uplink(**abilities)
    assert uplink.handshake(PEER)
    assert uplink.flood() < 0.08
    assert all(uplink.reaches(ACK, ack=1) for _ in range(100))
    assert uplink.reaches(SYN, sport=40_001)
    assert uplink.handshake(NEWCOMER)
    assert all(uplink.reaches(ACK, NEWCOMER, ack=1) for _ in range(20))
    (incident,) = uplink.defence.incidents.values()
    assert (incident.enforced, incident.failure) == (True, None)


def test_a_generous_manual_limit_hides_no_flood_and_still_holds_for_peers():
    uplink = Uplink()
    assert uplink.handshake(PEER)
    uplink.defence.impose(TO_SERVER, Limit(5000), "a test", uplink.now)
    assert uplink.flood() < 0.08
    assert uplink.reaches(SYN, sport=40_001)
    passes = [rule for each in uplink.defence.incidents.values() for rule in each.passes]
    assert [rule.action for rule in passes] == [Limit(5000)]


def test_a_manual_limit_that_comes_later_does_not_free_a_flood():
    uplink = Uplink()
    uplink.flood(100)
    uplink.defence.impose(TO_SERVER, Limit(5000), "a test", uplink.now)
    assert uplink.flood() < 0.1


def test_a_refused_manual_rule_hides_no_flood_and_is_tried_again():
    uplink = Uplink(meters=0)
    uplink.defence.impose(TO_SERVER, Limit(5), "a test", uplink.now)
    assert uplink.flood() < 0.08
    manual, _ = uplink.defence.incidents.values()
    assert (manual.enforced, manual.failure) == (False, "the switch has no meters")


@pytest.mark.parametrize("manual", [False, True])
def test_a_rule_that_a_full_switch_refused_goes_in_once_there_is_room(manual):
    uplink = Uplink()
    switch = uplink.switches[1]
    switch.room = 0
    if manual:
        uplink.defence.impose(TO_SERVER, Drop(), "a test", uplink.now)
    assert uplink.flood(200) == 1
    assert not any(each.enforced for each in uplink.defence.incidents.values())
    switch.room = 10_000
    uplink.flood(1500)
    assert uplink.flood(200) < 0.02
    assert all(each.enforced and not each.failure for each in uplink.defence.incidents.values())


def test_only_the_passes_under_a_manual_limit_share_it_and_only_while_it_lasts():
    uplink = Uplink()
    assert uplink.handshake(PEER)
    stranger = Scope(Ingress(*UPLINK), ip(99), ip(2))
    uplink.defence.impose(stranger, Limit(1), "a test", uplink.now)
    generous = uplink.defence.impose(TO_SERVER, Limit(200), "a test", uplink.now)
    uplink.flood(100)
    assert sum(uplink.reaches(SYN, sport=40_001 + turn) for turn in range(300)) == 200
    uplink.defence.release(generous.id, uplink.now)
    uplink.flood(100)
    assert all(uplink.reaches(SYN, sport=41_001 + turn) for turn in range(300))
    assert uplink.flood(200) < 0.05
