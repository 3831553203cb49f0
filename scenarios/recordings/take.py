"""One recording: its own lab, its seeded parameters, and its row of labels.csv."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from pathlib import Path
from typing import Any, TypeVar

from detector.capture.writer import write_packets
from models.labels import Labelled
from scenarios.traffic.monitor import Monitor
from scenarios.traffic.recipe import Endpoint, at, finish, remote
from topologies.lab.isolation import Job, isolated
from topologies.lab.network import Lab
from topologies.networks import Star, numbered
from topologies.nodes import Host

Option = TypeVar("Option")
Jobs = Sequence[Job[Any]]

PACKETS, BULK_PACKETS = 4_000, 20_000
LONGEST_S = 30


@dataclass
class Take:
    """What a script works with. An attack's script also says who attacks whom."""

    lab: Lab
    index: int
    rng: random.Random
    version: int
    attackers: list[object] = field(default_factory=list)
    victims: list[object] = field(default_factory=list)

    @property
    def source(self) -> Host:
        return self.lab["source"]

    def server(self) -> tuple[Host, Endpoint]:
        """A server in the LAN or, one time in three, on the internet."""
        if self.rng.random() < 1 / 3:
            return self.lab["internet"], remote(self.rng.randint(1, 999), self.version)
        return self.lab["server"], at(self.lab["server"], self.version)

    def pick(self, *options: Option) -> Option:
        return self.rng.choice(options)

    def in_turn(self, *options: Option) -> Option:
        """The options one after another, so that a script's takes cover them all."""
        return options[self.index % len(options)]

    def between(self, least: float, most: float) -> float:
        """A number whose logarithm is uniform."""
        return float(least * (most / least) ** self.rng.random())

    def whole(self, least: int, most: int) -> int:
        return round(self.between(least, most))


@dataclass(frozen=True, slots=True)
class Script:
    play: Callable[[Take], Jobs]
    label: str
    takes: int
    devices: int = 0
    natted: int = 0
    packets: int = PACKETS
    ipv6: bool = True

    @property
    def kind(self) -> str:
        return self.play.__name__


SCRIPTS: list[Script] = []


def script(label: str, takes: int, **options: Any) -> Callable[[Callable[[Take], Jobs]], None]:
    return lambda play: SCRIPTS.append(Script(play, label, takes, **options))


@isolated
def record(script: Script, index: int, seed: int, folder: Path) -> dict[str, object]:
    """Write one take's capture, and return its row."""
    rng = random.Random(f"{seed} {script.kind} {index}")
    hosts = ["source", "server", *numbered("device", script.devices)]
    with Lab(Star(*hosts, natted=numbered("guest", script.natted))) as lab:
        take = Take(lab, index, rng, 6 if script.ipv6 and rng.random() < 0.3 else 4)
        monitor = Monitor(lab, script.packets, leaving=False)
        jobs = script.play(take)
        deadline = time.monotonic() + LONGEST_S
        while not (monitor.full() or all(map(Job.done, jobs)) or time.monotonic() > deadline):
            time.sleep(0.1)
        finish(filter(Job.done, jobs))
        packets = monitor.stop()
    path = folder / script.label / f"{script.kind}-{index + 1}.pcap"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_packets(path, packets, headers_only=True)
    attackers = tuple(ip_network(str(each)) for each in take.attackers)
    victims = tuple(ip_network(str(each)) for each in take.victims)
    truth = Labelled(path, script.label, attackers=attackers, victims=victims)
    return {
        "file": path.relative_to(folder),
        "split": "train",
        "lab": "floodwall-lab",
        "label": script.label,
        "kind": script.kind,
        "attackers": " ".join(map(str, attackers)),
        "victims": " ".join(map(str, victims)),
        "packets": len(packets),
        "attack_packets": int(truth.attack_mask(packets).sum()),
    }
