import itertools
from ipaddress import ip_address

import numpy as np
import pytest

from controller.defence import Defence
from controller.respond.counting import Counting
from controller.respond.settings import PolicySettings
from controller.rules import Count, Drop, Install, Remove, Rule, Scope
from detector.bundle import FLOW_VERDICT, Bundle
from detector.engine import Capacity, Engine
from detector.engine.layout import RECORD
from detector.packets import TCP, UDP, blank, to_halves
from detector.verdicts import Snapshots, Verdicts
from models.synthetic.scene import SERVER, START
from tests.traffic import (
    BOT,
    BOT_IP,
    EDGE,
    SENSOR,
    Run,
    oracle,
    scene,
    sensor_reports,
    syn_flood,
    times,
)


def defend(s, settings=None, defence=None):
    defence = defence or Defence(Bundle.load(), settings, Engine(Capacity(flows=50_000)))
    packets = s.packets()
    due = defence.step(packets, float(packets["time"][0])).snapshots
    defence.conclude(due, oracle()(due, defence.engine), float(packets["time"][-1]))
    return defence


def tick(defence, now):
    defence.step(blank(0), now)


def test_a_rule_is_renewed_while_the_attack_lasts_and_then_expires():
    s = scene()
    syn_flood(s, start=0, seconds=100, rate=100)
    sensor_reports(s, seconds=150)
    run = Run(s, own_port=True)
    (incident,) = run.incidents
    assert 100 < incident.ended_at - START <= 131
    assert run.stopped > 0.97
    assert not run.simulation.switch.entries


def test_busy_peers_do_not_make_a_slow_floods_limit_lapse():
    s = scene()
    s.ask(s.repeat(s.connect(s.flows(TCP, SENSOR, SERVER, 0)), 12_000, 100), 12, 12)
    syn_flood(s, seconds=100, rate=20)

    def by_majority(due, engine):
        verdicts = oracle()(due, engine)
        verdicts.windows["classes"][verdicts.windows["records"].mean(1) < 0.3] = np.eye(5)[0]
        return verdicts

    assert len(Run(s, judge=by_majority).incidents) == 1


def test_real_clients_do_not_keep_a_rule_alive():
    s = scene()
    syn_flood(s, start=0, seconds=4, rate=40)
    s.ask(s.connect(s.flows(TCP, s.strangers(2400), SERVER, times(5, 200, 12), dport=1883)), 9, 9)
    (incident,) = Run(s).incidents
    assert incident.ended_at - START < 120


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({}, True), ({"allow": [{"source": "10.1.0.1"}]}, False), ({"mode": "observe"}, False)],
)
def test_an_adopted_rule_is_held_to_todays_settings(settings, kept):
    defence = Defence(Bundle.load(), PolicySettings(**settings), Engine(Capacity(8, 8, 8, 8)))
    rule = Rule(77, Scope(EDGE, BOT_IP), Drop(), 300, START + 20, "dos")
    defence.adopt(rule, START)
    last = defence.changes()[-1]
    assert (77 in defence.incidents, isinstance(last, Install), last.rule.id) == (kept, kept, 77)


def test_a_busy_allowlisted_source_hides_no_attack():
    s = scene()
    syn_flood(s, rate=4000, src=BOT)
    syn_flood(s, rate=800)
    run = Run(s, settings=PolicySettings(allow=[{"source": "10.1.0.1"}]))
    assert [each.label for each in run.ruled] == ["ddos"]
    assert run.passed[run.packets["src_lo"] == BOT].all()


def test_a_repeat_offenders_rule_lasts_longer():
    s = scene()
    for start in (0, 40, 120):
        syn_flood(s, start=start, seconds=1)
    assert [
        each.ends_by - each.detected_at for each in Run(s, own_port=True).incidents
    ] == pytest.approx([30, 60, 120])


def test_past_the_cap_an_attack_is_an_alert_that_says_why():
    s = scene()
    for victim in range(5):
        syn_flood(s, start=victim, seconds=1, dst=SERVER + victim)
    run = Run(s, True, PolicySettings(caps={"rules": 3}))
    assert [each.action for each in run.incidents] == ["drop"] * 3 + ["alert"] * 2
    assert "cap on rules" in run.incidents[-1].reason


def test_an_attack_that_met_the_cap_gets_its_rule_once_there_is_room():
    s = scene()
    syn_flood(s, start=0, seconds=1)
    syn_flood(s, start=2, seconds=60, rate=200, dst=SERVER + 1)
    run = Run(s, True, PolicySettings(caps={"rules": 1}))
    assert [each.action for each in run.incidents] == ["drop", "alert", "drop"]


def test_observe_mode_reports_the_same_incident_and_stops_nothing():
    s = scene()
    syn_flood(s, seconds=50, rate=100)
    enforced, observed = Run(s, True), Run(s, True, PolicySettings(mode="observe"))
    (one,), (other,) = enforced.incidents, observed.incidents
    assert (one.scope, one.action, one.detected_at) == (
        other.scope,
        other.action,
        other.detected_at,
    )
    assert (observed.stopped, other.enforced, observed.simulation.rules_used) == (0, False, 0)


