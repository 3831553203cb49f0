"""Points the framework's own OpenFlow listeners at our settings. Its command-line options win."""

import socket
from typing import Any

from controller import framework
from controller.live.connection import Connection
from controller.network.settings import NetworkSettings
from detector.errors import InputError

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
    if tls := settings.tls:
        files = {"ctl_privkey": tls.key, "ctl_cert": tls.certificate, "ca_certs": tls.authority}
        defaults |= {name: str(path) for name, path in files.items()}
    port = options.ofp_tcp_listen_port or options.ofp_ssl_listen_port or settings.port
    defaults |= {"ofp_tcp_listen_port": port, "ofp_ssl_listen_port": port}
    for name, value in defaults.items():
        options.set_default(name, value)

    serve = server.datapath_connection_factory

    def serve_wrapped(accepted: Any, address: Any) -> None:
        serve(Connection(accepted), address)

    server.datapath_connection_factory = serve_wrapped
    host, ports = options.ofp_listen_host, (port,) if port else USUAL_PORTS
    for number in ports:
        _check_free(host, number)
    scheme = "ssl" if options.ctl_cert else "tcp"
    return " and ".join(f"{scheme}:{host}:{number}" for number in ports)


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
