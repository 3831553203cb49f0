"""An output changes an earlier file's content and nothing else, or leaves it as it was."""

import errno
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from detector.files import replacing, write_text

NOBODY = 65534


@pytest.fixture
def path():
    """An earlier output, in a folder that any user may reach."""
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "out").write_text("earlier")
        yield Path(folder, "out")


@contextmanager
def without_privilege():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(path):
    os.chown(path, NOBODY, NOBODY)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("new", NOBODY, NOBODY)


@pytest.mark.parametrize("text", ["", "new", "longer than the earlier one"])
def test_hard_links_stay_together(path, text):
    (link := path.with_name("link")).hardlink_to(path)
    write_text(path, text)
    assert link.read_text() == text


def test_a_read_only_file_is_refused_before_the_work(path):
    path.chmod(0o444)
    with without_privilege(), pytest.raises(PermissionError, match="out"), replacing(path):
        pytest.fail("the work began")
    assert path.read_text() == "earlier"


def test_a_writable_file_in_a_read_only_folder_is_written(path):
    path.chmod(0o666)
    path.parent.chmod(0o555)
    with without_privilege():
        write_text(path, "new")
    assert path.read_text() == "new"


def test_a_file_that_is_a_mount_point_is_written(path, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(Path, "replace", busy)
    write_text(path, "new")
    assert (path.read_text(), list(path.parent.iterdir())) == ("new", [path])


def test_no_room_for_the_copy_keeps_the_earlier_content(path):
    path.with_name("link").hardlink_to(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError, match=str(path)), replacing(path) as draft:
            draft.write_text("x" * 200)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "earlier"


def test_sigterm_leaves_no_draft(path):
    script = """
import pathlib, signal, sys
from detector.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("new")
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 128 + signal.SIGTERM
    assert (path.read_text(), list(path.parent.iterdir())) == ("earlier", [path])
