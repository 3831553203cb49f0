import base64
import io
import time
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from controller.service import tap_recording
from detector.flow_image import flow_images
from detector.packets import ACK, RST
from tests.controller.network.rig import ip
from tests.controller.service.desk import BOT, CLIENT, SERVER, TOKEN, Desk


def test_an_incident_shows_with_its_rule_its_hosts_and_its_window(desk):
    desk.flood()
    (incident,), (rule,) = desk.incidents(), desk.get("rules")
    assert (incident["id"], incident["label"], incident["victim"]) == (1, "dos", "10.0.0.3")
    assert (rule["id"], rule["state"], rule["src"], rule["port"]) == (1, "installed", "10.0.0.1", 1)
    assert len(base64.b64decode(desk.get("incidents/1")["evidence"]["window"])) == 16 * 16 * 3
    assert [mark["kind"] for mark in desk.get("traffic")["marks"]] == [rule["action"]]
    status = desk.get("status")
    assert [status[name] for name in ("switches", "hosts", "rules", "open_incidents")] == [
        1,
        3,
        1,
        1,
    ]
    assert [port["state"] for port in desk.get("switches")[0]["ports"]] == ["edge"] * 4


def test_flow_images_that_arrive_after_the_rule_join_its_incident(desk):
    desk.flood()
    (incident,) = desk.defence.incidents.values()
    images = flow_images(np.repeat([[1500], [-100]], 16, 1), np.zeros((2, 16)))
    incident = replace(incident, flow_images=(images,), reason=f"{incident.reason}; padded")
    for listener in desk.defence.listeners:
        listener(incident)
    detail = desk.get("incidents/1")
    (flow,) = detail["evidence"]["flows"]
    assert (flow["before"]["sizes"], flow["after"]["sizes"]) == ([1500] * 16, [-100] * 16)
    assert detail["reason"].endswith("; padded") and detail["evidence"]["window"]
    assert len(desk.get("traffic")["marks"]) == 1


def test_hosts_in_an_incident_come_first(desk):
    desk.flood(source=CLIENT)
    roles = [(host["port"], host["role"]) for host in desk.get("hosts", limit=2)]
    assert roles == [(CLIENT, "attacker"), (SERVER, "victim")]


def test_a_release_holds_against_the_detector(desk):
    desk.flood()
    assert not desk.reaches()
    assert desk.release(1).json["released"]
    desk.flood()
    assert desk.reaches()
    assert (desk.get("rules"), len(desk.incidents())) == ([], 1)
    assert desk.release(1).status_code == 404


def test_observe_mode_reports_the_same_incident_and_installs_nothing(desk, tmp_path):
    observer = Desk(tmp_path / "other.sqlite", mode="observe")
    desk.flood()
    observer.flood()
    (enforced,), (observed,) = desk.incidents(), observer.incidents()
    for name in ("label", "action", "scope", "reason", "sources"):
        assert observed[name] == enforced[name]
    assert not observed["enforced"]
    assert (observer.get("rules"), observer.switch.rules()) == ([], [])
    assert observer.reaches()


def test_an_allowlisted_source_is_never_blocked(desk_with):
    desk = desk_with(allow=[{"source": str(ip(BOT))}])
    desk.flood()
    assert desk.get("rules") == []
    desk.flood(source=CLIENT)
    assert (desk.reaches(BOT), desk.reaches(CLIENT)) == (True, False)


def test_answers_to_an_allowlisted_source_never_get_its_peer_blocked(desk_with):
    desk = desk_with(allow=[{"source": str(ip(BOT))}])
    desk.flood(source=SERVER, target=BOT, flags=RST | ACK)
    assert desk.get("rules") == []
    desk.flood(source=SERVER, target=CLIENT, flags=RST | ACK)
    assert [rule["dst"] for rule in desk.get("rules")] == [str(ip(CLIENT))]


def test_a_known_host_is_blocked_at_its_own_port_until_released(desk):
    response = desk.block(src="10.0.0.1", reason="<b>mine</b>")
    (rule,) = response.json
    assert (response.status_code, rule["port"], rule["expires_at"]) == (201, BOT, None)
    assert (desk.reaches(BOT), desk.reaches(CLIENT)) == (False, True)
    desk.release(rule["id"])
    assert desk.reaches(BOT)


def test_a_stranger_is_limited_at_every_edge_port(desk):
    rules = desk.block(src="192.0.2.0/24", protocol="UDP", dport=53, rate=5, seconds=60).json
    assert [(rule["port"], rule["rate"]) for rule in rules] == [(port, 5) for port in (1, 2, 3, 4)]
    assert len(desk.switch.rules()) == 4
    assert rules[0]["expires_at"] == pytest.approx(time.time() + 60, abs=30)


