"""The real `ryu-manager` or `osken-manager`, running Floodwall inside the lab."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from topologies.lab.isolation import LabError, require_isolation

Value = TypeVar("Value")

APP = Path(__file__).parents[2] / "controller" / "app.py"
SCRIPTS = str(Path(sys.executable).parent)
START_TIMEOUT_S = 120  # the first start compiles the per-packet loops


def wait_for(condition: Callable[[], Value | None], what: str, timeout_s: float = 30) -> Value:
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout_s:g} s in vain for {what}")
        time.sleep(0.05)
    return value


def installed_manager() -> str:
    return "ryu-manager" if shutil.which("ryu-manager", path=SCRIPTS) else "osken-manager"


@dataclass
class Manager:
    """A controller process. Its log and state lie in `folder`, and outlast a restart."""

    program: str = field(default_factory=installed_manager)
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    port: int = 6653  # where the switches connect; another one needs `arguments` to match
    app: Path | str = APP  # or another's file or module
    folder: Path = field(init=False)
    process: "subprocess.Popen[bytes]" = field(init=False)

    def start(self, folder: Path | None = None) -> None:
        """Start the process, or start it again in the same folder."""
        require_isolation()
        self.folder = folder or self.folder
        self.folder.mkdir(exist_ok=True)
        own = {"FLOODWALL_STATE": str(self.state), "PYTHONWARNINGS": "ignore"}
        if config := os.environ.get("FLOODWALL_CONFIG"):
            own["FLOODWALL_CONFIG"] = str(Path(config).absolute())
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [Path(SCRIPTS, self.program), *self.arguments, self.app],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,  # Linux shares the CPU by session, and floods are greedy
                env=os.environ | own | self.environment,
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def state(self) -> Path:
        return self.folder / "floodwall"

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def pids(self) -> list[int]:
        """The controller and its workers."""
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def memory_mb(self) -> float:
        """Their resident memory."""
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self.pids())
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def wait_for_log(self, text: str, count: int = 1) -> None:
        self._wait(lambda: self.log.count(text) >= count, f"{text!r} in the log")

    def wait_until_listening(self) -> None:
        listeners = ["ss", "-Hltn", f"sport = {self.port}"]
        self._wait(lambda: bool(subprocess.check_output(listeners)), "the controller to listen")

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        wait_for(lambda: condition() or self.process.poll() is not None, what, START_TIMEOUT_S)
        if not condition():
            last_words = self.log.strip().rpartition("\n")[2]
            raise LabError(f"{self.program} exited: {last_words}")
