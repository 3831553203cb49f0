"""A load of packet-ins, and one run of a real controller under it."""

import itertools
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from controller.network.switch.cookies import Kind
from controller.service.client import Client
from controller.service.state import STATE_VARIABLE
from detector.capture.frames import build_frames
from detector.packets import ARP, Packets, blank, to_halves
from scenarios.bench.switches import FIRST_EDGE, PATIENCE_S, Fleet, packet_in
from topologies import addresses
from topologies.lab.isolation import LabError
from topologies.lab.manager import APP, Manager
from topologies.lab.network import private_folder

STEP = 2048
"""Packet-ins that the switches together write at a time."""
ECHO_EVERY_S = 0.01

Load = list[list[bytes]]
"""For each step, what each switch writes."""


def encode(packets: Packets, switches: int) -> Load:
    """Whole frames, as Open vSwitch sends them, each from the port of the host with its MAC."""
    load = []
    for first in range(0, len(packets), STEP):
        rows = packets[first : first + STEP]
        ports, homes = np.divmod(rows["src_mac"] - np.uint64(addresses.mac(1)), switches)
        parts: list[list[bytes]] = [[] for _ in range(switches)]
        for frame, port, home in zip(
            build_frames(rows), ports.tolist(), homes.tolist(), strict=True
        ):
            parts[home].append(packet_in(FIRST_EDGE + port, frame))
        load.append([b"".join(part) for part in parts])
    return load


@dataclass(frozen=True, slots=True)
class Rig:
    fleet: Fleet

    def introduce(self, hosts: int) -> None:
        """Each host speaks and is answered. Returns once every switch has a route to each."""
        self.fleet.serve_until(lambda s: s.entries[Kind.EDGE] >= len(s.edges), "the edge ports")
        rows, numbers = blank(hosts), np.arange(hosts, dtype=np.uint64)
        rows["ethertype"], rows["src_lo"] = ARP, numbers + to_halves(addresses.LAN[4][1])[1]
        rows["src_mac"] = numbers + addresses.mac(1)
        rows["dst_mac"] = np.roll(rows["src_mac"], 1)
        greetings = encode(rows, len(self.fleet.switches))
        deadline = time.monotonic() + PATIENCE_S
        while any(switch.entries[Kind.ROUTE] < hosts for switch in self.fleet.switches):
            if time.monotonic() > deadline:
                raise LabError("the controller did not learn every host")
            self.play(greetings)

    def play(self, load: Load, rate: float = np.inf) -> list[float]:
        """Returns when each step was due, once the controller has read the last."""
        fleet, turns = self.fleet, itertools.cycle(self.fleet.switches)
        start = echo_at = time.monotonic()
        moments = [start + index * STEP / rate for index in range(len(load))]
        for due, step in zip(moments, load, strict=True):
            while (now := time.monotonic()) < due:
                fleet.serve(due - now)
            if now >= echo_at:
                next(turns).echo()
                echo_at = now + ECHO_EVERY_S
            for switch, data in zip(fleet.switches, step, strict=True):
                switch.send(data)
            fleet.serve(0)
        fleet.flush()
        return moments

    def counters(self) -> Counter[str]:
        """The controller's totals, at the first moment when no image waits for its verdict."""
        while (totals := Counter(Client().get("status")["counters"]))["backlog"]:
            self.fleet.serve_for(0.005)
        return totals


def cpu_s(manager: Manager) -> float:
    """Of the controller and its workers, in every thread."""
    tasks = (Path(f"/proc/{pid}/task").glob("*/schedstat") for pid in manager.pids())
    return sum(int(task.read_text().split()[0]) for task in itertools.chain(*tasks)) / 1e9


@contextmanager
def started(app: Path = APP, arguments: tuple[str, ...] = ()) -> Iterator[Manager]:
    """The app with its default settings, in a function marked `@isolated`."""
    manager = Manager(app=app, arguments=arguments, environment={"FLOODWALL_CONFIG": ""})
    manager.start(private_folder() / "controller")
    os.environ[STATE_VARIABLE] = str(manager.state)
    manager.wait_until_listening()
    try:
        yield manager
    except (LabError, OSError) as error:
        raise LabError(f"{error}. The controller's log ends:\n{manager.log[-2000:]}") from error


def connect(manager: Manager, switches: int, hosts: int) -> Rig:
    rig = Rig(Fleet(switches, hosts, manager.port))
    rig.fleet.serve_until(lambda switch: switch.greeted, "the handshake")
    rig.fleet.flush()
    if manager.app == APP:
        rig.introduce(hosts)
    for switch in rig.fleet.switches:
        switch.echoes_s.clear()
    return rig
