"""The real manager, with mock switches on real sockets."""

import contextlib
import select
import socket
import time
from ipaddress import ip_address

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from detector.packets import SYN
from tests.controller.live.steps import READY, api
from tests.controller.network.mock_switch import MockSwitch, message, packet_in
from tests.controller.network.rig import frame
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import private_folder

pytestmark = pytest.mark.lab

HELLO, ECHO_REQUEST, ECHO_REPLY = 0, 2, 3


class Wired:
    def __init__(self, switch):
        self.switch, self.heard = switch, b""
        self.wire = socket.create_connection(("127.0.0.1", 6653), timeout=30)

    def exchange(self, wait_s=0.002):
        self.switch.advance(time.time())
        self.wire.sendall(self.switch.to_controller)
        self.switch.to_controller.clear()
        if select.select([self.wire], [], [], wait_s)[0]:
            self.heard = self.wire.recv(1 << 16)
            self.switch.receive(self.heard)

    def until(self, condition, step=lambda: None):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            step()
            self.exchange()

    def delivers(self, port, data):
        self.switch.sent.clear()
        self.switch.forward(port, data)
        return (2, data) in self.switch.sent


def started(program="ryu-manager"):
    manager = Manager(program)
    manager.start(private_folder() / "controller")
    manager.wait_for_log(READY)
    return manager


@isolated
def test_a_switch_with_one_table_and_no_meters_still_gets_a_flood_blocked():
    manager = started("osken-manager")
    wired = Wired(MockSwitch(tables=1, meters=0, tcp_flags=False))
    wired.until(lambda: wired.delivers(3, frame(3, 2)))
    numbers = iter(range(1, 1 << 16))

    def forged():
        number = next(numbers)
        syn = frame(1, 2, SYN, src=ip_address("198.18.0.0") + number * 7919 % 65536)
        return syn[:34] + (1024 + number * 31 % 60000).to_bytes(2) + syn[36:]

    wired.until(wired.switch.rules, lambda: [wired.delivers(1, forged()) for _ in range(3)])
    assert not wired.delivers(1, forged())
    assert wired.delivers(3, frame(3, 2, SYN))
    for lack in ("three tables", "meters", "tcp_flags"):
        assert f"Switch 1 lacks {lack}" in manager.log


@isolated
def test_no_bytes_from_one_connection_stop_the_controller_answering_another():
    manager = started(Manager().program)
    honest = Wired(MockSwitch(dpid=1))
    honest.until(lambda: honest.delivers(1, frame(1, 2)))
    bodies = st.binary(max_size=120) | st.integers(0, 120).map(bytes)
    bodies |= st.builds(
        lambda kind, size: bytes([0, kind]) + bytes(size), *[st.integers(0, 80)] * 2
    )
    messages = st.builds(message, st.integers(0, 30) | st.just(19), bodies, st.integers(0, 30))
    versions = st.builds(
        lambda version, rest: bytes([version]) + rest[1:], st.integers(0, 9), messages
    )
    junk = st.lists(messages | versions | st.binary(max_size=20), min_size=1, max_size=10)

    @settings(max_examples=150)
    @example(b"\x02" + message(HELLO)[1:], "at once")
    @given(junk.map(b"".join), st.sampled_from(["at once", "after hello", "when connected"]))
    def check(data, moment):
        hostile = Wired(MockSwitch(dpid=2, ports=1))
        with hostile.wire, contextlib.suppress(ConnectionError):
            if moment == "after hello":
                hostile.wire.sendall(message(HELLO))
            if moment == "when connected":
                hostile.until(lambda: hostile.switch.flows)
            hostile.wire.sendall(data)
            hostile.wire.shutdown(socket.SHUT_WR)
            while hostile.wire.recv(1 << 16):
                pass
        honest.heard = b""
        honest.wire.sendall(message(ECHO_REQUEST, b"there?"))
        honest.until(lambda: message(ECHO_REPLY, b"there?") in honest.heard)

    check()
    wait_for(lambda: "Switch 2 disconnected" in manager.log, "the log")
    assert "Traceback" not in manager.log, manager.log[-3000:]


@isolated
def test_an_auxiliary_connection_brings_packet_ins_and_leaves_the_main_one_open():
    manager = started()
    main = Wired(MockSwitch())
    main.until(lambda: main.delivers(1, frame(1, 2)))
    auxiliary = Wired(MockSwitch(auxiliary=1))
    for _ in range(20):
        auxiliary.exchange(0.01)
    auxiliary.switch.to_controller += packet_in(3, frame(3, 2)) * 500
    auxiliary.exchange()
    main.until(lambda: api(manager).get("status")["counters"]["packet_ins"] >= 500)
    assert manager.log.count("Switch 1 connected") == 1
    assert "disconnected" not in manager.log
