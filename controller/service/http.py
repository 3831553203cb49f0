"""The API's listener, and the bound on its clients."""

import errno
import logging
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import eventlet
from flask import Flask

from controller.config import Api
from controller.live.binding import RETRY_S, bind_when_possible
from controller.service.exchange import Exchange
from detector.errors import InputError

USUAL_PORT = 8642
MAX_CLIENTS = 128
BACKLOG = 256
ACCEPTS_PER_TURN = 16
"""Far fewer than MAX_CLIENTS, so that a prompt client is served before newer ones displace it."""

log = logging.getLogger(__name__)


def serve_api(app: Flask, api: Api, on_listening: Callable[[str], object]) -> None:
    """Serve the app on green threads, and give `on_listening` its URL. Returns at once.

    If the address is not up, all that happens once it is: the network is guarded meanwhile.
    """

    def start(listener: Any) -> None:
        eventlet.spawn(Clients(app).accept_forever, listener)
        url = _url(api, listener.getsockname()[1])
        on_listening(url)
        log.info("The dashboard and the API are at %s", url)

    def start_later() -> None:
        start(bind_when_possible(lambda: listen(api), "The API", host, port))

    host, port = str(api.listen), api.port or USUAL_PORT
    try:
        listener = listen(api)
    except OSError as error:
        if error.errno != errno.EADDRNOTAVAIL:
            advice = "Stop what uses it, or set" if error.errno == errno.EADDRINUSE else "Set"
            raise InputError(
                f"the API cannot listen on {host} port {port}: {error.strerror}. "
                f"{advice} `listen` or `port` under [api] in the config"
            ) from error
        eventlet.spawn(start_later)
    else:
        start(listener)


def listen(api: Api, usual_port: int = USUAL_PORT) -> Any:
    family = socket.AF_INET6 if api.listen.version == 6 else socket.AF_INET
    port = api.port or usual_port
    try:
        return eventlet.listen((str(api.listen), port), family, BACKLOG, reuse_port=False)
    except OSError as error:
        # Nobody asked for this port, so it is no reason to leave the network unguarded.
        if error.errno == errno.EADDRINUSE and port and not api.port:
            log.warning("Port %d is busy, so the API takes another: set api.port to choose", port)
            return listen(api, usual_port=0)
        raise


class Clients:
    """The open connections. A new one always gets in, so slow ones cannot lock an operator out."""

    def __init__(self, app: Flask) -> None:
        self._app = app
        self._peers: dict[Any, str] = {}  # by socket, the longest without an answer first

    def accept_forever(self, listener: Any) -> None:
        while True:
            try:
                for _ in range(ACCEPTS_PER_TURN):
                    self._accept(listener)
                eventlet.sleep(0)
            except OSError as error:
                log.warning("The API could not accept a connection: %s", error.strerror)
                eventlet.sleep(RETRY_S)

    def _accept(self, listener: Any) -> None:
        client, address = listener.accept()
        if len(self._peers) >= MAX_CLIENTS:
            self._close_slowest()
        self._peers[client] = address[0]
        eventlet.spawn(self._serve, client, address[0])

    def _close_slowest(self) -> None:
        """Of the address with the most connections, end the one longest without an answer."""
        [(busiest, _)] = Counter(self._peers.values()).most_common(1)
        client = next(client for client, peer in self._peers.items() if peer == busiest)
        del self._peers[client]
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)  # wakes its thread, which closes it

    def _serve(self, client: Any, peer: str) -> None:
        def move_to_back() -> None:
            if client in self._peers:
                self._peers[client] = self._peers.pop(client)

        try:
            Exchange(self._app, client, peer).serve(on_answered=move_to_back)
        except Exception:
            log.exception("Unexpected error in the API; carrying on")
        finally:
            self._peers.pop(client, None)
            client.close()


def _url(api: Api, port: int) -> str:
    host = str(api.listen)
    if api.listen.is_unspecified:
        host = "::1" if api.listen.version == 6 else "127.0.0.1"
    return f"http://[{host}]:{port}" if api.listen.version == 6 else f"http://{host}:{port}"
