"""What the tap sees, held until `floodwall record` next comes for it."""

import io

import numpy as np

from controller import clock
from controller.defence import Defence
from detector.errors import InputError
from detector.packets import Packets, blank, join

MAX_HELD = 250_000
ABANDONED_S = 10.0


class TapRecording:
    def __init__(self, defence: Defence) -> None:
        self._recorders = defence.recorders
        self._held: list[Packets] = []
        self._count = self._shed = 0
        self._taken_at = self._wall_lead_s = 0.0

    @property
    def running(self) -> bool:
        return self._hold in self._recorders

    def start(self, now: float) -> None:
        if self.running:
            raise InputError("another recording is running: stop it first")
        self._held, self._count, self._shed, self._taken_at = [], 0, 0, now
        self._wall_lead_s = clock.wall_lead_s()  # as at the start, so that a capture has no step
        self._recorders.append(self._hold)

    def take(self, now: float) -> tuple[bytes, int]:
        """The rows since the last call in NumPy's file format, and how many were shed so far."""
        if not self.running:
            raise InputError("no recording is running")
        file, packets = io.BytesIO(), join([blank(0), *self._held])
        packets["time"] += self._wall_lead_s
        np.save(file, packets)
        self._held, self._count, self._taken_at = [], 0, now
        return file.getvalue(), self._shed

    def stop(self) -> None:
        if self.running:
            self._recorders.remove(self._hold)
        self._held = []

    def tick(self, now: float) -> None:
        if now - self._taken_at > ABANDONED_S:
            self.stop()

    def _hold(self, packets: Packets) -> None:
        if self._count + len(packets) > MAX_HELD:
            self._shed += len(packets)
        elif len(packets):
            self._held.append(join([packets]))
            self._count += len(packets)
