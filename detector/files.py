"""Write files so that a failure names the file, and leaves an earlier one as it was."""

import io
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NoReturn

STREAM_FOLDERS = Path("/dev"), Path("/dev/fd")
STOP_SIGNALS = signal.SIGTERM, signal.SIGHUP


def create(path: Path) -> BinaryIO:
    """Open `path` for writing. Its errors name it, which those of a plain file do not."""
    return io.BufferedWriter(_NamedFile(path, "w"))


def name_standard_output() -> None:
    """Make the errors of the process's standard output name it, as those of `create` do."""
    plain = sys.stdout
    if plain is not sys.__stdout__ or not isinstance(plain, io.TextIOWrapper):
        return
    file = _NamedFile(plain.fileno(), "w", closefd=False)
    file.name = "standard output"
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(file),
        plain.encoding,
        plain.errors,
        line_buffering=plain.line_buffering or plain.write_through,
    )


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put `path` in any error of the block that names no file."""
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        raise _named(error, path) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, whose content becomes that of `path` if the block ends well.

    A `path` that cannot be written is refused at once. A pipe or a device has nothing to keep, and
    is its own draft.
    """
    if path.parent in STREAM_FOLDERS or (path.exists() and not path.is_file()):
        yield path
        return
    with suppress(FileNotFoundError):
        os.close(os.open(path, os.O_WRONLY))
    with _unwinding_on_signals(), _draft_folder(path) as folder:
        draft = Path(folder, path.name)
        try:
            yield draft
            if not path.exists():
                draft.replace(path.resolve())
            elif not _rename_over(draft, path):
                _copy_into(draft, path)
        except OSError as error:
            if not str(error.filename).startswith(folder):
                raise
            raise _named(error, path) from error


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that becomes `path` once all of it is written."""
    with replacing(path) as draft, create(draft) as file:
        yield file


def write_text(path: Path, text: str) -> None:
    """Write all of `text` as UTF-8, or leave `path` as it was."""
    with whole_file(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def _draft_folder(path: Path) -> TemporaryDirectory[str]:
    """A folder beside `path`, or among the temporary files if only `path` itself is writable."""
    try:
        return TemporaryDirectory(prefix=".draft-", dir=path.resolve().parent)
    except OSError as error:
        if not path.exists():
            raise _named(error, path) from error
        return TemporaryDirectory(prefix="floodwall-draft-")


def _rename_over(draft: Path, path: Path) -> bool:
    """Rename `draft` to `path` if that changes only the content, and return whether it did.

    Unlike a copy, a rename cannot be cut short.
    """
    old, new = path.lstat(), draft.stat()
    if path.is_symlink() or (old.st_nlink, old.st_uid, old.st_gid) != (1, new.st_uid, new.st_gid):
        return False
    try:
        shutil.copystat(path, draft)
        draft.touch()
        draft.replace(path)
    except OSError:  # a mount point, or a folder that is not ours to change
        return False
    return True


def _copy_into(draft: Path, path: Path) -> None:
    """Overwrite `path` in place. It grows first, so that a lack of room leaves it as it was."""
    old_size = path.stat().st_size
    with naming(path), draft.open("rb") as source:
        source.seek(old_size)
        try:
            with path.open("ab") as file:
                shutil.copyfileobj(source, file)
        except BaseException:
            os.truncate(path, old_size)
            raise
        source.seek(0)
        with os.fdopen(os.open(path, os.O_WRONLY), "wb") as file:
            shutil.copyfileobj(source, file)
            file.truncate()


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn a signal that would kill the process into SystemExit, so that drafts are removed."""

    def leave(number: int, _frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    in_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in STOP_SIGNALS if in_main and signal.getsignal(each) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


class _NamedFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        with naming(self.name):
            return super().write(data)


def _named(error: OSError, path: object) -> OSError:
    return OSError(error.errno, error.strerror, str(path))
