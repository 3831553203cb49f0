"""Run a command on a private Linux kernel that has Open vSwitch's datapath, netem and htb.

The kernel is Debian's user-mode-linux. It shares this machine's files but no network, and has one
slow processor, so it shows what happens and not how fast.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from topologies.lab.isolation import LabError, require_program

MODULES = ("openvswitch", "veth", "tun", "bridge", "8021q", "sch_netem", "sch_htb")
INSTALLED_MODULES = "/usr/lib/uml/modules"
MEMORY = "4G"
FILE_SYSTEMS = {"/proc": "proc", "/sys": "sysfs", "/run": "tmpfs", "/dev": "devtmpfs"}
FILE_SYSTEMS |= {"/dev/pts": "devpts", "/dev/shm": "tmpfs"}


def run_on_kernel(command: Sequence[str], limit_s: float) -> int:
    """The command's exit status. Its output goes to ours."""
    for program in ("linux.uml", "modprobe"):
        require_program(program)
    with tempfile.TemporaryDirectory() as folder:
        init, status = Path(folder, "init"), Path(folder, "status")
        init.write_text(_init_script(command, status))
        init.chmod(0o700)
        boot = ["rootfstype=hostfs", "rw", f"init={init}", f"mem={MEMORY}", f"uml_dir={folder}"]
        boot += ["loglevel=0", "con=null", "con0=null,fd:1"]
        # The kernel signals its whole process group when it halts.
        kernel = subprocess.Popen(
            ["timeout", str(limit_s), "unshare", "--net", str(shutil.which("linux.uml")), *boot],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            kernel.wait()
        finally:
            kernel.terminate()  # which `timeout` passes on, if we are interrupted
        if not status.exists():
            raise LabError(f"the kernel did not start, or the command took over {limit_s:g} s")
        return int(status.read_text())


def _init_script(command: Sequence[str], status: Path) -> str:
    line = shlex.join(["env", *(f"{name}={value}" for name, value in os.environ.items()), *command])
    lines = ["#!/bin/sh", f"PATH={shlex.quote(os.environ['PATH'])}"]
    for place, kind in FILE_SYSTEMS.items():
        lines.append(f"mkdir -p {place}; mountpoint -q {place} || mount -t {kind} none {place}")
    lines += [
        f"mkdir /run/lib; ln -s {INSTALLED_MODULES} /run/lib/modules",
        f"modprobe -d /run -a {' '.join(MODULES)}",
        "ln -s /proc/self/fd /dev/fd; ip link set lo up",
        f"cd {shlex.quote(str(Path.cwd()))}",
        # Through a pipe, or programs would take the console for a terminal.
        f"{{ {line}; echo $? >{shlex.quote(str(status))}; }} 2>&1 | cat",
        "sync; echo o >/proc/sysrq-trigger; sleep 60",
    ]
    return "\n".join(lines)


@click.command(help=__doc__, context_settings={"allow_interspersed_args": False})
@click.option("--limit", "limit_s", default=1800.0, show_default=True, help="Seconds.")
@click.argument("command", nargs=-1, required=True)
def main(limit_s: float, command: tuple[str, ...]) -> None:
    try:
        sys.exit(run_on_kernel(command, limit_s))
    except LabError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
