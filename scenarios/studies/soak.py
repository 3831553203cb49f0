"""Attack again and again, and see whether memory grows or a rule stays behind."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

from controller.respond.settings import MAX_LIFETIME_S
from scenarios.traffic import clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at, finish
from topologies.addresses import FORGED
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager
from topologies.lab.network import GUARD_TABLES, Lab
from topologies.networks import SmartHome
from topologies.nodes import Host

PERIOD_S = 15
KINDS = ("syn", "udp", "icmp", "ack", "syn")


@dataclass(frozen=True, slots=True)
class Soak:
    attacks: int
    caught: int
    memory_mb: list[float]  # of the controller and its workers, after each attack
    answered: float  # the share of the sensors' requests
    drained_s: float  # from the last attack until the last rule had gone
    entries_left: int  # in the guard table, beyond those at the start
    meters_left: int


@isolated
def soak(minutes: float, on_attack: Callable[[float], object]) -> Soak:
    seconds = minutes * 60
    with Lab(SmartHome(cameras=3, wireless=2), Manager()) as lab:
        victims = [lab["server"], lab["laptop"]]
        bots: list[Host] = [*lab.named("camera"), lab["wifi1"], lab["internet"]]
        for victim in victims:
            services.device_server(victim)
        sensors = [
            clients.ask(
                sensor,
                at(victims[0]),
                clients.MODBUS_WRITE,
                rate=2,
                seconds=seconds,
                reconnect=True,
            )
            for sensor in [*lab.named("sensor"), lab["wifi2"]]
        ]
        entries, meters = _guard_entries(lab), len(lab.meters())
        start, caught, memory_mb = time.monotonic(), 0, []
        for turn in itertools.count():
            time.sleep(max(0, start + turn * PERIOD_S - time.monotonic()))
            if time.monotonic() >= start + seconds:
                break
            bot, version = bots[turn % len(bots)], 6 if turn % 3 == 2 else 4
            kind, sources = KINDS[turn // len(bots) % len(KINDS)], FORGED[version]
            shape = Flood(kind, 2_000, 3_000, services.MODBUS, sources=sources, seed=turn)
            before = {str(rule): rule.packets for rule in lab.rules(bot)}
            flood(bot, at(victims[turn % 2], version), shape).result()
            time.sleep(1)
            counted = sum(rule.packets - before.get(str(rule), 0) for rule in lab.rules(bot))
            caught += counted >= shape.count / 2
            memory_mb.append(lab.manager.memory_mb())
            on_attack(memory_mb[-1])
        requests = [request for attempts in finish(sensors) for request in attempts]
        ended = start + (turn - 1) * PERIOD_S
        while _guard_entries(lab) > entries and time.monotonic() < ended + MAX_LIFETIME_S:
            time.sleep(2)
        drained_s = time.monotonic() - ended
        time.sleep(3)  # a meter is deleted just after its rule
        left = _guard_entries(lab) - entries, len(lab.meters()) - meters
        return Soak(turn, caught, memory_mb, clients.answered(requests), drained_s, *left)


def _guard_entries(lab: Lab) -> int:
    return sum(entry.table in GUARD_TABLES for entry in lab.entries())
