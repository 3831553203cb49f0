"""A damaged, newer or unwritable history leaves the network guarded, and is not altered."""

import gc
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.controller.service.desk import BOT, CLIENT, SERVER, Desk
from tests.controller.service.disk import small_disk
from topologies.lab.isolation import isolated

PAGE = 4096


def left_by_a_kill(folder, into):
    """A history with a manual rule for CLIENT, an incident and a later rule, all in its log."""
    desk = Desk(folder / "earlier.sqlite")
    desk.block(src="10.0.0.2")
    desk.flood(source=SERVER, target=CLIENT)
    desk.block(src="192.0.2.1", dpid="1", port=4)
    for suffix in ("", "-wal"):
        shutil.copy(f"{desk.history}{suffix}", into / f"history.sqlite{suffix}")
    return into / "history.sqlite"


@pytest.fixture
def history(tmp_path):
    sql(path := left_by_a_kill(tmp_path, tmp_path), "PRAGMA wal_checkpoint(TRUNCATE)")
    return path


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchone()


def page_of(path, table):
    return sql(path, f"SELECT rootpage - 1 FROM sqlite_master WHERE name = '{table}'")[0]


def scribble(path, offset, length=PAGE):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * length)


def bad_page(table):
    return lambda path: scribble(path, PAGE * page_of(path, table))


def bad_row(statement):
    return lambda path: sql(path, statement)


def content(path):
    log = Path(f"{path}-wal")
    return path.read_bytes(), log.read_bytes() if log.exists() else b""


def assert_guards_and_says(desk, words):
    desk.flood()
    assert not desk.reaches(BOT)
    (fault,) = desk.get("status")["state_faults"]
    assert words in fault and str(desk.history) in fault
    newest = desk.incidents()[0]
    assert desk.get(f"incidents/{newest['id']}")["evidence"]["window"]
    assert desk.release(newest["id"]).status_code == 507
    assert desk.reaches(BOT)
    desk.service.tick(desk.now + 1000 * 86400)


LATER_RULE = "WHERE rule LIKE '%192.0.2.1%'"
DAMAGES = {  # each with whether CLIENT's rule can still be read
    "header": (lambda path: scribble(path, 0, 100), False),
    "schema": (lambda path: scribble(path, 100, PAGE - 100), False),
    "text": (lambda path: path.write_text("not a database " * 99), False),
    "cut short": (lambda path: os.truncate(path, path.stat().st_size - PAGE), True),
    "incidents": (bad_page("incidents"), True),
    "numbers": (bad_page("sqlite_sequence"), True),
    "evidence": (bad_page("evidence"), True),
    "index": (bad_page("incidents_by_end"), True),
    "rules": (bad_page("manual_rules"), False),
    "rule row": (bad_row(f"UPDATE manual_rules SET rule = '{{' {LATER_RULE}"), True),
    "rule bytes": (bad_row(f"UPDATE manual_rules SET rule = x'ff' || '' {LATER_RULE}"), True),
    "rule out of range": (
        bad_row(f"UPDATE manual_rules SET rule = json_set(rule, '$.rate', -5) {LATER_RULE}"),
        True,
    ),
    "incident row": (bad_row("UPDATE incidents SET view = '{}' WHERE id = 2"), True),
    "no table": (bad_row("DROP TABLE incidents"), True),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_a_damaged_history_is_left_alone_and_its_readable_rules_return(history, name, caplog):
    damage, readable = DAMAGES[name]
    damage(history)
    before = content(history)
    desk = Desk(history)
    assert desk.reaches(CLIENT) != readable
    assert_guards_and_says(desk, "is damaged")
    assert caplog.text.count("is damaged") == 1
    del desk
    gc.collect()
    assert content(history) == before


def test_a_newer_history_is_left_alone_and_no_rule_is_read_wider_than_it_is(history):
    sql(history, f"UPDATE manual_rules SET rule = json_set(rule, '$.scope.vlan', 7) {LATER_RULE}")
    sql(history, "PRAGMA user_version = 99")
    before = content(history)
    desk = Desk(history)
    assert [rule["src"] for rule in desk.get("rules")] == ["10.0.0.2"]
    assert_guards_and_says(desk, "newer Floodwall")
    assert content(history) == before


@pytest.mark.parametrize("kind", ["page", "row"])
def test_damage_that_is_found_later_stops_the_writing(history, kind):
    page = page_of(history, "evidence")
    if kind == "row":
        sql(history, "UPDATE evidence SET images = '[]' WHERE id = 2")
    desk = Desk(history)
    if kind == "page":
        scribble(history, PAGE * page)
        desk.service.history.update(0, desk.service.history.detail(1))
        desk.service.history.save()  # any write makes the reader forget the pages that it has
    before = content(history)
    assert desk.get("incidents/2")["label"] == "dos"
    assert_guards_and_says(desk, "is damaged")
    del desk
    gc.collect()
    assert content(history) == before


def test_moving_a_damaged_history_away_starts_a_new_one_with_all_that_is_in_force(history):
    bad_page("evidence")(history)
    before = history.read_bytes()
    desk = Desk(history)
    assert_guards_and_says(desk, "move it away")
    moved = history.rename(history.with_name("damaged"))
    desk.service.tick(desk.now)
    assert desk.get("status")["state_faults"] == []
    fresh = Desk(history)
    fresh.flood()
    assert (fresh.reaches(CLIENT), fresh.reaches(BOT)) == (False, True)
    assert sorted(rule["id"] for rule in fresh.get("rules")) == [1, 3]
    assert moved.read_bytes() == before


def test_a_history_that_is_put_in_place_of_the_open_one_is_left_alone(history, tmp_path):
    desk, before = Desk(tmp_path / "running.sqlite"), history.read_bytes()
    history.rename(desk.history)
    assert_guards_and_says(desk, "restart")
    assert desk.history.read_bytes() == before


@pytest.mark.lab
@pytest.mark.parametrize("logged", [True, False], ids=["killed", "closed"])
@pytest.mark.parametrize("fault", ["full", "read-only"])
@isolated
def test_a_start_on_an_unwritable_disk_restores_the_rules_and_catches_up(tmp_path, fault, logged):
    disk = small_disk(tmp_path / "disk")
    history = left_by_a_kill(tmp_path, disk.folder)
    if not logged:
        sql(history, "PRAGMA wal_checkpoint(TRUNCATE)")
    disk.fill() if fault == "full" else disk.remount("ro")
    desk = Desk(history)
    assert not desk.reaches(CLIENT)
    assert_guards_and_says(desk, "cannot be written")
    disk.free() if fault == "full" else disk.remount("rw")
    desk.service.tick(desk.now)
    assert desk.get("status")["state_faults"] == []
    assert Desk(history).incidents() == desk.incidents()
    assert [each["id"] for each in desk.incidents()] == [4, 3, 2, 1]
