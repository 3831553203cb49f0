"""Whether a link is real, going by its ports' counters.

A link's ports are not tapped. Where we may not hold a port, two hosts could pass a probe between
them and so pose as a link. But whatever enters a real link's end has left the other.
"""

from collections import deque

from controller.network.openflow import messages
from controller.rules import Ingress

SLACK_TIMES, SLACK_PACKETS = 2, 200


class Audit:
    def __init__(self) -> None:
        self._readings: dict[Ingress, deque[tuple[float, int, int]]] = {}  # asked at, in, out

    def keep(self, ports: set[Ingress]) -> None:
        """Follow these ports, and no others."""
        self._readings = {port: self._readings.get(port, deque(maxlen=4)) for port in ports}

    def read(self, dpid: int, asked_at: float, body: bytes) -> None:
        """Take a switch's port counters."""
        for port, received, sent in messages.port_stats(body):
            if (readings := self._readings.get(Ingress(dpid, port))) is not None:
                readings.append((asked_at, received, sent))

    def has_other_senders(self, port: Ingress, peer: Ingress) -> bool:
        """Whether far more entered a port in one tick than left its peer in the three around it."""
        own, theirs = self._readings[port], self._readings[peer]
        if len(own) < 4 or [each[0] for each in own] != [each[0] for each in theirs]:
            return False
        entered, left = own[2][1] - own[1][1], theirs[3][2] - theirs[0][2]
        return left >= 0 and entered > SLACK_TIMES * left + SLACK_PACKETS
