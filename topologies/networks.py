"""Topologies with size parameters.

Use them in the lab, or as `mn --custom topologies/networks.py --topo smarthome,sensors=8`.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any

from mininet.topo import Topo

from topologies.addresses import GATEWAY
from topologies.nodes import AccessPoint, Host, HostBehindNat, Internet, Nat


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


class Network(Topo):  # type: ignore[misc]
    """Numbers its hosts in the order that they are added. Names have at most 10 characters."""

    def __init__(self, *args: Any, **params: Any) -> None:
        self._numbered = 0
        super().__init__(*args, **params)

    def add_hosts(self, names: Iterable[str], parent: str, kind: type[Host] = Host) -> None:
        for name in names:
            self._numbered += 1
            self.addLink(self.addHost(name, cls=kind, number=self._numbered), parent)

    def add_internet(self, switch: str) -> None:
        self.addLink(self.addHost("internet", cls=Internet, number=GATEWAY), switch)

    def add_access_point(self, stations: list[str], switch: str) -> None:
        if stations:
            self.add_hosts(["ap"], switch, AccessPoint)
            self.add_hosts(stations, "ap")

    def add_nat(self, stations: list[str], switch: str) -> None:
        if stations:
            self.add_hosts(["nat"], switch, Nat)
            self.add_hosts(stations, "nat", HostBehindNat)


class Star(Network):
    """One switch with the named hosts and `internet`, and more hosts behind `ap` or `nat`."""

    def build(self, *hosts: str, wireless: Iterable[str] = (), natted: Iterable[str] = ()) -> None:
        switch = self.addSwitch("s1")
        self.add_hosts(hosts, switch)
        self.add_access_point(list(wireless), switch)
        self.add_nat(list(natted), switch)
        self.add_internet(switch)


class SmartHome(Star):
    """A `server`, a `laptop`, sensors and cameras on one switch."""

    def build(  # type: ignore[override]
        self, sensors: int = 4, cameras: int = 1, wireless: int = 0, natted: int = 0
    ) -> None:
        super().build(
            "server",
            "laptop",
            *numbered("sensor", sensors),
            *numbered("camera", cameras),
            wireless=numbered("wifi", wireless),
            natted=numbered("guest", natted),
        )


class BotIot(Star):
    """Bot-IoT's testbed: bots, servers, and the IoT services that report to `server1`."""

    def build(self, bots: int = 4, servers: int = 4, services: int = 5) -> None:  # type: ignore[override]
        super().build(
            *numbered("server", servers), *numbered("bot", bots), *numbered("iot", services)
        )


class Tree(Network):
    """`depth` levels of switches with `fanout` children each; the last level's are hosts."""

    def build(self, depth: int = 2, fanout: int = 3) -> None:
        switches = (self.addSwitch(f"s{number}") for number in itertools.count(1))
        level = [next(switches)]
        for _ in range(depth - 1):
            parents = [parent for parent in level for _ in range(fanout)]
            level = [next(switches) for _ in parents]
            for parent, child in zip(parents, level, strict=True):
                self.addLink(parent, child)
        for index, name in enumerate(numbered("h", len(level) * fanout)):
            self.add_hosts([name], level[index // fanout])
        self.add_internet("s1")


class Mesh(Network):
    """A ring of switches with chords. Hosts are dealt to the switches in turn."""

    def build(self, switches: int = 6, hosts: int = 12) -> None:
        ring = [self.addSwitch(name) for name in numbered("s", switches)]
        steps = (1, math.isqrt(switches))
        pairs = {
            tuple(sorted((i, (i + step) % switches))) for i in range(switches) for step in steps
        }
        for first, second in sorted(pairs):
            if first != second:
                self.addLink(ring[first], ring[second])
        for name, switch in zip(numbered("h", hosts), itertools.cycle(ring)):
            self.add_hosts([name], switch)
        self.add_internet("s1")


topos = {"smarthome": SmartHome, "botiot": BotIot, "iottree": Tree, "mesh": Mesh}
