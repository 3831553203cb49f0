"""Honest clients whose server goes away for a while. Their retries look just like a flood."""

import contextlib
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from scenarios.stage.live import Stage, perform
from scenarios.traffic import clients, services
from scenarios.traffic.clients import Attempt, open_socket
from scenarios.traffic.recipe import Endpoint, at, recipe, remote, sleep_until
from topologies.lab.isolation import Job
from topologies.networks import Star
from topologies.nodes import Host

BEFORE_S, AFTER_S = 2, 5
STREAM_RATE, DATAGRAM_BYTES = 800, 1200


class Recovery(NamedTuple):
    rules: int  # that the outage earned
    whole_after_s: float
    """From the end of the outage to the start of the last attempt that failed."""

    def __str__(self) -> str:
        return f"{self.rules} rules; service is whole {self.whole_after_s:.1f} s after the outage"


def _recovery(play: Callable[[Stage], None]) -> Recovery:
    outcome = perform(Star("client", "server"), play, watch=False)
    (back_at,) = outcome.marks
    failed = [each.time for each in outcome.requests if not each.answered]
    return Recovery(len(outcome.rules), max(0, max(failed) - back_at))


def _outage(
    start: Callable[[Stage, float], Sequence[Job[list[Attempt]]]],
    stop_server: Callable[[Host], object],
    start_server: Callable[[Host], object],
    outage_s: float,
    before_s: float = BEFORE_S,
) -> Recovery:
    def play(stage: Stage) -> None:
        server = stage.lab["server"]
        stage.clients(*start(stage, before_s + outage_s + AFTER_S))
        time.sleep(before_s)
        stop_server(server)
        stage.pause(outage_s)
        start_server(server)
        stage.mark()

    return _recovery(play)


def resolver(*, own_sockets: bool = True) -> Recovery:
    """A resolver sends 100 queries a second, and its upstream is silent for 5 s."""

    def start(stage: Stage, seconds: float) -> list[Job[list[Attempt]]]:
        client, server = stage.lab["client"], stage.lab["server"]
        services.name_and_address_server(server)
        options: dict[str, Any] = {"clients": 100, "reconnect": own_sockets, "timeout_s": 0.9}
        return [
            clients.ask(client, at(server), clients.DNS_QUERY, rate=1, seconds=seconds, **options)
        ]

    return _outage(start, services.hide, services.reveal, 5)


def _broker(host: str, owners: int | list[Endpoint], silent: bool, before_s: float) -> Recovery:
    running = []

    def start(stage: Stage, seconds: float) -> list[Job[list[Attempt]]]:
        server = stage.lab["server"]
        running.append(services.broker(server))
        options: dict[str, Any] = {"clients": owners, "jitter": 0.2, "timeout_s": 1.5}
        source, request = stage.lab[host], clients.MQTT_PUBLISH
        return [clients.ask(source, at(server), request, rate=1, seconds=seconds, **options)]

    if silent:
        return _outage(start, services.hide, services.reveal, 10, before_s)
    return _outage(start, lambda _: running[0].kill(), services.broker, 10, before_s)


def clients_behind_one_address(*, silent: bool = False) -> Recovery:
    """100 clients each try once a second, and their broker is down for 10 s."""
    return _broker("client", 100, silent, BEFORE_S)


def clients_with_own_addresses(*, silent: bool = False, before_s: float = BEFORE_S) -> Recovery:
    """The same for 400 clients behind an uplink, which were served for a while before."""
    return _broker("internet", [remote(number) for number in range(1, 401)], silent, before_s)


@recipe
def _stream(source: Host, target: Endpoint, seconds: float) -> list[float]:
    """Send numbered datagrams, and return when."""
    times, start = [], time.monotonic()
    with open_socket(target, socket.SOCK_DGRAM) as wire:
        for number in range(round(seconds * STREAM_RATE)):
            sleep_until(start + number / STREAM_RATE)
            times.append(time.time())
            wire.sendto(number.to_bytes(4).ljust(DATAGRAM_BYTES), (str(target), services.MEDIA))
    return times


@recipe
def _receive(host: Host, seconds: float) -> set[int]:
    numbers, end = set(), time.monotonic() + seconds
    with open_socket(at(host), socket.SOCK_DGRAM) as wire, contextlib.suppress(TimeoutError):
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        wire.bind(("", services.MEDIA))
        while (left_s := end - time.monotonic()) > 0:
            wire.settimeout(left_s)
            numbers.add(int.from_bytes(wire.recv(DATAGRAM_BYTES)[:4]))
    return numbers


def stream() -> Recovery:
    """A one-way stream of 800 packets a second, whose receiver is down for 5 s."""

    def play(stage: Stage) -> None:
        server, outage_s = stage.lab["server"], 5
        first = _receive(server, BEFORE_S)
        sender = _stream(stage.lab["client"], at(server), BEFORE_S + outage_s + AFTER_S)
        stage.wait(first)
        stage.pause(outage_s)
        stage.mark()
        times, received = stage.wait(sender, _receive(server, AFTER_S + 1))
        attempts = [Attempt(sent_at, number in received) for number, sent_at in enumerate(times)]
        stage.clients(Job(lambda: attempts))

    return _recovery(play)


STUDIES: dict[str, Callable[[], Recovery]] = {
    "resolver": resolver,
    "resolver_on_lasting_sockets": partial(resolver, own_sockets=False),
    "clients_behind_one_address": clients_behind_one_address,
    "clients_behind_one_address_unheard": partial(clients_behind_one_address, silent=True),
    "clients_with_own_addresses": clients_with_own_addresses,
    "clients_with_own_addresses_unheard": partial(clients_with_own_addresses, silent=True),
    "strangers_unheard": partial(clients_with_own_addresses, silent=True, before_s=0),
    "stream": stream,
}
