"""Attacks made to slip past the rules. Each returns a finding."""

import time
from collections.abc import Callable

import numpy as np

from controller.rules import Network
from scenarios.stage.live import Stage, perform
from scenarios.stage.outcome import Outcome
from scenarios.traffic import booting, clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from scenarios.traffic.services import MODBUS
from topologies.addresses import FORGED
from topologies.networks import SmartHome, Star, numbered

SYN_FLOOD = Flood("syn", 2_000, 2_000, MODBUS, sources=FORGED[4])
PULSES, SUBNET_HOSTS = 3, 32


def _finding(outcome: Outcome) -> str:
    facts = [f"{len(outcome.rules)} rules"]
    if outcome.stopped is not None:
        facts.append(f"{outcome.stopped:.1%} of {len(outcome.attack.sent):,} packets stopped")
    actions = sorted({f"{each['label']} {each['action']}" for each in outcome.incidents})
    facts.append(f"incidents: {', '.join(actions) or 'none'}")
    if outcome.requests:
        share = clients.answered(outcome.requests)
        facts.append(f"{share:.1%} of {len(outcome.requests)} requests answered")
    return "; ".join(facts)


def pulses() -> str:
    """One second of flood, each time that the last rule has expired."""

    def play(stage: Stage) -> None:
        server, camera = stage.lab["server"], stage.lab["camera1"]
        services.device_server(server)
        stage.attack(camera, at(server))
        for pulse in range(PULSES):
            while stage.lab.rules():
                stage.pause(0.2)
            time.sleep(1 if pulse else 0)
            stage.wait(flood(camera, at(server), SYN_FLOOD))

    outcome = perform(SmartHome(), play)
    starts = outcome.attack.sent[np.diff(outcome.attack.sent, prepend=-np.inf) > 0.9]
    leaks = np.histogram(outcome.attack.delivered, [*starts, np.inf])[0]
    return f"{_finding(outcome)}; pulses at {starts.round().tolist()} s leaked {leaks.tolist()}"


def _subnet(sources: Network | None) -> str:
    def play(stage: Stage) -> None:
        victims, bot = stage.lab.named("host"), stage.lab["bot"]
        shape = Flood("syn", 2_000, 10_000, sources=sources, spread=len(victims))
        stage.attack(bot, *map(at, victims))
        stage.sensors_report([stage.lab["sensor"]], victims[0], seconds=5)
        stage.wait(flood(bot, at(victims[0]), shape))

    return _finding(perform(Star(*numbered("host", SUBNET_HOSTS), "bot", "sensor"), play))


def subnet() -> str:
    return _subnet(None)


def forged_subnet() -> str:
    return _subnet(FORGED[4])


def _broadcast_flood(recipe: Callable[..., object]) -> str:
    def play(stage: Stage) -> None:
        server = stage.lab["server"]
        services.name_and_address_server(server)
        stage.sensors_report(stage.lab.named("sensor"), server, seconds=5)
        recipe(stage.lab["camera1"], rate=2_000, count=10_000)

    return _finding(perform(SmartHome(), play))


def arp() -> str:
    return _broadcast_flood(booting.arp_flood)


def dhcp() -> str:
    return _broadcast_flood(booting.dhcp_flood)


STUDIES = {study.__name__: study for study in (pulses, subnet, forged_subnet, arp, dhcp)}
