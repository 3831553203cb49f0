"""The usual floods of hping3 and Mirai, at local and outside targets, after a ping and without."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scenarios.stage.live import Stage, perform
from scenarios.traffic import attacks, everyday, services
from scenarios.traffic.floods import Flood, flood, stomp
from scenarios.traffic.recipe import Endpoint, at, remote
from topologies.addresses import FORGED
from topologies.lab.isolation import Job
from topologies.networks import Star
from topologies.nodes import Host

RATE, COUNT = 2_000, 40_000
BOTS = ("local", "localping", "outside", "outping")
Attack = Callable[[Host, Endpoint], Job[Any]]


def stopped(attack: Attack, connects: bool = False) -> dict[str, float]:
    """The share that is stopped of each of four bots.

    Outside targets answer only the ping. If the attack `connects`, all answer only its handshake.
    """

    def play(stage: Stage) -> None:
        lab = stage.lab
        targets = [at(lab["server1"]), at(lab["server2"]), remote(1), remote(2)]
        pairs = list(zip((lab[name] for name in BOTS), targets, strict=True))
        for server in lab.named("server"):
            services.web_server(server)
        stage.wait(*(everyday.ping(*pair, rate=1, seconds=1) for pair in pairs[1::2]))
        (services.web_server if connects else services.hide)(lab["internet"])
        for bot, target in pairs:
            stage.attack(bot, target)
        jobs = [attack(*pair) for pair in pairs]
        if connects:
            stage.pause(0.3)
            for host in (*lab.named("server"), lab["internet"]):
                services.hide(host)
        stage.wait(*jobs)

    return perform(Star(*BOTS, "server1", "server2"), play).stopped_by_host


def _mirai(kind: str, **shape: Any) -> Attack:
    return lambda bot, target: flood(
        bot, target, Flood(kind, RATE, COUNT, seed=bot.number, **shape)
    )


ATTACKS: dict[str, Attack] = {
    **{
        f"hping_{kind}": partial(attacks.hping, kind=kind, rate=RATE, count=COUNT)
        for kind in attacks.HPING_MODES
    },
    "mirai_udp": _mirai("udp", port=None, size=540),
    "mirai_udpplain": _mirai("udp", size=540, flows=1),
    "mirai_vse": _mirai("udp", port=27015, size=53),
    "mirai_syn": _mirai("syn", size=60),
    "mirai_forged_syn": _mirai("syn", size=60, sources=FORGED[4]),
    "mirai_ack": _mirai("ack", size=552),
    "mirai_gre": _mirai("gre", size=564),
}
STUDIES = {name: partial(stopped, attack) for name, attack in ATTACKS.items()}
STUDIES["mirai_stomp"] = partial(
    stopped, partial(stomp, rate=RATE, count=COUNT, port=services.HTTP), connects=True
)
