import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller.network.openflow.framing import BrokenStream, Framer
from controller.network.openflow.messages import PROTOCOL, ofp, parser
from detector.packets import join
from tests.controller.network.mock_switch import message, packed, packet_in
from tests.controller.network.rig import frame, mac

ECHO = message(ofp.OFPT_ECHO_REQUEST, b"hello")


@given(st.lists(st.integers(1, 2**32 - 1), min_size=1, max_size=20), st.integers(1, 300))
def test_any_cutting_of_the_stream_gives_the_same_packets_and_messages(ports, step):
    stream = b"".join(packet_in(port, frame(port % 250, 1)) + ECHO for port in ports)
    framer = Framer()
    reads = [framer.feed(stream[at : at + step]) for at in range(0, len(stream), step)]
    packets = join([read.packets for read in reads])
    assert packets["port"].tolist() == ports
    assert packets["src_mac"].tolist() == [mac(port % 250) for port in ports]
    assert [message for read in reads for message in read.messages] == [ECHO] * len(ports)


def test_the_port_is_found_behind_other_fields_as_the_framework_finds_it():
    metadata, in_port = packed({"metadata": 5})[4:16], packed({"in_port": 9})[4:12]
    match = b"\0\1\0\x18" + metadata + in_port
    raw = message(
        ofp.OFPT_PACKET_IN, packet_in(1, frame(1, 2))[8:24] + match + b"\0\0" + frame(1, 2)
    )
    theirs = parser.OFPPacketIn.parser(PROTOCOL, 4, raw[1], len(raw), 0, raw)
    (ours,) = Framer().feed(raw)[0]
    assert (ours["port"], ours["dst_mac"]) == (theirs.match["in_port"], mac(2))


def test_a_frame_that_the_switch_cut_short_keeps_its_size():
    whole = packet_in(1, frame(1, 2)[:16] + (1400).to_bytes(2) + frame(1, 2)[18:] + bytes(1360))
    assert Framer().feed(message(ofp.OFPT_PACKET_IN, whole[8:200]))[0]["size"].tolist() == [1400]


def test_a_length_below_the_header_breaks_the_stream():
    with pytest.raises(BrokenStream):
        Framer().feed(ECHO + b"\4\2\0\7\0\0\0\0")
