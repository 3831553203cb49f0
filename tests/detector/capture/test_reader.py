import contextlib
import gzip
import io
import struct
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from detector.capture import reader
from detector.capture.frames import build_frames
from detector.capture.reader import read_batches, read_packets
from detector.capture.writer import CaptureWriter, write_packets
from detector.errors import InputError
from detector.packets import is_ip, to_address


def block(order, kind, body):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def section(order, frame):
    """Ethernet in nanoseconds, raw IP in 1/1024 s with an offset, and a block to pass over."""
    clock = struct.pack(f"{order}HHB3xHHq", 9, 1, 0x80 | 10, 14, 8, 100)
    return b"".join(
        block(order, kind, struct.pack(order + layout, *fields) + rest)
        for kind, layout, fields, rest in [
            (0x0A0D0D0A, "IHHq", (0x1A2B3C4D, 1, 0, -1), b""),
            (1, "HHIHHB", (1, 0, 0, 9, 1, 9), b""),
            (6, "5I", (0, 1, 5, len(frame), 999), frame),
            (4, "I", (0,), b""),
            (1, "HHI", (101, 0, 0), clock),
            (6, "5I", (1, 0, 1536, 20, 20), frame[14:34]),
            (3, "I", (len(frame),), frame),
        ]
    )


@pytest.fixture
def pcapng(rows):
    untagged = rows[:1].copy()
    untagged["vlan"] = 0
    (frame,) = build_frames(untagged)
    return section("<", frame) + section(">", frame)


@pytest.fixture
def capture(tmp_path, rows):
    write_packets(tmp_path / "rows.pcap", rows)
    return tmp_path / "rows.pcap"


def saved(folder, content):
    (folder / "capture").write_bytes(content)
    return folder / "capture"


def contents(path):
    return [
        record
        for batch in read_batches(path)
        for record in zip(batch, batch.times_ns, batch.wire_lengths, batch.link_types, strict=True)
    ]


def test_every_sample_format_agrees_with_tshark(data, tshark, tmp_path):
    fields = ["frame.time_epoch", "ip.src", "ipv6.src", "ip.dst", "ipv6.dst"]
    fields += ["tcp.srcport", "udp.srcport", "tcp.dstport", "udp.dstport", "frame.protocols"]
    paths = [path for path in (data / "formats").iterdir() if "microsecs_big" not in path.name]
    assert len(paths) > 20
    for path in paths:
        expected = tshark(path, fields, ["ip.defragment:false", "ipv6.defragment:false"])
        times = [time for _, time, *_ in contents(path)]
        packets = read_packets(path)
        assert len(packets) == len(expected), path.name
        for row, ip, time, (epoch, *cells, layers) in zip(
            packets, is_ip(packets), times, expected, strict=True
        ):
            # tshark reads a time just before 1970 as unsigned, half a million years ahead.
            assert not epoch or (int(Decimal(epoch) * 10**9) - int(time)) % 2**64 == 0, path.name
            src, dst, sport, dport = (cells[at] or cells[at + 1] for at in (0, 2, 4, 6))
            assert ip == bool(src), path.name
            if ip:
                assert str(to_address(row["src_hi"], row["src_lo"])) == src, path.name
                assert str(to_address(row["dst_hi"], row["dst_lo"])) == dst, path.name
            if ":icmp" not in layers:  # tshark reports the ports of the packet that an error quotes
                assert (row["sport"], row["dport"]) == (int(sport or 0), int(dport or 0)), path.name
        with CaptureWriter(tmp_path / "copy") as writer:
            for batch in read_batches(path):
                writer.write(batch)
        assert contents(tmp_path / "copy") == contents(path), path.name


def test_each_pcapng_interface_has_its_own_link_type_and_clock(tmp_path, pcapng, rows):
    path = saved(tmp_path, pcapng)
    assert [record[1] for record in contents(path)] == [2**32 + 5, 101.5e9, 101.5e9] * 2
    assert (read_packets(path)["src_lo"] == rows["src_lo"][0]).all()


def test_mixed_link_types_are_written_back_unchanged(tmp_path, pcapng, tshark):
    with CaptureWriter(tmp_path / "copy") as writer:
        for batch in read_batches(saved(tmp_path, pcapng)):
            writer.write(batch)
    assert contents(tmp_path / "copy") == contents(tmp_path / "capture")
    assert len(tshark(tmp_path / "copy", ["ip.src"])) == 6


def test_big_endian_nanosecond_pcap(tmp_path, rows):
    frame = next(iter(build_frames(rows)))
    header = struct.pack(">IHH8xII", 0xA1B23C4D, 2, 4, 9999, 1)
    path = saved(tmp_path, header + struct.pack(">4I", 7, 999_999_999, len(frame), 900) + frame)
    assert contents(path) == [(frame, 7_999_999_999, 900, 1)]


def test_records_that_straddle_chunks_and_batches(monkeypatch, capture, rows, pcapng, tmp_path):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 1001)
    monkeypatch.setattr(reader, "BATCH_PACKETS", 3)
    assert (read_packets(capture) == rows).all()
    monkeypatch.setattr(reader, "CHUNK_BYTES", 7)
    assert len(read_packets(saved(tmp_path, pcapng))) == 6


def test_gzip_on_standard_input(monkeypatch, capture, rows):
    piped = io.BufferedReader(io.BytesIO(gzip.compress(capture.read_bytes(), 1)))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
    assert (read_packets("-") == rows).all()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_off_capture_gives_what_it_holds_and_a_warning(pack, capture, rows, tmp_path, caplog):
    packets = read_packets(saved(tmp_path, pack(capture.read_bytes())[:-30]))
    assert len(packets) >= len(rows) - 2
    assert (packets == rows[: len(packets)]).all()
    assert f"is cut off; read the {len(packets)} packets" in caplog.text


def test_a_damaged_record_ends_the_capture_with_a_warning(capture, tmp_path, caplog):
    assert len(read_packets(saved(tmp_path, capture.read_bytes() + b"\xff" * 99))) == 6000
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"\x1f\x8b\x08" + b"\xff" * 40, "gzip file"),
        (b"time,src,dst\n" * 9, "is not a capture"),
        (b"\xd4\xc3\xb2\xa1\2\0", "cut off inside its file header"),
        (struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 9, 127), r"127 \(802.11 radiotap\) is not"),
    ],
)
def test_unreadable_files_are_refused_with_their_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_packets(saved(tmp_path, content))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.dictionaries(st.integers(0, 600), st.integers(0, 255), max_size=6), st.integers(0, 900))
def test_any_damage_leaves_frames_inside_their_buffer(tmp_path, pcapng, damage, length):
    content = bytes(damage.get(at, byte) for at, byte in enumerate(pcapng[: 900 - length]))
    with contextlib.suppress(InputError):
        for batch in read_batches(saved(tmp_path, content)):
            assert np.all(
                (batch.lengths >= 0) & (batch.starts + batch.lengths <= len(batch.buffer))
            )
