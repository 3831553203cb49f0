"""A private Open vSwitch, and what its switches hold."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from topologies.lab.isolation import LabError, require_isolation

ENTRY = re.compile(
    r"cookie=(?P<cookie>\w+), duration=(?P<age>[\d.]+)s, table=(?P<table>\d+), "
    r"n_packets=(?P<packets>\d+), n_bytes=\d+,.*? (?:priority=(?P<priority>\d+),?)?"
    r"(?P<match>\S*) ?actions=(?P<actions>.*)"
)
DEFAULT_PRIORITY = 32768
MODULE = Path("/sys/module/openvswitch")


@dataclass(frozen=True, slots=True)
class Entry:
    """A flow entry as the switch reports it."""

    switch: str
    table: int
    priority: int
    cookie: int
    match: dict[str, str]  # in ovs-ofctl's words; a bare word such as `tcp` maps to ""
    actions: str
    packets: int
    age_s: float

    @property
    def meter(self) -> int | None:
        found = re.search(r"meter:(\d+)", self.actions)
        return int(found[1]) if found else None

    def __str__(self) -> str:
        match = ",".join(f"{key}={value}" if value else key for key, value in self.match.items())
        return f"{match} actions={self.actions}"


@dataclass(frozen=True, slots=True)
class Meter:
    rate: int
    packets: int  # that entered it
    dropped: int


def run(*command: object) -> str:
    """Run one of Open vSwitch's programs against the lab's own daemons."""
    require_isolation()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def ofctl(*arguments: object) -> str:
    return run("ovs-ofctl", "-O", "OpenFlow13", "--no-names", *arguments)


def has_kernel_datapath() -> bool:
    """Whether the kernel has Open vSwitch's module. Asking loads it, if it is installed."""
    require_isolation()
    subprocess.run(["ovs-dpctl", "dump-dps"], capture_output=True, check=False)
    return MODULE.exists()


def start(folder: Path, kernel: bool = False) -> None:
    """Start the daemons with their files in `folder`. They end with the lab's namespaces."""
    require_isolation()
    for name in ("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"):
        os.environ[name] = str(folder)
    # Otherwise the kernel would send its own neighbour discovery out of every switch port.
    run("sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1")
    daemon = ["--detach", "--pidfile", "--log-file", "-vconsole:off", "-vsyslog:off"]
    run("ovsdb-tool", "create")
    run("ovsdb-server", f"--remote=punix:{folder}/db.sock", *daemon)
    run("ovs-vsctl", "--no-wait", "init")
    run("ovs-vswitchd", *daemon, *["--disable-system"] * (not kernel))


def entries(switch: str) -> list[Entry]:
    return [
        Entry(
            switch=switch,
            table=int(found["table"]),
            priority=int(found["priority"] or DEFAULT_PRIORITY),
            cookie=int(found["cookie"], 16),
            match=dict(field.partition("=")[::2] for field in found["match"].split(",") if field),
            actions=found["actions"],
            packets=int(found["packets"]),
            age_s=float(found["age"]),
        )
        for found in ENTRY.finditer(ofctl("dump-flows", switch))
    ]


def meters(switch: str) -> dict[int, Meter]:
    rates = dict(re.findall(r"meter=(\d+).*\s+type=drop rate=(\d+)", ofctl("dump-meters", switch)))
    counts = re.findall(
        r"meter:(\d+).* packet_in_count:(\d+).*\s+0: packet_count:(\d+)",
        ofctl("meter-stats", switch),
    )
    return {
        int(meter): Meter(int(rates[meter]), int(packets), int(dropped))
        for meter, packets, dropped in counts
        if meter in rates
    }
