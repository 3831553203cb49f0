"""Heavy traffic gets a rule by the harm that it does, whatever the network says of its looks."""

import numpy as np
import pytest

from controller.respond.settings import PolicySettings
from detector.bundle import HEAVY
from detector.harm.probes import Probes
from detector.packets import ACK, BROADCAST_MAC, FIN, PSH, SYN, TCP, UDP
from models.synthetic.scene import SERVER, START
from tests.traffic import BOT, BOT_IP, DISTANT, DOS, SENSOR, Run, oracle, scene, times

RISE_S, SECONDS = 5, 16


def served(s, flows, delays_s):
    """A request in each flow, answered after its delay unless that is infinite."""
    flags = PSH | ACK if flows.protocol == TCP else 0
    s.send(flows, 12, flags)
    answered = np.broadcast_to(np.isfinite(delays_s), len(flows))
    s.send(flows.after(np.nan_to_num(delays_s, posinf=0))[answered], 40, flags, back=True)


def played(suffers=(0, 0), delay_s=0.4, bots=1, protocol=TCP, transfer=False, **options):
    """A client polls all along. Bots begin at `RISE_S`, and the client suffers over a span."""
    s, polls = scene(), times(0, SECONDS, 5)
    slow = (polls >= suffers[0]) & (polls < suffers[1])
    served(s, s.flows(protocol, SENSOR, SERVER, polls, 4000, 502), np.where(slow, delay_s, 0.012))
    s.tag, starts = DOS, times(RISE_S, SECONDS - RISE_S, 400)
    sources, sports = BOT + 10 * np.arange(bots), 5000 + np.arange(50 if not transfer else 1)
    load = s.flows(protocol, sources, SERVER, starts, sports, 502)
    s.ask(load, 1448) if transfer else served(s, load, 0.012)
    return Run(s, **options)


@pytest.mark.parametrize("protocol", [TCP, UDP])
def test_a_load_that_the_target_bears_is_a_quiet_incident(protocol):
    run = played(protocol=protocol)
    assert [(each.label, each.action) for each in run.incidents] == [("heavy", "alert")]
    assert run.passed.all()


def test_a_heavy_stream_is_reported_by_all_its_packets_however_short_it_is():
    s = scene()
    s.tag = HEAVY
    s.send(s.flows(UDP, BOT, SERVER, times(0, 0.3, 5000), 5000, 5004), 100)
    assert [(each.label, each.action) for each in Run(s).incidents] == [("heavy", "alert")]


@pytest.mark.parametrize("bots", [1, 50])
@pytest.mark.parametrize(
    ("delay_s", "words"), [(0.15, "ms instead of 12.0"), (np.inf, "unanswered")]
)
def test_a_load_that_makes_another_client_suffer_is_limited_and_the_limit_kept(
    bots, delay_s, words
):
    run = played((RISE_S, RISE_S + 2.5), delay_s, bots)
    (incident,) = run.ruled
    assert (incident.label, incident.scope.src) == ("heavy", BOT_IP if bots == 1 else None)
    assert incident.detected_at - START < RISE_S + 3 and incident.rules
    assert words in incident.reason
    assert run.passed[run.packets["src_lo"] == SENSOR].all()
    late = (run.packets["tag"] > 0) & (run.packets["time"] > START + 12)
    assert 0.01 < run.passed[late].mean() < 0.3


def test_slow_bots_on_ports_of_their_own_are_each_limited_whatever_their_flows():
    s, polls = scene(), times(0, 9, 5)
    served(s, s.flows(TCP, SENSOR, SERVER, polls, 4000, 502), np.where(polls > 5, 0.15, 0.012))
    bots = BOT + 10 + np.arange(30)
    for bot, phase in zip(bots, s.rng.random(30) / 2, strict=True):
        s.connect(s.flows(TCP, bot, SERVER, 5 + phase, 5000, 502))
        served(s, s.flows(TCP, bot, SERVER, times(5.1 + phase, 3, 4), 5000, 502), 0.012)
    packets = s.packets()
    packets["port"] += np.isin(packets["src_lo"], bots) * (packets["src_lo"] & 0xFF).astype("u4")
    s.packets = lambda: packets
    scopes = [each.scope for each in Run(s).ruled]
    assert len(scopes) >= 25
    assert all(each.src and not each.sport and not each.tcp_flags for each in scopes)


