"""Send packet rows as raw frames, each at its time."""

import socket
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from detector.capture.decode import decode
from detector.capture.frames import build_frames
from detector.packets import IPV4, IPV6, MTU, Address, Packets, blank, to_halves
from scenarios.traffic.recipe import recipe, sleep_until
from topologies.lab.isolation import enter_network
from topologies.nodes import Host

CHUNK = 4096  # frames built at a time, which bounds memory


def set_address(packets: Packets, side: str, address: Address) -> None:
    packets[f"{side}_hi"], packets[f"{side}_lo"] = to_halves(address)
    packets["ethertype"] = IPV4 if address.version == 4 else IPV6


def load_kernels() -> None:
    """Do this before forking senders, or each one spends its first moments on it."""
    batch = build_frames(blank(1))
    decode(batch.buffer, batch.starts, batch.lengths, batch.wire_lengths)


def timed_frames(packets: Packets) -> Iterator[tuple[float, bytes]]:
    for first in range(0, len(packets), CHUNK):
        rows = packets[first : first + CHUNK].copy()
        rows["size"] = np.minimum(rows["size"], MTU)
        yield from zip(rows["time"].tolist(), build_frames(rows), strict=True)


def transmit(source: Host, frames: Iterable[tuple[float, bytes]]) -> NDArray[np.float64]:
    return transmit_from([source], frames)


def transmit_from(
    hosts: Sequence[Host], frames: Iterable[tuple[float, bytes]]
) -> NDArray[np.float64]:
    """Send each frame at its time, from the host with its source MAC or else from the first.

    Times are seconds from now. Returns how late each frame left. Call this in a job.
    """
    with ExitStack() as stack:
        wires = {}
        for host in hosts:
            enter_network(host.pid)
            wire = stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            wire.bind((host.interface, 0))
            wires[host.mac_number.to_bytes(6)] = wire
        first = next(iter(wires.values()))
        late_s, start = array("d"), 0.0
        for offset_s, frame in frames:
            start = start or time.monotonic()
            sleep_until(start + offset_s)
            late_s.append(time.monotonic() - start - offset_s)
            wires.get(frame[6:12], first).send(frame)
    return np.array(late_s)


@recipe
def send(source: Host, packets: Packets) -> NDArray[np.float64]:
    """Send rows whose times count from zero; see `transmit_from`."""
    return transmit(source, timed_frames(packets))
