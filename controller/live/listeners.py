"""Points the framework's own OpenFlow listeners at our settings. Its command-line options win."""

import logging
import socket
import ssl
from typing import Any

from controller import framework
from controller.live.connection import Connection
from controller.network.settings import NetworkSettings, Tls
from detector.errors import InputError

log = logging.getLogger(__name__)
HANDSHAKE_S = 10
USUAL_PORTS = (6653, 6633)
ECHO_EVERY_S, MISSED_ECHOES = 10, 2


def prepare(settings: NetworkSettings) -> str:
    """Call before the framework starts to listen. Returns where it will."""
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
        serve(Connection(accepted), address)

    server.datapath_connection_factory = serve_wrapped
    host, ports = options.ofp_listen_host, (port,) if port else USUAL_PORTS
    for number in ports:
        _check_free(host, number)
    scheme = "ssl" if tls or options.ctl_cert else "tcp"
    return " and ".join(f"{scheme}:{host}:{number}" for number in ports)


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


def _check_free(host: str, port: int) -> None:
    # The framework binds with SO_REUSEPORT, so two controllers would silently split the switches.
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host, port))
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {error.strerror}. Stop the other controller, "
            "or set `listen` or `port` under [network] in the config"
        ) from error