def test_a_limit_that_does_not_help_is_tightened_and_then_lifted():
    limits = []
    run = played(
        (RISE_S, SECONDS),
        0.15,
        before=lambda d: d.listeners.append(lambda i: limits.append(i.limit)),
    )
    (incident,) = run.ruled
    assert incident.lifted == "its target did not recover"
    tried = list(dict.fromkeys(filter(None, limits)))
    assert len(tried) == 3 and tried == sorted(tried, reverse=True)


@pytest.mark.parametrize("suffers", [(1, SECONDS), (RISE_S + 5, SECONDS)], ids=["before", "later"])
def test_a_server_that_slows_by_itself_earns_nobody_a_rule(suffers):
    assert played(suffers, 0.15).ruled == []


def test_a_server_that_slowed_just_before_the_rise_earns_nobody_a_rule():
    assert played((RISE_S - 1.5, SECONDS), 0.3).ruled == []


def test_a_clients_last_words_await_no_answer():
    s = scene()
    served(s, s.flows(TCP, SENSOR, SERVER, times(0, 3, 3), 4000, 443), 0.012)
    s.send(goodbye := s.flows(TCP, SENSOR, SERVER, RISE_S + 0.5, 4000, 443), 24, PSH | ACK)
    s.send(goodbye.after(1e-4), 0, FIN | ACK)
    served(s, s.flows(TCP, BOT, SERVER, times(RISE_S, 10, 60), 4100, 443), 0.012)
    assert Run(s).ruled == []


@pytest.mark.parametrize("away_s", [3, 4.5, 6, 9])
def test_clients_that_retry_while_their_server_restarts_get_no_rule(away_s):
    s, polls, back_s = scene(), times(0, 45, 2), 20 + away_s
    delays_s = np.where((polls >= 20) & (polls < back_s), np.inf, 0.005)
    served(s, s.flows(TCP, SENSOR, SERVER, polls, 4000, 502), delays_s)
    for host, phase in zip(BOT + 10 + np.arange(60), s.rng.random(60), strict=True):
        served(s, s.flows(TCP, host, SERVER, np.arange(5 * phase, 20, 5), 4200, 502), 0.005)
        tries = s.flows(TCP, host, SERVER, np.arange(20 + phase, back_s), dport=502)
        s.send(tries, flags=SYN)
        s.refuse(tries)
        s.connect(s.flows(TCP, host, SERVER, back_s + phase, 4300, 502))
    assert Run(s).ruled == []


def test_a_quiet_newcomer_is_not_limited_when_the_heavy_sender_has_gone():
    s, polls = scene(), times(0, SECONDS, 5)
    delays_s = np.where((polls >= 5) & (polls < 9.5), 0.15, 0.012)
    served(s, s.flows(TCP, SENSOR, SERVER, polls, 4000, 502), delays_s)
    served(s, s.flows(TCP, BOT, SERVER, times(5, 2, 400), 5000 + np.arange(50), 502), 0.012)
    served(s, s.flows(TCP, BOT + 7, SERVER, times(7.7, 8, 4), 6000, 502), 0.012)
    assert [each.scope.src for each in Run(s).ruled] == [BOT_IP]


def test_a_limit_comes_back_with_the_harm():
    s, polls = scene(), times(0, 42, 5)
    slow = ((polls >= 5) & (polls < 7)) | (polls >= 36.6)
    served(s, s.flows(TCP, SENSOR, SERVER, polls, 4000, 502), np.where(slow, 0.15, 0.012))
    served(s, s.flows(TCP, BOT, SERVER, times(5, 37, 400), 5000 + np.arange(50), 502), 0.012)
    assert [each.detected_at - START < 40 for each in Run(s).ruled] == [True, True]