def test_an_allowlisted_source_passes_a_rule_against_forged_ones():
    s = scene()
    syn_flood(s)
    sensor_reports(s, start=4)
    assert Run(s, True).lost > 0
    run = Run(s, True, PolicySettings(allow=[{"source": "10.1.0.0/24"}]))
    assert run.lost == 0
    assert run.stopped > 0.98


@pytest.mark.parametrize(
    ("entry", "blocked"),
    [
        ({"source": "10.1.0.1"}, False),
        ({"destination": "10.2.0.0/16", "service": 1883}, False),
        ({"destination": "10.2.0.0/16", "service": 80}, True),
        ({"source": "10.2.0.1"}, True),
        ({"source": "10.1.0.1", "labels": ["scan"]}, True),
        ({"source": "10.1.0.1", "mac": "00:00:00:00:00:07"}, True),
        ({"source": "10.1.0.1", "ingress": {"switch": 0, "port": 9}}, True),
    ],
)
def test_an_exemption_covers_only_what_it_names(entry, blocked):
    s = scene()
    syn_flood(s, seconds=0.5, src=BOT)
    assert bool(Run(s, True, PolicySettings(allow=[entry])).incidents) == blocked


def test_a_release_holds_and_then_lapses():
    def flood_at(start):
        s = scene(start)
        syn_flood(s, start=start, seconds=0.2, src=BOT)
        tick(defence, START + start)
        return defend(s, defence=defence).incidents

    defence = Defence(Bundle.load(), engine=Engine(Capacity(flows=50_000)))
    (incident_id,) = flood_at(0)
    defence.release(incident_id, START + 1)
    assert [type(change) for change in defence.changes()] == [Install, Remove]
    assert not flood_at(2)
    assert flood_at(700)


def test_a_manual_rule_is_renewed_until_its_end():
    defence = Defence(Bundle.load(), engine=Engine(Capacity(8, 8, 8, 8)))
    defence.impose(Scope(EDGE, BOT_IP), Drop(), "by hand", 0, until=5000)
    for now in range(0, 6000, 100):
        tick(defence, now)
    *installs, last = defence.changes()
    assert [change.rule.expires_at for change in installs] == [3600, 5000]
    assert isinstance(last, Remove)


def test_a_heavy_benign_flow_is_counted_until_its_rate_jumps():
    s = scene()
    s.ask(s.repeat(s.connect(s.flows(TCP, SENSOR, SERVER, 0)), 1000, 1000), 1400)
    s.send(s.flows(UDP, BOT, SERVER, times(0, 1, 1000)), 30)  # one-packet flows cost no rule
    defence = defend(s)
    out, back = (change.rule for change in defence.changes())
    assert (out.action, out.scope.ingress, back.scope.ingress.port) == (Count(), EDGE, 2)
    records = defence.engine.count("records")
    for second, total in enumerate((1000, 2000, 3000), 2):
        defence.counted(out.id, total, total * 1454, START + second)
        tick(defence, START + second)
    assert defence.engine.count("records") >= records + 2
    assert defence.engine.recent_records()[-1]["sent"] == 1000
    assert not defence.changes()
    defence.counted(out.id, 30_000, 30_000 * 1454, START + 5)
    assert defence.changes() == [Remove(out)]


@pytest.mark.parametrize(("mutated", "clean", "alerts"), [(3, 0, 0), (8, 2, 1), (8, 40, 0)])
def test_padding_is_an_alert_on_several_of_a_hosts_flows_and_never_a_rule(mutated, clean, alerts):
    s = scene()
    sensor_reports(s, seconds=(mutated + clean) / 2)
    defence = defend(s, PolicySettings(allow=[{"source": "10.9.9.9", "mac": "02:00:00:00:00:09"}]))
    heads = defence.engine.expire(np.inf).heads
    verdicts = np.zeros(len(heads), FLOW_VERDICT)
    verdicts["mutated"][:mutated] = verdicts["mutated_score"][:mutated] = 1
    defence.conclude(Snapshots(heads[:0], heads), Verdicts(None, verdicts), START + 30)
    found = [(each.label, each.action) for each in defence.incidents.values()]
    assert found == [("mutated", "alert")] * alerts
    assert not defence.changes()


def test_an_alert_names_only_its_own_host_when_two_addresses_hash_alike():
    s = scene()
    sensor_reports(s)
    defence = defend(s)
    heads = defence.engine.expire(np.inf).heads
    for first, host in enumerate(map(ip_address, ("2001:db8:0:1::2", "2001:db8:0:2::1"))):
        heads["src_hi"][first::2], heads["src_lo"][first::2] = to_halves(host)
    verdicts = np.zeros(len(heads), FLOW_VERDICT)
    verdicts["mutated"] = verdicts["mutated_score"] = 1
    defence.conclude(Snapshots(heads[:0], heads), Verdicts(None, verdicts), START + 30)
    (alert,) = defence.incidents.values()
    assert alert.sources == (alert.scope.src,)


def test_both_directions_are_counted_if_any_record_of_the_flow_had_replies():
    records = np.zeros(2, RECORD)
    records["protocol"], records["flow_sent"], records["port"] = TCP, 1000, 1
    records["replies"][1], records["reply_port"][1] = 5, 2
    counting = Counting(itertools.count(), {})
    counting.offer(records, budget=8, now=0)
    assert [change.rule.scope.ingress.port for change in counting.changes] == [1, 2]
