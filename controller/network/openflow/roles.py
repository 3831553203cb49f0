"""Which of two controllers commands a switch. They know of each other only through it.

1. The master claims the role again every beat, each time with the next generation id.
2. A standby reads that id. When it has stood still for `PATIENCE` ticks, the standby claims.
3. A controller that is no standby claims as soon as it connects.
4. A master whose claim is refused as stale has been replaced, and stands by.
"""

import struct

from controller.network.openflow.channel import Channel, Refusal
from controller.network.openflow.messages import ALL_BITS, PROTOCOL, ofp, parser, unpack

ROLE = struct.Struct("!I4xQ")
STALE = Refusal(ofp.OFPET_ROLE_REQUEST_FAILED, ofp.OFPRRFC_STALE)
BEAT = 2  # ticks
PATIENCE = 5
LEAD = 1000  # a first claim jumps ahead of any beat that is on its way


class Role:
    def __init__(self, channel: Channel, standby: bool) -> None:
        self.commands = not standby
        self._channel = channel
        self._generation: int | None = None
        self._ticks = self._changed_at = 0
        self._ask()

    def tick(self) -> None:
        self._ticks += 1
        if not self.commands:
            self._ask()
        elif self._generation is not None and self._ticks % BEAT == 0:
            self._claim(self._generation + 1)

    def _ask(self) -> None:
        request = parser.OFPRoleRequest(PROTOCOL, ofp.OFPCR_ROLE_NOCHANGE, 0)
        self._channel.send(request, self._told)

    def _told(self, body: bytes) -> None:
        role, generation = unpack(ROLE, body)
        if generation != self._generation:
            self._generation, self._changed_at = generation, self._ticks
        if self.commands or self._ticks - self._changed_at >= PATIENCE:
            self.commands = True
            self._claim(generation + LEAD)
        elif role != ofp.OFPCR_ROLE_SLAVE:
            self._channel.send(parser.OFPRoleRequest(PROTOCOL, ofp.OFPCR_ROLE_SLAVE, generation))

    def _claim(self, generation: int) -> None:
        self._generation = generation & ALL_BITS
        request = parser.OFPRoleRequest(PROTOCOL, ofp.OFPCR_ROLE_MASTER, self._generation)
        self._channel.send(request, lambda _: None, self._refused)

    def _refused(self, refusal: Refusal) -> None:
        self._generation = None
        if refusal == STALE:
            self.commands = False
