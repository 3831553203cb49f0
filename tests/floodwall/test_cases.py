"""The shipped bundle on honest traffic that looks like an attack, and on the reverse."""

import csv

from controller.simulation.runner import simulate
from detector.bundle import Bundle
from detector.capture.reader import read_packets

ATTACK_TTL = 63  # how these captures mark an attack's packets


def test_each_case_gets_what_it_should(data):
    bundle, wrong = Bundle.load(), []
    with (data / "cases/cases.csv").open() as table:
        cases = list(csv.DictReader(table))
    for case in cases:
        packets = read_packets(data / "cases" / case["file"])
        simulation, passed = simulate(packets, bundle)
        ruled = any(each.action != "alert" for each in simulation.incidents)
        attack = packets["ttl"] == ATTACK_TTL
        as_expected = {
            "no rule": not ruled,
            "incident": bool(simulation.incidents),
            "rule": ruled and (attack & ~passed).sum() >= 0.9 * attack.sum() > 0,
        }
        wrong += [] if as_expected[case["expected"]] else [case["file"]]
    assert cases
    assert wrong == []
