"""The folder in which the controller keeps its token, its history and its API's address."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from detector.errors import InputError

STATE_VARIABLE = "FLOODWALL_STATE"
SYSTEM_STATE = Path("/var/lib/floodwall")
"""Where the example systemd unit keeps it."""


@dataclass(frozen=True, slots=True)
class State:
    folder: Path

    @classmethod
    def own(cls) -> Self:
        return cls(Path(os.environ.get(STATE_VARIABLE) or user_state_path("floodwall")))

    @classmethod
    def of_controller(cls) -> Self:
        """The state of this user's controller, or else of the system's."""
        own = cls.own()
        chosen = STATE_VARIABLE in os.environ or own.address.exists()
        return own if chosen or not SYSTEM_STATE.exists() else cls(SYSTEM_STATE)

    @property
    def address(self) -> Path:
        """Holds the API's URL."""
        return self.folder / "address"

    @property
    def token(self) -> Path:
        return self.folder / "token"

    @property
    def history(self) -> Path:
        return self.folder / "history.sqlite"

    def prepare(self) -> str:
        """Make the folder and the token if they are new, and return the token."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.token.touch(mode=0o600)
            if not (token := self.token.read_text().strip()):
                self.token.write_text(token := secrets.token_urlsafe(32))
        except OSError as error:
            raise InputError(
                f"cannot keep state in {self.folder}: {error.strerror}; "
                f"set {STATE_VARIABLE} to a folder that you can write"
            ) from error
        return token
