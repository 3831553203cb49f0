"""How much of a forged SYN flood reaches its victim, against FastNetMon in the same lab."""

import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from detector.packets import to_halves
from scenarios.bench import fastnetmon
from scenarios.bench.figures import Figure, Setup
from scenarios.traffic import services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.frames import load_kernels
from scenarios.traffic.monitor import ENTERED, Monitor
from scenarios.traffic.recipe import at, local
from topologies.addresses import FORGED, LAN
from topologies.lab.isolation import isolated, require_program
from topologies.lab.manager import Manager
from topologies.lab.network import Lab
from topologies.networks import Star

RATES = (500, 2_000, 20_000)
FLOOD_S = 5.0
TIMED_FLOODS, TIMED_S = 15, 0.5
"""Short floods, so that there are enough times to rule for a 95th percentile."""
PAUSE_S = 0.3
FIRST_VICTIM = 100
ADDED = re.compile(
    r"^(?P<time>[\d-]+ [\d:.]+): .*\n(?: event=.*\n)*?"
    r" event=ADDED table=0 .*nw_dst=(?P<dst>[\d.]+)",
    re.MULTILINE,
)


class Trial(NamedTuple):
    reached: int
    rule_s: float  # from the first packet; infinite without a rule


def measure(setup: Setup) -> Iterator[Figure]:
    require_program("fastnetmon")
    load_kernels()
    floods = [FLOOD_S] * (3 * setup.runs)
    for rate in RATES[1:2] if setup.quick else RATES:
        ours = trials(rate, floods + [TIMED_S] * setup.sized(TIMED_FLOODS), Manager())
        theirs = trials(rate, floods, None)
        figure = Figure(f"{rate:,} packets/s", "packets let through", "FastNetMon", at_most=0.1)
        for one, other in zip(ours, theirs, strict=False):
            figure.add(one.reached, other.reached)
        times_ms = [1000 * min(each.rule_s, FLOOD_S) for each in ours]
        figure.details = {
            "to rule, median ms": float(np.median(times_ms)),
            "to rule, 95th percentile ms": float(np.percentile(times_ms, 95)),
            "floods without a rule": sum(each.rule_s == np.inf for each in ours),
            "FastNetMon to rule, median ms": 1000 * float(np.median([t.rule_s for t in theirs])),
        }
        yield figure


@isolated
def trials(rate: int, floods_s: Sequence[float], manager: Manager | None) -> list[Trial]:
    """Each flood is aimed at another address of the victim, so no earlier rule stops it."""
    with Lab(Star("bot", "victim"), *filter(None, [manager])) as lab:
        bot, victim = lab["bot"], lab["victim"]
        targets = [
            replace(at(victim), address=local(FIRST_VICTIM + index).address)
            for index in range(len(floods_s))
        ]
        for target in targets:
            address = f"{target}/{LAN[4].prefixlen}"
            victim.run("ip", "address", "add", address, "dev", victim.interface)
        services.device_server(victim)
        if not manager:
            fastnetmon.start(lab, bot)
        with (news := lab.folder / "flow-news").open("w") as file:
            watch = ["ovs-ofctl", "--timestamp", "monitor", "s1", "watch:!initial"]
            subprocess.Popen(watch, stdout=file, stderr=file)
        seen = []
        for seed, (target, seconds) in enumerate(zip(targets, floods_s, strict=True)):
            monitor = Monitor(lab)
            time.sleep(PAUSE_S)
            if not manager:  # it decides about once a second; even steps can lock on to that
                time.sleep(np.random.default_rng(seed).random())
            count = round(rate * seconds)
            shape = Flood("syn", rate, count, services.MODBUS, sources=FORGED[4], seed=seed)
            flood(bot, target, shape).result()
            packets = monitor.stop()
            packets = packets[packets["dst_lo"] == to_halves(target.address)[1]]
            left = (packets["tag"] != ENTERED) & (packets["port"] == lab.ingress(victim)[1])
            seen.append((str(target), int(left.sum()), float(packets["time"][0])))
        ruled_at = {
            found["dst"]: datetime.fromisoformat(found["time"]).replace(tzinfo=UTC).timestamp()
            for found in reversed(list(ADDED.finditer(news.read_text())))
        }
        return [Trial(reached, ruled_at.get(to, np.inf) - began) for to, reached, began in seen]
