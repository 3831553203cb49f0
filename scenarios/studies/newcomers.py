"""Whether new clients get in while a forged SYN flood comes through their own port or address."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from detector.packets import SYN, Packets, in_order, parse_mac
from scenarios.stage.live import Stage, perform
from scenarios.traffic import clients, services
from scenarios.traffic.floods import Flood
from scenarios.traffic.frames import send
from scenarios.traffic.recipe import at, remote
from topologies.addresses import FORGED
from topologies.lab.manager import wait_for
from topologies.networks import Star

CLIENTS, ARRIVE_S, FLOOD_S, PATIENCE_S = 100, 5, 15, 3.5
BARE_SYN = 40
"""The size of the flood's SYNs. A real one has options."""


class Admitted(NamedTuple):
    connected: float  # the share of the new clients, each within `PATIENCE_S`
    stopped: float
    rate: float  # that the flood reached

    def __str__(self) -> str:
        return (
            f"{self.connected:.0%} of new clients connect; "
            f"{self.stopped:.1%} of {self.rate:,.0f} SYNs a second are stopped"
        )


def newcomers(place: str, rate: int = 2_000, *, repeats: bool = False) -> Admitted:
    """100 clients connect to the flooded service from behind `internet`, `ap` or `nat`."""

    def play(stage: Stage) -> None:
        lab, server = stage.lab, at(stage.lab["server"])
        services.device_server(lab["server"])
        bot, client = (lab[place if place == "internet" else f"{place}{n}"] for n in (1, 2))
        hop = server
        if place == "nat":
            hop = replace(
                server, mac=parse_mac(lab[place].run("ip", "-br", "link", "show", "lan").split()[2])
            )
        distinct = rate // (1 + repeats)
        shape = Flood("syn", distinct, distinct * FLOOD_S, services.MODBUS, sources=FORGED[4])
        packets = shape.packets(at(bot), hop)
        stage.attack_where(lambda seen: (seen["flags"] == SYN) & (seen["size"] == BARE_SYN))
        flood = send(bot, _twice(packets) if repeats else packets)
        wait_for(lab.rules, "a rule")
        addresses = [remote(number + 1) for number in range(CLIENTS)]
        stage.clients(
            clients.ask(
                *(client, server, clients.MODBUS_READ),
                rate=1 / ARRIVE_S,
                seconds=ARRIVE_S,
                clients=addresses if place == "internet" else CLIENTS,
                timeout_s=PATIENCE_S,
            )
        )
        stage.wait(flood)

    outcome = perform(Star("server", wireless=("ap1", "ap2"), natted=("nat1", "nat2")), play)
    sent = outcome.attack.sent
    reached = len(sent) / float(sent[-1] - sent[0])
    return Admitted(clients.answered(outcome.requests), outcome.stopped or 0, reached)


def _twice(packets: Packets) -> Packets:
    """Each packet again after a second, as a real client would."""
    again = packets[packets["time"] < FLOOD_S - 1]
    again["time"] += 1
    return in_order(packets, again)


STUDIES: dict[str, Callable[[], Admitted]] = {
    "uplink": partial(newcomers, "internet"),
    "nat": partial(newcomers, "nat"),
    "access_point": partial(newcomers, "ap"),
    "uplink_with_repeated_syns": partial(newcomers, "internet", repeats=True),
    "uplink_at_20000": partial(newcomers, "internet", 20_000),
}
