"""What a capture hides or distorts is said or undone, in every output."""

import json
import struct

import pytest
from click.testing import CliRunner

from detector.capture.frames import build_frames
from detector.capture.writer import write_packets
from floodwall.main import main
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from tests.browser import browser, needs_chromium

START = 1_700_000_000
MPLS = bytes.fromhex("8847 00064140")
PPPOE = bytes.fromhex("8864 1100 0001 002a 0021")


def floodwall(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def scanned(path):
    return json.loads(floodwall("scan", "--json", path).stdout)


def flood(count=200):
    packets = Flood("syn", 2000, count).packets(local(1), local(2))
    packets["time"] += START
    return packets


def flood_behind(path, header, snap_length=100):
    """A SYN flood with `header` in place of each frame's ethertype."""
    content = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, snap_length, 1)
    for number, frame in enumerate(build_frames(flood())):
        frame = frame[:12] + header + frame[14:]
        kept = frame[:snap_length]
        content += struct.pack("<IIII", START, number * 500, len(kept), len(frame)) + kept
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("header", "snap_length", "cause"),
    [
        (MPLS, 100, "inside MPLS"),
        (PPPOE, 100, "inside PPPoE"),
        (bytes.fromhex("8100 0005") + PPPOE, 100, "inside PPPoE"),
        (bytes.fromhex("1234"), 100, "ethertype 0x1234"),
        (bytes.fromhex("0800"), 30, "cut short"),
    ],
)
def test_a_flood_that_was_not_read_is_no_clean_result(tmp_path, header, snap_length, cause):
    path = flood_behind(tmp_path / "in.pcap", header, snap_length)
    text, result = floodwall("scan", path), scanned(path)
    assert "No incidents" not in text.stdout
    assert result["stopped_packets"] == 0
    for said in (text.stdout, text.stderr, *result["warnings"]):
        assert "200 of 200 packets were not read" in said and cause in said


@pytest.mark.parametrize("header", ["0806 0001 0800 0604 0001", "88cc", "0026 424203", "888e"])
def test_link_control_traffic_gives_no_warning(tmp_path, header):
    assert scanned(flood_behind(tmp_path / "in.pcap", bytes.fromhex(header)))["warnings"] == []


def test_evaluate_warns_once_and_fits_80_columns(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "a-forged-flood-on-the-broker-behind-the-provider-edge.pcap"
    flood_behind(tmp_path / name, MPLS)
    (tmp_path / "labels.csv").write_text(f"file,label\n{name},dos\n{name},scan\n")
    result = floodwall("evaluate", tmp_path, "--no-baselines", "--out", tmp_path / "out")
    assert result.stderr.count("inside MPLS") == result.stderr.count("no packet matches") == 1
    *table, _ = result.stdout.splitlines()
    assert max(map(len, table)) <= 80
    assert name in result.stdout and "Bystanders" in result.stdout


@needs_chromium
def test_the_report_is_a_simulation_and_shows_what_was_not_read(tmp_path):
    cut, empty = tmp_path / "cut.pcap", tmp_path / "empty.pcap"
    write_packets(cut, flood())
    cut.write_bytes(cut.read_bytes()[:-5])
    empty.touch()
    hidden = flood_behind(tmp_path / "in.pcap", MPLS)
    assert floodwall("scan", cut, empty, hidden, "--html", tmp_path / "report.html").exit_code == 2
    with browser() as page:
        page.get((tmp_path / "report.html").as_uri())
        text = page.one("body").text
        assert page.get_log("browser") == []
    for said in ("simulation", "cut.pcap is cut off", "empty.pcap is empty", "inside MPLS"):
        assert said in text


@pytest.mark.parametrize("step_s", [0.3, 60])
def test_a_flood_after_a_step_is_reported_on_the_captures_clock(tmp_path, step_s):
    packets = flood(400)
    write_packets(tmp_path / "true.pcap", packets)
    packets["time"][10:] -= step_s
    write_packets(tmp_path / "stepped.pcap", packets)
    true, stepped = scanned(tmp_path / "true.pcap"), scanned(tmp_path / "stepped.pcap")
    assert stepped["stopped_packets"] == pytest.approx(true["stopped_packets"], abs=1)
    detected_at = true["incidents"][0]["detected_at"] - step_s
    assert stepped["incidents"][0]["detected_at"] == pytest.approx(detected_at, abs=1e-4)


def test_an_honest_stream_whose_clock_steps_back_gets_no_rule(data):
    assert scanned(data / "cases/honest/clock-back.pcap.gz")["stopped_packets"] == 0
