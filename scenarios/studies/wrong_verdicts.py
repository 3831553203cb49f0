"""What it costs each kind of honest traffic when every verdict on it is "attack" for 5 s."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scenarios.stage.live import Stage, perform
from scenarios.traffic import clients, crowds, everyday, services
from scenarios.traffic.clients import Attempt, Request
from scenarios.traffic.recipe import at, remote
from topologies.lab.isolation import Job
from topologies.lab.manager import Manager
from topologies.lab.network import READY, Lab
from topologies.networks import Star, numbered

APP = Path(__file__).with_name("forced_app.py")
BEFORE_S, FORCED_S, SECONDS = 2, 5, 11
Traffic = Callable[[Lab], list[Job[Any]]]
"""Starts jobs that each raise if an exchange breaks, or return their TCP requests."""


class Cost(NamedTuple):
    rules: int
    lost: float  # the share of the run's packets
    broken: int  # requests on open connections that were never answered
    unanswered: int  # other requests
    gone_after_s: float  # from the last forced verdict until the last rule was last seen

    def __str__(self) -> str:
        return (
            f"{self.rules} rules, gone after {self.gone_after_s:.1f} s; {self.lost:.1%} of packets "
            f"lost; {self.broken} connections broken; {self.unanswered} other requests unanswered"
        )


def cost(traffic: Traffic, *, connected: bool = False, devices: int = 0, natted: int = 0) -> Cost:
    """`connected` says that the traffic's requests go over lasting TCP connections."""

    def play(stage: Stage) -> None:
        stage.lab.manager.wait_for_log(READY)
        jobs, flag = traffic(stage.lab), stage.lab.manager.folder / "forced"
        stage.pause(BEFORE_S)
        flag.touch()
        stage.pause(FORCED_S)
        flag.unlink()
        stage.mark()
        stage.pause(SECONDS - BEFORE_S - FORCED_S)
        results = [each for each in stage.wait(*jobs) if isinstance(each, list)]
        stage.clients(Job(lambda: [attempt for attempts in results for attempt in attempts]))

    hosts = "client", "server", *numbered("device", devices)
    outcome = perform(Star(*hosts, natted=numbered("guest", natted)), play, Manager(app=APP))
    failed = sum(not each.answered for each in outcome.requests)
    last_seen_at = max((rule.last_seen_at for rule in outcome.rules), default=0)
    return Cost(
        len(outcome.rules),
        1 - (outcome.benign.share_delivered or 0),
        failed * connected,
        failed * (not connected),
        max(0, last_seen_at - outcome.marks[0]),
    )


def _asking(request: Request, **options: Any) -> Traffic:
    def start(lab: Lab) -> list[Job[list[Attempt]]]:
        services.serve(lab["server"], request.port)
        options.setdefault("timeout_s", 3.5 if request.transport == 1 else 0.5)
        return [clients.ask(lab["client"], at(lab["server"]), request, seconds=SECONDS, **options)]

    return start


def _iperf(**options: Any) -> Traffic:
    def start(lab: Lab) -> list[Job[None]]:
        server = at(lab["server"])
        services.iperf_server(lab["server"], server)

        def transfer() -> None:
            report = everyday.iperf(lab["client"], server, seconds=SECONDS, **options).result()
            assert "error" not in json.loads(report), report

        return [Job(transfer)]

    return start


def _camera(lab: Lab, udp: bool) -> list[Job[None]]:
    services.device_server(lab["server"])
    video = partial(everyday.stream_video, megabits_s=4, seconds=SECONDS, udp=udp)
    return [video(lab["client"], at(lab["server"]))]


def _download(lab: Lab) -> list[Job[None]]:
    services.web_server(lab["server"])
    return [everyday.download(lab["client"], at(lab["server"]), megabits_s=20, seconds=SECONDS)]


def _pings(lab: Lab) -> list[Job[str]]:
    return [everyday.ping(lab["client"], at(lab["server"]), rate=200, seconds=SECONDS)]


def _browsers(lab: Lab) -> list[Job[None]]:
    sites = [remote(number) for number in range(1, 11)]
    return crowds.browsers(lab.named("guest"), lab["internet"], sites, 10, seconds=SECONDS)


def _visitors(lab: Lab) -> list[Job[list[Attempt]]]:
    services.web_server(lab["server"])
    return [crowds.visitors(lab["internet"], at(lab["server"]), 300, rate=150, seconds=SECONDS)]


def _later(storm: Callable[[Lab], object]) -> Traffic:
    """Traffic that is over in a few seconds, begun so that the forced verdicts meet it."""

    def start(lab: Lab) -> list[Job[object]]:
        def run() -> None:
            time.sleep(BEFORE_S)
            storm(lab)

        return [Job(run)]

    return start


STUDIES: dict[str, Callable[[], Cost]] = {
    "modbus_polling": partial(cost, _asking(clients.MODBUS_READ, rate=200), connected=True),
    "mqtt_gateway": partial(
        cost, _asking(clients.MQTT_PUBLISH, rate=2, clients=80), connected=True
    ),
    "web_requests": partial(cost, _asking(clients.WEB_PAGE, rate=25, clients=40), connected=True),
    "connection_for_each_poll": partial(
        cost, _asking(clients.MODBUS_READ, rate=2, clients=50, reconnect=True)
    ),
    "dns_queries": partial(cost, _asking(clients.DNS_QUERY, rate=2, clients=50, reconnect=True)),
    "padded_sensor": partial(cost, _asking(clients.COAP_REPORT.padded(1472), rate=50, clients=4)),
    "ping_polling": partial(cost, _pings),
    "tcp_camera": partial(cost, partial(_camera, udp=False)),
    "udp_camera": partial(cost, partial(_camera, udp=True)),
    "download": partial(cost, _download),
    "tcp_transfer": partial(cost, _iperf(streams=1)),
    "32_tcp_transfers": partial(cost, _iperf(streams=32)),
    "udp_transfer": partial(cost, _iperf(udp_megabits_s=20)),
    "browsers_behind_nat": partial(cost, _browsers, natted=3),
    "flash_crowd": partial(cost, _visitors),
    "reconnect_storm": partial(
        cost, _later(lambda lab: crowds.reconnect([lab["internet"]], lab["server"], 200))
    ),
    "reboot": partial(
        cost, _later(lambda lab: crowds.power_cut(lab.named("device"), lab["server"])), devices=20
    ),
}
