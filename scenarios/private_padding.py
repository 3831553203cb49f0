"""A sensor pads and paces its reports to hide what it does. That may be noted, never blocked."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic import clients
from scenarios.traffic.recipe import at
from topologies.networks import SmartHome


def play(stage: Stage) -> None:
    server, (private, *others) = stage.lab["server"], stage.lab.named("sensor")
    stage.sensors_report(others, server, seconds=4)
    report = clients.COAP_REPORT.padded(1472)
    stage.clients(clients.ask(private, at(server), report, rate=20, seconds=4, clients=8))


scenario = Scenario(__doc__, SmartHome, expect.LEFT_ALONE, play)

if __name__ == "__main__":
    main()
