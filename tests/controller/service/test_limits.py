"""What a careless or hostile client can cost the real controller, under either framework."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import pytest

from topologies.lab.manager import APP, SCRIPTS, START_TIMEOUT_S, wait_for

POST = b"POST /api/rules HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
STATUS = b"GET /api/status HTTP/1.1\r\nHost: localhost\r\n"
PIECE = 1 << 16


@dataclass
class Controller:
    port: int
    folder: Path
    environment: dict[str, str]

    def connect(self, source="127.0.0.1"):
        return socket.create_connection(("127.0.0.1", self.port), 5, (source, 0))

    def command(self, *arguments):
        command = [sys.executable, "-m", "floodwall", *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def token(self):
        return (self.folder / "token").read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module", params=["ryu-manager", "osken-manager"])
def controller(request, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("controller"), free_port()
    (folder / "config.toml").write_text(f"network.port = {free_port()}\napi.port = {port}")
    own = {"FLOODWALL_STATE": str(folder), "FLOODWALL_CONFIG": str(folder / "config.toml")}
    running = Controller(port, folder, os.environ | own)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [Path(SCRIPTS, request.param), APP], env=running.environment, stderr=log
        )
    try:
        wait_for(lambda: "is ready" in running.log, "the controller", START_TIMEOUT_S)
        yield running
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in running.log


def answer(client):
    """The status and the JSON of the only answer on a connection."""
    head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (CHUNKED, b"1" * PIECE),
        (CHUNKED + b"1;", b"x" * PIECE),
        (CHUNKED, b"%x\r\n%b\r\n" % (PIECE, b"x" * PIECE)),
        (CHUNKED + b"0\r\n", b"Name: value\r\n" * (PIECE // 13)),
        (POST + b"Content-Length: 1000000000000\r\n\r\n", b"x" * PIECE),
        (POST, b"Name: value\r\n" * (PIECE // 13)),
        (b"GET /", b"x" * PIECE),
    ],
    ids=["size line", "chunk extension", "chunks", "trailers", "body", "headers", "path"],
)
def test_an_endless_request_is_cut_off(controller, start, piece):
    with controller.connect() as client, pytest.raises(ConnectionError):
        client.sendall(start)
        for _ in range((32 << 20) // PIECE):  # more than the kernel's buffers hold
            client.sendall(piece)


@pytest.mark.parametrize(
    ("sent", "status", "reason"),
    [
        (POST + b"Content-Length: 65537\r\n\r\n", 413, "at most 65536 bytes"),
        (CHUNKED + b"10001\r\n" + b"x" * 65537, 413, "at most 65536 bytes"),
        (STATUS + b"Cookie: " + b"x" * 40_000, 431, "at most 32768 bytes"),
        (POST + b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n", 400, "not valid HTTP"),
        (CHUNKED + b"-1\r\n", 400, "not valid HTTP"),
        (b"\x16\x03\x01\x02\x00\x01", 400, "not valid HTTP"),
        (b"GET / HTTP/1.1\r\nHost: [x\r\nConnection: close\r\n\r\n", 403, "unknown host name"),
        (b"GET / HTTP/1.1\r\nHost: [:]\r\nConnection: close\r\n\r\n", 403, "unknown host name"),
    ],
    ids=["body", "chunks", "headers", "length", "chunk size", "TLS", "host", "host address"],
)
def test_a_refusal_comes_at_once_and_says_why(controller, sent, status, reason):
    with controller.connect() as client:
        client.sendall(sent)
        given, problem = answer(client)
    assert given == status
    assert reason in problem["error"]


def test_slow_clients_do_not_lock_a_release_out(controller):
    with ExitStack() as stack:
        slow = [stack.enter_context(controller.connect()) for _ in range(300)]
        for client in slow:
            client.sendall(STATUS)
        assert "no live rule 7" in controller.command("release", "7").stderr
        with suppress(ConnectionResetError):
            assert slow[0].recv(1) == b""
        # The newest is still there, so it was not the others' time limit that let the release in.
        slow[-1].sendall(b"Connection: close\r\n\r\n")
        assert answer(slow[-1])[0] == 200


def test_a_crowd_from_one_address_displaces_only_its_own(controller):
    with ExitStack() as stack:
        operator = stack.enter_context(controller.connect())
        operator.sendall(STATUS)
        crowd = [stack.enter_context(controller.connect("127.0.0.2")) for _ in range(140)]
        assert crowd[0].recv(1) == b""
        operator.sendall(b"Connection: close\r\n\r\n")
        assert answer(operator)[0] == 200


def test_one_connection_serves_each_ordinary_kind_of_request(controller):
    headers = {"Authorization": f"Bearer {controller.token}", "Content-Type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", controller.port)) as connection:

        def ask(method, path, body=None, **more):
            connection.request(method, path, body, headers | more)
            response = connection.getresponse()
            assert not response.will_close
            return response.status, response.read(), response.headers["ETag"]

        status, page, tag = ask("GET", "/page/style%2Ecss")
        assert (status, page) == (200, (APP.parent / "service/page/style.css").read_bytes())
        assert ask("GET", "/page/style.css", **{"If-None-Match": tag})[:2] == (304, b"")
        assert ask("HEAD", "/api/status")[:2] == (200, b"")
        assert b"limit" in ask("GET", "/api/rules?limit=none")[1]
        assert b"seconds" in ask("POST", "/api/rules", iter([b'{"seconds"', b': "x"}']))[1]
        assert b"seconds" in ask("POST", "/api/rules", '{"seconds": "x"}', Expect="100-continue")[1]


@pytest.mark.long
def test_a_client_that_trickles_its_request_is_dropped(controller):
    with controller.connect() as client, pytest.raises(ConnectionError):
        client.sendall(STATUS + b"Cookie: ")
        for _ in range(30):
            client.sendall(b"x")
            time.sleep(0.5)
