"""Nothing that a host or a switch sends may raise, hang, or harm another switch."""

from hypothesis import given, settings
from hypothesis import strategies as st

from controller.network.openflow.framing import Framer
from controller.rules import Ingress, Limit, Scope
from tests.controller.network.mock_switch import MockSwitch, message, packet_in
from tests.controller.network.rig import Rig, frame, ip

edits = st.lists(st.tuples(st.integers(0, 1 << 16), st.sampled_from([0, 1, 8, 127, 255])))


def damaged(data, edits, keep):
    data = bytearray(data)
    for at, value in edits if data else ():
        data[at % len(data)] = value
    return bytes(data[:keep])


def two_switches():
    rig = Rig(MockSwitch(1, ports=2), MockSwitch(2, ports=3))
    rig.introduce({1: (2, 1), 2: (2, 2), 3: (1, 1)})
    rig.install(7, Scope(Ingress(1, 1), dst=ip(2)), Limit(5))
    return rig


def assert_second_switch_works(rig):
    before = rig.tapped
    assert rig.send((2, 1), frame(1, 2)) == [(2, 2)]
    assert rig.tapped == before + 1


def test_broken_packets_and_unasked_messages_are_survived():
    rig = two_switches()
    packet_ins = st.builds(
        damaged, st.just(packet_in(1, frame(3, 2))[8:]), edits, st.integers(0, 99)
    )
    bodies = packet_ins | st.binary(max_size=200) | st.binary(min_size=72, max_size=72)
    kinds = st.sampled_from([10, 10, 10, 1, 11, 12, 19]) | st.integers(0, 255)

    @settings(max_examples=300)
    @given(st.lists(st.builds(message, kinds, bodies, st.integers(0, 200)), max_size=8))
    def check(messages):
        rig.network.receive(1, Framer().feed(b"".join(messages)), rig.now)
        rig.settle()
        assert_second_switch_works(rig)

    check()


@settings(max_examples=40)
@given(st.randoms(use_true_random=False), st.floats(0.02, 0.5))
def test_damaged_answers_to_our_own_requests_are_survived(random, share):
    rig = two_switches()
    switch = rig.switches[1]
    reply = switch._reply

    def reply_badly(kind, body=b""):
        if random.random() < share:
            changes = [(random.randrange(200), random.choice([0, 1, 255])) for _ in range(2)]
            body = damaged(body, changes, random.choice([None, None, random.randrange(100)]))
        reply(kind, body)

    switch._reply = reply_badly
    rig.restart()
    rig.wait(7)
    assert_second_switch_works(rig)
