"""Which of two Floodwalls commands a switch. They know of each other only through it.

1. The one that commands has the switch send a beacon to its controllers every beat.
2. A standby that has heard none for `PATIENCE` ticks takes over.
3. One that is no standby takes over as soon as it connects, and outranks all for a while.
4. Of two that command, the one of lower rank stands by.

OpenFlow's roles would do, but claiming one demotes any other controller that has it.
"""

import secrets

from controller.network.probes import TOKEN_PREFIX

BEAT, PATIENCE, CLAIM = 2, 5, 3  # ticks
CLAIMING, PRIMARY = 1 << 31, 1 << 30


class Election:
    def __init__(self, standby: bool) -> None:
        self.commands = not standby
        self._name = TOKEN_PREFIX | PRIMARY * self.commands | secrets.randbits(30)
        self._ticks = self._heard_at = 0

    @property
    def beacon(self) -> int:
        """The token to send, which is also its rank."""
        return self._name | CLAIMING * bool(self._name & PRIMARY and self._ticks < CLAIM)

    def tick(self) -> bool:
        """Whether a beacon is due."""
        self._ticks += 1
        self.commands |= self._ticks - self._heard_at >= PATIENCE
        return self.commands and self._ticks % BEAT == 0

    def hear(self, beacon: int) -> None:
        if beacon & ~CLAIMING != self._name:
            self._heard_at = self._ticks
            self.commands &= beacon < self.beacon
