"""Packet-ins a second with detection on, against an app whose handler is empty.

1. A run at full speed shows roughly what the controller can take.
2. The load is then offered at a steady rate, which is lowered after each run that is not clean.
3. A run is clean if every packet entered the engine, no image was shed, every echo was answered
   promptly, and the attack that is hidden in the load got its rule.
4. Its clock stops when the last image that became due has been judged.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scenarios.bench import mixes
from scenarios.bench.figures import Figure, Setup
from scenarios.bench.load import STEP, Load, connect, encode, started
from scenarios.bench.switches import FIRST_EDGE
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local
from topologies.lab.isolation import isolated
from topologies.lab.manager import installed_manager

PACKETS, BASELINE_PACKETS = 500 * STEP, 25 * STEP
HOSTS = 128  # the last two are the hidden attack's
HIDDEN_EVERY = 200
PROMPT_S = 0.2
FIRST_SHARE, STEP_DOWN, MOST_FAILURES = 0.95, 0.87, 9
REST_APPS = ("--observe-links", "ryu.app.ofctl_rest", "ryu.app.rest_topology")
CASES = (
    *((mix, switches, ()) for mix in (mixes.IOT, mixes.FLOOD) for switches in (1, 64)),
    (mixes.EVERYDAY, 64, ()),
    (mixes.ATTACKS, 64, ()),
    *[(mixes.IOT, 1, REST_APPS)] * (installed_manager() == "ryu-manager"),
)


@dataclass(frozen=True, slots=True)
class Run:
    rate: float
    judged: int  # images
    shed: int  # images, and packets that never reached the engine
    evicted_flows: int
    slowest_echo_s: float
    rule_s: float | None  # from the hidden attack's first packet
    memory_mb: float
    ruled_ports: int = 0  # the hidden attack's included

    @property
    def clean(self) -> bool:
        return not self.shed and self.slowest_echo_s <= PROMPT_S and self.rule_s is not None


def measure(setup: Setup) -> Iterator[Figure]:
    for mix, switches, apps in CASES[:1] if setup.quick else CASES:
        load = loaded(mix, setup, switches)
        figure = Figure(
            f"{mix}, {switches} switch{'es' * (switches > 1)}{', beside REST apps' * bool(apps)}",
            "packet-ins/s",
            "empty handler",
            at_least=10,
        )
        flat_out = ours(load, float("inf"), apps)
        offered = FIRST_SHARE * flat_out.rate * flat_out.judged / (flat_out.judged + flat_out.shed)
        runs: list[Run] = []
        failures = 0
        while len(runs) < setup.runs:
            run = ours(load, offered, apps)
            if run.clean or failures >= MOST_FAILURES or setup.quick:
                runs.append(run)
                baseline = empty_handler(load[: setup.sized(BASELINE_PACKETS // STEP)])
                figure.add(run.rate * (run.clean or setup.quick), baseline)
            else:
                offered, failures = offered * STEP_DOWN, failures + 1
        figure.details = {
            "shed": sum(run.shed for run in runs),
            "images judged": min(run.judged for run in runs),
            "flows evicted": max(run.evicted_flows for run in runs),
            "slowest echo, ms": 1000 * max(run.slowest_echo_s for run in runs),
            "hidden attacks missed": sum(run.rule_s is None for run in runs),
            "ports with a rule": max(run.ruled_ports for run in runs),
            "slowest rule, ms": 1000 * max(run.rule_s or 0 for run in runs),
            "memory, MB": max(run.memory_mb for run in runs),
            "faster runs not clean": failures,
            "rate flat out": flat_out.rate,
            "shed flat out": flat_out.shed,
        }
        yield figure


def loaded(mix: str, setup: Setup, switches: int) -> Load:
    packets = mixes.at_once(mix, setup.captures, setup.sized(PACKETS // STEP) * STEP, HOSTS - 2)
    places = packets[len(packets) // STEP // 2 * STEP :: setup.sized(HIDDEN_EVERY)]
    places[:] = Flood("syn", 1, len(places)).packets(local(HOSTS), local(HOSTS - 1))
    return encode(packets, switches)


@isolated
def ours(load: Load, rate: float, apps: tuple[str, ...] = ()) -> Run:
    with started(arguments=apps) as manager:
        rig = connect(manager, len(load[0]), HOSTS)
        before = rig.counters()
        moments = rig.play(load, rate)
        totals = rig.counters() - before
        seconds = time.monotonic() - moments[0]
        rig.fleet.flush()
        port, home = divmod(HOSTS - 1, len(load[0]))
        ruled_at = rig.fleet.switches[home].ruled_at.get(FIRST_EDGE + port)
        untracked = max(0, len(load) * STEP - totals["tracked_packets"])
        return Run(
            rate=(len(load) * STEP - untracked) / seconds,
            judged=totals["judged_windows"] + totals["judged_flows"],
            shed=totals["shed_windows"] + totals["shed_flows"] + untracked,
            evicted_flows=totals["evicted_flows"],
            slowest_echo_s=max(max(switch.echoes_s) for switch in rig.fleet.switches),
            rule_s=ruled_at and ruled_at - moments[len(load) // 2],
            memory_mb=manager.memory_mb(),
            ruled_ports=sum(len(switch.ruled_at) for switch in rig.fleet.switches),
        )


@isolated
def empty_handler(load: Load) -> float:
    with started(Path(__file__).with_name("empty_app.py")) as manager:
        start = connect(manager, len(load[0]), HOSTS).play(load)[0]
        return len(load) * STEP / (time.monotonic() - start)
