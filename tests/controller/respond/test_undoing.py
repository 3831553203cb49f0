"""A wrong rule undoes itself, and a right one does not."""

import numpy as np
import pytest

from detector.packets import ACK, PSH, SYN, TCP, UDP
from models.synthetic.scene import SERVER, START
from tests.traffic import (
    BOT,
    BROKER,
    BY_LOOKS,
    DISTANT,
    DOS,
    SCAN,
    SENSOR,
    Run,
    oracle,
    scene,
    syn_flood,
    times,
)


def last_loss(run):
    return run.packets["time"][~run.passed].max() - START


def always(due, engine):
    verdicts = oracle()(due, engine)
    verdicts.windows["classes"], verdicts.windows["records"] = np.eye(5)[DOS], 1
    return verdicts


def test_a_rule_is_lifted_when_its_samples_are_answered():
    s = scene()
    s.tag = DOS
    s.send(s.flows(UDP, BOT, DISTANT, times(0, 5, 100), dport=53), 30)
    s.tag = 0
    s.ask(s.flows(UDP, BOT, DISTANT, times(5, 10, 100), dport=53), 30, 90)
    run = Run(s, own_port=True)
    assert 5 < last_loss(run) < 7
    assert [each.lifted for each in run.incidents] == ["its traffic works"]


def test_a_rule_is_lifted_when_its_target_stops_refusing():
    s = scene()
    s.tag = DOS  # the network goes on being fooled for a while
    s.send(s.flows(UDP, BOT, SERVER, times(0, 9, 500), 4000, 5004), 1200)
    s.tag = 0
    s.send(s.flows(UDP, BOT, SERVER, times(9, 9, 500), 4000, 5004), 1200)
    s.reply(s.flows(1, BOT, SERVER, times(0, 6, 1)), 28, 3)
    assert 5 < last_loss(Run(s, own_port=True)) < 8


def test_a_rule_is_lifted_when_what_it_diverts_is_judged_benign():
    s = scene()
    s.send(s.flows(UDP, BOT, DISTANT, times(0, 15, 500), 4000, 5004), 1200)

    def for_a_while(due, engine):
        return (always if (due.windows["time"] < START + 5).all() else oracle())(due, engine)

    assert 5 < last_loss(Run(s, own_port=True, judge=for_a_while)) < 7.5


def test_a_crowds_syns_that_go_on_failing_keep_their_rule_whatever_they_look_like():
    s = scene()
    syn_flood(s, start=0, seconds=8)

    def at_first(due, engine):
        verdicts = oracle()(due, engine)
        verdicts.windows["classes"][due.windows["time"] > START + 2] = np.eye(5)[0]
        return verdicts

    assert [each.lifted for each in Run(s, judge=at_first).incidents] == [None]


def test_a_rare_acknowledgement_lifts_no_rule():
    s = scene()
    s.tag = DOS
    segments = s.repeat(s.connect(s.flows(TCP, BOT, SERVER, 0, dport=BROKER)), 10_000, 2000)
    s.send(segments, 700, PSH | ACK)
    s.reply(segments[::1000], 0, ACK)
    run = Run(s, own_port=True)
    assert [each.lifted for each in run.incidents] == [None]
    assert run.stopped > 0.9


def test_retries_alone_renew_no_rule():
    s = scene()
    s.tag = DOS
    for round_ in range(25):  # each connection is tried five times, and the first of them at once
        flows = s.flows(
            TCP, BOT, SERVER, times(5 * round_, 1, 200 if round_ == 0 else 8), dport=BROKER
        )
        for again in range(5):
            s.send(flows.after(again), flags=SYN)
    assert Run(s, own_port=True).incidents[0].ended_at - START < 31


def test_clients_that_connect_through_a_flood_do_not_lift_its_rule():
    s = scene()
    for burst in range(200):  # between which only the clients speak
        syn_flood(s, start=burst / 10, seconds=0.001, rate=100_000)
    s.ask(s.connect(s.flows(TCP, s.strangers(1000), SERVER, times(0, 20, 50), dport=BROKER)), 9, 9)
    run = Run(s)
    assert [each.lifted for each in run.incidents] == [None]
    assert run.stopped > 0.9


@pytest.mark.parametrize(("seconds", "longest_s"), [(7, 2.5), (100, 30.5)])
def test_a_limit_on_traffic_that_works_is_short_until_it_has_been_earned_for_long(
    seconds, longest_s
):
    s = scene()
    s.ask(s.flows(UDP, BOT, SERVER, times(0, seconds, 1000), 4000, 5683), 30, 30)
    run = Run(s, settings=BY_LOOKS, judge=always)
    lost = run.packets["time"][~run.passed]
    leases = np.split(lost, np.flatnonzero(np.diff(lost) > 0.2) + 1)
    assert longest_s - 1 < max(map(np.ptp, leases)) < longest_s
    assert len(leases) > 1 == len(run.incidents)


def test_a_wrong_scan_verdict_leaves_a_calling_app_its_call_and_its_other_traffic():
    s = scene()
    s.ask(s.flows(UDP, SENSOR, SERVER + 1, times(0, 10, 5), dport=53), 30, 90)
    s.send(s.flows(UDP, SENSOR, SERVER + 2, times(2, 8, 50), 41_000, 5004), 200)
    s.tag = SCAN  # it tries its peer's candidates, and one of them then calls back
    s.send(s.flows(UDP, SENSOR, s.strangers(300), times(1, 1, 300), 40_000, s.ports(300)), 80)
    s.tag = 0
    call = s.flows(UDP, SENSOR, SERVER + 3, times(3, 7, 50), 40_000, 50_000)
    s.send(call, 160, back=True)
    s.send(call.after(0.01), 160)
    run = Run(s, own_port=True)
    assert [(each.label, each.scope.sport) for each in run.ruled] == [("scan", 40_000)]
    assert run.lost == 0


def test_a_second_outage_is_over_as_soon_as_the_first():
    s = scene()
    for start, seconds, up in ((0, 20, False), (20, 2, True), (22, 3, False), (25, 10, True)):
        s.tag = 0 if up else DOS
        s.ask(
            s.flows(UDP, BOT, DISTANT, times(start, seconds, 100), dport=53), 30, 90 if up else None
        )
    assert 25 < last_loss(Run(s, own_port=True)) < 27
