"""300 visitors rush to the web server at once, through one uplink. All of them are served."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic import crowds, services
from scenarios.traffic.recipe import at
from topologies.networks import SmartHome


def play(stage: Stage) -> None:
    server = stage.lab["server"]
    services.web_server(server)
    stage.sensors_report(stage.lab.named("sensor"), server, seconds=5)
    stage.pause(1)
    stage.clients(crowds.visitors(stage.lab["internet"], at(server), 300, rate=150, seconds=4))


scenario = Scenario(__doc__, SmartHome, expect.LEFT_ALONE, play)

if __name__ == "__main__":
    main()
