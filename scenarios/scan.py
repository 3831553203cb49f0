"""A laptop scans the server's ports with nmap, and is slowed down. The sensors are not."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic import attacks
from scenarios.traffic.recipe import at
from topologies.networks import SmartHome


def play(stage: Stage) -> None:
    server, laptop = stage.lab["server"], stage.lab["laptop"]
    stage.sensors_report(stage.lab.named("sensor"), server, seconds=5)
    stage.pause(1)
    stage.attack(laptop, at(server))
    stage.wait(attacks.scan(laptop, [at(server)], rate=500, ports="1-5000", seconds=4))


scenario = Scenario(
    __doc__, SmartHome, [expect.incident("scan"), *expect.flood_defeated(0.8)], play
)

if __name__ == "__main__":
    main()
