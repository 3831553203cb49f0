"""Put a cast's packets on the lab's wires."""

import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from detector.packets import Packets
from scenarios.replay.casting import Cast
from scenarios.traffic import services
from scenarios.traffic.frames import load_kernels, timed_frames, transmit_from
from scenarios.traffic.monitor import sniffer
from topologies.lab.isolation import Job, enter_network
from topologies.lab.network import Lab
from topologies.nodes import Host

ENDS = (("src", "sport"), ("dst", "dport"))
HEAD_BYTES = 64  # enough to tell a frame from the others
PATIENCE_S = 0.05
SOL_PACKET, PACKET_IGNORE_OUTGOING = 263, 23


@dataclass(frozen=True, slots=True)
class Drift:
    """How much later than planned the packets left."""

    packets: int
    median_ms: float
    p99_ms: float
    worst_ms: float

    @classmethod
    def of(cls, late_s: NDArray[np.float64]) -> Self:
        return cls(len(late_s), *np.percentile(late_s * 1000, (50, 99, 100)).round(3).tolist())

    def __str__(self) -> str:
        return (
            f"{self.packets:,} packets replayed, late by {self.median_ms:.2f} ms at the median, "
            f"{self.p99_ms:.2f} ms at the 99th percentile and {self.worst_ms:.2f} ms at worst"
        )


def play(lab: Lab, cast: Cast) -> Job[Drift]:
    hosts = [lab[name] for name in cast.hosts]
    for host in hosts:
        services.hide(host)  # the trace holds the answers, so the kernel must add none
    load_kernels()
    # One process sends for all the hosts, so that no answer can overtake its question.
    senders = [lab["internet"], *hosts]
    return Job(lambda: Drift.of(transmit_from(senders, _in_turn(senders, cast.packets))))


def _in_turn(hosts: Sequence[Host], packets: Packets) -> Iterator[tuple[float, bytes]]:
    """The frames, with each flow's first answer held until its question has crossed the switch.

    A switch reads its ports in turn. If it found both waiting, it might take the answer first, and
    the controller would see a server that sends to many clients unasked.
    """
    questions = _questions(packets)
    awaited = set(questions.values())
    ears = {host.mac_number.to_bytes(6): _listen(host) for host in hosts}
    unheard: set[bytes] = set()
    heads: dict[int, bytes] = {}
    blocked: set[bytes] = set()  # pairs of MACs that a rule parts: waiting would only add drift
    for index, (offset_s, frame) in enumerate(timed_frames(packets)):
        if index in awaited:
            unheard.add(heads.setdefault(index, frame[:HEAD_BYTES]))
        elif index in questions:
            head = heads.pop(questions[index])
            try:
                while head in unheard and head[:12] not in blocked:
                    unheard.discard(ears[head[:6]].recv(HEAD_BYTES))
            except TimeoutError:
                blocked.add(head[:12])
            unheard.discard(head)
        yield offset_s, frame


def _questions(packets: Packets) -> dict[int, int]:
    """The place of each flow's first packet, by the place of its first answer."""
    near, far = (packets[f"{end}_lo"] << 16 | packets[port] for end, port in ENDS)
    flows = np.minimum(near, far) * np.uint64(0x9E3779B97F4A7C15) + np.maximum(near, far)
    _, firsts, which = np.unique(flows, return_index=True, return_inverse=True)
    first = firsts[which]
    answers = np.flatnonzero(
        (packets["src_mac"] != packets["src_mac"][first])
        & (packets["src_mac"] == packets["dst_mac"][first])
    )
    answers = answers[np.unique(first[answers], return_index=True)[1]]
    return dict(zip(answers.tolist(), first[answers].tolist(), strict=True))


def _listen(host: Host) -> socket.socket:
    enter_network(host.pid)
    ear = sniffer()
    ear.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    ear.settimeout(PATIENCE_S)
    return ear
