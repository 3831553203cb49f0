"""The real controller, with a wall clock that steps and with a state folder that is bad."""

import os
import signal
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from floodwall.main import main
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from tests.browser import browser, needs_chromium
from tests.controller.live.steps import READY, api, blocked, syn_flood
from tests.controller.service.disk import small_disk
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.networks import Star

pytestmark = pytest.mark.lab

STEPPING_CLOCK = """
import signal, time
wall, steps_s = time.time, [0]
time.time = lambda: wall() + sum(steps_s)
signal.signal(signal.SIGURG, lambda *_: steps_s.append(-60))
signal.signal(signal.SIGWINCH, lambda *_: steps_s.append(200 * 86400))
"""
BACK, FORWARDS = signal.SIGURG, signal.SIGWINCH


def floodwall(*arguments):
    return CliRunner().invoke(main, arguments)


@isolated
def test_steps_of_the_wall_clock_block_no_honest_stream_and_change_no_rules_length(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STEPPING_CLOCK)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with Lab(Star("sensor", "server"), Manager(environment={"PYTHONPATH": path})) as lab:
        client, manager = api(lab.manager), lab.manager
        stream = flood(lab["sensor"], at(lab["server"]), Flood("udp", 100, 500, size=200, flows=1))
        for source, seconds in ("192.0.2.1", 2), ("192.0.2.2", 600):
            client.call(
                "POST", "rules", {"src": source, "dpid": "1", "port": 1, "seconds": seconds}
            )
        time.sleep(0.5)
        manager.process.send_signal(BACK)
        stream.result()
        assert {each["label"] for each in client.get("incidents")["incidents"]} == {"manual"}
        assert "put back" not in manager.log
        assert len(lab.rules()) == 1

        manager.process.send_signal(FORWARDS)
        time.sleep(1.2)  # a tick
        (rule,), now = client.get("rules"), client.get("status")["time"]
        assert now == pytest.approx(time.time() + 200 * 86400 - 60, abs=20)
        assert (len(lab.rules()), rule["expires_at"] - now) == (1, pytest.approx(590, abs=20))
        assert len(client.get("incidents")["incidents"]) == 2  # the ended one is not yet too old


@pytest.mark.long
@isolated
def test_a_start_on_a_full_disk_guards_says_so_and_catches_up(tmp_path):
    disk = small_disk(tmp_path / "disk")
    small_disk(Path("/dev/shm"))
    os.environ["FLOODWALL_STATE"] = str(disk.folder / "state")
    disk.fill()
    manager = Manager(environment={"FLOODWALL_STATE": str(disk.folder / "state")})
    with Lab(Star("bot", "noisy", "server"), manager) as lab:
        attack = syn_flood(lab["bot"], lab["server"], seconds=20)
        blocked(lab, lab["bot"])
        attack.kill()
        assert "No space left" in floodwall("status").output
        assert "history.sqlite cannot be written" in floodwall("status").output
        for arguments in (
            ("block", "192.0.2.1"),
            ("block", "192.0.2.2", "--switch", "1", "--port", "2"),
            ("release", "192.0.2.1", "1"),
        ):
            result = floodwall(*arguments)
            (line,) = result.output.splitlines()
            assert (result.exit_code, "not stored yet" in line) == (2, True)
        wait_for(lambda: len(lab.rules()) == 1, "the switch to lose every released rule")

        disk.free()
        wait_for(lambda: "Still guarding" not in floodwall("status").output, "the faults to end")
        assert list(Path("/dev/shm").iterdir()) == []
        manager.kill()
        manager.start()
        manager.wait_for_log(READY, count=2)
        assert [line.split()[0] for line in floodwall("rules").output.splitlines()[2:]] == ["6"]
        assert floodwall("incidents").output.count("released") == 5


@pytest.mark.long
@needs_chromium
@isolated
def test_a_damaged_history_and_token_are_shown_and_left_alone(tmp_path):
    small_disk(Path("/dev/shm"))
    (state := tmp_path / "state").mkdir()
    files = state / "token", state / "history.sqlite"
    for file in files:
        file.write_bytes(b"\xff" * 200)
    os.environ["FLOODWALL_STATE"] = str(state)
    manager = Manager(environment={"FLOODWALL_STATE": str(state)})
    with Lab(Star("bot", "server"), manager) as lab, browser() as page:
        syn_flood(lab["bot"], lab["server"], seconds=20)
        blocked(lab, lab["bot"])
        page.get(floodwall("dashboard").output.strip())
        for words in ("history.sqlite is damaged", "token is not one line of UTF-8"):
            page.shows("#notice", words)
            assert words in manager.log and words in floodwall("status").output
        page.shows("#incident", "windows judged")
        page.click("#rules button")
        page.shows("#notice", "is released, but that is not stored yet")
        wait_for(lambda: not lab.rules(), "the switch to lose the rule")
        page.save_screenshot(tmp_path / "dashboard.png")
        assert page.script_errors() == []
    assert [file.read_bytes() for file in files] == [b"\xff" * 200] * 2
