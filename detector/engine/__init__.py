"""The engine: packets and the time go in, flow images and window images come out. No I/O."""

import math
import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detector.engine import flows, layout, lookahead, pauses, records, standing, targets, track
from detector.engine.slots import Slots, slot_arrays, together
from detector.packets import TCP, Packets, Rows, join
from detector.timeline import Timeline
from detector.verdicts import Snapshots

OUTBOX_ROWS = 512
FIRST_FLOWS = 1 << 15
"""The flow table starts at this size, and grows to stay half empty until it is at capacity."""
RUN_PACKETS = 1 << 13  # between two looks at that
COUNTERS = 1 << 15
SIGHTINGS = TARGETS = 1 << 14
NOTHING = Snapshots(np.zeros(0, layout.SNAPSHOT), np.zeros(0, layout.FLOW))


@dataclass(frozen=True, slots=True)
class Capacity:
    """How many rows each table holds. A full table gives up its stalest rows."""

    flows: int = 532_000
    records: int = 120_000
    windows: int = 1 << 17
    facts: int = 1 << 17

    @classmethod
    def for_packets(cls, packets: int) -> "Capacity":
        """No larger than a capture of known length can use."""
        roomy, full = 8 * packets + 64, cls()
        return cls(*(min(roomy, n) for n in (full.flows, full.records, full.windows, full.facts)))


