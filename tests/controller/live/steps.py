"""Steps that the tests on real Open vSwitch share."""

import os
import re
import socket
from pathlib import Path

from controller.config import CONFIG_VARIABLE
from controller.service.client import Client
from controller.service.state import STATE_VARIABLE
from detector.packets import LLDP
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from topologies.addresses import FORGED
from topologies.lab.manager import Manager, wait_for

READY = "Floodwall is ready"


def configured(path, text, **options):
    path.write_text(text)
    return Manager(environment={CONFIG_VARIABLE: str(path)}, **options)


def api(manager):
    os.environ[STATE_VARIABLE] = str(manager.state)
    return Client()


def workers(manager):
    pid = manager.process.pid
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def syn_flood(bot, victim, seconds=60):
    """A forged flood that goes on in the background."""
    return flood(bot, at(victim), Flood("syn", 1000, 1000 * seconds, sources=FORGED[4]))


def blocked(lab, bot):
    return wait_for(lambda: lab.rules(bot), f"a rule on {bot.name}'s port")


def received(host):
    """Frames that have reached the host."""
    line = next(
        line
        for line in Path(f"/proc/{host.pid}/net/dev").read_text().splitlines()
        if host.interface in line
    )
    return int(line.split()[2])


def next_probe(host):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(LLDP)) as wire:
        wire.bind((host.interface, LLDP))
        return wire.recv(2000)


def pings(source, target, count=5, interval_s=0.02):
    """How many are answered."""
    command = ("ping", "-nq", "-W", 2, "-c", count, "-i", interval_s, target)
    return int(re.search(r"(\d+) received", source.run(*command, check=False))[1])
