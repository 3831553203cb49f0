"""The servers that traffic talks to. Each runs until the lab ends."""

import contextlib
import socket
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from detector.packets import DNS
from scenarios.traffic.recipe import Endpoint
from topologies.addresses import LAN
from topologies.lab.manager import wait_for
from topologies.nodes import Host

HTTP, MODBUS, MQTT, MEDIA, IPERF, COAP, UPLOAD = 80, 502, 1883, 5004, 5201, 5683, 8443
PAGE_BYTES = {"index.html": 600, "small": 4_000, "medium": 40_000, "large": 40_000_000}
READ_REGISTERS = 3

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log /dev/null;
events {{ worker_connections {connections}; }}
http {{
    access_log off; keepalive_requests 1000000;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen [::]:{port} ipv6only=off backlog=1024; root {folder}; }}
}}
"""


def web_server(host: Host, connections: int = 4096) -> None:
    folder = Path(tempfile.mkdtemp(dir="/run"))
    for name, size in PAGE_BYTES.items():
        with (folder / name).open("wb") as page:
            page.truncate(size)
    (folder / "conf").write_text(NGINX.format(folder=folder, connections=connections, port=HTTP))
    host.start("nginx", "-e", "/dev/null", "-c", folder / "conf")
    _await_port(host, HTTP)


def broker(host: Host) -> "subprocess.Popen[str]":
    config = Path(tempfile.mkdtemp(dir="/run"), "conf")
    config.write_text(f"user root\nlistener {MQTT}\nallow_anonymous true\n")
    process = host.start("mosquitto", "-c", config)
    _await_port(host, MQTT)
    return process


def iperf_server(host: Host, address: Endpoint) -> None:
    host.start("iperf3", "--server", "--bind", address)
    _await_port(host, IPERF)


def name_and_address_server(host: Host) -> None:
    """DNS that knows every name under .test, and DHCP."""
    host.start(
        *("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"),
        *("--pid-file=", "--leasefile-ro", "--no-ping", "--log-facility=-"),
        f"--address=/test/{host.ip}",
        f"--dhcp-range={LAN[4][0x8000]},{LAN[4][0x8FFF]}",
    )
    _await_port(host, DNS)


def device_server(host: Host) -> None:
    """Modbus, a UDP echo in place of CoAP, and sinks for uploads and media."""
    host.call(_serve_devices)
    _await_port(host, UPLOAD)


def serve(host: Host, port: int) -> None:
    """Start whichever server has this port."""
    servers: dict[int, Callable[[Host], object]] = {
        DNS: name_and_address_server,
        HTTP: web_server,
        MQTT: broker,
    }
    servers.get(port, device_server)(host)


def hide(host: Host) -> None:
    """Drop all that comes to the host but neighbour discovery, as a firewall does."""
    spared = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept;"
    chain = f"type filter hook input priority filter; {spared} drop;"
    host.run("nft", "-f", "-", stdin=f"table inet firewall {{ chain in {{ {chain} }}; }}")


def reveal(host: Host) -> None:
    """Undo `hide`."""
    host.run("nft", "delete", "table", "inet", "firewall")


def _await_port(host: Host, port: int) -> None:
    wait_for(lambda: host.run("ss", "-Hltn", f"sport = {port}"), f"port {port} of {host.name}")


class _Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6  # which takes IPv4 too
    request_queue_size = 1024


def _modbus(connection: socket.socket, *_: Any) -> None:
    with contextlib.suppress(OSError):
        while request := connection.recv(4096):
            if len(request) == 12 and request[7] == READ_REGISTERS:
                size = 2 * request[11]
                request = request[:5] + bytes([3 + size, *request[6:8], size]) + bytes(size)
            connection.sendall(request)  # a write is answered with itself


def _swallow(connection: socket.socket, *_: Any) -> None:
    with contextlib.suppress(OSError):
        while connection.recv(1 << 20):
            pass


def _serve_devices() -> None:
    echo, media = (socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) for _ in range(2))
    echo.bind(("::", COAP))
    media.bind(("::", MEDIA))
    # With this, an answer comes from the address that was asked, of the many that a host may have.
    echo.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    for port, handler in ((MODBUS, _modbus), (UPLOAD, _swallow)):
        threading.Thread(target=_Server(("::", port), handler).serve_forever).start()  # type: ignore[arg-type]
    while True:
        message, asked, _, sender = echo.recvmsg(65535, 64)
        with contextlib.suppress(OSError):
            echo.sendmsg([message], asked, 0, sender)
