"""Leaves the API's token and address where the commands find them, whatever the disk allows."""

import contextlib
import logging
import os
import shutil
import tempfile
from pathlib import Path

from controller.service import state as folders
from controller.service.state import State, new_token

log = logging.getLogger(__name__)


class Access:
    """While the state folder cannot hold the two, a private spare folder in memory does."""

    def __init__(self, state: State) -> None:
        self.faults: list[str] = []
        self._state, self._url = state, ""
        self._spare: Path | None = None
        self.token = new_token()
        with contextlib.suppress(OSError, ValueError):  # `publish` says what is wrong
            self.token = state.prepare()

    def publish(self, url: str) -> None:
        self._url = url
        self._remove_spares()  # an earlier controller's
        self._write()

    def tick(self) -> None:
        """Try again after a fault, or if the folder has been deleted."""
        if self._url and (self.faults or not os.path.isdir(self._state.folder)):  # noqa: PTH112
            self._write()

    def _write(self) -> None:
        faults = _fill(self._state, self.token, self._url)
        if faults:
            faults[-1] += self._fill_spare()
        elif self.faults:
            self._remove_spares()
            log.info("The token and the address are in %s again", self._state.folder)
        for fault in faults:
            if fault not in self.faults:
                log.error("Still guarding, but %s", fault)
        self.faults = faults

    def _fill_spare(self) -> str:
        """Returns a note on how the commands fare."""
        with contextlib.suppress(OSError):
            if not (self._spare and self._spare.is_dir()):
                prefix = self._state.spare_prefix
                self._spare = Path(tempfile.mkdtemp(prefix=prefix, dir=folders.SPARE_ROOT))
            if not _fill(State(self._spare), self.token, self._url):
                return f"; the commands use {self._spare} meanwhile"
        self._remove_spares()
        return "; the commands may not reach the controller"

    def _remove_spares(self) -> None:
        for spare in self._state.spares():
            shutil.rmtree(spare, ignore_errors=True)


def _fill(state: State, token: str, url: str) -> list[str]:
    """Write the folder's token if it has none, and its address. Returns what went wrong."""
    try:
        state.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        return [f"{state.folder} cannot be made ({error.strerror})"]
    faults = []
    try:
        if state.prepare(token) != token:
            faults.append(f"{state.token} has changed: restart to use it")
    except ValueError:
        faults.append(f"{state.token} is not one line of UTF-8 text: delete it to get a new one")
    except OSError as error:
        faults.append(f"{state.token} cannot be used ({error.strerror})")
    try:
        if not (state.address.is_file() and state.address.read_bytes() == url.encode()):
            state.address.write_text(url)
    except OSError as error:
        faults.append(f"{state.address} cannot be written ({error.strerror})")
    return faults
