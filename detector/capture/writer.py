"""Write frames to a capture, with their bytes and times unchanged."""

import struct
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detector.capture import records
from detector.capture.batch import Batch
from detector.capture.decode import ETHERNET, Bytes, Integers
from detector.capture.frames import build_frames
from detector.capture.reader import (
    BATCH_PACKETS,
    BYTE_ORDER_MAGIC,
    PCAP_MAGIC,
    PCAP_NANOSECOND_MAGIC,
    RESOLUTION_OPTION,
    Location,
    read_batches,
)
from detector.errors import InputError
from detector.files import create
from detector.packets import Packets

SNAP_LENGTH = 262_144


class CaptureWriter:
    """Writes pcap. That has one link type and one clock, so a mixture turns the file to pcapng."""

    def __init__(self, path: Location) -> None:
        self._path = Path(path)
        self._file = create(self._path)
        self._pcap_format: tuple[int, bool] | None = None
        self._interfaces: list[int] | None = None  # the link types of a pcapng

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pcap_format is None:
            self._start_pcap(ETHERNET, nanoseconds=False)
        self._file.close()

    def write(self, batch: Batch, mask: NDArray[np.bool_] | None = None) -> None:
        """Append the batch's frames, or those that `mask` selects."""
        if not len(batch):
            return
        chosen = slice(None) if mask is None else mask
        link_type = int(batch.link_types[0])
        if self._pcap_format is None:
            self._start_pcap(link_type, batch.nanoseconds)
        if self._interfaces is None:
            alike = (batch.link_types == link_type).all()
            if alike and self._pcap_format == (link_type, batch.nanoseconds):
                self._write_pcap(batch, chosen)
                return
            self._turn_to_pcapng()
        self._write_pcapng(batch, chosen)

    def _start_pcap(self, link_type: int, nanoseconds: bool) -> None:
        self._pcap_format = link_type, nanoseconds
        magic = PCAP_NANOSECOND_MAGIC if nanoseconds else PCAP_MAGIC
        self._file.write(struct.pack("<IHH8xII", magic, 2, 4, SNAP_LENGTH, link_type))

    def _write_pcap(self, batch: Batch, chosen: Any) -> None:
        seconds, rest_ns = np.divmod(batch.times_ns[chosen], records.SECOND)
        ticks = rest_ns if batch.nanoseconds else rest_ns // 1000
        lengths = batch.lengths[chosen]
        header = [seconds, ticks, lengths, batch.wire_lengths[chosen]]
        self._file.write(_lay_out(batch, chosen, header, 16 + lengths).data)

    def _turn_to_pcapng(self) -> None:
        if not self._path.is_file():
            raise InputError(f"{self._path}: mixed link types or clocks need a regular file")
        self._file.close()
        self._interfaces = []
        with TemporaryDirectory(dir=self._path.parent) as folder:
            so_far = self._path.rename(Path(folder, "so-far.pcap"))
            self._file = create(self._path)
            section = records.SECTION, 28, BYTE_ORDER_MAGIC, 1, 0, -1, 28
            self._file.write(struct.pack("<IIIHHqI", *section))
            for batch in read_batches(so_far, on_warning=lambda _: None):
                self._write_pcapng(batch, slice(None))

    def _write_pcapng(self, batch: Batch, chosen: Any) -> None:
        assert self._interfaces is not None
        link_types, which = np.unique(batch.link_types[chosen], return_inverse=True)
        for link_type in link_types.tolist():
            if link_type not in self._interfaces:
                self._interfaces.append(link_type)
                interface = records.INTERFACE, 32, link_type, 0, RESOLUTION_OPTION, 1, 9, 32
                self._file.write(struct.pack("<IIH2xIHHB7xI", *interface))
        interfaces = np.array([self._interfaces.index(each) for each in link_types], int)[which]
        lengths, times = batch.lengths[chosen], batch.times_ns[chosen]
        sizes = 32 + lengths + -lengths % 4
        kinds, wire_lengths = np.full_like(sizes, records.PACKET_BLOCK), batch.wire_lengths[chosen]
        header = [kinds, sizes, interfaces, times >> 32, times, lengths, wire_lengths]
        blocks = _lay_out(batch, chosen, header, sizes).view("<u4")
        blocks[np.cumsum(sizes) // 4 - 1] = sizes
        self._file.write(blocks.data)


def write_packets(path: Location, packets: Packets, *, headers_only: bool = False) -> None:
    """Write rows as a pcap of Ethernet frames; see `build_frames`."""
    with CaptureWriter(path) as writer:
        for start in range(0, len(packets), BATCH_PACKETS):
            rows = packets[start : start + BATCH_PACKETS]
            writer.write(build_frames(rows, headers_only=headers_only))


def _lay_out(batch: Batch, chosen: Any, header: list[Integers], sizes: Integers) -> Bytes:
    """Records of the given sizes, each the 32-bit words of `header` and then a frame."""
    out = np.zeros(sizes.sum(), np.uint8)
    places, width = np.cumsum(sizes) - sizes, 4 * len(header)
    words = np.frombuffer(np.column_stack(header).astype("<u4").tobytes(), np.uint8)
    records.scatter(words, np.arange(len(sizes)) * width, np.full_like(sizes, width), out, places)
    records.scatter(batch.buffer, batch.starts[chosen], batch.lengths[chosen], out, places + width)
    return out
