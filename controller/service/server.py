"""Runs the service on the framework's green threads: its listener, its timer and SIGHUP."""

import contextlib
import errno
import logging
import signal
import socket
import time
from queue import Empty
from typing import Any

import eventlet
import eventlet.wsgi

from controller.config import Api, Config
from controller.live.runtime import TICK_S, Runtime, forever
from controller.service.api import create_app
from controller.service.core import Service
from controller.service.state import State
from controller.service.store import Store
from detector.errors import InputError

USUAL_PORT = 8642
MAX_CLIENTS = 128
CLIENT_TIMEOUT_S = 10
RULES_FIRST_S = 0.005
"""News waits this long for the history, so that its rule is on its way to the switch first."""

log = logging.getLogger(__name__)


def serve(config: Config, runtime: Runtime) -> None:
    """Returns at once. Call before the switches connect, so that manual rules are back first."""
    state = State.own()
    token = state.prepare()
    listener = listen(config.api)
    service = Service(config, runtime, Store(state.history))
    eventlet.spawn(forever, Clock(service).step)
    eventlet.spawn(
        eventlet.wsgi.server,
        listener,
        create_app(service, token),
        log_output=False,
        log=logging.getLogger(f"{__name__}.http"),
        max_size=MAX_CLIENTS,
        socket_timeout=CLIENT_TIMEOUT_S,
        debug=False,
    )
    logging.getLogger(f"{__name__}.http").setLevel(logging.WARNING)
    url = _url(config.api, listener.getsockname()[1])
    state.address.write_text(url)
    log.info("The dashboard and the API are at %s", url)


class Clock:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._wake = eventlet.queue.LightQueue()
        self._tick_at = 0.0
        self._hung_up = False
        service.recorder.on_news = lambda: self._wake.empty() and self._wake.put(None)
        signal.signal(signal.SIGHUP, self._hang_up)

    def step(self) -> None:
        with contextlib.suppress(Empty):
            self._wake.get(timeout=max(self._tick_at - time.monotonic(), 0.001))
            eventlet.sleep(RULES_FIRST_S)
        self._service.recorder.record()
        if self._hung_up:
            self._hung_up = False
            self._service.reload()
        if time.monotonic() >= self._tick_at:
            self._tick_at = time.monotonic() + TICK_S
            self._service.tick(time.time())

    def _hang_up(self, *_: object) -> None:
        self._hung_up = True  # a signal can interrupt anything, so the work waits for `step`


def listen(api: Api, usual_port: int = USUAL_PORT) -> Any:
    family = socket.AF_INET6 if api.listen.version == 6 else socket.AF_INET
    port = api.port or usual_port
    try:
        return eventlet.listen((str(api.listen), port), family, reuse_port=False)
    except OSError as error:
        # Nobody asked for this port, so it is no reason to leave the network unguarded.
        if error.errno == errno.EADDRINUSE and port and not api.port:
            log.warning("Port %d is busy, so the API takes another: set api.port to choose", port)
            return listen(api, usual_port=0)
        raise InputError(
            f"the API cannot listen on {api.listen} port {port}: {error.strerror}. "
            "Stop what uses it, or set `listen` or `port` under [api] in the config"
        ) from error


def _url(api: Api, port: int) -> str:
    host = str(api.listen)
    if api.listen.is_unspecified:
        host = "::1" if api.listen.version == 6 else "127.0.0.1"
    return f"http://[{host}]:{port}" if api.listen.version == 6 else f"http://{host}:{port}"
