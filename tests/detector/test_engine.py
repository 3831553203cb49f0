import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.engine import Capacity, Engine, read_flows
from detector.engine import layout as at
from detector.packets import ACK, ICMP, IPV4, IPV6, PACKET, RST, SYN, TCP, UDP, blank, join
from detector.timeline import Timeline
from models.synthetic.scene import SERVER, START
from tests.traffic import BOT, SENSOR, scene, sensor_reports, syn_flood, times

SMALL = Capacity(4096, 4096, 4096, 4096)


def test_both_directions_make_one_flow_with_signed_sizes():
    s = scene()
    s.ask(s.connect(s.flows(TCP, SENSOR, SERVER, 0)), 100, 7)
    (flow,) = read_flows(s.packets())
    assert flow["sizes"].tolist() == [40, -40, 40, 140, -47] + [0] * 11
    assert (flow["src_lo"], flow["packets"], flow["stage"]) == (SENSOR, 5, at.SERVED)
    assert flow["gaps_s"][1] == pytest.approx(2.3e-4, abs=4e-5)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4, st.sampled_from([6, 17])), max_size=80))
def test_flows_agree_with_a_dictionary(rows):
    packets, expected = blank(len(rows)), {}
    packets["ethertype"], packets["size"], packets["time"] = IPV6, 60, np.arange(len(rows)) / 100
    for packet, (src, dst, sport, dport, protocol) in zip(packets, rows, strict=True):
        packet["src_lo"], packet["dst_lo"], packet["protocol"] = src, dst, protocol
        packet["sport"], packet["dport"] = sport, dport
        key = frozenset({(src, sport), (dst, dport)}), protocol
        expected[key] = expected.get(key, 0) + 1
    assert read_flows(packets)["packets"].tolist() == list(expected.values())


@pytest.mark.parametrize(("ack", "proven"), [(1, True), (1 << 20, False)])
def test_only_the_right_acknowledgement_proves_an_address(ack, proven):
    s = scene()
    flows = s.flows(TCP, BOT, SERVER, 0)
    s.send(flows, flags=SYN)
    s.send(s.reply(flows, flags=SYN | ACK), flags=ACK, ack=ack)
    engine = Engine(SMALL)
    engine.feed(s.packets())
    assert engine.recent_records()["proven"].tolist() == [proven]


def test_a_dns_client_is_watched_even_if_an_answer_is_seen_first():
    s = scene()
    queries = s.flows(UDP, BOT, SERVER, times(0, 1, 4), 40_000, 53)
    s.send(queries[:1].after(-0.1), 90, back=True)
    s.ask(queries, 60, 90)
    engine = Engine(SMALL)
    engine.feed(s.packets())
    records = engine.recent_records()
    assert records["kind"][records["sent"] > 0].tolist() == [at.LOOKUP]


def test_an_answer_to_one_ping_is_no_consent_to_a_flood_of_them():
    s = scene()
    pings = s.flows(ICMP, BOT, SERVER, times(0, 1, 200))
    s.send(pings, 56, 8)
    s.reply(pings[:1], 56, 0)
    engine = Engine(Capacity(flows=1000))
    engine.feed(s.packets())
    assert engine.recent_records()["stage"][[0, -1]].tolist() == [at.ANSWERED, at.UNANSWERED]


def test_a_strangers_syn_that_is_sent_again_much_later_is_neither_a_retry_nor_in_order():
    s = scene()
    s.send(flows := s.flows(TCP, BOT, SERVER, 0), flags=SYN)
    s.send(flows.after(31), flags=SYN)
    engine = Engine(SMALL)
    engine.feed(s.packets())
    assert engine.recent_records()["signs"].tolist() == [0, 0]


def test_a_packet_forged_into_a_connection_is_not_its_owners():
    s = scene()
    flows = s.connect(s.flows(TCP, SENSOR, SERVER, 0))
    s.send(flows.after(0.1), 500, ACK, src_mac=0x666)
    engine = Engine(SMALL)
    engine.feed(s.packets())
    assert engine.recent_records()[["src_mac", "proven"]].tolist() == [(0, True), (0x666, False)]


@pytest.mark.parametrize("port", [1, 3])
def test_an_owners_reset_of_a_forged_connection_counts_against_the_forger(port):
    s = scene()
    flows = s.flows(TCP, SENSOR, SERVER, 0)
    s.send(flows, flags=SYN, src_mac=0x666)
    s.send(s.reply(flows, flags=SYN | ACK), flags=RST, port=port)
    engine = Engine(SMALL)
    engine.feed(s.packets())
    assert engine.recent_records()[["src_mac", "stage"]].tolist() == [(0x666, at.ABORTED)]


def test_each_hop_through_a_router_on_an_edge_port_sees_its_replies():
    s, client, router, server = scene(), 0xC, 0xF, 0x5
    asks = s.flows(UDP, SENSOR, SERVER, times(0, 1, 20), sport=4000)
    s.send(asks, src_mac=client, dst_mac=router, port=1)
    s.send(asks.after(0.001), src_mac=router, dst_mac=server, port=3)
    s.send(asks.after(0.002), back=True, src_mac=server, dst_mac=router, port=2)
    s.send(asks.after(0.003), back=True, src_mac=router, dst_mac=client, port=3)
    assert read_flows(s.packets())[["packets", "stage"]].tolist() == [(40, at.ANSWERED)] * 2


