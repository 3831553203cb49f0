"""Send packet rows as raw frames, each at its time."""

import socket
import time
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from detector.capture.decode import decode
from detector.capture.frames import build_frames
from detector.packets import IPV4, IPV6, MTU, Address, Packets, blank, to_halves
from scenarios.traffic.recipe import recipe, sleep_until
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


def transmit(
    source: Host, frames: Iterable[tuple[float, bytes]], start: float | None = None
) -> NDArray[np.float64]:
    """Send each frame that many seconds after `start`; return how late each one left."""
    late_s = []
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as wire:
        wire.bind((source.interface, 0))
        for offset_s, frame in frames:
            start = start or time.monotonic()
            sleep_until(start + offset_s)
            late_s.append(time.monotonic() - start - offset_s)
            wire.send(frame)
    return np.array(late_s)


@recipe
def send(source: Host, packets: Packets, start: float | None = None) -> NDArray[np.float64]:
    """Send rows whose times count from zero; see `transmit`."""
    return transmit(source, timed_frames(packets), start)