class Engine:
    def __init__(
        self, capacity: Capacity | None = None, *, secret: int = 0, keep_finished: bool = False
    ) -> None:
        capacity = capacity or Capacity()
        self._most_flows = capacity.flows
        self._flows, self._soonest = _flow_table(min(capacity.flows, FIRST_FLOWS))
        *arrays, self._sightings, self._ring = together(
            *slot_arrays(capacity.windows, layout.CHAIN),
            *slot_arrays(capacity.facts, np.dtype(np.uint64)),
            *slot_arrays(min(capacity.facts, COUNTERS), layout.COUNTER),
            *slot_arrays(min(capacity.facts, TARGETS), layout.TARGET),
            (SIGHTINGS, layout.HOP),
            (capacity.records, layout.RECORD),
        )
        tables = (Slots(*arrays[first : first + 3]) for first in range(0, len(arrays), 3))
        self._chains, self._facts, self._counters, self._loads = tables
        rows = layout.SNAPSHOT, layout.FLOW, layout.FLOW, layout.RECORD, layout.RECORD
        self._outboxes = track.Outboxes(*(np.zeros(OUTBOX_ROWS, row) for row in rows))
        self._traits = np.zeros((3, layout.WINDOW), np.uint64)
        self._notes = np.zeros((2, lookahead.DEPTH), np.uint64)
        self._counts = np.zeros(1, layout.PROGRESS)
        self._counts["secret"], self._counts["keep_finished"] = secret, keep_finished
        self._counts["pause_at"] = self._counts["storm_bursts"] = np.inf
        self._finished: list[Rows] = []
        self._storms: list[Rows] = []
        self._rises: list[Rows] = []

    def reserve(self) -> None:
        """Take all the tables' memory now. Page by page, it would stall the first flood."""
        if self._may_grow:
            self._resize(self._most_flows)
        slots = *self._flows, *self._chains, *self._facts, *self._counters, *self._loads
        for table in (*slots, self._sightings, self._ring, *self._outboxes):
            table.view(np.uint8)[:: mmap.PAGESIZE] |= 0

    @property
    def secret(self) -> int:
        """The number that keys its hashes, which senders must not be able to guess."""
        return int(self._counts["secret"][0])

    def count_storms(self, bursts: Sequence[float], rates: Sequence[float]) -> None:
        """Report the senders that overflow either of two leaky buckets."""
        self._counts["storm_bursts"], self._counts["storm_rates"] = bursts, rates

    def pause_by(self, moment: float) -> None:
        """Take no packet from this moment on, or from an earlier one if verdicts are due."""
        progress = self._counts[0]
        progress["pauses"], progress["pause_at"], progress["waiting"] = True, moment, 0

    def resume(self) -> None:
        """Take every packet again, without pauses."""
        self._counts["pauses"], self._counts["pause_at"] = False, np.inf

    @property
    def pause_at(self) -> float:
        return float(self._counts["pause_at"][0])

    def hurry(self, window: int) -> None:
        """Pause at this window's next snapshot."""
        pauses.hurry(self._chains, np.uint64(window))

    def feed(self, packets: Packets) -> Snapshots:
        """Take packets in order of time, up to any pause. Diverted ones get their `standing`."""
        packets = np.ascontiguousarray(packets)

        def run(start: int) -> int:
            reached = self._track(packets[: start + RUN_PACKETS], start)
            paused = reached < len(packets) and packets[reached]["time"] >= self.pause_at
            return len(packets) if paused else reached

        return self._drain(len(packets), run)

    def passed_on(self, packets: Packets) -> None:
        """Take note that these diverted packets went on their way after all."""
        standing.note_passed(self._sightings, packets, self._counts)

    def outcomes(self, packets: Packets) -> Rows:
        """What has come of each of these earlier packets, as rows of `standing.OUTCOME`."""
        found = np.zeros(len(packets), standing.OUTCOME)
        standing.look_up(self._flows, self._facts, packets, self._counts, found)
        return found

    def expire(self, now: float) -> Snapshots:
        """Finish the flows that have fallen silent; at infinity, all of them."""
        table, soonest = self._flows, self._soonest
        rest = float(now), self._outboxes.heads, self._outboxes.finished, self._counts
        return self._drain(len(soonest), lambda start: flows.sweep(table, soonest, start, *rest))

    def restore(self, heads: Rows, sizes: NDArray[np.int16], gaps_s: NDArray[np.floating]) -> None:
        """Take judged heads, `mutated` and `attack` filled in, with their denoised packets."""
        sent, replied = heads["sizes"] > 0, heads["sizes"] < 0  # (heads, 16)
        headers = np.where(heads["protocol"] == TCP, 52, 28)[:, None]  # typical, with timestamps
        payloads = np.maximum(np.abs(sizes) - headers, 0)
        totals = [gaps_s * (sent | replied), payloads * sent, payloads * replied]
        counts = np.maximum([sent.sum(1), sent.sum(1), replied.sum(1)], 1)
        denoised = np.ascontiguousarray((np.sum(totals, axis=2) / counts).T, np.float32)
        records.restore(self._flows, self._ring, heads, denoised)

    def records(self, serials: NDArray[np.int64]) -> tuple[Rows, NDArray[np.bool_]]:
        """The records as they are now, and which of them still exist."""
        found = self._ring.take(serials % len(self._ring))
        return found, (serials >= 0) & (found["serial"] == serials) & (found["sent"] > 0)

    def recent_records(self) -> Rows:
        """A view of every record still held, in no order."""
        return self._ring[: self.count("records")]

    def exchanges_at(self, dpid: int, port: int) -> Rows:
        """The records of answered or lasting flows, of which either direction entered at a port."""
        held = self.recent_records()
        return held.take(records.exchanges_at(held, np.uint64(dpid), port))

    def count(self, name: str) -> int:
        """`packets`, `flows` or `records` so far, `live_flows`, or `evicted_flows`."""
        return int(self._counts[name][0])

    def take_finished(self) -> Rows:
        """The flows that finished since the last call, if the engine was asked to keep them."""
        finished, self._finished = self._finished, []
        return join([self._outboxes.finished[:0], *finished])

    def take_storms(self) -> list[Rows]:
        """Packets of storms since the last call, as records whose `flow` names their counter."""
        storms, self._storms = self._storms, []
        return storms

    def take_rises(self) -> list[Rows]:
        """A record for each target whose load has risen since the last call."""
        rises, self._rises = self._rises, []
        return rises

    def records_to(self, hi: int, lo: int, since: float, most: int) -> Rows:
        """The newest records of what was forwarded to an address, oldest first."""
        wanted = np.uint64(hi), np.uint64(lo), float(since), most
        return self._ring.take(targets.records_to(self._ring, self.count("records"), *wanted))

    @property
    def _may_grow(self) -> bool:
        return len(self._flows.keys) + layout.WAYS <= self._most_flows

    def _track(self, packets: Packets, start: int) -> int:
        size, most = len(self._flows.keys), self._most_flows
        if self._may_grow and size < 2 * (self.count("live_flows") + RUN_PACKETS):
            self._resize(4 * size if 8 * size < most else most)
        tables = self._flows, self._soonest, self._ring, self._chains, self._facts
        context = self._counters, self._loads, self._sightings, self._outboxes
        scratch = self._traits, self._notes
        return track.track(packets, start, *tables, *context, *scratch, self._counts)

    def _resize(self, size: int) -> None:
        old, (self._flows, self._soonest) = self._flows, _flow_table(size)
        flows.move(old, self._flows, self._soonest)

    def _drain(self, end: int, run: Callable[[int], int]) -> Snapshots:
        windows: list[Rows] = []
        heads: list[Rows] = []
        progress, position = self._counts[0], -1
        while position < end:
            position = run(max(0, position))
            if progress["snapshots"]:
                windows.append(join([self._outboxes.snapshots[: progress["snapshots"]]]))
            if progress["heads"]:
                heads.append(join([self._outboxes.heads[: progress["heads"]]]))
            if progress["finished"]:
                self._finished.append(join([self._outboxes.finished[: progress["finished"]]]))
            if progress["storms"]:
                self._storms.append(join([self._outboxes.storms[: progress["storms"]]]))
            if progress["rises"]:
                self._rises.append(join([self._outboxes.rises[: progress["rises"]]]))
            progress["snapshots"] = progress["heads"] = progress["rises"] = 0
            progress["finished"] = progress["storms"] = 0
        return Snapshots(_joined(windows, NOTHING.windows), _joined(heads, NOTHING.heads))


def _joined(parts: list[Rows], empty: Rows) -> Rows:
    return join(parts) if parts[1:] else parts[0] if parts else empty


def _flow_table(size: int) -> tuple[Slots, NDArray[np.float64]]:
    """With it, for each block of its slots, when the first of their flows is due."""
    table = Slots(*together(*slot_arrays(size, layout.FLOW)))
    return table, np.full(math.ceil(len(table.keys) / layout.BLOCK), np.inf)


def read_flows(packets: Packets) -> Rows:
    """Every flow among a capture's packets, as rows of `layout.FLOW` in order of their start."""
    packets = packets.copy()
    packets["time"], packets["weight"] = Timeline().steady(packets["time"]), 0
    engine = Engine(Capacity(8 * len(packets) + 64, 1, 1, 1), keep_finished=True)
    engine.feed(packets)
    engine.expire(np.inf)
    found = engine.take_finished()
    return found[np.argsort(found["started"], kind="stable")]
