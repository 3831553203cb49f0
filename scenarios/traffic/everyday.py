"""Harmless traffic that looks like an attack."""

import contextlib
import random
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from detector.packets import DNS
from scenarios.traffic import services
from scenarios.traffic.clients import DNS_QUERY, open_socket
from scenarios.traffic.recipe import CURL, Endpoint, recipe, run, sleep_until
from topologies.nodes import Host

MEDIA_PACKET = 1200
FRAMES_S, KEY_FRAME_FACTOR = 25, 5
PAUSE_S = 2.0  # between pages, on average


@recipe
def ping(source: Host, target: Endpoint, *, rate: float, seconds: float, payload: int = 56) -> str:
    count = round(rate * seconds)
    options = ("-n", "-q", "-c", count, "-i", f"{1 / rate:.3f}", "-s", payload, "-W", 2)
    return run("ping", *options, target, seconds=seconds * 2 + 3)


@recipe
def iperf(
    source: Host,
    target: Endpoint,
    *,
    seconds: int,
    streams: int = 1,
    udp_megabits_s: float | None = None,
    reverse: bool = False,
) -> str:
    """TCP at full speed, or a UDP stream. Returns iperf3's JSON."""
    return run(
        *("iperf3", "--json", "-c", target, "-t", seconds, "-P", streams),
        *(["-u", "-b", f"{udp_megabits_s}M"] if udp_megabits_s else []),
        *(["-R"] if reverse else []),
        seconds=seconds + 20,
    )


@recipe
def subscribe(
    source: Host, broker: Endpoint, clients: Sequence[Endpoint], *, seconds: float
) -> None:
    """A mosquitto client at each address. They all come back together if the broker restarts."""

    def client(owner: Endpoint) -> None:
        run("mosquitto_sub", "-h", broker, "-A", owner, "-t", "home/#", "-q", 1, seconds=seconds)

    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(client, clients))


@recipe
def stream_video(
    source: Host,
    target: Endpoint,
    *,
    megabits_s: float,
    seconds: float,
    udp: bool = False,
) -> None:
    """A camera's upload: a burst for each picture, and a larger one each second."""
    rng = random.Random(source.number)
    control = socket.create_connection((str(target), services.UPLOAD), timeout=5)
    control.sendall(bytes(180))
    media = open_socket(target, socket.SOCK_DGRAM)
    media.connect((str(target), services.MEDIA))
    usual = megabits_s * 125_000 / (FRAMES_S + KEY_FRAME_FACTOR - 1)
    start = time.monotonic()
    for frame in range(round(seconds * FRAMES_S)):
        sleep_until(start + frame / FRAMES_S)
        size = round(usual * rng.uniform(0.7, 1.3) * (1 if frame % FRAMES_S else KEY_FRAME_FACTOR))
        if udp:
            for sent in range(0, size, MEDIA_PACKET):
                media.send(bytes(min(size - sent, MEDIA_PACKET)))
        else:
            control.sendall(bytes(size))


@recipe
def download(source: Host, target: Endpoint, *, megabits_s: int, seconds: float) -> None:
    url = target.url(services.HTTP, "large")
    run(*CURL, "-o", "/dev/null", "--limit-rate", megabits_s * 125_000, url, seconds=seconds)


@recipe
def browse(
    source: Host,
    sites: Sequence[Endpoint],
    resolver: Endpoint,
    *,
    seconds: float,
    browsers: int = 1,
) -> None:
    """Load pages, each with parts from a few sites, over up to six connections at a time."""
    end = time.monotonic() + seconds

    def browser(index: int) -> None:
        rng = random.Random(source.number << 16 | index)
        time.sleep(rng.uniform(0, PAUSE_S))
        while (left_s := end - time.monotonic()) > 0:
            parts = []
            for site in rng.sample(sites, min(len(sites), rng.randint(1, 4))):
                _look_up(resolver)
                for page in rng.choices(["", "small", "medium"], [4, 4, 1], k=rng.randint(1, 8)):
                    parts += ["-o", "/dev/null", site.url(services.HTTP, page)]
            run(*CURL, "-Z", "--parallel-immediate", "--parallel-max", 6, *parts, seconds=left_s)
            sleep_until(min(end, time.monotonic() + rng.expovariate(1 / PAUSE_S)))

    with ThreadPoolExecutor(browsers) as pool:
        list(pool.map(browser, range(browsers)))


def _look_up(resolver: Endpoint) -> None:
    with open_socket(resolver, socket.SOCK_DGRAM) as query, contextlib.suppress(OSError):
        query.settimeout(1)
        query.sendto(DNS_QUERY.message, (str(resolver), DNS))
        query.recv(512)
