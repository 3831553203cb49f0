"""Slowloris tries to use up a small web server's connections, while others fetch its pages."""

from scenarios.stage import expectations as expect
from scenarios.stage.live import Stage
from scenarios.stage.scenario import Scenario, main
from scenarios.traffic import attacks, clients, services
from scenarios.traffic.recipe import at
from topologies.networks import SmartHome


def play(stage: Stage) -> None:
    server, laptop = stage.lab["server"], stage.lab["laptop"]
    services.web_server(server, connections=256)
    for sensor in stage.lab.named("sensor"):
        stage.clients(
            clients.ask(sensor, at(server), clients.WEB_PAGE, rate=2, seconds=8, reconnect=True)
        )
    stage.pause(1)
    stage.attack(laptop, at(server))
    stage.wait(attacks.slow_http(laptop, at(server), seconds=7, connections=500, rate=100))


scenario = Scenario(
    __doc__,
    SmartHome,
    [expect.attack_gets_a_rule, expect.no_rule_on_the_innocent, expect.requests_answered()],
    play,
)

if __name__ == "__main__":
    main()
