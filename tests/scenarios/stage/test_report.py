import json

import numpy as np

from scenarios.stage import expectations as expect
from scenarios.stage import report
from scenarios.stage.outcome import Outcome, Passage, SeenRule
from scenarios.traffic.clients import Attempt

NOTHING = Passage(np.array([]), np.array([]))


def outcome(**changes):
    facts = {
        "seconds": 2.0,
        "attack": Passage(np.linspace(0.5, 1.5, 100), np.array([0.5, 0.51])),
        "benign": Passage(np.array([0.1, 1.9]), np.array([0.1, 1.9])),
        "rules": [SeenRule("s1", 1, "drop", 0.52, 2.0, None, 98, on_attackers_port=True)],
        "requests": [Attempt(0.1, True)],
    }
    return Outcome(**facts | changes)


def failures(outcome):
    checks = [expectation(outcome) for expectation in expect.flood_defeated(0.975)]
    return [check.expected for check in checks if not check.passed]


def test_each_expectation_fails_for_its_own_cause():
    wrong_rule = SeenRule("s1", 2, "drop", 1, 2, None)
    assert failures(outcome()) == []
    assert failures(outcome(attack=Passage(np.zeros(100), np.zeros(3)))) == [
        "at least 97.5% of attack packets are stopped"
    ]
    assert failures(outcome(rules=[wrong_rule])) == [
        "a rule catches the attack where it enters",
        "no rule on a port without an attacker",
    ]
    assert len(failures(outcome(requests=[Attempt(0, True), Attempt(1, False)]))) == 1


def test_an_attack_alone_loses_no_benign_packet_and_no_answer():
    alone = outcome(benign=NOTHING, requests=[])
    assert failures(alone) == []
    assert expect.benign_delivered()(alone).measured == "none were sent"


def test_a_run_without_traffic_does_not_pass():
    assert len(failures(outcome(attack=NOTHING, benign=NOTHING, requests=[]))) == 3


def test_the_timeline_adds_up_and_text_stays_text(tmp_path):
    incident = {"label": "dos", "action": "drop", "victim": None, "reason": "<i>x</i>"}
    report.write(tmp_path / "run", "<b>story</b>", outcome(incidents=[incident]), [])
    attack = json.loads((tmp_path / "run.json").read_text())["traffic"]["attack"]
    assert (sum(attack["sent_by_step"]), sum(attack["delivered_by_step"])) == (100, 2)
    page = (tmp_path / "run.html").read_text()
    assert "&lt;b&gt;story" in page
    assert "<i>" not in page
    assert page.count("<svg") == 3
