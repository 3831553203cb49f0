"""The scenarios, run as their users run them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from floodwall.main import main

SCRIPTS = Path(__file__).parents[2] / "scenarios"
QUICK = ["distributed_flood", "flash_crowd", "scan"]
# Other tests in `make test` play traffic like that of these.
LONG = [
    "botiot_replay",
    "forged_flood",
    "iot_replay",
    "mutated_attack",
    "private_padding",
    "slow_dos",
]
BROKEN = """
from scenarios.stage import expectations as expect
from scenarios.stage.scenario import Scenario, main
from topologies.networks import Star

scenario = Scenario("Nothing happens.", Star, [expect.attack_gets_a_rule])
if __name__ == "__main__":
    main()
"""


def floodwall(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def passed(folder, name, *options):
    result = floodwall("scenario", name, "--out", folder, *options)
    assert result.exit_code == 0, result.output
    assert f"{name}: <span" in (folder / f"{name}.html").read_text()
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.lab
@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(name, marks=pytest.mark.long) for name in LONG)]
)
def test_the_scenario_passes_on_its_own_traffic(tmp_path, name):
    traffic = passed(tmp_path, name)["traffic"]
    assert traffic["benign"]["delivered"] > 100
    assert traffic["attack"]["delivered"] <= traffic["attack"]["sent"] / 2


def test_every_scenario_is_tested_and_named_in_the_help():
    names = sorted(path.stem for path in SCRIPTS.glob("[!_]*.py"))
    assert names == sorted(QUICK + LONG)
    assert all(name in floodwall("scenario", "--help").output for name in names)


@pytest.mark.lab
@pytest.mark.long
def test_iot_replay_passes_on_real_devices_from_three_labs(tmp_path, data):
    labs = sorted(path for path in (data / "iot").iterdir())
    captures = [
        capture
        for lab in labs
        for capture in sorted(lab.rglob("*.pcap.gz"), key=lambda path: path.stat().st_size)[-4:]
    ]
    options = [word for capture in captures for word in ("--trace", capture)]
    report = passed(tmp_path, "iot_replay", *options, "--seconds", 15, "--hosts", 40)
    assert report["rules"] == []
    assert report["traffic"]["benign"]["delivered"] > 1_000


@pytest.mark.lab
@pytest.mark.long
def test_botiot_replay_passes_on_real_records(tmp_path, data):
    attacks, normal = data / "bot-iot/layouts/full-ordered-run.csv", data / "bot-iot/normal.csv"
    report = passed(
        tmp_path, "botiot_replay", "--trace", attacks, "--trace", normal, "--seconds", 15
    )
    assert report["traffic"]["attack"]["sent"] > 1_000


@pytest.mark.lab
@pytest.mark.long
def test_botiots_sampled_datagrams_that_nobody_refuses_are_reported_as_heavy(tmp_path, data):
    traces = ["--trace", data / "bot-iot/attacks-a.csv", "--trace", data / "bot-iot/normal.csv"]
    floodwall(
        "scenario", "botiot_replay", "--out", tmp_path, *traces, "--speed", 20, "--seconds", 15
    )
    report = json.loads((tmp_path / "botiot_replay.json").read_text())
    assert len({each["port"] for each in report["incidents"] if each["label"] == "heavy"}) >= 3
    assert report["traffic"]["benign"]["delivered"] >= 0.999 * report["traffic"]["benign"]["sent"]


@pytest.mark.lab
def test_a_users_own_script_runs_with_python_and_exits_1_when_it_fails(tmp_path):
    (tmp_path / "mine.py").write_text(BROKEN)
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "FAIL" in done.stdout) == (1, True), done.stderr
    assert json.loads((tmp_path / "build/scenarios/mine.json").read_text())["passed"] is False


def test_an_unknown_scenario_is_refused_with_the_list():
    result = floodwall("scenario", "nonsense")
    assert result.exit_code == 2
    assert "forged_flood" in result.output


def test_a_file_that_is_no_capture_is_refused_before_the_lab_starts(tmp_path):
    (tmp_path / "notes.txt").write_text("These are not the packets of any network.\n")
    result = floodwall("replay", tmp_path / "notes.txt", "--out", tmp_path)
    assert result.exit_code == 2
    assert "notes.txt" in result.output


@pytest.mark.parametrize("simulated", [True, pytest.param(False, marks=pytest.mark.lab)])
def test_the_demo_blocks_both_floods(tmp_path, monkeypatch, simulated):
    if simulated:
        monkeypatch.setattr("topologies.lab.isolation.obstacle", lambda: "Mininet needs Linux")
    result = floodwall("demo", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert ("simulated switch, because Mininet needs Linux" in result.output) == simulated
    report = json.loads((tmp_path / "demo.json").read_text())
    assert len({rule["port"] for rule in report["rules"]}) == 2
