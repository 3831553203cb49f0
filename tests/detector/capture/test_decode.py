import struct
from ipaddress import ip_address

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.capture.decode import LINK_TYPES, decode
from detector.packets import ARP, FIRST_FRAGMENT, IPV4, IPV6, LATER_FRAGMENT, UDP, to_address

MACS = bytes.fromhex("020000000002 020000000001")
ports, words = st.integers(0, 0xFFFF), st.integers(0, 2**32 - 1)
payloads = st.binary(max_size=40)
transports = st.one_of(
    st.builds(dpkt.udp.UDP, sport=ports, dport=ports, data=payloads),
    st.builds(dpkt.icmp.ICMP, type=st.integers(0, 255), data=st.binary(min_size=4, max_size=9)),
    st.builds(
        dpkt.tcp.TCP, sport=ports, dport=ports, seq=words, ack=words, flags=st.integers(0, 255)
    ),
)
PROTOCOLS = {dpkt.udp.UDP: 17, dpkt.tcp.TCP: 6, dpkt.icmp.ICMP: 1}


def one(frame, link_type=1, wire_length=None):
    buffer = np.frombuffer(frame, np.uint8)
    return decode(buffer, [0], [len(frame)], [wire_length or len(frame)], link_type)[0]


def ethernet(ethertype, body, vlans=()):
    tags = b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans)
    return MACS + tags + struct.pack("!H", ethertype) + bytes(body)


def ipv4(body=None, **fields):
    body = body or dpkt.udp.UDP(sport=5, dport=7)
    fields = {"src": b"\n\0\0\1", "dst": b"\n\0\0\2", "p": PROTOCOLS[type(body)]} | fields
    return bytes(dpkt.ip.IP(data=body, **fields))


def ipv6(body, next_header, src=bytes(15) + b"\1", dst=bytes(15) + b"\2"):
    return struct.pack("!IHBB", 6 << 28, len(body), next_header, 64) + src + dst + body


@st.composite
def frames(draw):
    body, vlans = draw(transports), draw(st.lists(st.integers(1, 4095), max_size=3))
    if draw(st.booleans()):
        src, dst = (draw(st.ip_addresses(v=4)).packed for _ in range(2))
        return ethernet(IPV4, ipv4(body, src=src, dst=dst), vlans)
    src, dst = (draw(st.ip_addresses(network="8000::/1")).packed for _ in range(2))
    protocol, rest = PROTOCOLS[type(body)], bytes(body)
    for extension in draw(st.lists(st.sampled_from([0, 60]), max_size=2, unique=True)):
        protocol, rest = extension, bytes([protocol, 0, 1, 4, 0, 0, 0, 0]) + rest
    return ethernet(IPV6, ipv6(rest, protocol, src, dst), vlans)


@given(frames(), st.integers(0, 9))
def test_agrees_with_dpkt(frame, padding):
    row = one(frame + bytes(padding))
    tags = [at for at in range(12, 24, 4) if frame[12 : at + 2 : 4] == b"\x81" * (at // 4 - 2)]
    parsed = dpkt.ethernet.Ethernet(frame[:12] + frame[12 + 4 * len(tags) :])
    ip, transport = parsed.data, parsed.data.data
    assert row["vlan"] == (int.from_bytes(frame[14:16]) if tags else 0)
    assert row["src_mac"] == int.from_bytes(parsed.src)
    assert to_address(row["src_hi"], row["src_lo"]) == ip_address(ip.src)
    assert to_address(row["dst_hi"], row["dst_lo"]) == ip_address(ip.dst)
    assert (row["protocol"], row["size"]) == (ip.p, len(frame) - 14 - 4 * len(tags))
    for ours, theirs in {"sport": "sport", "dport": "dport", "seq": "seq", "ack": "ack"}.items():
        assert row[ours] == getattr(transport, theirs, 0)
    assert row["flags"] == getattr(transport, "flags", getattr(transport, "type", 0))
    if row["protocol"] != 1:
        assert row["size"] - row["header"] == len(transport.data)


@given(st.one_of(frames(), st.binary(max_size=90)), st.sampled_from(sorted(LINK_TYPES)))
def test_bytes_beyond_a_frame_never_change_its_row(frame, link_type):
    for length in range(len(frame) + 1):
        rows = [
            decode(np.frombuffer(frame[:length] + after, np.uint8), [0], length, 99, link_type)
            for after in (bytes(99), b"\xff" * 99, frame[length:])
        ]
        assert rows[0] == rows[1] == rows[2]


def test_frames_outside_the_buffer_are_blank():
    rows = decode(np.zeros(20, np.uint8), [-5, 19, 10**12], [60] * 3, [60] * 3)
    assert not rows["ethertype"].any()


def test_a_header_cut_by_the_snap_length_gives_what_it_holds():
    frame = ethernet(IPV4, ipv4(dpkt.tcp.TCP(sport=1, dport=80, data=bytes(100))))
    row = one(frame[:38])
    assert (row["dport"], row["size"], row["header"], row["flags"]) == (80, 140, 40, 0)
    assert one(frame[:30])["ethertype"] == 0


def test_an_offloaded_length_of_zero_comes_from_the_wire_length():
    frame = bytearray(ethernet(IPV4, ipv4()))
    frame[16:18] = bytes(2)
    row = one(bytes(frame), wire_length=70_014)
    assert (row["size"], row["dport"]) == (70_000, 7)


@pytest.mark.parametrize(
    ("later", "kind", "port"), [(0, FIRST_FRAGMENT, 7), (1, LATER_FRAGMENT, 0)]
)
def test_only_a_first_fragment_has_ports(later, kind, port):
    udp = bytes(dpkt.udp.UDP(sport=5, dport=7))
    six = ipv6(struct.pack("!BxHI", UDP, later << 3 | 1, 9) + udp, 44)
    for packet in ipv4(mf=1, offset=8 * later), six:
        row = one(packet, link_type=101)
        assert (row["fragment"], row["protocol"], row["dport"]) == (kind, UDP, port)


@pytest.mark.parametrize(
    ("link_type", "header"),
    [
        (0, b"\2\0\0\0"),
        (108, b"\0\0\0\2"),
        (228, b""),
        (113, bytes(dpkt.sll.SLL(ethtype=IPV4))),
        (276, bytes(dpkt.sll2.SLL2(ethtype=IPV4))),
        (1, ethernet(36, bytes.fromhex("aaaa03 000000 0800"))),
    ],
)
def test_each_link_type_leads_to_its_ip_header(link_type, header):
    assert one(header + ipv4(), link_type)["dport"] == 7


def test_arp_gives_sender_target_and_operation():
    row = one(ethernet(ARP, dpkt.arp.ARP(op=2, spa=b"\n\0\0\1", tpa=b"\n\0\0\2")))
    assert (row["ethertype"], row["flags"], row["size"]) == (ARP, 2, 0)
    assert str(to_address(row["src_hi"], row["src_lo"])) == "10.0.0.1"
    assert str(to_address(row["dst_hi"], row["dst_lo"])) == "10.0.0.2"
