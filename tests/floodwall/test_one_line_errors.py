"""A full disk or a strange file ends a command with one line, and costs no earlier output."""

import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from detector.bundle import SHIPPED
from detector.capture.writer import write_packets
from floodwall.commands import train
from floodwall.main import main
from scenarios.stage import report
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from tests.scenarios.stage.test_report import outcome


def floodwall(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@contextmanager
def room_for(size):
    """Make writes past `size` bytes of a file fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_packets("in.pcap", Flood("syn", 2000, 300).packets(local(1), local(2)))
    Path("labels.csv").write_text("file,label\nin.pcap,dos\n")
    Path("out").mkdir()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("scan in.pcap --html out/report.html", "out/report.html"),
        ("scan in.pcap --flows out/flows.csv", "out/flows.csv"),
        ("scan in.pcap --passed out", "out/1.pcap"),
        ("mutate in.pcap out/padded.pcap", "out/padded.pcap"),
        ("export labels.csv out/images.npz", "out/images.npz"),
        ("evaluate labels.csv --no-baselines --out out", "out/files.csv"),
    ],
)
def test_a_failed_write_names_its_file_and_keeps_the_earlier_one(line, named):
    assert floodwall(line).exit_code == 0
    before = contents("out")
    with room_for(100):
        result = floodwall(line)
    assert result.exit_code == 2
    assert result.stderr.endswith(f"Error: {named}: File too large\n")
    assert result.stderr.count("Error") == 1
    assert contents("out") == before


def test_a_failed_write_keeps_a_scenarios_report():
    report.write(Path("out/run"), "A story.", outcome(), [])
    before = contents("out")
    with pytest.raises(OSError, match=r"out/run\.json"), room_for(100):
        report.write(Path("out/run"), "Another.", outcome(), [])
    assert contents("out") == before


def test_a_failed_write_replaces_no_file_of_a_bundle():
    for path in SHIPPED.iterdir():
        Path("out", path.name).write_text("earlier")
    before, largest = contents("out"), max(path.stat().st_size for path in SHIPPED.iterdir())
    with pytest.raises(OSError, match="out/"), room_for(largest - 1):
        train._copy_bundle(SHIPPED, Path("out"))
    assert contents("out") == before


def test_a_report_keeps_its_link_and_its_permissions():
    Path("out/flows.csv").touch(0o600)
    Path("link.csv").symlink_to("out/flows.csv")
    floodwall("scan in.pcap --flows link.csv")
    assert Path("out/flows.csv").read_text().startswith("file,src")
    assert Path("out/flows.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("line", ["check config.toml", "scan in.pcap", "--help", "--version"])
def test_a_full_standard_output_is_one_line(line, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    Path("config.toml").touch()
    command = [sys.executable, "-m", "floodwall", *line.split()]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert result.stderr == "Error: standard output: No space left on device\n"


@pytest.mark.parametrize(
    "line",
    ["scan in.pcap --html loop", "scan in.pcap --flows loop", "scan loop", "mutate in.pcap loop"],
)
def test_a_link_to_itself_is_one_line_before_any_work(line):
    Path("loop").symlink_to("loop")
    result = floodwall(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == "Error: loop: Too many levels of symbolic links\n"


def test_a_capture_is_not_overwritten_through_a_hard_link():
    Path("report.html").hardlink_to("in.pcap")
    assert "would be overwritten" in floodwall("scan in.pcap --html report.html").stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("allow = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("a" + ".a" * 1500 + " = 1", "nested too deeply"),
        ('bundle = "a\\u0000b"', "bundle: the path has a NUL"),
        ('bundle = "~\\u0000"', "bundle: the path has a NUL"),
        ('[network.tls]\nkey = "\\u0000"', "key: the path has a NUL"),
        ('bundle = "C:\\new"', "bundle: the path has a control character"),
        ('"a\\nb" = 1', "unknown key"),
        ("workers = " + "9" * 5000, "digits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_strange_config_is_one_line(text, cause):
    Path("config.toml").write_text(text)
    result = floodwall("check config.toml")
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert cause in result.stderr
