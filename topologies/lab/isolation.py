"""Run a function in a child process, or in namespaces that nothing on the machine can see."""

import ctypes
import functools
import importlib.util
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x20000000, 0x40000000
PR_SET_PDEATHSIG = 1
ESSENTIAL_PROGRAMS = ("mnexec", "ovs-vswitchd", "ethtool", "ip", "ping", "sysctl")
PACKAGES = {  # Debian's, where a program's name is not its package's
    "ab": "apache2-utils",
    "dnsmasq": "dnsmasq-base",
    "ip": "iproute2",
    "linux.uml": "user-mode-linux",
    "mnexec": "mininet",
    "modprobe": "kmod",
    "mosquitto_pub": "mosquitto-clients",
    "mosquitto_sub": "mosquitto-clients",
    "nft": "nftables",
    "nginx": "nginx-light",
    "ovs-vswitchd": "openvswitch-switch",
    "ping": "iputils-ping",
    "sysctl": "procps",
}

_isolated = False


class LabError(Exception):
    """The lab cannot run, or a part of it failed."""


class Job(Generic[Result]):
    """A function that runs in a fork of this process. Only its result has to be picklable."""

    def __init__(self, function: Callable[[], Result]) -> None:
        context = multiprocessing.get_context("fork")
        self._outcome, sender = context.Pipe(duplex=False)
        sys.stdout.flush()
        sys.stderr.flush()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
                sender.send(_attempt(function))
                sys.stdout.flush()
                sys.stderr.flush()
            finally:
                os._exit(0)
        sender.close()

    def done(self) -> bool:
        return self._outcome.closed or self._outcome.poll()

    def result(self) -> Result:
        """Wait for the function, and return or raise what it did. Call this once."""
        try:
            value, error = self._outcome.recv()
        except EOFError:
            raise LabError("a lab process died without a result") from None
        finally:
            self.kill()
        if error is not None:
            raise error
        result: Result = value
        return result

    def kill(self) -> None:
        if not self._outcome.closed:
            self._outcome.close()
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)


def _attempt(function: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return function(), None
    except Exception as error:
        # A traceback cannot be pickled, but its text can.
        error.add_note("".join(traceback.format_tb(error.__traceback__)[1:]).rstrip())
        return None, error


def _libc(name: str, *arguments: int) -> None:
    # The os module gains unshare and setns only in Python 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def obstacle() -> str | None:
    """Why the lab cannot run on this machine, or None if it can."""
    if sys.platform != "linux":
        return "Mininet needs Linux"
    if os.geteuid() != 0:
        return "Mininet needs root"
    if advice := _missing(*ESSENTIAL_PROGRAMS):
        return advice
    if not Path("/dev/net/tun").exists():
        return "Open vSwitch's userspace datapath needs /dev/net/tun"
    if not importlib.util.find_spec("distutils"):
        return "Mininet needs distutils: run `pip install setuptools`"
    try:
        _isolate(lambda: None)
    except (OSError, subprocess.CalledProcessError):
        return "this process may not create network, mount and process namespaces"
    return None


def _missing(*programs: str) -> str | None:
    packages = " ".join(PACKAGES.get(name, name) for name in programs if not shutil.which(name))
    return f"a program is missing: run `apt-get install {packages}`" if packages else None


def require_program(name: str) -> None:
    if advice := _missing(name):
        raise LabError(advice)


def isolated(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make `function` run in new network, mount and process namespaces.

    They have no link to any other network, and every process in them ends when it returns.
    """

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if reason := obstacle():
            raise LabError(reason)
        return _isolate(lambda: function(*args, **kwargs))

    return run


def _isolate(function: Callable[[], Result]) -> Result:
    def as_first_process() -> Result:
        global _isolated
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "proc", "proc", "/proc"], check=True)
        subprocess.run(["mount", "-t", "sysfs", "sysfs", "/sys"], check=True)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        _isolated = True
        return function()

    def unshare() -> Result:
        # A new process namespace holds only the caller's children, hence the second fork.
        _libc("unshare", CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET)
        return Job(as_first_process).result()

    return Job(unshare).result()


def require_isolation() -> None:
    if not _isolated:
        raise LabError("the lab runs only inside a function marked @isolated")


def enter_network(pid: int) -> None:
    """Move this process to the network namespace of the lab's process `pid`."""
    require_isolation()
    with Path(f"/proc/{pid}/ns/net").open() as namespace:
        _libc("setns", namespace.fileno(), CLONE_NEWNET)
