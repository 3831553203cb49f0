import pytest

from controller.rules import Ingress
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import Rig, frame

RING = [((1, 1), (2, 2)), ((2, 1), (3, 2)), ((3, 1), (4, 2)), ((4, 1), (1, 2))]
PLACES = {host: (host, 3) for host in (1, 2, 3, 4)}


@pytest.fixture
def ring():
    rig = Rig(*(MockSwitch(dpid, ports=3) for dpid in PLACES), links=RING)
    rig.introduce(PLACES)
    return rig


def assert_all_connected(rig, hosts=PLACES):
    for source in hosts:
        others = [host for host in hosts if host != source]
        assert rig.send(PLACES[source], frame(source, None)) == [PLACES[host] for host in others]
        for target in others:
            assert rig.send(PLACES[source], frame(source, target)) == [PLACES[target]]


def test_a_loop_delivers_each_packet_once_and_taps_it_once(ring):
    before = ring.tapped
    assert_all_connected(ring)
    assert ring.tapped - before == 16


def test_neighbours_use_their_direct_link_even_off_the_tree(ring):
    for (source, _), (target, _) in RING:
        third = ring.switches[target % 4 + 1]
        before = sum(flow.packets for flow in third.flows.values())
        ring.send(PLACES[source], frame(source, target))
        assert sum(flow.packets for flow in third.flows.values()) == before


@pytest.mark.parametrize("link", RING)
def test_traffic_goes_round_a_cut_link_and_returns_to_it(ring, link):
    for up, links in ((False, 3), (True, 4)):
        for dpid, port in link:
            ring.switches[dpid].set_port(port, up)
        ring.settle()
        assert len(list(ring.network.topology.links())) == links
        assert_all_connected(ring)


def test_routes_go_out_in_slices_that_a_cut_link_can_interrupt(monkeypatch):
    monkeypatch.setattr("controller.network.routing.ROUTES_AT_ONCE", 1)
    rig = Rig(*(MockSwitch(dpid, ports=3) for dpid in PLACES), links=RING)
    rig.introduce(PLACES)
    for link, up in ((RING[0], False), (RING[0], True), (RING[2], False)):
        for dpid, port in link:
            rig.switches[dpid].set_port(port, up)
        rig.turn()
        rig.turn()
        assert rig.network.due_at <= rig.now + 1
    rig.settle()
    assert rig.network.due_at > rig.now
    before = {dpid: sum(f.packets for f in s.flows.values()) for dpid, s in rig.switches.items()}
    assert rig.send(PLACES[1], frame(1, 2)) == [PLACES[2]]
    assert sum(flow.packets for flow in rig.switches[3].flows.values()) == before[3]
    assert_all_connected(rig)


def test_rerouting_leaves_a_switch_that_is_no_longer_ours(ring, monkeypatch):
    monkeypatch.setattr("controller.network.routing.ROUTES_AT_ONCE", 1)
    switch = ring.network.switches[1]
    switch.next_hops.clear()
    switch.tables.keep_routes([])
    ring.network._router.follow_paths()
    ring.network.flush(ring.now)
    ring.network.disconnect(1)
    ring.settle()
    assert not switch.channel.outbox


def test_a_link_that_fails_silently_is_shut_until_it_works_again(ring):
    a, b = RING[0]
    ring.wires[a] = ring.wires[b] = None
    ring.wait(12)
    assert ring.network.topology.port(Ingress(*a)).state == "silent"
    assert_all_connected(ring)
    ring.wires[a], ring.wires[b] = b, a
    ring.wait(1)
    assert len(list(ring.network.topology.links())) == 4
    assert_all_connected(ring)


def test_a_switch_that_is_briefly_away_keeps_its_hosts_reachable(ring):
    ring.network.disconnect(2)
    ring.wait(4)
    assert_all_connected(ring)
    ring.connect(2)
    assert_all_connected(ring)


def test_a_lost_switch_is_routed_around(ring):
    ring.network.disconnect(2)
    ring.switches[2].flows.clear()
    ring.wait(12)
    assert_all_connected(ring, [1, 3, 4])
    ring.connect(2)
    ring.wait(1)
    ring.introduce({2: PLACES[2]})
    assert_all_connected(ring)


def test_a_restart_interrupts_nothing_while_the_switches_return_one_by_one(ring):
    before = {dpid: set(switch.flows) for dpid, switch in ring.switches.items()}
    ring.restart(only=[3])
    for dpid in (1, 4, 2):
        ring.wait(2)
        assert_all_connected(ring)
        ring.connect(dpid)
    assert_all_connected(ring)
    assert {dpid: set(switch.flows) for dpid, switch in ring.switches.items()} == before


def test_two_parallel_links_and_a_cable_to_itself_make_no_loop():
    links = [((1, 1), (2, 1)), ((1, 2), (2, 2)), ((1, 4), (1, 5))]
    rig = Rig(MockSwitch(1, ports=5), MockSwitch(2, ports=3), links=links)
    assert rig.send((1, 3), frame(1, None)) == [(2, 3)]


def test_lldp_that_a_host_forges_replays_or_relays_leaves_its_port_tapped(ring):
    own, accomplices = ring.token_at((1, 3)), ring.token_at((3, 3))
    guessed = own[:11] + bytes([own[11] ^ 1]) + own[12:]
    for probe in (own, guessed, accomplices, accomplices):
        ring.send((1, 3), probe)
    ring.wait(1)
    assert len(list(ring.network.topology.links())) == 4
    before = ring.tapped
    assert_all_connected(ring)
    assert ring.tapped - before == 16


def test_a_held_port_passes_nothing_on(ring):
    ring.switches[1].set_port(3, False)
    ring.switches[1].set_port(3, True)
    ring.settle()
    assert ring.send((1, 3), frame(1, 2)) == []
    ring.wait(1)
    assert ring.send((1, 3), frame(1, 2)) == [(2, 3)]


def test_an_uplink_is_never_taken_for_a_link():
    rig = Rig(MockSwitch(1, ports=2), MockSwitch(2), links=[((1, 1), (2, 1))], uplinks={(1, 1)})
    assert rig.network.topology.is_edge(Ingress(1, 1))


def test_only_permitted_switches_connect(caplog):
    rig = Rig(MockSwitch(1), MockSwitch(2), datapaths={2})
    assert not rig.switches[1].flows
    assert rig.switches[2].flows
    assert "Switch 1 at mock is refused" in caplog.text
