"""Kernels run for any user, and never from machine code that another user could have written."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from detector.capture.writer import write_packets
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from topologies.lab.isolation import isolated

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

USER, OTHER = 54321, 54322  # with no account, and so no home
AS_USER = (
    *("/usr/bin/setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"),
    # To read, never to write: Python and the checkout may lie in root's home.
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
PROGRAM = """
from detector.jit import lean_kernel

@lean_kernel
def double(number):
    return 2 * number

assert double(21) == 42
print("loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def folder():
    """Root's, and readable by all. It holds the program and a `tmp` like the system's."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "program.py").write_text(PROGRAM)
        make(folder / "tmp", 0, 0o1777)
        yield folder


def make(path, owner, mode):
    path.mkdir()
    path.chmod(mode)
    os.chown(path, owner, owner)
    return path


def run(folder, *arguments, **variables):
    environment = {"TMPDIR": folder / "tmp", "PYTHONPATH": Path(__file__).parents[2]} | variables
    done = subprocess.run(
        [*AS_USER, sys.executable, *(arguments or ["program.py"])],
        cwd=folder,
        env=environment,
        umask=0,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_user_with_no_home_compiles_once_and_again_only_if_the_cache_is_damaged(folder):
    assert [run(folder), run(folder)] == ["compiled", "loaded"]
    for index in folder.rglob("*.nbi"):
        index.write_bytes(b"")
    assert run(folder) == "compiled"


def test_machine_code_is_not_loaded_once_another_user_could_have_changed_it(folder):
    home = make(folder / "home", USER, 0o755)
    make(folder / f"tmp/floodwall-{USER}", OTHER, 0o777)
    assert run(folder, HOME=home) == "compiled"
    assert list(home.rglob("*.nbc"))
    (home / ".cache").chmod(0o777)
    assert run(folder, HOME=home) == "compiled"
    assert not list((folder / "tmp").rglob("*.nbc"))


@pytest.mark.parametrize("trap", ["owned by another", "open to all", "open to a group", "a link"])
def test_no_cache_is_made_in_a_folder_that_is_not_safe(trap, folder, monkeypatch):
    from detector.kernel_cache import cache_folder

    theirs = make(folder / "theirs", OTHER, 0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(theirs))  # as under `sudo -E`
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "tmp"))
    place = folder / "tmp/floodwall-0"
    match trap:
        case "owned by another":
            make(place, OTHER, 0o700)
        case "open to all":
            make(place, 0, 0o707)
        case "open to a group":
            make(place, 0, 0o770)
        case "a link":
            place.symlink_to(make(folder / "elsewhere", 0, 0o700))
    assert cache_folder("digest") is None
    assert [*theirs.iterdir(), *place.iterdir()] == []


@pytest.mark.lab
@isolated
def test_a_disk_that_fills_up_costs_only_the_cache(folder):
    home = make(folder / "home", USER, 0o700)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size=4k,uid={USER},mode=700", "-", home])
    assert run(folder, HOME=home) == "compiled"
    assert home.is_mount() and not list(home.rglob("*.nbc"))


@pytest.mark.long
def test_a_scan_needs_no_folder_that_it_can_write(folder):
    make(folder / f"tmp/floodwall-{USER}", OTHER, 0o700)
    write_packets(folder / "flood.pcap", Flood("syn", 2000, 2000).packets(local(1), local(2)))
    assert json.loads(run(folder, "-m", "floodwall", "scan", "--json", "flood.pcap"))["incidents"]
