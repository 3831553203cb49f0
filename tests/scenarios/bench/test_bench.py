"""That the benchmarks count truly. No test here depends on how fast anything is."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from controller.network.openflow.framing import Framer
from detector.engine import read_flows
from floodwall.main import main
from scenarios.bench import mixes, packet_ins
from scenarios.bench.figures import Figure, Setup
from scenarios.bench.load import STEP, encode
from topologies.lab.isolation import LabError


def test_each_packet_is_sent_once_from_its_hosts_own_port():
    packets = mixes.at_once(mixes.IOT, [], 3 * STEP, hosts=12)
    ports = {}
    received = 0
    for switch, stream in enumerate(zip(*encode(packets, switches=4), strict=True)):
        rows, others, _ = Framer().feed(b"".join(stream))
        assert not others
        received += len(rows)
        for mac, port in rows[["src_mac", "port"]].tolist():
            assert ports.setdefault(mac, (switch, port)) == (switch, port)
    assert received == len(packets)
    assert len(set(ports.values())) == len(ports) > 4


def test_a_repeated_capture_makes_new_flows():
    once, thrice = (mixes.in_turn(mixes.ATTACKS, [], n) for n in (100_000, 300_000))
    assert (np.diff(thrice["time"]) >= 0).all()
    assert len(np.unique(thrice["src_lo"])) > 2 * len(np.unique(once["src_lo"]))


def test_each_packet_of_the_forged_flood_is_a_flow():
    assert len(read_flows(mixes.forged_flood(5_000))) == 5_000


def test_a_run_that_sheds_or_stalls_or_misses_the_attack_never_counts(monkeypatch, tmp_path):
    def run(rate, shed=0, echo_s=0.01, rule_s=0.1):
        return packet_ins.Run(rate, 100, shed, 0, echo_s, rule_s, 300)

    runs = iter([run(900), run(800, shed=1), run(700, echo_s=5), run(600, rule_s=None), run(500)])
    monkeypatch.setattr(packet_ins, "loaded", lambda *_: [])
    monkeypatch.setattr(packet_ins, "ours", lambda *_: next(runs))
    monkeypatch.setattr(packet_ins, "empty_handler", lambda _: 100)
    figure = next(packet_ins.measure(Setup([], tmp_path, runs=1)))
    assert (figure.ours, figure.ratio, figure.met) == ([500], 5, False)


@pytest.mark.lab
def test_the_real_controller_accounts_for_every_packet_and_stops_the_hidden_attack(tmp_path):
    load = packet_ins.loaded(mixes.IOT, Setup([], tmp_path, quick=True), switches=3)
    run = packet_ins.ours(load, rate=20_000)
    assert run.shed == 0
    assert run.judged > 500
    assert run.rule_s > 0
    assert packet_ins.empty_handler(load[:1]) > 0


def test_the_command_reports_ratios_and_says_what_it_skipped(monkeypatch):
    def refuse(_):
        raise LabError("needs a program")

    figure = Figure("small", "s", "other", at_most=1, ours=[1, 4, 2], theirs=[2, 2, 8])
    parts = {"scanning": lambda _: [figure], "blocking": refuse}
    for name, measure in parts.items():
        monkeypatch.setitem(
            sys.modules, f"scenarios.bench.{name}", SimpleNamespace(measure=measure)
        )
    result = CliRunner().invoke(main, ["bench", "--json", *parts])
    report = json.loads(result.stdout)
    (found,) = report["figures"]["scanning"]
    assert (found["ratio"], found["spread"], found["met"]) == (0.5, [0.25, 2], True)
    assert (report["skipped"], result.exit_code) == ({"blocking": "needs a program"}, 1)
    assert "0.5 (0.25 to 2)" in CliRunner().invoke(main, ["bench", "scanning"]).stdout


@pytest.mark.lab
@pytest.mark.long
@pytest.mark.parametrize("part", ["packet-ins", "forwarding", "scaling", "commands"])
def test_each_part_runs(part):
    result = CliRunner().invoke(main, ["bench", "--quick", "--json", part])
    assert result.exit_code == 0, result.output
    assert all(each["ratio"] > 0 for each in json.loads(result.stdout)["figures"][part])
