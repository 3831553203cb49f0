"""Watch the lab's edge ports from outside the switches: what went in, and what came out."""

import multiprocessing
import socket
import struct
import time

import numpy as np

from detector.capture.decode import decode
from detector.packets import Packets, in_order
from topologies.lab.isolation import Job, require_isolation
from topologies.lab.network import Lab

ENTERED, LEFT = 0, 1
"""The values of a watched packet's `tag`."""
ETH_P_ALL, SO_RCVBUFFORCE, SO_TIMESTAMPNS = 3, 33, 35
SNAP_BYTES = 128
BUFFER_BYTES = 1 << 28
MOST_PACKETS = 5_000_000  # the longest replay, seen entering and leaving
TIMESPEC = struct.Struct("ll")


def sniffer() -> socket.socket:
    """A socket that gets every frame of this process's network namespace."""
    require_isolation()
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
    wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)
    return wire


class Monitor:
    """Records from its creation until `stop`, or until it holds `limit` packets."""

    def __init__(self, lab: Lab, limit: int = MOST_PACKETS, *, leaving: bool = True) -> None:
        self._ports = {
            lab.net[switch].intfs[port].name: (int(lab.net[switch].dpid, 16), port)
            for switch, port in map(lab.ingress, lab.hosts)
        }
        self._stopping = multiprocessing.get_context("fork").Event()
        with sniffer() as wire:
            wire.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
            wire.setblocking(False)
            self._job = Job(lambda: self._record(wire, limit, leaving))

    def full(self) -> bool:
        return self._job.done()

    def stop(self) -> Packets:
        self._stopping.set()
        frames, facts = self._job.result()
        lengths = facts[:, 0].astype(np.int64)
        starts = np.arange(len(facts)) * SNAP_BYTES
        packets = decode(
            np.frombuffer(frames, np.uint8), starts, np.minimum(lengths, SNAP_BYTES), lengths
        )
        for column, name in enumerate(("time", "tag", "dpid", "port"), 1):
            packets[name] = facts[:, column]
        return in_order(packets)

    def _record(self, wire: socket.socket, limit: int, leaving: bool) -> tuple[bytes, np.ndarray]:
        frames, frame = bytearray(), bytearray(SNAP_BYTES)
        facts: list[tuple[float, ...]] = []
        while len(facts) < limit:
            try:
                length, notes, _, sender = wire.recvmsg_into([frame], 64, socket.MSG_TRUNC)
            except BlockingIOError:
                if self._stopping.is_set():
                    break
                time.sleep(0.05)  # the kernel keeps the times, and waking seldom spares the lab
                continue
            tag = LEFT if sender[2] == socket.PACKET_OUTGOING else ENTERED
            if sender[0] in self._ports and (leaving or tag == ENTERED):
                seconds, nanoseconds = TIMESPEC.unpack(notes[0][2])
                frames += frame
                facts.append((length, seconds + nanoseconds / 1e9, tag, *self._ports[sender[0]]))
        return bytes(frames), np.array(facts).reshape(-1, 5)
