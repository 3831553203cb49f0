"""Frames as they were captured, beside their packet rows."""

from collections.abc import Iterator
from dataclasses import dataclass

from detector.capture.decode import Bytes, Integers
from detector.packets import Packets


@dataclass(frozen=True, slots=True)
class Batch:
    """Frame `i` is `buffer[starts[i] : starts[i] + lengths[i]]`, and `packets[i]` is its row."""

    packets: Packets
    buffer: Bytes
    starts: Integers
    lengths: Integers
    wire_lengths: Integers
    link_types: Integers
    times_ns: Integers  # exact, as the float in `packets` cannot be
    nanoseconds: bool = False  # whether the capture's clock is finer than microseconds

    def __len__(self) -> int:
        return len(self.packets)

    def __iter__(self) -> Iterator[bytes]:
        data = self.buffer.data
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield bytes(data[start : start + length])
