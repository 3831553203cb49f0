"""The folder in which the controller keeps its token, its history and its API's address."""

import contextlib
import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

STATE_VARIABLE = "FLOODWALL_STATE"
SYSTEM_STATE = Path("/var/lib/floodwall")
"""Where the example systemd unit keeps it."""
SPARE_ROOT = Path("/dev/shm")
"""In memory, so it has room when the disk has none."""
MAX_TOKEN_BYTES = 4096
NOT_KEPT = "but that is not stored yet, and a restart before then may undo it"


@dataclass(frozen=True, slots=True)
class State:
    folder: Path

    @classmethod
    def own(cls) -> Self:
        try:
            return cls(Path(os.environ.get(STATE_VARIABLE) or user_state_path("floodwall")))
        except RuntimeError:  # this user has no home
            return cls(SYSTEM_STATE)

    @classmethod
    def of_controller(cls) -> Self:
        """Where the commands find this user's controller, or else the system's."""
        own = cls.own()
        chosen = STATE_VARIABLE in os.environ or os.path.exists(own.address) or own.spares()  # noqa: PTH110
        state = own if chosen else cls(SYSTEM_STATE)
        if spares := state.spares():
            return cls(spares[0])
        return state if chosen or SYSTEM_STATE.exists() else own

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

    @property
    def switches(self) -> Path:
        return self.folder / "switches.json"

    def prepare(self, token: str = "") -> str:
        """Make the folder and the token if they are new, and return the token.

        Raises OSError, or ValueError for a token that no request could carry.
        """
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        content = b""
        with contextlib.suppress(FileNotFoundError), self.token.open("rb") as file:
            content = file.read(MAX_TOKEN_BYTES + 1)
        if found := content.decode().strip():
            found.encode("latin-1")  # as a header is
            if len(content) > MAX_TOKEN_BYTES or not found.isprintable():
                raise ValueError(self.token)
            return found
        self.token.touch(mode=0o600)
        self.token.write_text(token := token or new_token(), encoding="utf-8")
        return token

    @property
    def spare_prefix(self) -> str:
        digest = hashlib.sha256(os.fsencode(os.path.realpath(self.folder))).hexdigest()
        return f"floodwall-{digest[:16]}-"

    def spares(self) -> list[Path]:
        """Folders that hold the token and the address while this one cannot.

        Anyone can make one, so only those count that are this user's or the state's owner's.
        """
        owners, found = {os.geteuid()}, []
        with contextlib.suppress(OSError):
            owners.add(self.folder.stat().st_uid)
        for spare in SPARE_ROOT.glob(f"{self.spare_prefix}*"):
            with contextlib.suppress(OSError):
                if spare.lstat().st_uid in owners and not spare.is_symlink():
                    found.append(spare)
        return found


def new_token() -> str:
    return secrets.token_urlsafe(32)
