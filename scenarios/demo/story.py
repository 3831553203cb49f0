"""The demo on real Open vSwitch."""

from scenarios import forged_flood, mutated_attack
from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario
from scenarios.traffic.floods import flood
from scenarios.traffic.recipe import at
from topologies.networks import SmartHome

SECONDS = 9.0
FLOODS = {"camera1": (1.0, forged_flood.FLOOD), "camera2": (4.0, mutated_attack.FLOOD)}
"""Who floods the server, from which second on, and how."""


def play(stage: Stage) -> None:
    server, now, floods = stage.lab["server"], 0.0, []
    stage.sensors_report(stage.lab.named("sensor"), server, seconds=SECONDS)
    for name, (start, shape) in FLOODS.items():
        stage.pause(start - now)
        stage.attack(stage.lab[name], at(server))
        floods.append(flood(stage.lab[name], at(server), shape))
        now = start
    stage.wait(*floods)


scenario = Scenario(
    "Four sensors report to a server. After a second, a camera floods it with SYNs from forged "
    "addresses. Then another camera joins in, with its flood padded and shaped.",
    lambda: SmartHome(cameras=len(FLOODS)),
    expect.flood_defeated(0.9),
    play,
)
