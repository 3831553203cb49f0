"""The file that names the switches on which others forward.

After a power cut such a switch is empty, and would otherwise get `NORMAL`, which joins its VLANs
and ignores its ACLs, until its own controller is back.
"""

import logging
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from detector.files import whole_file

log = logging.getLogger(__name__)


class Stored(BaseModel):
    version: Literal[1] = 1
    port_macs: dict[int, frozenset[int]] = {}  # by switch


class SwitchMemory:
    def __init__(self, path: Path) -> None:
        self._path, self._warned = path, False
        self.kept: dict[int, frozenset[int]] = {}
        try:
            self.kept = Stored.model_validate_json(path.read_bytes()).port_macs
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValidationError):
            log.warning("%s cannot be read, so any empty switch counts as new", path)

    def keep(self, port_macs: dict[int, frozenset[int]]) -> None:
        """Store these, if they are news. After a failure, the next call tries again."""
        if port_macs == self.kept:
            return
        try:
            with whole_file(self._path) as file:
                file.write(Stored(port_macs=port_macs).model_dump_json().encode())
            self.kept, self._warned = dict(port_macs), False
        except OSError as error:
            if not self._warned:
                log.warning("%s cannot be written: %s", self._path, error.strerror)
            self._warned = True
