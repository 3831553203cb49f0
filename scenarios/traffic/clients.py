"""Clients that ask and wait for an answer. At a high enough rate they are a request flood."""

import contextlib
import random
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from detector.packets import DNS
from scenarios.traffic import services
from scenarios.traffic.recipe import Endpoint, recipe, sleep_until
from topologies.nodes import Host


@dataclass(frozen=True, slots=True)
class Request:
    port: int
    message: bytes
    greeting: bytes = b""  # sent once on each connection, and answered too
    transport: socket.SocketKind = socket.SOCK_STREAM

    def padded(self, size: int) -> "Request":
        return replace(self, message=self.message.ljust(size))


WEB_PAGE = Request(services.HTTP, b"GET / HTTP/1.1\r\nHost: lab.test\r\nAccept: */*\r\n\r\n")
MQTT_PUBLISH = Request(
    services.MQTT,
    b"\x32\x17\x00\x09home/temp\x00\x01" + b'{"c":21.5}',  # at least once, so it is answered
    greeting=b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00",
)
MODBUS_READ = Request(services.MODBUS, bytes.fromhex("0001 0000 0006 01 03 0000 000a"))
MODBUS_WRITE = Request(services.MODBUS, bytes.fromhex("0001 0000 0006 01 06 0001 00d7"))
COAP_REPORT = Request(services.COAP, b"\x40\x02\x00\x01\xb4temp\xff21.5", b"", socket.SOCK_DGRAM)
DNS_QUERY = Request(
    DNS,
    bytes.fromhex("0001 0100 0001 0000 0000 0000") + b"\x05cloud\x04test\x00\x00\x01\x00\x01",
    transport=socket.SOCK_DGRAM,
)


class Attempt(NamedTuple):
    time: float  # epoch seconds
    answered: bool
    delay_s: float = 0.0


def answered(attempts: Sequence[Attempt]) -> float:
    return sum(attempt.answered for attempt in attempts) / len(attempts)


@recipe
def ask(
    source: Host,
    target: Endpoint,
    request: Request,
    *,
    rate: float,
    seconds: float,
    clients: int | Sequence[Endpoint] = 1,
    reconnect: bool = False,
    jitter: float = 0.0,
    timeout_s: float = 3.0,
) -> list[Attempt]:
    """Each client asks `rate` times a second, on one connection or, with `reconnect`, a new one.

    `clients` is their number, or their addresses. `jitter` varies each gap by that share.
    """
    owners = [None] * clients if isinstance(clients, int) else clients
    start = time.monotonic()

    def client(index: int) -> list[Attempt]:
        rng = random.Random(source.number << 16 | index)
        attempts, connection = [], None
        due = start + index / len(owners) / rate
        while max(due, time.monotonic()) < start + seconds:
            sleep_until(due)
            due = max(due + rng.uniform(1 - jitter, 1 + jitter) / rate, time.monotonic())
            began, success = time.time(), False
            with contextlib.suppress(OSError):
                connection = connection or _connect(owners[index], target, request, timeout_s)
                success = _exchange(connection, request.message)
            attempts.append(Attempt(began, success, time.time() - began))
            if connection and (reconnect or not success):
                connection.close()
                connection = None
        return attempts

    with ThreadPoolExecutor(len(owners)) as pool:
        return sorted(each for some in pool.map(client, range(len(owners))) for each in some)


def _connect(
    owner: Endpoint | None, target: Endpoint, request: Request, timeout_s: float
) -> socket.socket:
    connection = open_socket(target, request.transport)
    connection.settimeout(timeout_s)
    if owner:
        connection.bind((str(owner), 0))
    connection.connect((str(target), request.port))
    if request.greeting:
        _exchange(connection, request.greeting)
    return connection


def _exchange(connection: socket.socket, message: bytes) -> bool:
    connection.sendall(message)
    return bool(connection.recv(65536))


def open_socket(target: Endpoint, transport: socket.SocketKind) -> socket.socket:
    return socket.socket(socket.AF_INET if target.version == 4 else socket.AF_INET6, transport)
