"""A switch's socket, wrapped so that the framework sees only the handshake and the echoes."""

import contextlib
import logging
import socket
from collections.abc import Callable
from typing import Any

from controller import framework
from controller.network.openflow.framing import HEADER, BrokenStream, Framer
from controller.network.openflow.messages import Malformed, chain, ofp
from detector.packets import Packets

log = logging.getLogger(__name__)
hub = framework.load("lib.hub")

READ_BYTES = 128 << 10
RECEIVE_BUFFER = 8 << 20  # a tap's burst of whole frames; Open vSwitch queues only 100 itself
SO_RCVBUFFORCE = 33
MAX_BACKLOG = 64 << 20
PORT_DESC = ofp.OFPMP_PORT_DESC.to_bytes(2)


class Connection:
    def __init__(self, wrapped: Any) -> None:
        self.on_read: Callable[[Packets, list[bytes]], None] | None = None  # after the handshake
        self._socket = wrapped
        self._framer = Framer()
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
            try:
                data = self._read()
                packets, messages = self._framer.feed(data)
                for_framework = b"".join(m for m in messages if self._is_for_framework(m))
            except TimeoutError:
                raise
            except OSError:
                return b""
            except (BrokenStream, Malformed):
                log.warning("Closed a connection that does not speak OpenFlow")
                return b""
            if self.on_read:
                self.on_read(packets, messages)
            if for_framework or not data:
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

    def _read(self) -> bytes:
        data: bytes = self._socket.recv(READ_BYTES)
        return data

    def _is_for_framework(self, message: bytes) -> bool:
        version, kind = message[:2]
        if kind == ofp.OFPT_HELLO and not self.on_read:
            list(chain(message[HEADER:], length_at=2, shortest=4))
            return True
        if version != ofp.OFP_VERSION:
            return False
        if kind in (ofp.OFPT_ECHO_REQUEST, ofp.OFPT_ECHO_REPLY):
            return True
        ports = kind == ofp.OFPT_MULTIPART_REPLY and message[HEADER:].startswith(PORT_DESC)
        return not self.on_read and (ports or kind == ofp.OFPT_FEATURES_REPLY)
