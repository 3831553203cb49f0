"""What every kind of traffic is made of: a host to run on, a lab address, and a time limit."""

import contextlib
import functools
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Concatenate, ParamSpec, TypeVar

from detector.packets import Address
from topologies import addresses
from topologies.addresses import FORGED, GATEWAY, LAN, REMOTE
from topologies.lab.isolation import Job, LabError, require_program
from topologies.nodes import Host

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

CURL = ("curl", "-s", "--noproxy", "*")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An address in the lab, and the MAC that takes its frames."""

    address: Address
    mac: int

    def __post_init__(self) -> None:
        if not addresses.in_lab(self.address):
            raise LabError(f"{self.address} is not one of the lab's addresses")

    def __str__(self) -> str:
        return str(self.address)

    @property
    def version(self) -> int:
        return self.address.version

    def url(self, port: int, path: str = "") -> str:
        return f"http://{self if self.version == 4 else f'[{self}]'}:{port}/{path}"


def at(host: Host, version: int = 4) -> Endpoint:
    return Endpoint(ip_address(host.address(version)), host.mac_number)


def local(number: int, version: int = 4) -> Endpoint:
    """The LAN's host of that number, whether or not it exists."""
    return Endpoint(LAN[version][number], addresses.mac(number))


def remote(number: int, version: int = 4) -> Endpoint:
    """A machine on the internet, played by the `internet` host."""
    return Endpoint(REMOTE[version][number], addresses.mac(GATEWAY))


def silent(number: int, version: int = 4) -> Endpoint:
    """A machine on the internet that never answers."""
    return Endpoint(FORGED[version][number], addresses.mac(GATEWAY))


def recipe(
    function: Callable[Concatenate[Host, Arguments], Result],
) -> Callable[Concatenate[Host, Arguments], Job[Result]]:
    """Make a function start in the background, on the host that is its first argument."""

    @functools.wraps(function)
    def start(source: Host, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Job[Result]:
        return source.call(lambda: function(source, *args, **kwargs))

    return start


def finish(jobs: Iterable[Job[Result]]) -> list[Result]:
    return [job.result() for job in list(jobs)]


def run(*command: object, seconds: float) -> str:
    """Run a program for at most `seconds`, and return its output.

    Its exit status is not checked: a program that is refused or blocked has done its part.
    """
    require_program(str(command[0]))
    with subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=seconds)[0]
        process.kill()
        return process.communicate()[0]


def sleep_until(moment: float) -> None:
    """Sleep until `time.monotonic` reaches `moment`."""
    if (wait_s := moment - time.monotonic()) > 0:
        time.sleep(wait_s)
