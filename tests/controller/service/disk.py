"""A real disk that can be filled or made read-only, for tests that are `isolated`."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from topologies.lab.isolation import require_isolation


@dataclass
class Disk:
    folder: Path

    def fill(self, room_kb=0):
        with contextlib.suppress(OSError), (self.folder / "filler").open("ab", 0) as filler:
            while True:
                filler.write(bytes(4096))
        filler = self.folder / "filler"
        os.truncate(filler, filler.stat().st_size - 1024 * room_kb)

    def free(self):
        (self.folder / "filler").unlink()

    def remount(self, option):
        subprocess.run(["mount", "-o", f"remount,{option}", self.folder], check=True)


def small_disk(folder):
    require_isolation()
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], check=True)
    return Disk(folder)
