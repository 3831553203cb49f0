"""Read pcap and pcapng, plain or gzipped, from a file or standard input, in bounded memory."""

import gzip
import logging
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from io import BufferedIOBase, BufferedReader
from os import PathLike
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from detector.capture import records
from detector.capture.batch import Batch
from detector.capture.decode import LINK_TYPES, Bytes, Integers, decode
from detector.capture.records import LENGTH, LINK_TYPE, SECOND, START, TIME, WIRE_LENGTH
from detector.capture.unread import Unread
from detector.errors import InputError
from detector.packets import Packets, blank

CHUNK_BYTES = 1 << 22
BATCH_PACKETS = 1 << 15
MAX_INTERFACES = 4096
PCAP_MAGIC, PCAP_NANOSECOND_MAGIC, BYTE_ORDER_MAGIC = 0xA1B2C3D4, 0xA1B23C4D, 0x1A2B3C4D
PCAP_FORMATS = {
    struct.pack(f"{order}I", magic): (order, tick_ns)
    for order in "<>"
    for magic, tick_ns in ((PCAP_MAGIC, 1000), (PCAP_NANOSECOND_MAGIC, 1))
}
BYTE_ORDERS = {struct.pack(f"{order}I", BYTE_ORDER_MAGIC): order for order in "<>"}
RESOLUTION_OPTION, OFFSET_OPTION = 9, 14
LINK_NAMES = {9: "PPP", 105: "802.11", 127: "802.11 radiotap", 195: "802.15.4", 253: "netlink"}

Location: TypeAlias = str | PathLike[str]

log = logging.getLogger(__name__)


def read_batches(
    path: Location,
    on_progress: Callable[[int], object] | None = None,
    on_warning: Callable[[str], object] = log.warning,
) -> Iterator[Batch]:
    """The capture's packets in file order, in batches that are never empty; "-" is standard input.

    `on_progress` is told how many bytes of the file have been read. A cut-off or damaged capture
    gives the packets before the fault. At the end, `on_warning` is told of all that was not read.
    """
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    with (
        nullcontext(cast(BufferedReader, sys.stdin.buffer))
        if piped
        else Path(path).open("rb") as file
    ):
        source = _Source(gzip.GzipFile(fileobj=file) if file.peek(1)[:1] == b"\x1f" else file)
        container = _open_container(source, name)
        count, unread = 0, Unread()
        for found in container.walk():
            count += found.shape[1]
            batch = _batch(source.data, found, container.nanoseconds)
            unread.add(batch)
            yield batch
            if on_progress and file.seekable():
                on_progress(file.tell())

    if unknown := container.link_types - LINK_TYPES:
        if unknown == container.link_types:
            raise _unsupported(name, min(unknown))
        links = " and ".join(map(_link_name, sorted(unknown)))
        on_warning(f"{name}: packets of {links} are counted, but not read")
    for cause in unread.causes():
        on_warning(f"{name}: {cause}")
    if fault := source.fault or ("cut off" if source.at < len(source.data) else None):
        on_warning(f"{name} is {fault}; read the {count} packets before that")


def read_packets(path: Location) -> Packets:
    return np.concatenate([blank(0), *(batch.packets for batch in read_batches(path))])


