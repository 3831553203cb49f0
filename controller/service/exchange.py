"""One client's connection: h11 reads each request whole, within limits, before the app sees it.

So the app never waits for a client, and a client costs at most one request and one answer.
"""

import io
import json
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

import eventlet
import h11
from werkzeug.http import http_date
from werkzeug.test import run_wsgi_app

from controller.service.guard import HEADERS

MAX_HEAD = 32 << 10
"""Bytes in a request's line and headers, and likewise in a chunk's size line or the trailers."""
MAX_BODY = 64 << 10
REQUEST_S = 10
"""For a whole request, from the connection's start or its last answer."""
ANSWER_S = 30
READ_BYTES = 4 << 10  # parsed in one turn, while packets wait
LINGER_S, LINGER_READS = 1, 256


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class Exchange:
    def __init__(self, app: WSGIApplication, client: Any, peer: str) -> None:
        self._app, self._client, self._peer = app, client, peer
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        self._method = b""

    def serve(self, on_answered: Callable[[], object]) -> None:
        """Answer requests until the client leaves or passes a limit."""
        with suppress(OSError):
            try:
                while self._answer_next():
                    on_answered()
                    self._http.start_next_cycle()
                    eventlet.sleep(0)  # the next request may be here already
            except Refusal as refusal:
                self._refuse(refusal)

    def _answer_next(self) -> bool:
        """Answer one request. Returns whether another may follow."""
        self._method = b""
        with eventlet.Timeout(REQUEST_S, TimeoutError):
            request = self._next_event()
            if not isinstance(request, h11.Request):
                return False
            self._method = request.method
            body = self._read_body(request)
        parts, status, headers = run_wsgi_app(self._app, self._environ(request, body), True)
        self._send(int(status[:3]), headers.to_wsgi_list(), b"".join(parts))
        return self._http.our_state is h11.DONE

    def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                eventlet.sleep(0)  # a fast sender never makes `recv` wait
                self._http.receive_data(self._client.recv(READ_BYTES))
        except h11.RemoteProtocolError as error:
            status = error.error_status_hint
            if status == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
                raise Refusal(status, f"headers may have at most {MAX_HEAD} bytes") from error
            raise Refusal(status, f"this is not valid HTTP: {str(error)[:100]}") from error
        return event

    def _read_body(self, request: h11.Request) -> bytes:
        _check_body_size(int(dict(request.headers).get(b"content-length", 0)))
        if self._http.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=100, headers=[], reason="Continue")
            self._client.sendall(self._http.send(go_on))
        body = bytearray()
        while isinstance(event := self._next_event(), h11.Data):
            body += event.data
            _check_body_size(len(body))
        return bytes(body)

    def _environ(self, request: h11.Request, body: bytes) -> WSGIEnvironment:
        path, _, query = request.target.partition(b"?")
        host, port = self._client.getsockname()[:2]
        headers: dict[str, str] = {}
        for name, value in request.headers:
            # WSGI spells `_` and `-` alike, so one header could pose as another.
            if b"_" not in name and name != b"transfer-encoding":
                key, text = (
                    f"HTTP_{name.decode().upper().replace('-', '_')}",
                    value.decode("latin-1"),
                )
                headers[key] = f"{headers[key]},{text}" if key in headers else text
        return headers | {
            "REQUEST_METHOD": request.method.decode(),
            "SCRIPT_NAME": "",
            "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
            "QUERY_STRING": query.decode("latin-1"),
            "CONTENT_TYPE": headers.get("HTTP_CONTENT_TYPE", ""),
            "CONTENT_LENGTH": str(len(body)),
            "SERVER_NAME": host,
            "SERVER_PORT": str(port),
            "SERVER_PROTOCOL": f"HTTP/{request.http_version.decode()}",
            "REMOTE_ADDR": self._peer,
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "http",
            "wsgi.input": io.BytesIO(body),
            "wsgi.errors": sys.stderr,
            "wsgi.multithread": False,
            "wsgi.multiprocess": False,
            "wsgi.run_once": False,
        }

    def _send(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        dated = [("Date", http_date()), *(pair for pair in headers if pair[0] != "Date")]
        head = h11.Response(status_code=status, headers=dated, reason=HTTPStatus(status).phrase)
        data = [h11.Data(body)] if body and self._method != b"HEAD" else []
        message = b"".join(self._http.send(part) or b"" for part in (head, *data))
        message += self._http.send(h11.EndOfMessage()) or b""
        with eventlet.Timeout(ANSWER_S, TimeoutError):
            self._client.sendall(memoryview(message))

    def _refuse(self, refusal: Refusal) -> None:
        body = json.dumps({"error": refusal.reason}).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        self._send(refusal.status, [*(HEADERS | headers).items(), ("Connection", "close")], body)
        # Closing on unread data resets the connection, and the client would miss the reason.
        self._client.shutdown(socket.SHUT_WR)
        with eventlet.Timeout(LINGER_S, TimeoutError):
            for _ in range(LINGER_READS):
                if not self._client.recv(READ_BYTES):
                    break


def _check_body_size(size: int) -> None:
    if size > MAX_BODY:
        too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        raise Refusal(too_large, f"a request's body may have at most {MAX_BODY} bytes")
