"""A capture with one mutation applied to its real frames."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detector.capture.batch import Batch
from detector.capture.reader import BATCH_PACKETS, read_batches
from detector.capture.resize import resized
from detector.capture.writer import CaptureWriter
from detector.mutations import Parameters, new_sizes_and_times
from detector.packets import Packets, join
from detector.timeline import Timeline


def mutate_capture(
    source: Path,
    target: Path,
    number: int,
    parameters: Parameters,
    rng: np.random.Generator,
    pick: Callable[[Packets], NDArray[np.bool_]] | None = None,
) -> tuple[int, int]:
    """Write `target` in order of steady time, which keeps the two sides of a clock step apart.

    Returns how many packets changed, and how many there are.
    """
    whole = _read_whole(source)
    with CaptureWriter(target) as writer:
        if whole is None:
            return 0, 0
        packets = whole.packets
        # Seconds since the epoch would leave a float too few digits for a constant gap.
        packets["time"] = Timeline().steady(1 + (whole.times_ns - whole.times_ns.min()) / 1e9)
        where = pick(packets) if pick else None
        sizes, times = new_sizes_and_times(packets, number, rng, where, parameters)
        shifts_ns = np.round((times - packets["time"]) * 1e9, 0 if whole.nanoseconds else -3)
        times_ns = whole.times_ns + shifts_ns.astype(np.int64)
        order = np.argsort(times, kind="stable")
        columns = whole.starts, whole.lengths, whole.wire_lengths, whole.link_types, times_ns
        for start in range(0, len(order), BATCH_PACKETS):
            rows = order[start : start + BATCH_PACKETS]
            starts, lengths, wires, links, stamps = (column[rows] for column in columns)
            batch = Batch(
                packets[rows],
                whole.buffer,
                starts,
                lengths,
                wires,
                links,
                stamps,
                whole.nanoseconds,
            )
            writer.write(resized(batch, sizes[rows].astype(np.int64)))
    return int(np.count_nonzero((sizes != packets["size"]) | (shifts_ns != 0))), len(packets)


def _read_whole(path: Path) -> Batch | None:
    """Shaping can move a packet past any other, so the capture is held in memory."""
    data, packets, columns, nanoseconds = bytearray(), [], [], False
    for batch in read_batches(path):
        first, last = batch.starts[0], batch.starts[-1] + batch.lengths[-1]
        starts = batch.starts - first + len(data)
        columns.append(
            [starts, batch.lengths, batch.wire_lengths, batch.link_types, batch.times_ns]
        )
        packets.append(batch.packets)
        data += batch.buffer[first:last].data
        nanoseconds |= batch.nanoseconds
    if not packets:
        return None
    starts, lengths, wires, links, stamps = np.concatenate(columns, axis=1)
    buffer = np.frombuffer(data, np.uint8)
    return Batch(join(packets), buffer, starts, lengths, wires, links, stamps, nanoseconds)
