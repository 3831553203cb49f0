"""The API's listener and its HTTP server."""

import errno
import logging
import socket
from collections.abc import Callable
from typing import Any

import eventlet
import eventlet.wsgi
from flask import Flask

from controller.config import Api
from detector.errors import InputError

USUAL_PORT = 8642
MAX_CLIENTS = 128
CLIENT_TIMEOUT_S = 10

log = logging.getLogger(__name__)


def serve_api(app: Flask, api: Api, on_listening: Callable[[str], object]) -> None:
    """Serve the app on green threads, and give `on_listening` its URL. Returns at once."""
    listener = listen(api)
    eventlet.spawn(
        eventlet.wsgi.server,
        listener,
        app,
        log_output=False,
        log=logging.getLogger(f"{__name__}.server"),
        max_size=MAX_CLIENTS,
        socket_timeout=CLIENT_TIMEOUT_S,
        debug=False,
    )
    logging.getLogger(f"{__name__}.server").setLevel(logging.WARNING)
    url = _url(api, listener.getsockname()[1])
    on_listening(url)
    log.info("The dashboard and the API are at %s", url)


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
