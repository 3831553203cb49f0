import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from detector.bundle import SHIPPED, Bundle
from detector.capture.writer import write_packets
from detector.packets import UDP
from floodwall.main import main
from models.evaluation.baselines import LastSecond, each_new_flow, each_packet
from models.evaluation.outcome import measure
from models.evaluation.run import OURS, captures, outcomes
from models.evaluation.summary import totals
from models.labels import read_labels
from models.synthetic.scene import SERVER
from tests.traffic import BOT, oracle, scene, sensor_reports, syn_flood, times


def floodwall(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def labels(tmp_path):
    lines = ["file,split,lab,label,attackers"]
    for seed, (split, label) in enumerate(
        (s, n) for s in ("train", "test") for n in ("benign", "ddos")
    ):
        s = scene(seed)
        sensor_reports(s, seconds=60)
        if label == "ddos":
            syn_flood(s)
        write_packets(tmp_path / f"{split}-{label}.pcap", s.packets())
        lines.append(f"{split}-{label}.pcap,{split},{label},{label},198.18.0.0/15")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    return tmp_path / "labels.csv"


def test_an_outcome_counts_what_the_switch_did():
    s = scene()
    sensor_reports(s, start=4, seconds=1)  # a new client, which arrives after the rule
    syn_flood(s)
    outcome = measure("ddos", s.packets(), Bundle.load(), lambda _: oracle())
    assert outcome.first_rule_s == pytest.approx(0.031 + 0.005, abs=1e-4)
    assert 3000 - outcome.attack_stopped == pytest.approx(36 + 3 * 5, abs=2)
    assert (outcome.bystander_packets, outcome.bystanders_lost) == (16, 1)  # its first SYN
    assert (outcome.rules, outcome.false_rules) == (1, 0)


def test_thresholds_count_the_last_second_of_each_destination():
    s = scene()
    s.send(s.flows(UDP, BOT, SERVER, times(0, 3, 128), sport=4000))
    s.send(s.flows(UDP, BOT, SERVER + 1, times(0, 3, 32)))
    peaks = [
        LastSecond(*events(s.packets()), "dst").peak() for events in (each_packet, each_new_flow)
    ]
    assert peaks == [128, 32]


def test_no_false_rule_in_ten_days_bounds_the_rate_by_the_rule_of_three(labels):
    found = outcomes(captures(read_labels(labels)[:1]), Bundle.load(), OURS, False, 0)
    bound = totals(found.assign(hours=240))["False rules a device-day, 95% bound"]
    assert bound == pytest.approx(0.3, abs=1e-3)


def test_honest_scenes_are_counted_apart_from_captures(labels, tmp_path):
    floodwall("evaluate", labels, "--no-baselines", "--scenes", 5, "--out", tmp_path / "out")
    figures = pd.read_csv(tmp_path / "out/totals.csv", index_col="Figure").Floodwall
    assert figures["Honest scenes with a rule"].endswith(" of 5")
    assert figures["Benign files with a rule"] == "0 of 1"
    assert figures["Hostile floods and scans with a rule"] == "1 of 1"


def test_evaluate_reports_the_test_split_for_every_detector(labels, tmp_path):
    result = floodwall("evaluate", labels, "--quick", "--out", tmp_path / "out")
    assert result.exit_code == 0
    files = pd.read_csv(tmp_path / "out/files.csv")
    assert set(files.file) == {"test-benign.pcap", "test-ddos.pcap"}
    assert files.detector.nunique() == 5
    floods = files[files.label == "ddos"]
    assert (floods.attack_stopped > 0.8 * floods.attack_packets).all()
    with (tmp_path / "out/totals.csv").open() as table:
        figures = {row["Figure"]: row["Floodwall"] for row in csv.DictReader(table)}
    assert figures["Benign files with a rule"] == "0 of 1"
    assert (tmp_path / "out/floods.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("command", ["evaluate", "train"])
def test_a_missing_capture_is_named_before_any_work(labels, tmp_path, command):
    (tmp_path / "train-ddos.pcap").unlink()
    result = floodwall(command, labels, "--out", tmp_path / "out")
    assert (result.exit_code, "train-ddos.pcap" in result.output) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_bundle_adapted_to_benign_captures_still_stops_a_flood(labels, tmp_path):
    out, capture = tmp_path / "bundle", tmp_path / "train-benign.pcap"
    assert floodwall("train", "--benign", capture, "--out", out, "--effort", 0.01).exit_code == 0
    for network in ("window.onnx", "discriminator.onnx"):
        assert (out / network).read_bytes() != (SHIPPED / network).read_bytes()
    scanned = floodwall("scan", "--json", "--bundle", out, capture, tmp_path / "test-ddos.pcap")
    benign, flood = (json.loads(line)["incidents"] for line in scanned.stdout.splitlines())
    assert (benign, [each["action"] for each in flood]) == ([], ["limit"])


@pytest.mark.long
def test_fresh_training_repeats_with_its_seed(labels, tmp_path):
    for name in ("one", "other"):
        arguments = ["train", labels, "--fresh", "--effort", "0.005", "--out", tmp_path / name]
        subprocess.run([sys.executable, "-m", "floodwall", *arguments], check=True)
    one, other = (np.load(tmp_path / name / "window.npz") for name in ("one", "other"))
    assert all(np.allclose(one[key], other[key], atol=1e-4) for key in one)


@pytest.mark.long
def test_selection_measures_each_lab_with_each_pair_of_thresholds(labels, tmp_path):
    from models.windows.selection import THRESHOLDS, main

    arguments = [str(labels), "--effort", "0.01", "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    files = pd.read_csv(tmp_path / "out/files.csv")
    assert set(files.file) == {"train-benign.pcap", "train-ddos.pcap"}
    assert len(files) == 2 * 11 * len(THRESHOLDS)