@pytest.mark.parametrize("first_switch", [1, 2])
@pytest.mark.parametrize(
    ("protocol", "stage"), [(TCP, at.CLOSED), (UDP, at.ANSWERED), (ICMP, at.ANSWERED)]
)
def test_the_order_in_which_two_switches_report_does_not_matter(first_switch, protocol, stage):
    s = scene()
    s.close(s.ask(s.connect(s.flows(protocol, SENSOR, SERVER, 0, 40_000, 80)), 20, 20))
    packets = s.packets()
    packets["dpid"] = packets["port"]
    engine = Engine(SMALL)
    engine.feed(packets[np.argsort(packets["dpid"] != first_switch, kind="stable")])
    records, present = engine.records(np.arange(4))
    assert records[present][["src_lo", "stage"]].tolist() == [(SENSOR, stage)]
    assert records[present]["replies"][0] >= 1


def test_a_handshake_that_one_port_acts_out_proves_nothing():
    s = scene()
    s.connect(s.flows(TCP, SENSOR, SERVER, 0))
    packets, engine = s.packets(), Engine(SMALL)
    packets["dpid"] = packets["port"] = 1
    engine.feed(packets)
    assert engine.recent_records()["proven"].tolist() == [False]


def test_windows_do_not_depend_on_how_packets_are_batched():
    s = scene()
    sensor_reports(s)
    syn_flood(s, seconds=1)
    packets, engine = s.packets(), Engine(SMALL)
    whole = Engine(SMALL).feed(packets).windows
    parts = join([engine.feed(part).windows for part in np.array_split(packets, 37)])
    assert len(whole) > 50
    assert np.array_equal(whole["image"], parts["image"])


def test_windows_show_no_address_port_or_date():
    s = scene()
    sensor_reports(s, seconds=60)
    packets = s.packets()
    packets["time"] = np.round(packets["time"] * 4096) / 4096  # shifts without rounding
    moved = packets.copy()
    moved["time"] += 86_400
    for field in ("src_lo", "dst_lo", "sport", "dport"):
        moved[field] += 11
    images = [Engine(SMALL).feed(each).windows["image"] for each in (packets, moved)]
    assert len(images[0])
    assert np.array_equal(*images)


@pytest.mark.parametrize("calm_packets", [0, 16, 5000])
def test_a_flood_on_one_flow_is_judged_within_fifty_packets(calm_packets):
    s = scene()
    s.ask(s.flows(UDP, BOT, SERVER, np.arange(-calm_packets, 0) / 20, 4000, 5683), 30, 30)
    s.send(s.flows(UDP, BOT, SERVER, times(0, 0.025, 2000), 4000, 5683), 500)
    windows = Engine(SMALL).feed(s.packets()).windows
    assert np.count_nonzero(windows["time"] >= START) >= 1


def test_a_flood_that_is_sent_again_does_not_look_like_retries():
    s = scene()
    syn_flood(s, seconds=0.2)
    first, engine = s.packets(), Engine(SMALL)
    again = first.copy()
    again["time"] += 64
    assert np.array_equal(engine.feed(first).windows["image"], engine.feed(again).windows["image"])


def test_a_head_with_holes_is_not_judged():
    s = scene()
    s.ask(s.flows(UDP, SENSOR, SERVER, times(0, 1, 10), sport=4000), 30, 30)
    packets = s.packets()
    assert len(Engine(SMALL).feed(packets).heads) == 1
    packets["weight"][5] = 3
    assert len(Engine(SMALL).feed(packets).heads) == 0


def test_a_full_table_gives_up_flows_and_counts_them():
    s = scene()
    syn_flood(s, seconds=5, rate=10_000)
    engine = Engine(SMALL)
    assert len(engine.feed(s.packets()).windows) > 1000
    assert engine.count("live_flows") == 4096
    assert engine.count("evicted_flows") == 50_000 - 4096
    engine.expire(START + 1000)
    assert engine.count("live_flows") == 0


@given(st.integers(0, 2**32))
def test_any_header_values_are_survived(seed):
    rng = np.random.default_rng(seed)
    packets = rng.choice([0, 0, 0, 1, 6, 255], 300 * PACKET.itemsize).astype("u1").view(PACKET)
    packets["time"], packets["ethertype"] = rng.uniform(0, 500, 300), IPV4
    packets["weight"] = rng.choice([0, 1, 1e6], 300)
    packets["path"] = 0
    engine = Engine(Capacity(16, 16, 16, 16), keep_finished=True)
    engine.feed(packets)
    engine.expire(np.inf)
    assert engine.take_finished()["packets"].sum() == 300


def test_a_packet_without_a_time_makes_no_seam():
    assert Timeline().steady(np.array([100, 0, 100.5, 0])).tolist() == [100, 100, 100.5, 100.5]


def test_a_clock_that_jumps_back_runs_on_and_maps_back():
    timeline = Timeline()
    steady = [*timeline.steady(np.array([100, 101, 100.9])), *timeline.steady(np.array([5.0, 7]))]
    assert steady == pytest.approx([100, 101, 101, 102, 104])
    assert [timeline.captured(t) for t in (101, 104)] == pytest.approx([101, 7])
