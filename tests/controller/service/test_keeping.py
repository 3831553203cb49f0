"""What was acknowledged is kept, and what is not kept is not acknowledged."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from detector.packets import blank
from tests.controller.service.desk import BOT, CLIENT, Desk
from tests.controller.service.disk import small_disk
from topologies.lab.isolation import isolated


def test_a_hold_outlasts_a_restart_and_then_ends(desk):
    desk.flood()
    desk.release(1)
    desk.restart()
    desk.flood()
    assert desk.reaches()
    desk.now += 601
    desk.defence.step(blank(0), desk.now)
    desk.flood()
    assert not desk.reaches()


def test_a_hold_without_an_end_outlasts_a_restart(desk_with):
    desk = desk_with(hold_s=float("inf"))
    desk.flood()
    desk.release(1)
    desk.restart()
    desk.flood()
    assert desk.reaches()


def test_a_release_reaches_a_switch_that_was_away_until_after_a_restart(desk):
    desk.flood()
    desk.block(src="10.0.0.2")
    desk.network.disconnect(1)
    assert [desk.release(number).status_code for number in (1, 2)] == [200, 200]
    desk.restart()
    assert desk.get("rules") == []
    desk.push()
    assert (desk.reaches(BOT), desk.reaches(CLIENT)) == (True, True)
    assert [each["released"] for each in desk.incidents()] == [True, True]


def test_a_short_and_a_lasting_rule_for_one_host_both_outlast_a_restart(desk, desk_with):
    desk.block(src="10.0.0.1")
    desk.block(src="10.0.0.1", seconds=600)
    fresh = desk_with()
    assert sorted(rule["id"] for rule in fresh.get("rules")) == [1, 2]
    fresh.release(2)
    assert not fresh.reaches()


def test_an_adopted_manual_rule_is_not_brought_back_as_our_own(desk, tmp_path):
    desk.block(src="10.0.0.1")
    desk.history = tmp_path / "standby.sqlite"
    desk.restart()
    assert [rule["label"] for rule in desk.get("rules")] == ["manual"]
    assert Desk(desk.history).reaches()


@pytest.mark.lab
@isolated
def test_on_a_full_disk_changes_take_effect_unacknowledged_and_are_written_later(tmp_path):
    disk = small_disk(tmp_path)
    desk = Desk(disk.folder / "history.sqlite")
    desk.block(src="10.0.0.2")
    disk.fill()
    desk.flood()
    assert not desk.reaches(BOT)
    answers = desk.release(1), desk.release(2), desk.block(src="10.0.0.3")
    assert [answer.status_code for answer in answers] == [507] * 3
    assert all("not stored" in answer.json["error"] for answer in answers)
    assert (desk.reaches(BOT), desk.reaches(CLIENT), desk.reaches(3, BOT)) == (True, True, False)
    desk.service.tick(desk.now)
    (fault,) = desk.get("status")["state_faults"]
    assert "disk is full" in fault
    assert "floodwall_state_faults 1.0" in desk.http.get("/metrics").text
    seen = desk.incidents(), desk.get("incidents/2"), desk.get("status")["incidents"]
    assert [each["id"] for each in desk.incidents(open=True)] == [3]
    assert [each["id"] for each in desk.incidents(address="10.0.0.1", label="dos")] == [2]

    disk.free()
    desk.service.tick(desk.now)
    assert desk.get("status")["state_faults"] == []
    fresh = Desk(desk.history)
    assert (fresh.incidents(), fresh.get("incidents/2"), fresh.get("status")["incidents"]) == seen
    fresh.flood()
    assert (fresh.reaches(BOT), fresh.reaches(CLIENT), fresh.reaches(3, BOT)) == (True, True, False)


def test_a_locked_history_silences_no_log_and_gives_up_only_the_oldest_ended(
    desk, caplog, monkeypatch
):
    monkeypatch.setattr("controller.service.history.MAX_WAITING", 3)
    monkeypatch.setattr("controller.service.history.BATCH", 2)
    with closing(sqlite3.connect(desk.history)) as other:
        other.execute("BEGIN IMMEDIATE")
        desk.flood()
        for number in range(2, 6):
            desk.block(src=f"192.0.2.{number}", dpid="1", port=4)
            assert desk.release(number).status_code == 507
    assert caplog.text.count("Cannot write the history") == 1
    assert "opened: dos" in caplog.text and "the oldest are lost" in caplog.text
    desk.service.tick(desk.now)
    desk.restart()
    assert [each["id"] for each in desk.incidents()] == [5, 4, 1]


def test_a_folder_that_is_deleted_under_the_controller_is_made_again(tmp_path):
    (folder := tmp_path / "state").mkdir()
    desk = Desk(folder / "history.sqlite")
    desk.block(src="10.0.0.1")
    shutil.rmtree(folder)
    assert desk.block(src="10.0.0.2").status_code == 201
    folder.mkdir(exist_ok=True)
    fresh = Desk(desk.history)
    assert (fresh.reaches(BOT), fresh.reaches(CLIENT)) == (False, False)
