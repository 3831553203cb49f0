"""Benign traffic under Floodwall and under two plain learning switches, calm and in a flood."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

from scenarios.bench.figures import Figure, Setup
from scenarios.traffic import everyday, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.frames import load_kernels
from scenarios.traffic.recipe import at
from topologies.addresses import FORGED
from topologies.lab.isolation import LabError, isolated, require_program
from topologies.lab.manager import Manager
from topologies.lab.network import Lab
from topologies.networks import Star, numbered
from topologies.nodes import Host

TRANSFERS = 5  # of a second each
GROUP = 9
"""Hosts. Each pair of them exchanges its very first packet once."""
FLOOD = Flood("syn", 5_000, 200_000, services.MODBUS, sources=FORGED[4])
CONDITIONS = ("calm", "in a flood")


class Service(NamedTuple):
    megabits_s: float
    first_packet_ms: float  # the median round trip


def measure(setup: Setup) -> Iterator[Figure]:
    require_program("iperf3")
    load_kernels()
    baselines: dict[str, list[Manager]] = {"switch's own learning": []}
    if find_spec("ryu") and (app := find_spec("ryu.app.simple_switch_13")):
        baselines["simple_switch_13"] = [Manager(app=Path(str(app.origin)))]
    transfers = setup.sized(TRANSFERS)
    runs = [
        [serve(managers, transfers) for managers in ([Manager()], *baselines.values())]
        for _ in range(setup.runs)
    ]
    for (index, condition), (place, name) in itertools.product(
        enumerate(CONDITIONS), enumerate(baselines, 1)
    ):
        transfer = Figure(f"TCP, {condition}", "Mbit/s", name, at_least=0.95)
        first = Figure(f"first packet, {condition}", "ms", name, at_most=1)
        for run in runs:
            ours, theirs = run[0][index], run[place][index]
            transfer.add(ours.megabits_s, theirs.megabits_s)
            first.add(ours.first_packet_ms, theirs.first_packet_ms)
        yield from (transfer, first)


@isolated
def serve(managers: Sequence[Manager], transfers: int) -> tuple[Service, Service]:
    hosts = *numbered("calm", GROUP), *numbered("busy", GROUP), "bot", "victim"
    with Lab(Star(*hosts), *managers) as lab:
        services.device_server(lab["victim"])
        calm = _service(lab.named("calm"), transfers)
        flood(lab["bot"], at(lab["victim"]), FLOOD)
        return calm, _service(lab.named("busy"), transfers)


def _service(hosts: Sequence[Host], transfers: int) -> Service:
    # Neighbours are entered by hand, so that the packet which is timed is the pair's first.
    for host in hosts:
        entries = [f"neigh replace {h.ip} lladdr {h.mac} dev {host.interface}" for h in hosts]
        host.run("ip", "-batch", "-", stdin="\n".join(entries))
    trips_ms = []
    for source, target in itertools.combinations(hosts, 2):
        answer = source.run("ping", "-n", "-c", 1, "-W", 2, target.ip, check=False)
        trips_ms.append(float(found[1]) if (found := re.search(r"time=([\d.]+)", answer)) else 2000)
    services.iperf_server(hosts[0], at(hosts[0]))
    return Service(median(_transfer(*hosts[:2]) for _ in range(transfers)), median(trips_ms))


def _transfer(server: Host, client: Host) -> float:
    report = json.loads(everyday.iperf(client, at(server), seconds=1).result())
    if "error" in report:
        raise LabError(f"iperf3: {report['error']}")
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e6
