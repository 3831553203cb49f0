"""Many harmless clients at once."""

import time
from collections.abc import Sequence

from scenarios.traffic import booting, clients, everyday, services
from scenarios.traffic.clients import Attempt
from scenarios.traffic.recipe import Endpoint, at, finish, remote
from topologies.lab.isolation import Job
from topologies.lab.manager import wait_for
from topologies.nodes import Host, Internet


def reconnect(hosts: Sequence[Host], server: Host, count: int, version: int = 4) -> None:
    """Connect `count` MQTT clients, restart their broker, and wait until all are back."""

    def all_connected() -> bool:
        sessions = server.run("ss", "-Htn", "state", "established", f"sport = {services.MQTT}")
        return len(sessions.splitlines()) >= count

    broker = services.broker(server)
    for index, host in enumerate(hosts):
        owners = [
            remote(number + 1, version) if isinstance(host, Internet) else at(host, version)
            for number in range(index, count, len(hosts))
        ]
        everyday.subscribe(host, at(server, version), owners, seconds=60)
    wait_for(all_connected, "the MQTT clients to connect")
    time.sleep(1)
    broker.kill()
    broker.wait()
    services.broker(server)
    wait_for(all_connected, "the MQTT clients to come back")
    time.sleep(1)


def power_cut(devices: Sequence[Host], server: Host, spread_s: float = 0.5) -> None:
    """All the devices boot within `spread_s`, and then look up their cloud."""
    services.name_and_address_server(server)
    finish(booting.reboot(device, seconds=3 + spread_s, spread_s=spread_s) for device in devices)
    finish(
        clients.ask(device, at(server), clients.DNS_QUERY, rate=5, seconds=0.5, reconnect=True)
        for device in devices
    )


def browsers(
    hosts: Sequence[Host], internet: Host, sites: Sequence[Endpoint], each: int, *, seconds: float
) -> list[Job[None]]:
    services.web_server(internet)
    services.name_and_address_server(internet)
    resolver = at(internet, sites[0].version)
    return [
        everyday.browse(host, sites, resolver, seconds=seconds, browsers=each) for host in hosts
    ]


def visitors(
    internet: Host, target: Endpoint, count: int, *, rate: float, seconds: float
) -> Job[list[Attempt]]:
    """A flash crowd: `count` remote addresses that fetch `rate` pages a second between them."""
    return clients.ask(
        *(internet, target, clients.WEB_PAGE),
        rate=rate / count,
        seconds=seconds,
        clients=[remote(number + 1, target.version) for number in range(count)],
        reconnect=True,
        jitter=0.8,
    )
