"""Find a folder for compiled kernels. They are machine code, so nobody else may write there."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

ROOT = 0


def cache_folder(name: str) -> Path | None:
    """A private, writable folder in the user's cache, else among the temporary files, else None."""
    for place in (_in_home, _in_temporary_files):
        with suppress(OSError, RuntimeError):  # the latter for a user who has no home
            return _make_private(place() / "kernels" / name)
    return None


def _in_home() -> Path:
    return user_cache_path("floodwall").expanduser().resolve()


def _in_temporary_files() -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"floodwall-{os.geteuid()}"


def _make_private(folder: Path) -> Path:
    """Make `folder`. Raises OSError if another user could write in it, or swap it for their own."""
    for step in (*reversed(folder.parents), folder):
        if not step.exists():
            step.mkdir(mode=0o700, exist_ok=True)
        status = step.lstat()
        # In a sticky folder such as /tmp, only its owner can move an entry.
        shared = status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX
        if shared or status.st_uid not in (ROOT, os.geteuid()) or stat.S_ISLNK(status.st_mode):
            raise PermissionError(f"another user could change {step}")
    if status.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
        trial.write(b".")
    return folder
