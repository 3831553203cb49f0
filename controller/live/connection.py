"""A switch's socket, wrapped so that the framework never sees what is only for us."""

import contextlib
import logging
import socket
import ssl
import struct
from collections.abc import Callable
from typing import Any

from controller import framework
from controller.live.guests import Guests
from controller.network.openflow.channel import answers_us
from controller.network.openflow.framing import HEADER, BrokenStream, Framer, Read
from controller.network.openflow.messages import (
    FEATURES,
    Malformed,
    chain,
    ofp,
    port_descriptions,
    unpack,
)
from controller.network.switch import cookies

log = logging.getLogger(__name__)
hub = framework.load("lib.hub")

READ_BYTES = 512 << 10
RECORDS_AT_ONCE, RECORD_BYTES = 256, 16 << 10
RECEIVE_BUFFER = 8 << 20  # a tap's burst of whole frames; Open vSwitch queues only 100 itself
SO_RCVBUFFORCE = 33
MAX_BACKLOG = 64 << 20
KNOWN_VERSIONS = (1, 3, 4, 5, 6)  # the framework has no parser for OpenFlow 1.1
MULTIPART = struct.Struct("!H6x")


class Connection:
    def __init__(
        self, wrapped: Any, guests: Guests, on_auxiliary: Callable[[int, "Connection"], None]
    ) -> None:
        """`on_auxiliary` gets a switch's id, if this turns out to be a further connection of it."""
        self.on_read: Callable[[Read], None] | None = None  # after the handshake
        self._socket = wrapped
        self._guests, self._on_auxiliary = guests, on_auxiliary
        self._framer = Framer(shared=guests.want_packet_ins)
        self._backlog = bytearray()
        self._writing = False
        # Without the privilege, the kernel's own tuning reaches further than SO_RCVBUF may.
        with contextlib.suppress(OSError):
            wrapped.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def recv(self, _size: int) -> bytes:
        """Called by the framework's read loop, which ends the connection if it gets nothing."""
        while True:
            hub.sleep(0)  # a busy switch must leave turns for the others
            if (for_framework := self._serve()) is not None:
                return for_framework

    def post(self, datapath: Any, data: bytes) -> None:
        """Send without waiting, so that one slow switch holds up no other."""
        self._backlog += data
        if len(self._backlog) > MAX_BACKLOG:
            self.hang_up()
        elif not self._writing:
            self._writing = True
            hub.spawn(self._write, datapath)

    def hang_up(self) -> None:
        self.on_read = None
        self._backlog.clear()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _write(self, datapath: Any) -> None:
        while self._backlog:
            data, self._backlog = self._backlog, bytearray()
            datapath.send(data)
        self._writing = False

    def _serve(self) -> bytes | None:
        """One read, of which nothing is kept while the next is awaited."""
        try:
            data = self._read()
            read = self._framer.feed(data)
            for_framework = b"".join(m for m in read.messages if self._is_for_framework(m))
        except TimeoutError:
            raise
        except OSError:
            return b""
        except (BrokenStream, Malformed):
            log.warning("Closed a connection that does not speak OpenFlow 1.3")
            return b""
        if self.on_read:
            self.on_read(read)
        return for_framework if for_framework or not data else None

    def _read(self) -> bytes:
        parts = [self._socket.recv(READ_BYTES)]
        if isinstance(self._socket, ssl.SSLSocket):
            # Each read gives one record, and a switch puts each message in a record of its own.
            timeout_s = self._socket.gettimeout()
            self._socket.setblocking(False)
            with contextlib.suppress(ssl.SSLWantReadError):
                while parts[-1] and len(parts) < RECORDS_AT_ONCE:
                    parts.append(self._socket.recv(RECORD_BYTES))
            self._socket.setblocking(True)  # a green socket needs both calls
            self._socket.settimeout(timeout_s)
        return b"".join(parts)

    def _is_for_framework(self, message: bytes) -> bool:
        """Raises Malformed for a step of the handshake that its parser could not survive."""
        version, kind = message[:2]
        body = message[HEADER:]
        if version == ofp.OFP_VERSION and kind in (ofp.OFPT_ECHO_REQUEST, ofp.OFPT_ECHO_REPLY):
            return True
        if self.on_read:
            return self._is_for_guests(message)
        if kind == ofp.OFPT_HELLO and version in KNOWN_VERSIONS:
            list(chain(body, length_at=2, shortest=4))
        elif version != ofp.OFP_VERSION:
            raise Malformed
        elif kind == ofp.OFPT_FEATURES_REPLY:
            dpid, _, auxiliary = unpack(FEATURES, body)
            if auxiliary:  # the framework would take it for the main one, and close that
                self._on_auxiliary(dpid, self)
            return not auxiliary
        elif kind == ofp.OFPT_MULTIPART_REPLY and unpack(MULTIPART, body) == (ofp.OFPMP_PORT_DESC,):
            port_descriptions(body[MULTIPART.size :])
        else:
            return self._is_for_guests(message)
        return True

    def _is_for_guests(self, message: bytes) -> bool:
        if not self._guests.present or answers_us(message):
            return False
        cookie = int.from_bytes(message[HEADER : HEADER + 8])
        return not (message[1] == ofp.OFPT_FLOW_REMOVED and cookies.is_ours(cookie))
