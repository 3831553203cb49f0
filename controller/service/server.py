"""Runs the service on the framework's green threads: its listener, its timer and SIGHUP."""

import contextlib
import signal
from queue import Empty

import eventlet

from controller import clock
from controller.config import Config
from controller.live.runtime import TICK_S, Runtime, forever
from controller.service.access import Access
from controller.service.api import create_app
from controller.service.core import Service
from controller.service.history import History
from controller.service.http import serve_api
from controller.service.state import State

RULES_FIRST_S = 0.005
"""News waits this long for the history, so that its rule is on its way to the switch first."""


def serve(config: Config, runtime: Runtime) -> None:
    """Returns at once. Call before the switches connect, so that manual rules are back first."""
    state = State.own()
    access = Access(state)
    service = Service(config, runtime, History(state.history))
    service.other_faults = lambda: access.faults
    eventlet.spawn(forever, Timer(service, access).step)
    serve_api(create_app(service, access.token), config.api, access.publish)


class Timer:
    def __init__(self, service: Service, access: Access) -> None:
        self._service, self._access = service, access
        self._wake = eventlet.queue.LightQueue()
        self._tick_at = 0.0
        self._hung_up = False
        service.recorder.on_news = lambda: self._wake.empty() and self._wake.put(None)
        signal.signal(signal.SIGHUP, self._hang_up)

    def step(self) -> None:
        with contextlib.suppress(Empty):
            self._wake.get(timeout=max(self._tick_at - clock.now(), 0.001))
            eventlet.sleep(RULES_FIRST_S)
        self._service.recorder.record()
        if self._hung_up:
            self._hung_up = False
            self._service.reload()
        if clock.now() >= self._tick_at:
            self._tick_at = clock.now() + TICK_S
            self._service.tick(clock.now())
            self._access.tick()

    def _hang_up(self, *_: object) -> None:
        self._hung_up = True  # a signal can interrupt anything, so the work waits for `step`
