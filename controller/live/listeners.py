"""Points the framework's own OpenFlow listeners at our settings. Its command-line options win."""

import errno
import logging
import socket
import ssl
from collections.abc import Callable
from typing import Any

from controller import framework
from controller.live.binding import bind_when_possible
from controller.network.settings import NetworkSettings, Tls
from detector.errors import InputError

log = logging.getLogger(__name__)
HANDSHAKE_S = 10
USUAL_PORTS = (6653, 6633)
ECHO_EVERY_S, MISSED_ECHOES = 10, 2


def prepare(
    settings: NetworkSettings, wrap: Callable[[Any], object], on_listening: Callable[[str], object]
) -> None:
    """Call before the framework starts to listen. Once it does, `on_listening` is told where.

    The framework gets what `wrap` makes of each socket that it accepts.
    """
    server = framework.load("controller.controller")
    options = server.CONF
    defaults: dict[str, object] = {
        "ofp_listen_host": str(settings.listen),
        "echo_request_interval": ECHO_EVERY_S,
        "maximum_unreplied_echo_requests": MISSED_ECHOES,
    }
    port = options.ofp_tcp_listen_port or options.ofp_ssl_listen_port or settings.port
    defaults |= {"ofp_tcp_listen_port": port, "ofp_ssl_listen_port": port}
    for name, value in defaults.items():
        options.set_default(name, value)

    serve = server.datapath_connection_factory
    tls = _tls_context(settings.tls) if settings.tls and not options.ctl_cert else None

    def serve_wrapped(accepted: Any, address: Any) -> None:
        if tls:
            try:
                accepted.settimeout(HANDSHAKE_S)
                accepted = tls.wrap_socket(accepted, server_side=True)
            except OSError as error:
                log.warning("A connection from %s is refused: %s", address[0], error)
                return
        serve(wrap(accepted), address)

    server.datapath_connection_factory = serve_wrapped
    host, ports = options.ofp_listen_host, (port,) if port else USUAL_PORTS
    for number in ports:
        _refuse_if_unusable(host, number)
    scheme = "ssl" if tls or options.ctl_cert else "tcp"
    make_listener, awaited = server.StreamServer, set(ports)

    def make_listener_when_possible(address: tuple[str, int], *args: Any, **kwargs: Any) -> Any:
        bind_when_possible(lambda: _try_to_bind(*address), "OpenFlow", *address)
        listener = make_listener(address, *args, **kwargs)
        awaited.discard(address[1])
        if not awaited:
            on_listening(" and ".join(f"{scheme}:{host}:{number}" for number in ports))
        return listener

    server.StreamServer = make_listener_when_possible


def _tls_context(files: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(files.certificate, files.key, password="")
        context.load_verify_locations(files.authority)
    except OSError as error:
        raise InputError(
            f"network.tls needs an unencrypted key, its certificate and an authority's, "
            f"each in PEM form: {error.strerror}"
        ) from error
    return context


def _refuse_if_unusable(host: str, port: int) -> None:
    """Raises InputError unless the port is free, or its address is yet to come up."""
    try:
        _try_to_bind(host, port)
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            return
        advice = "Stop the other controller, or set" if error.errno == errno.EADDRINUSE else "Set"
        raise InputError(
            f"cannot listen on {host} port {port}: {error.strerror}. "
            f"{advice} `listen` or `port` under [network] in the config"
        ) from error


def _try_to_bind(host: str, port: int) -> None:
    # The framework binds with SO_REUSEPORT, so two controllers would silently split the switches.
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind((host, port))