class _Source:
    """A window on the stream: `data[at:]` has been read and not yet used."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self.data: Bytes = np.empty(0, np.uint8)
        self.at = 0
        self.fault: str | None = None

    def refill(self) -> bool:
        kept = filled = len(self.data) - self.at
        data = np.empty(kept + CHUNK_BYTES, np.uint8)
        data[:kept] = self.data[self.at :]
        try:
            # Piece by piece, because one large read of a cut-off gzip file loses what it held.
            while not self.fault and (size := self._stream.readinto1(data[filled:].data)):
                filled += size
        except EOFError:
            self.fault = "cut off"
        except (gzip.BadGzipFile, zlib.error):
            self.fault = "damaged"
        data.flags.writeable = False
        self.data, self.at = data[:filled], 0
        return filled > kept

    def peek(self, size: int) -> bytes:
        while len(self.data) - self.at < size and self.refill():
            pass
        return self.data[self.at : self.at + size].tobytes()


class _Container:
    def __init__(self, source: _Source) -> None:
        self.source = source
        self.link_types: set[int] = set()
        self.nanoseconds = False

    def walk(self) -> Iterator[Integers]:
        while True:
            found = np.empty((5, BATCH_PACKETS), np.int64)
            count, self.source.at, stop = self._find(found)
            if count:
                yield found[:, :count]
            if stop == records.DESCRIPTION:
                stop = self._describe()
            if stop == records.DAMAGED:
                self.source.fault = "damaged"
                return
            if stop == records.HUNGRY and not self.source.refill():
                return

    def _find(self, found: Integers) -> tuple[int, int, int]:
        raise NotImplementedError

    def _describe(self) -> int:
        raise NotImplementedError


class _Pcap(_Container):
    def __init__(self, source: _Source, header: bytes) -> None:
        super().__init__(source)
        self._order, self._tick_ns = PCAP_FORMATS[header[:4]]
        # The upper half of the field describes the frame check sequence.
        self.link_type: int = struct.unpack_from(f"{self._order}I", header, 20)[0] & 0xFFFF
        self.nanoseconds = self._tick_ns == 1
        source.at += len(header)

    def _find(self, found: Integers) -> tuple[int, int, int]:
        count, at, stop = records.walk_pcap(
            self.source.data, self.source.at, self._order == ">", self._tick_ns, found
        )
        found[LINK_TYPE, :count] = self.link_type
        return count, at, stop


class _Pcapng(_Container):
    def __init__(self, source: _Source) -> None:
        super().__init__(source)
        self._order = "<"
        self._interfaces = np.empty((0, 4), np.int64)
        self._last_ns = 0

    def _find(self, found: Integers) -> tuple[int, int, int]:
        source, big_endian = self.source, self._order == ">"
        count, at, stop = records.walk_pcapng(
            source.data, source.at, big_endian, self._interfaces, self._last_ns, found
        )
        if count:
            self._last_ns = int(found[TIME, count - 1])
        return count, at, stop

    def _describe(self) -> int:
        """Take in a section's or an interface's header block."""
        head = self.source.peek(12)
        if int.from_bytes(head[:4]) == records.SECTION:
            if head[8:] not in BYTE_ORDERS:
                return records.DAMAGED
            self._order, self._interfaces = BYTE_ORDERS[head[8:]], self._interfaces[:0]
        kind, size = struct.unpack_from(f"{self._order}II", head)
        if not 20 <= size <= records.MAX_RECORD or len(self._interfaces) >= MAX_INTERFACES:
            return records.DAMAGED
        if len(block := self.source.peek(size)) < size:
            return records.HUNGRY
        if kind == records.INTERFACE:
            link_type, _, snap_length = struct.unpack_from(f"{self._order}HHI", block, 8)
            rate, offset_s = self._clock(block[16:-4])
            if rate >= 1 << 63:
                return records.DAMAGED
            interface = (link_type, snap_length, rate, offset_s)
            self._interfaces = np.vstack([self._interfaces, interface])
            self.link_types.add(link_type)
            self.nanoseconds |= 1_000_000 % rate != 0
        self.source.at += size
        return records.FULL

    def _clock(self, options: bytes) -> tuple[int, int]:
        """An interface's ticks a second, and the seconds to add to its times."""
        rate, offset_s, at = 1_000_000, 0, 0
        while at + 4 <= len(options):
            code, length = struct.unpack_from(f"{self._order}HH", options, at)
            value = options[at + 4 : at + 4 + length]
            if code == RESOLUTION_OPTION and len(value) == 1:
                rate = (2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F)
            elif code == OFFSET_OPTION and len(value) == 8:
                (offset_s,) = struct.unpack(f"{self._order}q", value)
            at += 4 + length + -length % 4
        return rate, offset_s


def _open_container(source: _Source, name: str) -> _Container:
    header = source.peek(24)
    if int.from_bytes(header[:4]) == records.SECTION and header[8:12] in BYTE_ORDERS:
        return _Pcapng(source)
    if header[:4] in PCAP_FORMATS:
        if len(header) < 24:
            raise InputError(f"{name} is cut off inside its file header, so it holds no packets")
        pcap = _Pcap(source, header)
        if pcap.link_type not in LINK_TYPES:
            raise _unsupported(name, pcap.link_type)
        return pcap
    if not header:
        raise InputError(f"{name} is {f'a {source.fault} gzip file' if source.fault else 'empty'}")
    raise InputError(f"{name} is not a capture: expected pcap or pcapng, plain or gzipped")


def _batch(data: Bytes, found: Integers, nanoseconds: bool) -> Batch:
    frames = found[START], found[LENGTH], found[WIRE_LENGTH], found[LINK_TYPE]
    packets = decode(data, *frames)
    seconds = found[TIME] // SECOND
    packets["time"] = seconds + (found[TIME] - seconds * SECOND) / SECOND
    return Batch(packets, data, *frames, found[TIME], nanoseconds)


def _link_name(link_type: int) -> str:
    known = f" ({LINK_NAMES[link_type]})" if link_type in LINK_NAMES else ""
    return f"link type {link_type}{known}"


def _unsupported(name: str, link_type: int) -> InputError:
    return InputError(
        f"{name}: {_link_name(link_type)} is not supported; "
        "capture on an Ethernet, Linux cooked, raw IP or loopback interface"
    )
