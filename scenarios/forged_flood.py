"""A camera floods the server with SYNs from forged addresses, while sensors report to it."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from scenarios.traffic.services import MODBUS
from topologies.addresses import FORGED
from topologies.networks import SmartHome

FLOOD = Flood("syn", rate=2_000, count=10_000, port=MODBUS, sources=FORGED[4])


def play(stage: Stage) -> None:
    server, camera = stage.lab["server"], stage.lab["camera1"]
    stage.sensors_report(stage.lab.named("sensor"), server, seconds=6.5)
    stage.pause(1)
    stage.attack(camera, at(server))
    stage.wait(flood(camera, at(server), FLOOD))


scenario = Scenario(__doc__, SmartHome, expect.flood_defeated(0.975), play)

if __name__ == "__main__":
    main()
