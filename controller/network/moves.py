"""Hosts whose MAC has turned up on another port.

1. The host is followed at once. Its old port is asked a moment later, when a router that has
   failed over no longer answers there.
2. If the old port answers, the host is put back, and its MAC is contested.
3. A contested MAC is followed only after its port has left a probe unanswered.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from controller.rules import Ingress

PAUSE_S, ANSWER_S = 0.1, 1.0
"""Between asking and following, in either order; and how late an answer may still come."""
CONTESTED_S = 30.0
MAX_MOVES = 256


@dataclass(slots=True)
class Move:
    old: Ingress
    new: Ingress
    at: float
    asks_first: bool
    waits: bool = True  # for its second step


class Moves:
    def __init__(self) -> None:
        self.due_at = math.inf
        self._moves: dict[int, Move] = {}  # by the host's key
        self._contested: dict[int, float] = {}  # until when

    def claim(self, key: int, old: Ingress, new: Ingress, now: float) -> Move | None:
        """Begin to check a move, unless that host's last is still being checked."""
        if key in self._moves or len(self._moves) >= MAX_MOVES:
            return None
        self.due_at = min(self.due_at, now + PAUSE_S)
        return self._moves.setdefault(key, Move(old, new, now, self.is_contested(key, now)))

    def is_contested(self, key: int, now: float) -> bool:
        return self._contested.get(key, now) > now

    def answered(self, key: int, at: Ingress, now: float) -> Move | None:
        """The move that a host's answer to a probe disproves, if any."""
        if key not in self._moves or self._moves[key].old != at:
            return None
        self._contested[key] = now + CONTESTED_S
        return self._moves.pop(key)

    def take_due(self, now: float) -> Iterator[tuple[int, Move]]:
        """The moves whose second step is due."""
        for key, move in self._moves.items():
            if move.waits and now >= move.at + PAUSE_S:
                move.waits = False
                yield key, move
        waiting = (move.at + PAUSE_S for move in self._moves.values() if move.waits)
        self.due_at = min(waiting, default=math.inf)

    def expire(self, now: float) -> None:
        self._moves = {k: m for k, m in self._moves.items() if m.waits or now < m.at + ANSWER_S}
        self._contested = {key: end for key, end in self._contested.items() if end > now}
