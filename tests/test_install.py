"""What a user gets from an install in a new environment, outside the checkout."""

import json
import os
import subprocess
import sys
import urllib.request
from importlib.metadata import version
from pathlib import Path

import pytest

from detector.capture.writer import write_packets
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from topologies.lab.isolation import isolated
from topologies.lab.manager import START_TIMEOUT_S, wait_for

CHECKOUT = Path(__file__).parents[1]

pytestmark = [pytest.mark.long, pytest.mark.lab, pytest.mark.timeout(1200)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a program of a new, empty environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)

    def run(program, *arguments, check=True):
        command = [tmp_path / "env/bin" / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    return run


def install_lowest(run, *requirements):
    """Install the lowest version that each of our own requirements allows."""
    run("pip", "install", "uv")
    options = ("--no-config", "--python", "env/bin/python", "--resolution", "lowest-direct")
    run("uv", "pip", "install", *options, "-r", CHECKOUT / "pyproject.toml", *requirements)
    run("pip", "install", "--no-deps", CHECKOUT)


@pytest.mark.parametrize("source", ["wheel", "git", "lowest versions"])
def test_an_installed_floodwall_scans_runs_and_blocks_a_flood(source, run, tmp_path):
    if source == "wheel":
        run("pip", "wheel", "--no-deps", CHECKOUT)
        run("pip", "install", *tmp_path.glob("floodwall-*.whl"))
    elif source == "git":
        run("pip", "install", f"git+{CHECKOUT.as_uri()}")
    else:
        install_lowest(run)
    assert "tensorflow" not in run("pip", "list").stdout

    write_packets("flood.pcap", Flood("syn", 2000, 2000).packets(local(1), local(2)))
    assert json.loads(run("floodwall", "scan", "--json", "--html", "r.html", "flood.pcap").stdout)[
        "incidents"
    ]
    assert (
        "pip install" in run("floodwall", "reproduce", "mutated-traffic", ".", check=False).stderr
    )

    @isolated
    def serve():
        os.environ |= {"FLOODWALL_STATE": str(tmp_path / "state"), "no_proxy": "*"}
        subprocess.Popen([tmp_path / "env/bin/floodwall", "run"])
        wait_for((tmp_path / "state/address").exists, "the controller", START_TIMEOUT_S)
        status = json.loads(run("floodwall", "status", "--json").stdout)
        return status["framework"], urllib.request.urlopen(f"{status['url']}/page/style.css").status

    assert serve() == ("os-ken", 200)
    run("floodwall", "scenario", "forged_flood")


def test_the_lowest_versions_of_the_extras_train_and_export(run):
    test_tools = (f"{name}=={version(name)}" for name in ("hypothesis", "pytest", "pytest-timeout"))
    install_lowest(run, "--all-extras", *test_tools)
    chosen = "fine_tuning or quick_run or exports_to_a_bundle"
    report = run("pytest", "-m", "not long", "-k", chosen, CHECKOUT / "tests/models")
    assert " passed" in report.stdout
