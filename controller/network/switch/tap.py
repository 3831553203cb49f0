"""How many copies each port's tap delivered, and how many it lost."""

from dataclasses import dataclass

import numpy as np

from controller.network.learning import PORT
from detector.packets import Rows

BUSY = 50  # copies a tick; below this no meter or queue has overflowed
IN_FLIGHT = 128  # copies that a meter has counted and that may still be on their way


@dataclass(slots=True)
class _Account:
    dropped: int
    deficit: int
    share: float = 0.0


class Tap:
    def __init__(self) -> None:
        self.ports: Rows = np.zeros(0, PORT)  # sorted; the learning kernel counts in it
        self._accounts: dict[int, _Account] = {}
        self._at_tick = self._recent = np.zeros(0, np.int64)

    def set_ports(self, tapped: dict[int, bool]) -> None:
        copies = dict(self.ports[["number", "copies"]].tolist())
        rows = [(number, copies.get(number, 0), tapped[number]) for number in sorted(tapped)]
        self.ports = np.array(rows, PORT)
        self._at_tick, self._recent = self.ports["copies"].copy(), np.zeros(len(rows), np.int64)
        self._accounts = {n: account for n, account in self._accounts.items() if tapped.get(n)}

    def tick(self) -> bool:
        """Whether the meters are worth reading."""
        copies = self.ports["copies"].copy()
        self._recent, self._at_tick = copies - self._at_tick, copies
        return max(self._recent.tolist(), default=0) >= BUSY or any(
            account.share for account in self._accounts.values()
        )

    def settle(self, port: int, offered: int, dropped: int) -> tuple[int, float]:
        """From a meter's totals: the copies lost since the last call, and their share."""
        index = np.searchsorted(self.ports["number"], port)
        # The switch also drops copies that passed the meter, when its queue to us is full.
        deficit = offered - dropped - int(self.ports["copies"][index])
        account = self._accounts.setdefault(port, _Account(dropped, deficit))
        lost, account.dropped = max(dropped - account.dropped, 0), dropped
        if deficit > account.deficit + IN_FLIGHT:
            lost += deficit - account.deficit
            account.deficit = deficit
        account.share = lost / (lost + max(int(self._recent[index]), 1))
        return lost, account.share
