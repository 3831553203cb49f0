"""Switches played over TCP, as cbench plays them: they answer the controller and forward nothing.

They also obey no meter and no rule, so the controller gets every packet of the load.
"""

import select
import socket
import struct
import time
from collections import deque
from collections.abc import Callable

from controller.network.openflow.messages import ofp
from controller.network.switch.cookies import Kind, kind_of
from controller.network.switch.pipeline import FIXED, PLAIN_TABLES
from topologies.lab.isolation import LabError, require_isolation

HEADER = struct.Struct("!BBHI")
PACKET_IN = struct.Struct("!BBHIIHBBQHHII6x")  # with a match on the port alone
FLOW_MOD = struct.Struct("!Q8xBB22x")
IN_PORT = struct.pack("!I", ofp.OXM_OF_IN_PORT)
TABLES, METERS = 254, 1 << 16
UP, LEFT, RIGHT, FIRST_EDGE = 1, 2, 3, 4
"""Ports. The switches form a binary tree."""
STATS_PER_REPLY = 1000
PATIENCE_S = 120


def message(kind: int, body: bytes = b"", xid: int = 0) -> bytes:
    return HEADER.pack(ofp.OFP_VERSION, kind, HEADER.size + len(body), xid) + body


def packet_in(port: int, frame: bytes) -> bytes:
    start = ofp.OFP_VERSION, ofp.OFPT_PACKET_IN, PACKET_IN.size + len(frame), 0
    about = ofp.OFP_NO_BUFFER, len(frame), ofp.OFPR_ACTION, 0, FIXED
    return PACKET_IN.pack(*start, *about, ofp.OFPMT_OXM, 12, ofp.OXM_OF_IN_PORT, port) + frame


class PlayedSwitch:
    def __init__(self, dpid: int, edge_ports: int, address: tuple[str, int]) -> None:
        self.dpid = dpid
        self.edges = range(FIRST_EDGE, FIRST_EDGE + edge_ports)
        self.links: dict[int, tuple[PlayedSwitch, int]] = {}
        self.socket = socket.create_connection(address)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.outbox = deque([memoryview(message(ofp.OFPT_HELLO))])
        self.greeted = False
        self.entries = dict.fromkeys(Kind, 0)  # how many of each kind were added
        self.ruled_at: dict[int, float] = {}  # each port's first rule in the guard table
        self.echoes_sent: deque[float] = deque()
        self.echoes_s: list[float] = []
        self._rules: set[int] = set()  # cookies
        self._unread = b""

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, data: bytes) -> None:
        if data:
            self.outbox.append(memoryview(data))

    def echo(self) -> None:
        """The request queues behind every packet-in before it."""
        self.echoes_sent.append(time.monotonic())
        self.send(message(ofp.OFPT_ECHO_REQUEST))

    def write(self) -> None:
        try:
            while self.outbox:
                self.outbox[0] = self.outbox[0][self.socket.send(self.outbox[0]) :]
                if not self.outbox[0]:
                    self.outbox.popleft()
        except BlockingIOError:
            return

    def read(self) -> None:
        if not (received := self.socket.recv(1 << 18)):
            raise LabError(f"the controller hung up on switch {self.dpid}")
        data, at = self._unread + received, 0
        while at + HEADER.size <= len(data):
            _, kind, length, xid = HEADER.unpack_from(data, at)
            if at + length > len(data):
                break
            for body in self._answer(kind, data[at + HEADER.size : at + length]):
                self.send(message(kind + 1, body, xid))
            at += length
        self._unread = data[at:]

    def _answer(self, kind: int, body: bytes) -> list[bytes]:
        if kind in (ofp.OFPT_ECHO_REQUEST, ofp.OFPT_BARRIER_REQUEST):
            return [body]
        if kind == ofp.OFPT_FEATURES_REQUEST:
            return [struct.pack("!QIB11x", self.dpid, 0, TABLES)]
        if kind == ofp.OFPT_MULTIPART_REQUEST:
            asked = int.from_bytes(body[:2])
            items = self._list(asked) or [b""]
            return [
                struct.pack("!HH4x", asked, at + STATS_PER_REPLY < len(items))
                + b"".join(items[at : at + STATS_PER_REPLY])
                for at in range(0, len(items), STATS_PER_REPLY)
            ]
        if kind == ofp.OFPT_ECHO_REPLY:
            self.echoes_s.append(time.monotonic() - self.echoes_sent.popleft())
        elif kind == ofp.OFPT_FLOW_MOD:
            self._flow_mod(body)
        elif kind == ofp.OFPT_PACKET_OUT and (link := self.links.get(int.from_bytes(body[20:24]))):
            link[0].send(packet_in(link[1], body[32:]))
        return []

    def _list(self, asked: int) -> list[bytes]:
        if asked == ofp.OFPMP_PORT_DESC:
            self.greeted = True
            return [struct.pack("!I60x", port) for port in (*self.links, *self.edges)]
        if asked == ofp.OFPMP_METER_FEATURES:
            return [struct.pack("!III4x", METERS, 1 << ofp.OFPMBT_DROP, ofp.OFPMF_PKTPS)]
        if asked == ofp.OFPMP_FLOW:
            return [struct.pack("!H22xQ16xHH4x", 56, c, ofp.OFPMT_OXM, 4) for c in self._rules]
        return []

    def _flow_mod(self, body: bytes) -> None:
        cookie, table, command = FLOW_MOD.unpack_from(body)
        if command != ofp.OFPFC_ADD:
            self._rules.discard(cookie)
            return
        self.entries[kind := Kind(kind_of(cookie))] += 1
        if kind == Kind.RULE:
            self._rules.add(cookie)
            if table == PLAIN_TABLES[0]:
                port = int.from_bytes(body[FLOW_MOD.size :].partition(IN_PORT)[2][:4])
                self.ruled_at.setdefault(port, time.monotonic())


class Fleet:
    """Host `n`, counting from 0, has a port of its own on switch `n % switches`."""

    def __init__(self, switches: int, hosts: int, port: int) -> None:
        require_isolation()
        self.switches = [
            PlayedSwitch(index + 1, len(range(index, hosts, switches)), ("127.0.0.1", port))
            for index in range(switches)
        ]
        for child in self.switches[1:]:
            parent, down = self.switches[child.dpid // 2 - 1], RIGHT if child.dpid % 2 else LEFT
            child.links[UP], parent.links[down] = (parent, down), (child, UP)

    def serve(self, wait_s: float) -> None:
        for switch in self.switches:
            if switch.outbox:
                switch.write()
        blocked = [switch for switch in self.switches if switch.outbox]
        for switch in select.select(self.switches, blocked, [], max(wait_s, 0))[0]:
            switch.read()

    def serve_until(self, done: Callable[[PlayedSwitch], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not all(map(done, self.switches)):
            if time.monotonic() > deadline:
                raise LabError(f"waited {PATIENCE_S} s in vain for {what}")
            self.serve(0.01)

    def serve_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left_s := end - time.monotonic()) > 0:
            self.serve(left_s)

    def flush(self) -> None:
        """Wait until the controller has read all that was sent."""
        for switch in self.switches:
            switch.echo()
        self.serve_until(lambda switch: not switch.echoes_sent, "an echo")
