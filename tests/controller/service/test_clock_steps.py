"""A step of the wall clock moves the times that are shown and stored, and no interval."""

import io
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from tests.controller.service.desk import CLIENT, TOKEN

DAY_S = 86400
both_ways = pytest.mark.parametrize("step_s", [-200 * DAY_S, 200 * DAY_S], ids=["back", "forwards"])


@pytest.fixture
def step(monkeypatch):
    def by(seconds):
        wall = time.time
        monkeypatch.setattr(time, "time", lambda: wall() + seconds)

    return by


def about(moment):
    return pytest.approx(moment, abs=30)


@both_ways
def test_the_api_shows_wall_times_and_unchanged_intervals(desk, step, step_s):
    desk.block(src="10.0.0.2", seconds=600)
    desk.reaches()
    for second in range(5):
        desk.service.traffic.read({"packet_ins": 10 * second}, desk.now - 5 + second)
    step(step_s)
    desk.flood()
    now, status, traffic = time.time(), desk.get("status"), desk.get("traffic")
    assert (status["time"], status["started_at"]) == (about(now), about(now))
    assert [rule["expires_at"] for rule in desk.get("rules")] == [about(now + 30), about(now + 600)]
    assert max(host["seen_at"] for host in desk.get("hosts")) == about(now)
    assert [(s["time"], round(s["packets"])) for s in traffic["samples"]] == [(about(now), 10)] * 3
    assert [mark["time"] for mark in traffic["marks"]] == [about(now)] * 2
    released = desk.release(2).json
    assert [released[name] for name in ("started_at", "detected_at", "ended_at")] == [
        about(now)
    ] * 3
    earlier = desk.release(1).json
    assert earlier["detected_at"] == about(now - step_s)
    assert earlier["ended_at"] >= earlier["detected_at"]


@both_ways
def test_rules_and_holds_keep_their_length_through_a_step_and_a_restart(desk_with, step, step_s):
    desk = desk_with()
    desk.flood()
    desk.release(1)
    desk.block(src="10.0.0.2", seconds=600)
    step(step_s)
    desk.service.tick(desk.now)
    fresh = desk_with()
    fresh.flood()
    assert [rule["expires_at"] for rule in fresh.get("rules")] == [about(time.time() + 600)]
    assert (fresh.reaches(), fresh.reaches(CLIENT)) == (True, False)


def test_a_step_back_and_restarts_shorten_no_rule(desk, desk_with, step):
    desk.block(src="10.0.0.2", seconds=3600)
    step(-3000)
    desk.service.tick(desk.now)
    for _ in range(2):
        (rule,) = desk_with().get("rules")
        assert rule["expires_at"] == about(time.time() + 3600)


def test_a_rule_stored_without_its_length_is_not_stretched(desk, desk_with, step):
    desk.block(src="10.0.0.2", seconds=600)
    with closing(sqlite3.connect(desk.history)) as db, db:
        db.execute("UPDATE manual_rules SET rule = json_remove(rule, '$.length_s')")
    step(-200 * DAY_S)
    assert [rule["expires_at"] for rule in desk_with().get("rules")] == [about(time.time() + 600)]


def test_a_start_with_the_clock_far_behind_stretches_no_rule(desk, desk_with, step):
    desk.block(src="10.0.0.2", seconds=600)
    step(-200 * DAY_S)
    assert [rule["expires_at"] for rule in desk_with().get("rules")] == [about(time.time() + 600)]


def test_a_step_forwards_deletes_no_history(desk, step):
    desk.release(desk.block(src="10.0.0.2").json[0]["id"])
    step(200 * DAY_S)
    desk.service.tick(desk.now)
    assert len(desk.incidents()) == 1


@both_ways
def test_a_recording_starts_at_wall_time_and_has_no_step(desk, step, step_s):
    def post(path):
        return desk.http.post(f"/api/{path}", headers={"Authorization": f"Bearer {TOKEN}"})

    step(step_s)
    began_at = time.time()
    post("recording")
    desk.flood()
    step(step_s)
    desk.service.tick(desk.now)
    desk.flood()
    times = np.load(io.BytesIO(post("recording/packets").data))["time"]
    assert (len(times), times.min(), times.max()) == (800, about(began_at), about(began_at))