def test_a_block_past_the_cap_adds_nothing(desk_with):
    desk = desk_with(caps={"rules": 3})
    assert "caps.rules" in desk.block(src="192.0.2.1").json["error"]
    assert desk.get("rules") == []


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({}, "give a source"),
        ({"src": "10.0.0.1", "dst": "::1"}, "one IP version"),
        ({"src": "10.0.0"}, "src: "),
        ({"src": "fe80::1%eth0"}, "leave out the %zone"),
        ({"src": "fd00::1", "protocol": "icmp"}, "icmpv6 with IPv6"),
        ({"srk": "10.0.0.1"}, "did you mean src"),
        ({"src": "10.0.0.1", "dport": 80}, "needs the protocol"),
        ({"src": "10.0.0.1", "rate": 0}, "rate: "),
        ({"src": "10.0.0.1", "reason": "two\nlines"}, "reason: "),
        ({"src": "10.0.0.1", "dpid": "1", "port": 9}, "there is no switch 1 port 9"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(desk, rule, cause):
    response = desk.block(**rule)
    assert response.status_code in (409, 422)
    assert cause in response.json["error"]


def test_the_history_is_paged_and_filtered(desk):
    desk.flood()
    for number in range(4):
        desk.block(src=f"2001:db8::{number + 1}", dpid="1", port=4)
    desk.release(2)
    first = desk.get("incidents", limit=3)
    rest = desk.get("incidents", limit=3, before=first["older"])
    assert [each["id"] for each in first["incidents"] + rest["incidents"]] == [5, 4, 3, 2, 1]
    assert rest["older"] is None

    def found(**query):
        return [each["id"] for each in desk.incidents(**query)]

    assert found(label="DoS") == found(address="10.0.0.3") == found(address="10.0.0.1") == [1]
    assert found(address="2001:DB8:0::2") == [3]
    assert found(open=True, label="manual") == [5, 4, 3]
    assert found(address="' OR 1 --") == []


def test_traffic_is_the_growth_of_the_counters(desk):
    now = time.time()
    for second in range(3600):
        counters = {"packet_ins": 10 * second, "packets_stopped": 90 * second}
        desk.service.traffic.read(counters, now - 3600 + second)
    for seconds in (60, 3600):
        samples = desk.get("traffic", seconds=seconds)["samples"]
        assert 20 < len(samples) <= 300
        assert {(round(each["packets"]), round(each["stopped"])) for each in samples} == {(100, 90)}


def test_metrics_count_incidents_and_shed_load(desk):
    desk.flood()
    families = text_string_to_metric_families(desk.http.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["floodwall_incidents_total", "dos"] == values["floodwall_rules",] == 1
    assert values["floodwall_shed_total", "windows"] == 7


def test_the_description_covers_every_route_and_names_the_token(desk):
    paths = desk.get("openapi.json")["paths"]
    routes = {
        rule.rule.replace("<int:id>", "{id}") for rule in desk.http.application.url_map.iter_rules()
    }
    assert set(paths) == {route for route in routes if "/api/" in route} - {"/api/openapi.json"}
    assert paths["/api/rules"]["post"]["security"] == [{"token": []}]
    assert "schema" in paths["/api/rules"]["post"]["requestBody"]["content"]["application/json"]


def test_a_recording_is_bounded_exclusive_and_lapses_when_abandoned(desk, monkeypatch):
    def post(path):
        return desk.http.post(f"/api/{path}", headers={"Authorization": f"Bearer {TOKEN}"})

    monkeypatch.setattr(tap_recording, "MAX_HELD", 500)
    assert [post("recording").status_code for _ in range(2)] == [200, 409]
    desk.flood()
    desk.flood()
    taken = post("recording/packets")
    assert (len(np.load(io.BytesIO(taken.data))), taken.headers["Floodwall-Shed"]) == (400, "400")
    desk.service.tick(time.time() + 60)
    assert (post("recording/packets").status_code, desk.defence.recorders) == (409, [])


@pytest.mark.parametrize("body", ["[" * 15_000, '{"src":' * 2000], ids=len)
def test_deeply_nested_json_is_a_bad_request(desk, caplog, body):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    answer = desk.http.post("/api/rules", data=body, headers=headers)
    assert (answer.status_code, answer.json) == (400, {"error": "the JSON is nested too deeply"})
    assert "Traceback" not in caplog.text
