import dpkt
import numpy as np
import pytest
from click.testing import CliRunner

from detector.capture.reader import read_packets
from detector.capture.writer import write_packets
from detector.mutations import MUTATIONS
from detector.packets import is_ip
from floodwall.main import main
from scenarios.traffic.floods import Flood
from scenarios.traffic.recipe import local

A, B = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2])
PAYLOADS = [b"", b"odd", b"hello, sensor " * 20, bytes(range(256)) * 5]


def frame(version, protocol, payload, reply=False):
    ports = {"sport": 80, "dport": 4000} if reply else {"sport": 4000, "dport": 80}
    segment = {
        6: dpkt.tcp.TCP(**ports, data=payload),
        17: dpkt.udp.UDP(**ports, ulen=8 + len(payload), data=payload),
        1: dpkt.icmp.ICMP(type=8, data=dpkt.icmp.ICMP.Echo(id=1, data=payload)),
    }[protocol]
    src, dst = (B, A) if reply else (A, B)
    if version == 4:
        ip = dpkt.ip.IP(src=src, dst=dst, p=protocol, data=segment)
    else:
        ip = dpkt.ip6.IP6(src=src * 4, dst=dst * 4, nxt=protocol, plen=len(segment), data=segment)
    return bytes(dpkt.ethernet.Ethernet(type=0x0800 if version == 4 else 0x86DD, data=ip))


@pytest.fixture
def capture(tmp_path):
    frames = [
        frame(version, protocol, payload, reply=index % 2)
        for version, protocol in [(4, 6), (4, 17), (4, 1), (6, 6), (6, 17)]
        for index, payload in enumerate(PAYLOADS)
    ]
    with (tmp_path / "in.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for index, content in enumerate(frames):
            writer.writepkt(content, 1_700_000_000 + index**2 / 100)
    return tmp_path / "in.pcap"


def mutate(source, folder, *options):
    result = CliRunner().invoke(main, ["mutate", str(source), str(folder / "out"), *options])
    assert result.exit_code == 0, result.output
    return folder / "out"


def frames_of(path):
    with path.open("rb") as file:
        return [content for _, content in dpkt.pcap.Reader(file)]


@pytest.mark.parametrize("number", MUTATIONS)
def test_lengths_and_checksums_are_what_dpkt_computes(capture, tmp_path, number):
    frames = frames_of(mutate(capture, tmp_path, "-m", str(number)))
    assert len(frames) == 20
    for content in frames:
        ethernet = dpkt.ethernet.Ethernet(content)
        ip = ethernet.data
        assert (ip.len if ip.v == 4 else ip.plen + 40) == len(content) - 14
        if ip.p == 17:
            assert ip.data.ulen == len(ip.data)
        ip.sum = ip.data.sum = 0
        assert bytes(ethernet) == content


def test_padding_follows_the_real_payload(capture, tmp_path):
    padded = frames_of(mutate(capture, tmp_path, "-m", "1", "--mtu", "1400"))
    for content, payload in zip(padded[:4], PAYLOADS, strict=True):
        assert content[54:] == payload.ljust(1360, b"\0")


def test_only_the_named_sender_is_mutated(capture, tmp_path):
    padded = frames_of(mutate(capture, tmp_path, "-m", "1", "--from", "10.0.0.1"))
    changed = [old != new for old, new in zip(frames_of(capture), padded, strict=True)]
    assert changed == [True, False] * 6 + [False] * 8


def test_a_constant_gap_is_exact_to_the_microsecond(capture, tmp_path):
    packets = read_packets(mutate(capture, tmp_path, "-m", "7", "--gap", "3"))
    assert np.diff(packets["time"][:4]) == pytest.approx([0.003] * 3, abs=5e-7)


def test_the_input_is_never_overwritten(capture):
    before = capture.read_bytes()
    result = CliRunner().invoke(main, ["mutate", str(capture), str(capture)])
    assert result.exit_code == 2
    assert capture.read_bytes() == before


def test_every_container_and_link_type_keeps_its_packets(data, tmp_path):
    netlink = data / "formats" / "microsecs_big_endian.pcap"
    for path in sorted(set((data / "formats").iterdir()) - {netlink}):
        before, after = read_packets(path), read_packets(mutate(path, tmp_path, "-m", "1"))
        for field in ("src_lo", "sport", "ethertype", "fragment"):
            assert sorted(before[field]) == sorted(after[field]), path
        assert (after["size"][is_ip(after) & (after["fragment"] == 0)] >= 1500).all(), path


def test_the_two_sides_of_a_clock_step_are_not_mixed(tmp_path):
    packets = Flood("udp", 100, 400, flows=1).packets(local(1), local(2))
    packets["time"] += 1e9 - 2 * (np.arange(400) >= 200)
    packets["sport"][200:] += 1
    write_packets(tmp_path / "in.pcap", packets)
    arguments = ["mutate", str(tmp_path / "in.pcap"), str(tmp_path / "out.pcap"), "--mutation", "1"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert (read_packets(tmp_path / "out.pcap")["sport"] == packets["sport"]).all()
