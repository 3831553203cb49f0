import dpkt
import numpy as np
import pytest

from detector.capture.frames import build_frames
from detector.capture.reader import read_batches, read_packets
from detector.capture.writer import CaptureWriter, write_packets
from detector.packets import ARP, FIRST_FRAGMENT, IPV4_PREFIX, LATER_FRAGMENT, blank


@pytest.mark.parametrize("headers_only", [False, True])
def test_written_rows_read_back_the_same(tmp_path, rows, headers_only):
    write_packets(tmp_path / "out", rows, headers_only=headers_only)
    assert (read_packets(tmp_path / "out") == rows).all()


def test_tshark_finds_every_checksum_right(tmp_path, rows, tshark):
    write_packets(tmp_path / "out", rows[:600])
    fields = [f"{name}.checksum.status" for name in ("ip", "tcp", "udp", "icmp", "icmpv6")]
    options = [f"{name}.check_checksum:true" for name in ("ip", "tcp", "udp")]
    statuses = ["".join(cells) for cells in tshark(tmp_path / "out", fields, options)]
    assert statuses == ["11", "1"] * 300


def test_fragments_and_arp_keep_their_kind(tmp_path, rows):
    arp = blank(1)
    arp["ethertype"], arp["flags"], arp["src_lo"], arp["dst_lo"] = ARP, 1, *[IPV4_PREFIX | 9] * 2
    rows["fragment"][:4] = [FIRST_FRAGMENT] * 2 + [LATER_FRAGMENT] * 2
    write_packets(tmp_path / "out", np.concatenate([arp, rows[:4]]))
    packets = read_packets(tmp_path / "out")
    assert packets[0] == arp[0]
    assert (packets["fragment"][1:] == rows["fragment"][:4]).all()


def test_a_size_too_small_for_the_headers_is_raised(rows):
    rows["size"], rows["vlan"] = 0, 0
    assert (build_frames(rows).lengths == 14 + rows["header"]).all()


def test_a_selection_is_plain_pcap_with_bytes_and_times_unchanged(tmp_path, rows):
    write_packets(tmp_path / "all", rows)
    with CaptureWriter(tmp_path / "some") as writer:
        for batch in read_batches(tmp_path / "all"):
            writer.write(batch, batch.packets["protocol"] == 17)
    with (tmp_path / "all").open("rb") as everything, (tmp_path / "some").open("rb") as some:
        expected = [
            record for at, record in enumerate(dpkt.pcap.Reader(everything)) if at % 6 in (2, 3)
        ]
        assert list(dpkt.pcap.Reader(some)) == expected


def test_no_packets_make_an_empty_capture(tmp_path):
    write_packets(tmp_path / "out", blank(0))
    assert len(read_packets(tmp_path / "out")) == 0