def test_large_datagrams_that_starve_another_client_are_no_transfer():
    s, polls = scene(), times(0, 9, 5)
    served(s, s.flows(UDP, SENSOR, SERVER, polls, 4000, 502), np.where(polls > 5, np.inf, 0.012))
    s.send(load := s.flows(UDP, BOT, SERVER, times(5, 4, 2000), 5000, 502), 1200)
    s.reply(load[::4], 40)
    assert [each.scope.src for each in Run(s).ruled] == [BOT_IP]


@pytest.mark.parametrize("protocol", [UDP, 47, 50])
def test_an_acknowledged_upload_has_no_ceiling_in_any_tunnel(protocol):
    s = scene()
    s.send(load := s.flows(protocol, BOT, DISTANT, times(0, 3, 12_000), 4000, 4500), 1400)
    s.reply(load[::2], 80)
    assert Run(s).ruled == []


def judged_heavy(due, engine):
    verdicts = oracle()(due, engine)
    verdicts.windows["classes"], verdicts.windows["records"] = np.eye(5)[HEAVY], 1
    return verdicts


@pytest.mark.parametrize("served_before", [False, True])
def test_held_connections_get_a_rule_unless_their_server_has_only_slowed(served_before):
    s = scene()
    if served_before:
        s.ask(s.connect(s.flows(TCP, BOT, SERVER, times(0, 1, 30), dport=80)), 200, 500)
    s.ask(s.connect(s.flows(TCP, BOT, SERVER, times(1, 3, 100), dport=80)), 200)
    ruled_s = [each.detected_at - START for each in Run(s, judge=judged_heavy).ruled]
    assert ruled_s == [] if served_before else ruled_s[0] < 3


@pytest.mark.parametrize(("rate", "actions"), [(750, []), (2000, ["limit"])])
def test_a_broadcast_stream_is_limited_only_if_it_is_very_fast(rate, actions):
    s = scene()
    s.send(s.flows(UDP, BOT, SERVER | 0xFFFF, times(0, 3, rate), 4000, 80), dst_mac=BROADCAST_MAC)
    assert [each.action for each in Run(s, judge=judged_heavy).ruled] == actions


def test_a_transfer_that_fills_a_link_gets_no_rule():
    assert played((RISE_S, SECONDS), 0.15, transfer=True).ruled == []


@pytest.mark.parametrize(
    "settings",
    [
        {"allow": [{"source": str(BOT_IP), "labels": ["dos"]}]},
        {"responses": {"dos": {"action": "alert"}}},
        {"mode": "observe"},
    ],
    ids=str,
)
def test_what_spares_a_flood_spares_its_heavy_kind(settings):
    assert played((RISE_S, SECONDS), 0.15, settings=PolicySettings(**settings)).passed.all()


@pytest.mark.parametrize("sport", [4000, None])
@pytest.mark.parametrize(("rate", "actions"), [(5000, []), (20_000, ["limit"])])
def test_a_distant_target_that_answers_has_a_ceiling(rate, actions, sport):
    s = scene()
    served(s, s.flows(UDP, BOT, DISTANT, times(0, 4, rate), sport, 53), 0.01)
    assert [each.action for each in Run(s).ruled] == actions


@pytest.mark.parametrize(
    ("delays_s", "is_full"),
    [([0.001] * 6, False), ([0.2] * 6, True), ([0.001, *[None] * 5], True), ([None] * 6, None)],
)
def test_probes_tell_a_full_link_from_a_target_that_is_away(delays_s, is_full):
    probes = Probes(0.03)
    for turn, delay_s in enumerate(delays_s):
        assert probes.send(turn / 2)
        if delay_s:
            probes.answered(turn / 2 + delay_s)
    assert probes.verdict is is_full
