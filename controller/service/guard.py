"""Who may use the API: no other site's page, and for a change only a holder of the token."""

import secrets
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Flask, Response, request
from werkzeug.exceptions import Forbidden, Unauthorized

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
PAGE_ENDPOINTS = ("dashboard", "static")
"""These hold no data, so a link from anywhere may lead to them."""


def protect(app: Flask, token: str, host_names: Collection[str]) -> None:
    names = {"localhost", *(name.lower() for name in host_names)}

    @app.before_request
    def check() -> None:
        # A site can point its own name at this machine, and is then of the same origin.
        host = _host_name(request.host)
        if host not in names and not _is_address(host):
            raise Forbidden(f"unknown host name {host!r}: add it to api.host_names")
        if request.endpoint in PAGE_ENDPOINTS:
            return
        foreign_origin = request.origin and request.origin.partition("://")[2] != request.host
        if foreign_origin or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise Forbidden("pages of other sites may not use this API")
        local = host in ("localhost", "127.0.0.1", "::1") and _is_loopback(request.remote_addr)
        if local and request.method in ("GET", "HEAD"):
            return
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(given.encode(), token.encode()):
            raise Unauthorized("this needs the token: `floodwall dashboard` prints a link with it")

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response


def _host_name(host: str) -> str:
    """The name in a Host header, without its port; empty if there is none."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _is_loopback(peer: str | None) -> bool:
    return bool(peer) and ip_address(str(peer).removeprefix("::ffff:")).is_loopback
