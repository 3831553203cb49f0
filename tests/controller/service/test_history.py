import json
import logging
import sqlite3
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue

from controller.service import webhook
from controller.service.logs import JsonFormatter
from tests.controller.service.desk import BOT, CLIENT


def test_a_restart_keeps_incidents_and_their_numbers_and_takes_back_their_rules(desk):
    desk.flood()
    desk.block(src="10.0.0.2", dst="10.0.0.0/24", rate=9, reason="noisy")
    before = desk.incidents(), desk.get("incidents/1")["evidence"]
    desk.restart()
    assert (desk.incidents(), desk.get("incidents/1")["evidence"]) == before
    assert sorted(rule["id"] for rule in desk.get("rules")) == [1, 2]
    desk.push()
    assert len(desk.switch.rules()) == 2
    desk.release(1)
    desk.release(2)
    assert desk.switch.rules() == []


def test_manual_rules_return_to_a_switch_that_lost_them_unless_they_ended(desk, desk_with):
    desk.flood()
    desk.block(src="10.0.0.2")
    desk.release(desk.block(src="10.0.0.3").json[0]["id"])
    desk.block(src="10.0.0.1", seconds=60)
    with sqlite3.connect(desk.history) as history:
        lapse = "UPDATE manual_rules SET rule = json_replace(rule, '$.until', 1) WHERE rule LIKE ?"
        history.execute(lapse, ["%10.0.0.1%"])
    fresh = desk_with()
    assert [rule["src"] for rule in fresh.get("rules")] == ["10.0.0.2"]
    assert (fresh.reaches(CLIENT), fresh.reaches(BOT)) == (False, True)
    assert [each["id"] for each in fresh.incidents(open=True)] == [2]


def test_retention_drops_only_ended_incidents(desk_with):
    desk = desk_with(history={"incidents": 2, "days": 1})
    for number in range(1, 6):
        desk.block(src=f"192.0.2.{number}", dpid="1", port=4)
        if number > 1:
            desk.release(number)
    desk.service.tick(time.time())
    assert [each["id"] for each in desk.incidents()] == [5, 4, 1]
    desk.service.tick(time.time() + 2 * 86400)
    assert [each["id"] for each in desk.incidents()] == [1]
    assert desk.incidents(address="192.0.2.2") == []


def test_a_bad_reload_keeps_the_old_config(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODWALL_CONFIG", str(path := tmp_path / "config.toml"))
    for text, cause in ('mode = "observe"\nbundle = "nowhere"', "nowhere"), ("mod = 1", "mod: "):
        path.write_text(text)
        desk.service.reload()
        assert desk.get("status")["mode"] == "enforce"
        assert cause in desk.get("status")["reload_error"]


def test_a_json_log_line_carries_the_whole_incident(desk, caplog):
    caplog.set_level(logging.WARNING)
    desk.flood()
    (line,) = (json.loads(JsonFormatter().format(record)) for record in caplog.records)
    assert (line["level"], line["event"]) == ("warning", "opened")
    assert line["incident"] == desk.incidents()[0]


def test_the_webhook_gets_its_labels_events_in_order_despite_a_failure(desk_with, monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_AFTER_S", (0,))
    monkeypatch.setenv("no_proxy", "*")
    received, statuses = Queue(), [301]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.headers["Authorization"] == "Basic Ym9iOnM="
            received.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(statuses.pop() if statuses else 204)
            self.send_header("Location", "/moved")
            self.end_headers()

        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        desk = desk_with(
            webhook={"url": f"http://bob:s@127.0.0.1:{server.server_port}", "labels": ["dos"]}
        )
        desk.block(src="10.0.0.2")
        desk.flood()
        desk.release(2)
        events = [received.get(timeout=30) for _ in range(3)]
        server.shutdown()
    assert [event["event"] for event in events] == ["opened", "opened", "released"]
    assert "10.0.0.3" in events[0]["text"]
