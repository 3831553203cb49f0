"""What a user gets from plain pip, in a new environment outside the checkout."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from detector.capture.writer import write_packets
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from topologies.lab.isolation import isolated
from topologies.lab.manager import START_TIMEOUT_S, wait_for

CHECKOUT = Path(__file__).parents[1]

pytestmark = [pytest.mark.long, pytest.mark.lab, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_floodwall_scans_runs_and_blocks_a_flood(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)

    def run(program, *arguments, check=True):
        command = [tmp_path / "env/bin" / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    if source == "wheel":
        run("pip", "wheel", "--no-deps", CHECKOUT)
        run("pip", "install", *tmp_path.glob("floodwall-*.whl"))
    else:
        run("pip", "install", f"git+{CHECKOUT.as_uri()}")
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
