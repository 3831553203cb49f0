import dpkt
import pytest

from controller.network.hosts import IDLE_S
from controller.network.moves import PAUSE_S
from controller.network.probes import PROBE_MAC
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import Rig, frame, ip, mac

A, B, C, D = ((1, port) for port in (1, 2, 3, 4))


@pytest.fixture
def rig():
    rig = Rig(MockSwitch(), max_hosts_per_port=8)
    rig.introduce({1: A, 2: B})
    return rig


def answer_probes(rig, host, at):
    """Reply to the probes that have come, and return them."""
    asked = [
        out for port, out in rig.delivered if port == at and out[6:12] == PROBE_MAC.to_bytes(6)
    ]
    rig.delivered.clear()
    if asked:
        assert rig.send(at, PROBE_MAC.to_bytes(6) + frame(host, None)[6:]) == []
    return [dpkt.ethernet.Ethernet(probe) for probe in asked]


def test_an_unknown_destination_is_flooded_and_a_known_one_is_not(rig):
    assert rig.send(A, frame(1, 3)) == [B, C, D]
    assert rig.send(A, frame(1, 2)) == [B]


def test_a_host_is_learned_as_soon_as_another_answers_it(rig):
    rig.send(C, frame(3, None))
    rig.send(A, frame(1, 3))
    assert rig.send(A, frame(1, 3)) == [C]
    assert rig.defence.macs[C] == 1


def test_one_mac_may_live_on_another_port_in_each_vlan(rig):
    rig.introduce({2: C}, vlan=7)
    assert rig.send(A, frame(1, 2, vlan=7)) == [C]
    assert rig.send(A, frame(1, 2)) == [B]


def test_randomly_forged_macs_cost_no_entry_and_count_as_no_station(rig):
    entries = len(rig.switches[1].flows)
    for forged in range(100, 400):
        rig.send(A, frame(forged, 2))
    assert len(rig.switches[1].flows) == entries
    assert rig.defence.macs[A] == 1


def test_persistent_forged_macs_fill_only_their_own_ports_share(rig):
    rig.introduce(dict.fromkeys(range(100, 140), A))
    rig.introduce({3: C})
    assert len(rig.network.hosts.all()) == 8 + 2
    assert rig.send(B, frame(2, 3)) == [C]
    assert A in rig.send(B, frame(2, 139))


def test_a_port_whose_hosts_cannot_be_counted_is_shared():
    rig = Rig(MockSwitch(), max_hosts=1)
    rig.introduce({1: A, 2: A})
    assert rig.defence.macs[A] == 2


def test_a_forged_mac_is_put_back_and_then_steals_nothing_from_a_host_that_answers(rig, caplog):
    for turn in range(8):
        rig.send(C, frame(2, 1))
        assert rig.send(A, frame(1, 2)) == [B if turn else C]
        rig.pause(0 if turn else PAUSE_S)
        (probe,) = answer_probes(rig, 2, B)
        rig.wait(1)
        assert rig.send(A, frame(1, 2)) == [B]
    assert (probe.dst, probe.arp.tpa) == (mac(2).to_bytes(6), ip(2).packed)
    assert caplog.text.count("still answers") == 1
    rig.send(D, frame(2, 1))
    rig.pause(PAUSE_S)
    assert rig.send(A, frame(1, 2)) == [D]


def test_a_forger_cannot_answer_for_the_port_that_is_asked(rig):
    for _ in range(3):
        rig.send(C, PROBE_MAC.to_bytes(6) + frame(2, None)[6:])
        rig.wait(1)
    assert rig.send(A, frame(1, 2)) == [B]


def test_after_a_restart_a_silent_host_is_still_probed_at_its_address(rig):
    rig.restart()
    rig.send(C, frame(2, 1, src=ip(99)))
    rig.pause(PAUSE_S)
    assert answer_probes(rig, 2, B)[0].arp.tpa == ip(2).packed


def test_a_host_that_moves_is_followed_at_once_however_often(rig):
    for place in (C, B, D, C):
        rig.send(place, frame(2, None))
        assert rig.send(A, frame(1, 2)) == [place]
        rig.pause(0.05)
    assert (rig.defence.macs[B], rig.defence.macs[C]) == (0, 1)


def test_a_host_whose_port_went_down_is_reachable_elsewhere_at_once(rig):
    rig.switches[1].set_port(2, False)
    rig.settle()
    assert rig.send(A, frame(1, 2)) == [C, D]


def test_idle_hosts_are_forgotten_unless_they_answer(rig):
    rig.wait(IDLE_S)
    for _ in range(6):
        answer_probes(rig, 1, A)
        rig.wait(1)
    assert [host.mac for host in rig.network.hosts.all()] == [mac(1)]


def test_a_switch_that_returns_blank_does_not_inherit_the_old_hosts(rig):
    rig.switches[1] = MockSwitch()
    rig.connect(1)
    rig.wait(1)
    rig.introduce({5: A})
    assert (rig.defence.macs[A], rig.defence.macs[B]) == (1, 0)
