"""What Floodwall wrote at commit fd5d517 still opens, with everything in it.

Beside each file in `files/`, a JSON file has what that version itself read from it. Never remake
them with later code.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from detector.bundle import Bundle
from floodwall.main import main
from tests.controller.service.desk import BOT, CLIENT, Desk
from tests.controller.service.disk import small_disk
from topologies.lab.isolation import isolated

FILES = Path(__file__).with_name("files")


def as_read_then(name):
    return json.loads((FILES / name).read_text().replace("FILES", str(FILES)))


@pytest.fixture(autouse=True)
def a_minute_later(monkeypatch):
    """So that the history's age never matters."""
    wall = time.time
    lead_s = as_read_then("history.json")["incidents"][0]["ended_at"] + 60 - wall()
    monkeypatch.setattr(time, "time", lambda: wall() + lead_s)


def assert_within(then, now):
    """Later versions may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_within(value, now[key])
    elif isinstance(then, list):
        for pair in zip(then, now, strict=True):
            assert_within(*pair)
    else:
        assert now == then


def assert_has_the_whole_history(desk):
    then = as_read_then("history.json")
    for incident in then["incidents"]:
        if (incident["label"], incident["ended_at"]) == ("dos", None):
            del incident["ended_at"]  # this switch does not hold its rule, so it has ended
    assert_within(then["incidents"], [desk.get(f"incidents/{e['id']}") for e in desk.incidents()])
    rules = {rule["id"]: rule for rule in desk.get("rules")}
    assert len(rules) == len(desk.switch.rules()) == len(then["rules"]) == 9
    for rule in then["rules"]:
        ends_at = rule.pop("expires_at")
        assert rules[rule["id"]]["expires_at"] == (ends_at and pytest.approx(ends_at, abs=1))
        assert_within(rule, rules[rule["id"]])
    assert [each["id"] for each in desk.incidents(address="10.0.0.1", label="dos")] == [3, 1]
    assert (desk.reaches(CLIENT), desk.reaches(BOT)) == (False, True)


def test_a_config_with_every_key_keeps_its_meaning():
    result = CliRunner().invoke(main, ["check", str(FILES / "config.toml"), "--json"])
    assert result.exit_code == 0, result.output
    assert_within(as_read_then("config.json"), json.loads(result.stdout))


def test_a_bundle_gives_the_same_verdicts():
    bundle, then = Bundle.load(FILES / "bundle"), as_read_then("verdicts.json")
    assert_within(as_read_then("bundle/manifest.json"), bundle.manifest.model_dump(mode="json"))
    greys = np.array([0.1, 0.45, 0.9], np.float32)[:, None, None, None]
    now = {
        "flows": bundle.judge_flows(greys * np.ones((3, 4, 4, 3), np.float32)),
        "windows": bundle.judge_windows((greys * 255 * np.ones((3, 16, 16, 3))).astype(np.uint8)),
    }
    then["windows"]["classes"] = [[*row, 0] for row in then["windows"]["classes"]]  # never heavy
    for kind, fields in then.items():
        for name, values in fields.items():
            assert now[kind][name].astype(float) == pytest.approx(np.array(values), abs=1e-4)


def test_a_history_keeps_its_incidents_evidence_and_rules_and_takes_new_ones(tmp_path):
    history = Path(shutil.copy(FILES / "history.sqlite", tmp_path))
    for _ in range(2):  # before and after its migration
        assert_has_the_whole_history(desk := Desk(history))
    desk.flood()
    assert desk.release(14).json["label"] == "dos"
    desk.restart()
    desk.flood()
    assert desk.reaches(BOT)


@pytest.mark.lab
@pytest.mark.parametrize("room_kb", [0, 32, 36, 40])  # it fails at a different step with each
@isolated
def test_a_migration_waits_for_room_and_loses_nothing(tmp_path, room_kb):
    disk = small_disk(tmp_path)
    history = Path(shutil.copy(FILES / "history.sqlite", disk.folder))
    disk.fill(room_kb)
    assert_has_the_whole_history(desk := Desk(history))
    assert "cannot be written" in desk.get("status")["state_faults"][0]
    assert history.read_bytes() == (FILES / "history.sqlite").read_bytes()
    disk.free()
    desk.service.tick(desk.now)
    assert desk.get("status")["state_faults"] == []
    assert_has_the_whole_history(Desk(history))
    with closing(sqlite3.connect(history)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
