"""The same heavy traffic at a target that keeps up, and at one that does not."""

import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scenarios.stage.live import Stage, perform
from scenarios.stage.outcome import Outcome
from scenarios.traffic import clients, everyday, services
from scenarios.traffic.clients import Request
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at, recipe, remote
from topologies.lab.isolation import Job
from topologies.lab.network import Lab
from topologies.lab.openvswitch import run
from topologies.networks import Star, numbered
from topologies.nodes import Host

CALM_S, LOAD_S, RECOVERY_S = 3, 9, 5
SMALL_DEVICE_S, CLIENT_RATE = 0.01, 5
Load = Callable[[Lab], list[Job[Any]]]


class Twin(NamedTuple):
    rules: int
    first_rule_s: float | None  # after the load began
    calm_ms: float  # the other client's median delay
    worst_ms: float
    late_ms: float  # its median from `RECOVERY_S` into the load
    reason: str

    def __str__(self) -> str:
        rule = (
            "no rule"
            if self.first_rule_s is None
            else f"{self.rules} rules after {self.first_rule_s:.1f} s"
        )
        delays = f"{self.calm_ms:.1f} ms, up to {self.worst_ms:.0f}, then {self.late_ms:.1f}"
        return f"{rule}; the other client waits {delays}. {self.reason}".strip()


def twin(
    serve: Callable[[Host], object],
    request: Request,
    load: Load,
    bots: int = 0,
    asks: str = "server",
) -> Twin:
    """The other client `asks` the loaded server, or else the gateway, which leaves only probes."""

    def play(stage: Stage) -> None:
        lab = stage.lab
        serve(lab["server"])
        if asks != "server":
            services.serve(lab[asks], request.port)
        seconds = CALM_S + LOAD_S
        stage.clients(
            clients.ask(
                lab["client"],
                at(lab[asks]),
                request,
                rate=CLIENT_RATE,
                seconds=seconds,
                timeout_s=1,
            )
        )
        stage.pause(CALM_S)
        stage.mark()
        stage.wait(*load(lab))

    return _measured(
        perform(Star("bot", "client", "server", *numbered("bot", bots)), play, watch=False)
    )


def _measured(outcome: Outcome) -> Twin:
    (rose_at,) = outcome.marks
    times = np.array([each.time for each in outcome.requests]) - rose_at
    delays_ms = np.array(
        [1000 * each.delay_s if each.answered else np.inf for each in outcome.requests]
    )
    ruled = [each for each in outcome.incidents if each["enforced"]]
    return Twin(
        len(outcome.rules),
        min((rule.installed_at - rose_at for rule in outcome.rules), default=None),
        float(np.median(delays_ms[times < 0])),
        float(delays_ms.max()),
        float(np.median(delays_ms[(times > RECOVERY_S) & (times < LOAD_S - 0.5)])),
        "".join(f"{each['label']}: {each['reason']}" for each in ruled[:1]),
    )


@recipe
def _small_device(
    host: Host, request: Request, slows_at_s: float = np.inf, work_s: float = SMALL_DEVICE_S
) -> None:
    """Answer one request at a time. From `slows_at_s` on, each takes 200 ms longer in any case."""
    busy, start = threading.Lock(), time.monotonic()

    def work() -> None:
        with busy:
            time.sleep(work_s)
        time.sleep(0.2 * (time.monotonic() - start > slows_at_s))

    def converse(connection: socket.socket, *_: object) -> None:
        with contextlib.suppress(OSError):
            while message := connection.recv(4096):
                work()
                connection.sendall(message)

    if request.transport == socket.SOCK_STREAM:
        socketserver.ThreadingTCPServer.request_queue_size = 1024
        socketserver.ThreadingTCPServer(("", request.port), converse).serve_forever()  # type: ignore[arg-type]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as wire:
        wire.bind(("", request.port))
        while True:
            message, sender = wire.recvfrom(4096)
            work()
            wire.sendto(message, sender)


def _small(request: Request, **options: float) -> Callable[[Host], None]:
    def serve(host: Host) -> None:
        _small_device(host, request, **options)
        time.sleep(0.3)

    return serve


def _asking(request: Request, source: str = "bot", **options: Any) -> Load:
    return lambda lab: [
        clients.ask(host, at(lab["server"]), request, seconds=LOAD_S, **options)
        for host in lab.named(source)
    ]


def _pair(name: str, request: Request, load: Load, bots: int = 0) -> dict[str, Callable[[], Twin]]:
    able = partial(services.serve, port=request.port)
    return {
        f"{name}_borne": partial(twin, able, request, load, bots),
        f"{name}_harmful": partial(twin, _small(request), request, load, bots),
    }


def _slow_link(host: Host) -> None:
    """Let 2 Mbit/s reach the host, through a queue of 200 ms."""
    services.device_server(host)
    services.iperf_server(host, at(host))
    link = host.defaultIntf().link
    far = link.intf2 if link.intf1.node is host else link.intf1
    run(
        "tc",
        "qdisc",
        "add",
        "dev",
        far.name,
        "root",
        "tbf",
        "rate",
        "2mbit",
        "burst",
        4000,
        "latency",
        "200ms",
    )


def _stream(lab: Lab, kind: str = "udp") -> list[Job[Any]]:
    shape = Flood(kind, 1000, 1000 * LOAD_S, services.MEDIA, size=1344, flows=1)
    return [flood(lab["bot"], at(lab["server"]), shape)]


def _transfer(lab: Lab) -> list[Job[Any]]:
    return [everyday.iperf(lab["bot"], at(lab["server"]), seconds=LOAD_S)]


def _held(lab: Lab) -> list[Job[Any]]:
    """A pool of connections that each ask now and then."""
    return _asking(clients.WEB_PAGE, rate=0.5, clients=300, timeout_s=1)(lab)


BUSY: dict[str, Any] = {"rate": 25, "clients": 40, "timeout_s": 3}
READ, QUERY = clients.MODBUS_READ, clients.DNS_QUERY
CROWD = [remote(number) for number in range(1, 51)]
STUDIES: dict[str, Callable[[], Twin]] = {
    **_pair("http", clients.WEB_PAGE, _asking(clients.WEB_PAGE, **BUSY)),
    **_pair(
        "http_connections",
        clients.WEB_PAGE,
        _asking(clients.WEB_PAGE, rate=10, clients=30, reconnect=True),
    ),
    **_pair("mqtt", clients.MQTT_PUBLISH, _asking(clients.MQTT_PUBLISH, **BUSY)),
    **_pair("modbus", READ, _asking(READ, **BUSY)),
    **_pair("dns", QUERY, _asking(QUERY, rate=10, clients=40, reconnect=True, timeout_s=0.5)),
    **_pair("50_bots", READ, _asking(READ, rate=CLIENT_RATE), bots=49),
    **_pair("50_bots_by_uplink", READ, _asking(READ, "internet", rate=CLIENT_RATE, clients=CROWD)),
    **_pair("held", clients.WEB_PAGE, _held),
    "stream_borne": partial(twin, services.device_server, READ, _stream),
    "stream_harmful": partial(twin, _slow_link, READ, _stream),
    "pings_harmful": partial(twin, _slow_link, READ, partial(_stream, kind="icmp")),
    "lone_stream_harmful": partial(twin, _slow_link, READ, _stream, asks="internet"),
    "transfer_borne": partial(twin, _slow_link, READ, _transfer),
    "slows_by_itself_borne": partial(
        twin, _small(READ, slows_at_s=CALM_S + 5, work_s=0), READ, _asking(READ, **BUSY)
    ),
}
