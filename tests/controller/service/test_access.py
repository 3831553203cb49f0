"""The commands find the token and the address, whatever is wrong with the state folder."""

import os
import shutil

import pytest

from controller.service.access import Access
from controller.service.client import Client
from controller.service.state import SYSTEM_STATE, State

URL = "http://127.0.0.1:1"


@pytest.fixture
def state(tmp_path, monkeypatch):
    (tmp_path / "shm").mkdir()
    monkeypatch.setattr("controller.service.state.SPARE_ROOT", tmp_path / "shm")
    monkeypatch.setenv("FLOODWALL_STATE", str(tmp_path / "state"))
    return State.own()


def started(state):
    access = Access(state)
    access.publish(URL)
    assert (Client().url, Client().token) == (URL, access.token)
    return access


@pytest.mark.parametrize("token", [b"\xff\xfe", b"two\nlines", b"\0" * 43, "\u4e00".encode()])
def test_a_bad_token_is_left_alone_until_it_is_deleted(state, token, caplog):
    state.folder.mkdir()
    state.token.write_bytes(token)
    started(state)
    access = started(state)
    access.tick()
    (fault,), (spare,) = access.faults, state.spares()
    assert str(state.token) in fault and caplog.text.count(fault) == 1
    assert (state.token.read_bytes(), spare.stat().st_mode & 0o777) == (token, 0o700)
    state.token.unlink()
    access.tick()
    assert (access.faults, state.spares(), Client().token) == ([], [], access.token)
    assert state.token.stat().st_mode & 0o777 == 0o600


def test_an_unwritable_address_keeps_the_token(state):
    token = state.prepare()
    state.address.mkdir()
    access = started(state)
    assert access.token == token and "address cannot be written" in access.faults[0]


def test_a_folder_that_cannot_be_made_or_is_deleted_is_made_when_it_can_be(state):
    state.folder.touch()
    access = started(state)
    assert "cannot be made" in access.faults[0]
    for remove in (os.unlink, shutil.rmtree):
        remove(state.folder)
        access.tick()
        assert (access.faults, state.token.read_text()) == ([], access.token)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_the_commands_ignore_another_users_spare_folder(state, tmp_path):
    started(state)
    (foreign := tmp_path / "shm" / f"{state.spare_prefix}x").mkdir()
    os.chown(foreign, 12345, 12345)
    assert State.of_controller() == state


def test_a_user_without_a_home_gets_the_systems_state(monkeypatch):
    monkeypatch.delenv("FLOODWALL_STATE", raising=False)
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 54_321)
    assert State.own().folder == SYSTEM_STATE
