"""What a program costs, from its start to its end, with every process that it waited for."""

import subprocess
import sys
import time
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple

from topologies.lab.isolation import LabError


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    output: str


def python(*arguments: object) -> Cost:
    start, cpu_before = time.monotonic(), _children_cpu_s()
    command = [sys.executable, "-P", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return Cost(time.monotonic() - start, _children_cpu_s() - cpu_before, done.stdout)


def floodwall(*arguments: object) -> Cost:
    return python("-m", "floodwall", *arguments)


def _children_cpu_s() -> float:
    usage = getrusage(RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
