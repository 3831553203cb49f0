"""Write files so that a failure names the file, and leaves an earlier one as it was."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

STREAM_FOLDERS = Path("/dev"), Path("/dev/fd")


def create(path: Path) -> BinaryIO:
    """Open `path` for writing. Its errors name it, which those of a plain file do not."""
    return io.BufferedWriter(_NamedFile(path, "w"))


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
    """Give a draft to write, which takes the place of `path` if the block ends well.

    A pipe or a device has nothing to keep, and is its own draft.
    """
    if path.parent in STREAM_FOLDERS or (path.exists() and not path.is_file()):
        yield path
        return
    target = path.resolve()
    try:
        folder = TemporaryDirectory(prefix=".draft-", dir=target.parent)
    except OSError as error:
        raise _named(error, path) from error
    with folder:
        draft = Path(folder.name, target.name)
        try:
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        except OSError as error:
            if not str(error.filename).startswith(folder.name):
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


class _NamedFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        with naming(self.name):
            return super().write(data)


def _named(error: OSError, path: object) -> OSError:
    return OSError(error.errno, error.strerror, str(path))
