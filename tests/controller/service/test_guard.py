import stat

import pytest

from controller.service.state import State
from tests.controller.service.desk import TOKEN

BEARER = {"Authorization": f"Bearer {TOKEN}"}
FROM_AFAR = {"REMOTE_ADDR": "192.0.2.7"}


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer "}, {"Authorization": "Bearer é"}]
)
def test_a_change_needs_the_token(desk, headers):
    desk.flood()
    assert desk.http.delete("/api/rules/1", headers=headers).status_code == 401
    assert desk.http.post("/api/rules", json={"src": "::1"}, headers=headers).status_code == 401
    assert len(desk.get("rules")) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example.org"},
    ],
)
def test_another_sites_page_can_neither_read_nor_change(desk, headers):
    for method, path in ("GET", "/api/hosts"), ("GET", "/metrics"), ("DELETE", "/api/rules/1"):
        response = desk.http.open(path, method=method, headers=headers | BEARER)
        assert response.status_code == 403
        assert "Access-Control-Allow-Origin" not in response.headers


def test_the_page_may_be_linked_to_but_not_framed(desk):
    with desk.http.get("/", headers={"Sec-Fetch-Site": "cross-site"}) as response:
        assert response.status_code == 200
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_reading_from_another_machine_or_through_a_proxy_needs_the_token(desk_with):
    desk = desk_with(api={"host_names": ["Wall.example.org"]})
    for environ in FROM_AFAR, {"HTTP_HOST": "wall.example.org"}:
        assert desk.http.get("/api/status", environ_overrides=environ).status_code == 401
        allowed = desk.http.get("/api/status", environ_overrides=environ, headers=BEARER)
        assert allowed.status_code == 200


def test_the_token_is_made_once_and_only_its_owner_can_read_it(tmp_path):
    state = State(tmp_path / "state")
    assert state.prepare() == state.prepare() != State(tmp_path / "other").prepare()
    assert stat.S_IMODE(state.token.stat().st_mode) == 0o600
