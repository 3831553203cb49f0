"""Four bots on different switches flood one server with UDP. Each is stopped where it enters."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from topologies.networks import Tree


def play(stage: Stage) -> None:
    server, *others = stage.lab.named("h")
    sensors, bots = others[::2], others[1::2]
    stage.sensors_report(sensors, server, seconds=5.5)
    stage.pause(1)
    floods = []
    for bot in bots:
        stage.attack(bot, at(server))
        floods.append(flood(bot, at(server), Flood("udp", 500, 2_000, size=512, seed=bot.number)))
    stage.wait(*floods)


scenario = Scenario(__doc__, Tree, expect.flood_defeated(0.9), play)

if __name__ == "__main__":
    main()
