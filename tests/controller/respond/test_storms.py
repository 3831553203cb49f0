"""Floods of ARP, ND, DHCP, broadcasts and MAC addresses, through the shipped bundle."""

import numpy as np
import pytest

from controller.simulation.runner import simulate
from detector.bundle import Bundle
from detector.packets import (
    ARP,
    BROADCAST_MAC,
    ICMPV6,
    IPV4,
    IPV4_PREFIX,
    IPV6,
    UDP,
    blank,
    in_order,
)
from models.synthetic.scene import CLIENT, SERVER, START
from tests.traffic import scene

BOT, NEIGHBOUR, OTHER = 0xB07, 0xA1, 0x5E
DISCOVER = {"ethertype": IPV4, "protocol": UDP, "sport": 68, "dport": 67, "size": 328, "header": 28}
KINDS = {
    "arp": {"ethertype": ARP, "flags": 1, "src_lo": CLIENT, "dst_lo": SERVER},
    "nd": {
        "ethertype": IPV6,
        "protocol": ICMPV6,
        "flags": 135,
        "src_hi": 1,
        "dst_hi": 0xFF02 << 48,
    },
    "dhcp": DISCOVER | {"src_lo": IPV4_PREFIX, "dst_lo": IPV4_PREFIX | 0xFFFFFFFF},
    "frames": {"ethertype": 0x88B5},
}


def frames(mac, rate, seconds=10, start=0.0, port=1, **fields):
    rows = blank(round(rate * seconds))
    rows["time"], rows["port"] = START + start + np.arange(len(rows)) / rate, port
    for name, value in ({"src_mac": mac, "dst_mac": BROADCAST_MAC} | fields).items():
        rows[name] = value
    return rows


def run(*parts):
    packets = in_order(*parts)
    simulation, passed = simulate(packets, Bundle.load())
    return packets, passed, simulation.incidents


@pytest.mark.parametrize("kind", KINDS)
def test_a_storm_is_limited_for_its_sender_alone(kind):
    packets, passed, incidents = run(
        frames(BOT, 2000, **KINDS[kind]), frames(NEIGHBOUR, 5, **KINDS[kind])
    )
    assert [(each.action, each.scope.src_mac) for each in incidents] == [("limit", BOT)]
    assert 0.005 < passed[packets["src_mac"] == BOT].mean() < 0.04
    assert passed[packets["src_mac"] == NEIGHBOUR].all()


@pytest.mark.parametrize("kind", KINDS)
def test_under_random_macs_a_neighbour_gets_through_when_it_asks_again(kind):
    forged = frames((1 << 41) + np.arange(20_000), 2000, **KINDS[kind])
    packets, passed, incidents = run(forged, frames(NEIGHBOUR, 1, 5, start=3, **KINDS[kind]))
    assert len(incidents) == 1
    assert passed[packets["src_mac"] > 1 << 40].mean() < 0.04
    assert passed[packets["src_mac"] == NEIGHBOUR][1:].all()


@pytest.mark.parametrize(
    ("kind", "answer"),
    [("arp", {"flags": 2}), ("dhcp", {"sport": 67, "dport": 68, "src_lo": SERVER})],
)
def test_whoever_answers_a_storm_gets_no_rule_but_answers_alone_do(kind, answer):
    answers = frames(OTHER, 2000, 1, start=1e-4, port=2, **KINDS[kind] | answer)
    questions = frames(BOT, 2000, 1, **KINDS[kind])
    assert [each.scope.src_mac for each in run(questions, answers[:400])[2]] == [BOT]
    assert [each.scope.src_mac for each in run(answers)[2]] == [OTHER]


def test_a_host_that_looks_for_its_many_callers_makes_no_storm():
    s, callers = scene(), CLIENT + np.arange(2000)
    s.send(s.flows(UDP, callers, SERVER, np.arange(2000) / 500, 4000, 514), 80)
    asks = KINDS["arp"] | {"src_lo": SERVER, "dst_lo": np.tile(callers, 4)}
    storm = frames(OTHER, 2000, 4, port=2, **asks)
    assert [each.scope.src_mac for each in run(storm)[2]] == [OTHER]
    assert OTHER not in [each.scope.src_mac for each in run(s.packets(), storm)[2]]


def test_a_sweep_with_retries_and_a_thousand_hosts_that_boot_are_no_storm():
    sweeps = [frames(BOT, 50_000, 254 / 50_000, start=again, **KINDS["arp"]) for again in range(3)]
    macs = np.repeat((1 << 41) + np.arange(1000), 3)
    assert run(*sweeps, frames(macs, 1000, 3, **KINDS["arp"]))[2] == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "macs", [np.arange(20_000) % 100, np.arange(20_000) // 2], ids=["pool", "twice"]
)
def test_a_storm_is_limited_even_if_its_macs_speak_again(kind, macs):
    assert run(frames((1 << 41) + macs, 2000, **KINDS[kind]))[1].mean() < 0.15


def test_a_storm_of_macs_leaves_the_ports_stations_their_exchanges():
    s = scene()
    calls = s.repeat(
        s.flows(UDP, CLIENT + np.arange(100), SERVER, np.zeros(100), 5000, 5000), 300, 60
    )
    s.ask(calls, 160, 160)
    honest = s.packets()
    honest["src_mac"] = honest["src_lo"] & 0xFFFFFF
    rng = np.random.default_rng(0)
    ends = {f"{end}_lo": IPV4_PREFIX | rng.integers(1 << 30, size=6000) for end in ("src", "dst")}
    udp = {"ethertype": IPV4, "protocol": UDP, "dst_mac": 7, "tag": 1}
    packets, passed, _ = run(honest, frames((1 << 41) + np.arange(6000), 2000, 3, 2, **udp, **ends))
    assert passed[packets["tag"] == 0].all()
    assert passed[packets["tag"] == 1].mean() < 0.1
