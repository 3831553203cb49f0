from ipaddress import ip_address

import numpy as np
import pytest

from detector import packets as p
from detector.capture.writer import write_packets
from detector.errors import InputError
from scenarios.replay import player, samples
from scenarios.replay.casting import EVERYONE, cast
from scenarios.replay.timing import Timing
from scenarios.replay.traces import read_trace
from scenarios.traffic.frames import set_address
from scenarios.traffic.monitor import ENTERED, Monitor
from topologies.addresses import FORGED, GATEWAY, in_lab, mac
from topologies.lab.isolation import isolated
from topologies.lab.network import Lab
from topologies.networks import Star

HEADER = "stime,ltime,proto,saddr,sport,daddr,dport,spkts,dpkts,sbytes,dbytes,state,category\n"


def udp(*conversations):
    rows = p.blank(len(conversations))
    for index, (source, target) in enumerate(conversations):
        set_address(rows[index : index + 1], "src", ip_address(source))
        set_address(rows[index : index + 1], "dst", ip_address(target))
    rows["protocol"], rows["size"], rows["time"] = p.UDP, 900, np.arange(len(rows)) / 100
    return rows


def addresses(packets, side):
    return [p.to_address(*ends) for ends in packets[[f"{side}_hi", f"{side}_lo"]].tolist()]


def records(tmp_path, *lines, **timing):
    (tmp_path / "records.csv").write_text(HEADER + "\n".join(lines))
    return read_trace(tmp_path / "records.csv", Timing(**timing))


def test_speed_and_the_longest_gap_scale_the_times():
    times = np.array([100.0, 102, 200, 201])
    assert Timing(speed=2, longest_gap_s=5).offsets(times).tolist() == [0, 1, 6, 6.5]


def test_the_busiest_stretch_starts_the_replay():
    timing = Timing(seconds=2, busiest=True)
    offsets = timing.offsets(np.array([0.0, 10, 20, 20.5, 21, 30]))
    assert offsets[timing.within(offsets)].tolist() == pytest.approx([0.1, 0.6, 1.1])


def test_the_lead_in_never_pushes_a_burst_out_of_the_busiest_stretch():
    timing, times = Timing(seconds=10, busiest=True), np.r_[np.arange(200) / 10, np.full(500, 20)]
    assert timing.within(timing.offsets(times))[-500:].all()


def test_a_capture_is_read_only_as_far_as_it_is_replayed(tmp_path, monkeypatch, caplog):
    trace = udp(("192.0.2.1", "192.0.2.2")).repeat(100_000)
    trace["time"] = 1 + np.arange(len(trace)) / 64
    trace["time"][-5_000:] = trace["time"][-5_000] + np.arange(5_000) / 4_000
    write_packets(tmp_path / "long.pcap", trace, headers_only=True)
    assert len(read_trace(tmp_path / "long.pcap", Timing(seconds=1, busiest=True))) > 3_000
    monkeypatch.setattr("scenarios.replay.traces.MOST_PACKETS", 90_000)
    assert len(read_trace(tmp_path / "long.pcap", Timing(seconds=600))) == 600 * 64
    assert "only its first" not in caplog.text


def test_both_directions_keep_their_pair_of_hosts():
    trace = udp(("203.0.113.1", "192.0.2.2"), ("192.0.2.2", "203.0.113.1"), ("fe80::1", "fe80::2"))
    parts = cast([trace], Star("first"))
    sources, targets = addresses(parts.packets, "src"), addresses(parts.packets, "dst")
    assert len(parts.hosts) == 4
    assert (sources[0], targets[0]) == (targets[1], sources[1])
    assert len(set(parts.packets["src_mac"].tolist()) - {mac(1)}) == 3
    assert [address.version for address in sources] == [4, 4, 6]


def test_many_senders_go_behind_the_internet_host_and_stay_distinct():
    parts = cast([udp(*((f"192.0.2.{n}", "203.0.113.1") for n in range(200)))], Star())
    assert parts.hosts == ["trace1"]
    assert (parts.packets["src_mac"] == mac(GATEWAY)).all()
    sources = set(addresses(parts.packets, "src"))
    assert len(sources) == 200
    assert all(source in FORGED[4] for source in sources)


def test_no_address_of_a_real_capture_survives(data):
    captures = (
        sorted(data.glob("everyday/**/*.pcap.gz"))[::6] + sorted(data.glob("iot/*/Hue*/*"))[:1]
    )
    traces = [read_trace(capture, Timing(seconds=1e6))[:500] for capture in captures]
    packets = cast(traces, Star()).packets
    assert all(map(in_lab, set(addresses(packets, "src"))))
    assert all(map(in_lab, set(addresses(packets, "dst")) - {EVERYONE[6]}))


def test_a_record_becomes_its_packets_bytes_and_duration(tmp_path):
    packets = records(
        tmp_path,
        "50,54,tcp,192.168.100.147,4000,192.168.100.3,80,5,2,770,120,RST,DoS",
        "51,51,arp,192.168.100.3,,192.168.100.1,,1,1,60,60,CON,Normal",
        "52,52.5,icmp,192.168.100.9,0x0008,192.168.100.3,0x0001,1,1,98,98,ECO,Normal",
    )
    attack = packets[packets["tag"] == 1]
    assert attack["time"].tolist() == [0, 1, 2, 3, 4]
    assert set(attack[["size", "flags", "sport", "dport"]].tolist()) == {(140, p.SYN, 4000, 80)}
    assert packets["flags"][packets["sport"] == 80].tolist() == [p.RST | p.ACK] * 2
    assert packets["flags"][packets["protocol"] == p.ICMP].tolist() == [8, 0]


def test_a_record_that_would_make_too_many_packets_is_refused(tmp_path):
    line = "0,1,udp,192.168.100.147,1,192.168.100.3,80,9000000000,0,540000000000,0,INT,DoS"
    with pytest.raises(InputError, match="fewer seconds"):
        records(tmp_path, line)


@pytest.mark.parametrize("line", ["", "0,1,udp,nowhere,1,192.168.100.3,80,1,0,60,0,INT,DoS"])
def test_records_without_a_usable_row_are_refused(tmp_path, line):
    with pytest.raises(InputError):
        records(tmp_path, line)


@pytest.mark.lab
@isolated
def test_a_truncated_capture_is_replayed_at_full_length_and_the_kernels_add_nothing(tmp_path):
    original = samples.smart_home(Timing(seconds=1))
    write_packets(tmp_path / "cut.pcap", original, headers_only=True)
    topology = Star()
    parts = cast([read_trace(tmp_path / "cut.pcap", Timing(speed=2))], topology)
    with Lab(topology) as lab:
        monitor = Monitor(lab)
        drift = player.play(lab, parts).result()
        seen = monitor.stop()
    seen = seen[(seen["tag"] == ENTERED) & (seen["ethertype"] == p.IPV4)]
    assert drift.packets == len(original) > 50
    assert seen["size"].tolist() == original["size"].tolist()
    assert (seen["port"] == seen["src_mac"] - mac(0) + 1).all()  # each on its own host's port
