import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from controller.scanning.profile import BINS, Profile
from detector.capture.reader import read_packets
from detector.capture.writer import write_packets
from floodwall.main import main
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from tests.browser import browser, needs_chromium
from topologies.addresses import FORGED

START = 1_700_000_000
VICTIM = str(local(2))


def capture(path, shape):
    packets = shape.packets(local(1), local(2))
    packets["time"] += START
    write_packets(path, packets)
    return str(path)


@pytest.fixture
def flood(tmp_path):
    return capture(tmp_path / "<!--<script>.pcap", Flood("syn", 2000, 4000, sources=FORGED[4]))


@pytest.fixture
def calm(tmp_path):
    return capture(tmp_path / "calm.pcap", Flood("udp", 0.1, 3, flows=1, source_port=5683))


def scan(*arguments):
    return CliRunner().invoke(main, ["scan", *map(str, arguments)])


def test_json_is_a_line_for_each_file_and_each_starts_afresh(flood, calm):
    result = scan("--json", flood, calm, flood)
    first, quiet, again = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, first) == (0, again)
    assert [quiet[name] for name in ("file", "packets", "ip_packets", "flows")] == [calm, 3, 3, 1]
    assert (quiet["incidents"], quiet["mutated_flows"]) == ([], 0)
    (incident,) = first["incidents"]
    assert (incident["label"], incident["victim"]) == ("ddos", VICTIM)
    assert incident["sources"] and incident["reason"]
    assert START <= incident["started_at"] < incident["detected_at"] < START + 1


def test_passed_holds_what_the_rules_let_through(flood, calm, tmp_path):
    result = json.loads(
        scan("--json", calm, flood, "--passed", tmp_path / "out").stdout.splitlines()[1]
    )
    assert (tmp_path / "out/1.pcap").read_bytes() == (tmp_path / "calm.pcap").read_bytes()
    passed = read_packets(tmp_path / "out/2.pcap")
    assert len(passed) == 4000 - result["stopped_packets"] < 2000
    assert set(passed.tolist()) <= set(read_packets(flood).tolist())


def test_flows_is_a_row_for_each_flow(flood, calm, tmp_path):
    scan(calm, flood, "--flows", tmp_path / "flows.csv")
    first, *rest = csv.DictReader((tmp_path / "flows.csv").read_text().splitlines())
    assert list(first.values())[:8] == [calm, str(local(1)), "5683", VICTIM, "80", "udp", "3", "0"]
    assert first["device"] and first["attack"] and 0 < float(first["device_confidence"]) <= 1
    assert len(rest) == 4000


def test_the_summary_names_the_attack(flood, calm):
    text = scan(flood, calm).stdout
    assert "4,000 packets" in text and "ddos" in text and f"to {VICTIM}" in text
    assert "No incidents." in text


def test_an_unreadable_file_is_one_line_and_the_others_are_still_scanned(calm, tmp_path):
    (tmp_path / "empty").touch()
    result = scan("--json", tmp_path / "missing", tmp_path / "empty", tmp_path, calm)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 3)
    assert json.loads(result.stdout)["file"] == calm


def test_an_output_never_overwrites_a_capture(tmp_path):
    path = capture(tmp_path / "1.pcap", Flood("udp", 1, 3))
    assert "overwritten" in scan(path, "--passed", tmp_path).stderr
    assert len(read_packets(path)) == 3


@pytest.mark.parametrize("option", ["--flows", "--html"])
def test_a_forgotten_report_name_costs_no_capture(flood, calm, option):
    assert scan(option, flood, calm).exit_code == 2
    assert len(read_packets(flood)) == 4000


def test_observe_mode_gives_the_same_incidents_and_passes_everything(flood, tmp_path):
    (tmp_path / "config.toml").write_text('mode = "observe"')
    observed = json.loads(scan("--json", flood, "--config", tmp_path / "config.toml").stdout)
    enforced = json.loads(scan("--json", flood).stdout)
    found = [
        [(each["label"], each["scope"], each["detected_at"]) for each in result["incidents"]]
        for result in (observed, enforced)
    ]
    assert found[0] == found[1] != []
    assert observed["stopped_packets"] == 0


def test_a_cut_off_capture_on_standard_input_gives_a_result_and_a_warning(calm, tmp_path):
    command = [sys.executable, "-m", "floodwall", "scan", "--json", "-"]
    content = (tmp_path / "calm.pcap").read_bytes()[:-5]
    result = subprocess.run(command, input=content, capture_output=True, check=True)
    assert json.loads(result.stdout)["packets"] == 2
    assert result.stderr.startswith(b"Warning: standard input is cut off")


@needs_chromium
def test_the_report_stands_alone_and_shows_names_as_text(flood, calm, tmp_path):
    scan(flood, calm, "--html", tmp_path / "report.html")
    with browser() as page:
        page.get((tmp_path / "report.html").as_uri())
        page.shows("main h2", flood)
        page.shows(".incident", VICTIM)
        assert page.one("canvas.window") and page.when(lambda: page.one(".plot .mark"))
        assert page.get_log("browser") == []


def test_a_profile_keeps_every_packet_in_few_bins():
    profile = Profile()
    for first in (0, 5, 90_000, -3_000_000):
        profile.add(START + first + np.arange(1000) / 100, np.arange(1000) % 4 > 0)
    samples = profile.samples()
    width_s = samples[1]["time"] - samples[0]["time"]
    assert len(samples) <= BINS + 2
    assert [sum(each[name] for each in samples) * width_s for name in ("packets", "stopped")] == [
        4000,
        1000,
    ]
