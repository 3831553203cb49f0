"""Whether a target's link is full, by how it answers the controller's own ARP or ND probes."""

from collections import deque

KEPT, BAD = 5, 4
TIMEOUT_S = 0.45


class Probes:
    def __init__(self, slow_s: float) -> None:
        self._slow_s = slow_s
        self._sent_at: float | None = None
        self._delays_s: deque[float | None] = deque(maxlen=KEPT)  # None for one that was lost
        self._heard = False

    def send(self, now: float) -> bool:
        """Whether to send a probe now. One is on its way at a time, since none has a number."""
        if self._sent_at is not None:
            if now - self._sent_at < TIMEOUT_S:
                return False
            self._delays_s.append(None)
        self._sent_at = now
        return True

    def answered(self, now: float) -> None:
        self._heard = True
        if self._sent_at is not None:
            self._delays_s.append(now - self._sent_at)
            self._sent_at = None

    def forget(self) -> None:
        self._delays_s.clear()

    @property
    def lost(self) -> int:
        return self._delays_s.count(None)

    @property
    def verdict(self) -> bool | None:
        """Whether the link is full. None if it is too early to say, or the target is away."""
        bad = sum(delay_s is None or delay_s > self._slow_s for delay_s in self._delays_s)
        if not self._heard or len(self._delays_s) < BAD:
            return None
        return bad >= BAD

    def __str__(self) -> str:
        delays_s = [delay_s for delay_s in self._delays_s if delay_s is not None]
        words = f"{self.lost} of {len(self._delays_s)} probes were lost"
        if not delays_s:
            return words
        return f"{words}, and the others took {1000 * sum(delays_s) / len(delays_s):,.0f} ms"
