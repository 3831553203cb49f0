"""Ten times the job against the job, in CPU time; and the controller's memory and idle load."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from detector.capture.frames import build_frames
from detector.capture.writer import CaptureWriter
from scenarios.bench import mixes
from scenarios.bench.figures import Figure, Setup
from scenarios.bench.load import Load, connect, cpu_s, encode, started
from scenarios.bench.programs import floodwall
from topologies.lab.isolation import LabError, isolated

FLOWS, HOSTS, SWITCHES, PACKETS = 60_000, 200, 10, 400_000
FLOW_RATE = 200_000
LIVE_FLOWS, LIVE_FLOWS_SWITCHES, IDLE_S = 500_000, 64, 10
MEMORY_CAP_MB, IDLE_CAP_PERCENT = 400, 2


class Footprint(NamedTuple):
    live_flows: int
    memory_mb: float
    idle_percent: float  # of a core


def measure(setup: Setup) -> Iterator[Figure]:
    flows, hosts, switches, packets = map(setup.sized, (FLOWS, HOSTS, SWITCHES, PACKETS))
    floods = {times: encode(mixes.forged_flood(times * flows), 1) for times in (1, 10)}
    _write_captures(setup, packets)
    jobs: dict[str, Callable[[int], float]] = {
        f"{10 * flows:,} flows": lambda times: tracking(floods[times]),
        f"{10 * hosts:,} hosts": lambda times: setting_up(switches, times * hosts),
        f"{10 * switches:,} switches": lambda times: setting_up(times * switches, hosts),
        f"scan of {10 * packets:,} packets": lambda times: (
            floodwall("scan", "--json", setup.folder / f"{times}.pcap").cpu_s
        ),
    }
    for name, job in jobs.items():
        figure = Figure(name, "CPU-s", "a tenth of them", at_most=12)
        for _ in range(setup.runs):
            figure.add(job(10), job(1))
        yield figure

    load = encode(mixes.forged_flood(10 * flows), setup.sized(LIVE_FLOWS_SWITCHES))
    found = footprint(load, setup.sized(IDLE_S))
    if found.live_flows < setup.sized(LIVE_FLOWS):
        raise LabError(f"only {found.live_flows:,} flows were live, so memory is not measured")
    details = {"live flows": float(found.live_flows), "switches": len(load[0])}
    for name, unit, value, cap in (
        ("memory", "MB", found.memory_mb, MEMORY_CAP_MB),
        ("idle", "% of a core", found.idle_percent, IDLE_CAP_PERCENT),
    ):
        yield Figure(name, unit, "cap", at_most=1, ours=[value], theirs=[cap], details=details)


@isolated
def tracking(load: Load) -> float:
    with started() as manager:
        rig = connect(manager, 1, 2)
        before = cpu_s(manager)
        rig.play(load, FLOW_RATE)
        rig.counters()
        return cpu_s(manager) - before


@isolated
def setting_up(switches: int, hosts: int) -> float:
    """Until every link is found and every switch has a route to every host."""
    with started() as manager:
        before = cpu_s(manager)
        connect(manager, switches, hosts)
        return cpu_s(manager) - before


@isolated
def footprint(load: Load, idle_s: float) -> Footprint:
    with started() as manager:
        rig = connect(manager, len(load[0]), 2 * len(load[0]))
        rig.play(load, FLOW_RATE)
        live_flows, memory_mb = rig.counters()["live_flows"], manager.memory_mb()
        start, before = time.monotonic(), cpu_s(manager)
        rig.fleet.serve_for(idle_s)
        idle_share = (cpu_s(manager) - before) / (time.monotonic() - start)
        return Footprint(live_flows, max(memory_mb, manager.memory_mb()), 100 * idle_share)


def _write_captures(setup: Setup, count: int) -> None:
    packets = mixes.in_turn(mixes.IOT, setup.captures, count)
    span_s = packets["time"][-1] - packets["time"][0] + mixes.LONGEST_GAP_S
    for times in (1, 10):
        with CaptureWriter(setup.folder / f"{times}.pcap") as writer:
            for _ in range(times):
                writer.write(build_frames(packets, headers_only=True))
                packets["time"] += span_s
