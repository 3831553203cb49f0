"""The real controller, as an operator meets it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from controller.service.client import Client
from detector.bundle import SHIPPED
from detector.capture.reader import read_packets
from floodwall.main import main
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.lab.openvswitch import ofctl
from topologies.networks import Star


def floodwall(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def refusal(*arguments):
    """The one line that a new process ends with."""
    command = [sys.executable, "-m", "floodwall", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    return line


def flows_seen():
    return Client().get("status")["counters"]["flows"]


@pytest.mark.lab
@isolated
def test_rules_and_incidents_outlive_a_kill_and_a_reload_changes_the_mode(tmp_path):
    (config := tmp_path / "config.toml").write_text('log = "json"')
    os.environ["FLOODWALL_CONFIG"] = str(config)
    with Lab(Star("bot", "noisy", "server"), Manager("osken-manager")) as lab:
        bot, noisy, server = lab["bot"], lab["noisy"], lab["server"]
        os.environ["FLOODWALL_STATE"] = str(lab.manager.state)
        wait_for(lambda: noisy.ip in floodwall("hosts"), "the host to be known")
        (manual,) = floodwall("block", noisy.ip, "--for", "2h", "--reason", "[red]x", "--json")
        assert manual["state"] == "installed"
        command = [sys.executable, "-m", "floodwall", "record", tmp_path / "tap.pcap"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as recording:
            assert b"Recording" in recording.stderr.readline()
            before = flows_seen()
            flood(bot, at(noisy), Flood("udp", 10, 6, size=528)).result()
            wait_for(lambda: flows_seen() >= before + 6, "the tap's copies")
            recording.send_signal(signal.SIGINT)
        assert (read_packets(tmp_path / "tap.pcap")["size"] == 528).sum() == 6
        flood(bot, at(server), Flood("syn", 1000, 1000)).result()
        wait_for(lambda: lab.rules(bot), "the flood's rule")
        reported = {each["id"]: each["reason"] for each in floodwall("incidents", "--json")}

        lab.manager.kill()
        assert "no controller answers" in refusal("status")
        ofctl("del-flows", "s1", f"ip,in_port={manual['port']},nw_src={noisy.ip}")
        lab.manager.start()
        lab.manager.wait_for_log("Switch 1 connected", count=2)
        wait_for(lambda: lab.rules(noisy), "the manual rule to return")
        assert {each["id"]: each["reason"] for each in floodwall("incidents", "--json")} == reported
        assert "[red]x" in floodwall("incidents", manual["id"])
        assert "os-ken" in floodwall("status")

        config.write_text('mode = "watch"')
        lab.manager.process.send_signal(signal.SIGHUP)
        lab.manager.wait_for_log("Reload refused")
        config.write_text('log = "json"\nmode = "observe"')
        lab.manager.process.send_signal(signal.SIGHUP)
        lab.manager.wait_for_log("the mode is observe")
        assert noisy.ip in floodwall("rules")
        floodwall("release", noisy.ip)
        wait_for(lambda: not lab.rules(), "every rule to go")

        def observed():
            flood(bot, at(server), Flood("syn", 1000, 500, seed=1)).result()
            return floodwall("incidents", "--open", "--label", "dos", "--json")

        assert not wait_for(observed, "an incident in observe mode")[0]["enforced"]
        assert (lab.rules(), Client().get("rules")) == ([], [])
        lines = [json.loads(line) for line in lab.manager.log.splitlines() if line[:1] == "{"]
        assert {"opened", "resumed", "released"} <= {line.get("event") for line in lines}


@pytest.mark.long
@pytest.mark.lab
@isolated
def test_a_busy_port_is_one_line(tmp_path):
    os.environ["FLOODWALL_STATE"] = str(tmp_path)
    (tmp_path / "config.toml").write_text("api.port = 7000")
    with socket.create_server(("127.0.0.1", 7000)):
        line = refusal("run", "--config", tmp_path / "config.toml")
    assert "port 7000" in line and "under [api]" in line


@pytest.mark.parametrize(
    ("file", "content", "advice"),
    [
        ("manifest.json", '{"version": 99}', "upgrade Floodwall"),
        ("window.onnx", "x", "window.onnx"),
    ],
)
def test_a_newer_or_corrupt_bundle_is_one_line(tmp_path, file, content, advice):
    (shutil.copytree(SHIPPED, tmp_path / "bundle") / file).write_text(content)
    (tmp_path / "config.toml").write_text('bundle = "bundle"')
    result = CliRunner().invoke(main, ["check", str(tmp_path / "config.toml")])
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, advice in line) == (2, True)


def test_check_prints_the_settings_in_effect(tmp_path):
    (tmp_path / "config.toml").write_text("workers = 3")
    assert "is good: enforce mode" in floodwall("check", tmp_path / "config.toml")
    assert floodwall("check", tmp_path / "config.toml", "--json")["workers"] == 3


def test_a_command_without_a_controller_says_how_to_start_one(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODWALL_STATE", str(tmp_path))
    assert "floodwall run" in refusal("rules")
