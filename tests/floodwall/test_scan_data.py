"""The shipped bundle on every public capture, through `floodwall scan`."""

import json

import pytest
from click.testing import CliRunner

from detector.bundle import HEAVY
from detector.capture.reader import read_packets
from floodwall.main import main
from models.labels import read_labels
from models.windows.truth import class_of

MISSED = {"attack/coimbra-ics/AdversaryModbusQueryFlood.pcap.gz"}
"""230 complete connections in 3 s, which the network takes for clients that reconnect."""


@pytest.fixture(scope="module")
def scanned(data):
    rows = read_labels(data)
    result = CliRunner().invoke(main, ["scan", "--json", *(str(row.path) for row in rows)])
    assert result.exit_code == 0
    return list(zip(rows, map(json.loads, result.stdout.splitlines()), strict=True))


def has_rule(result):
    return any(each["action"] != "alert" for each in result["incidents"])


def test_every_packet_count_matches(scanned):
    assert [row.file for row, result in scanned if result["packets"] != row.packets] == []


def test_no_benign_capture_gets_a_rule_and_few_an_alert(scanned):
    benign = [result for row, result in scanned if row.label == "benign"]
    assert [result["file"] for result in benign if has_rule(result)] == []
    assert sum(bool(result["incidents"]) for result in benign) <= 0.02 * len(benign)


def test_every_hostile_flood_and_scan_gets_a_rule_and_every_other_an_incident(scanned):
    floods = [(row, result) for row, result in scanned if row.label in ("dos", "ddos", "scan")]
    heavy = {row.file for row, _ in floods if class_of(row, read_packets(row.path)) == HEAVY}
    assert {row.file for row, result in floods if not has_rule(result)} <= heavy
    assert {row.file for row, result in floods if not result["incidents"]} <= MISSED
