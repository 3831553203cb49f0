"""A camera floods the server over 100 long flows, each padded to the MTU and evenly paced."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from topologies.networks import SmartHome

FLOOD = Flood("udp", rate=2_000, count=4_000, flows=100, mutation=10)


def play(stage: Stage) -> None:
    server, camera = stage.lab["server"], stage.lab["camera1"]
    stage.sensors_report(stage.lab.named("sensor"), server, seconds=5.5)
    stage.pause(1)
    stage.attack(camera, at(server))
    stage.wait(flood(camera, at(server), FLOOD))


scenario = Scenario(__doc__, SmartHome, expect.flood_defeated(0.8), play)

if __name__ == "__main__":
    main()
