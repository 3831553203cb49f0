from ipaddress import ip_network
from pathlib import Path

import numpy as np
import pytest

from detector.bundle import DOS, HEAVY, SCAN, THEFT
from detector.packets import DNS, SYN, TCP, UDP
from models.labels import Labelled
from models.synthetic.numbering import numbered
from models.synthetic.scene import SERVER, Way
from models.windows.examples import read_pieces
from models.windows.truth import class_of
from tests.traffic import BOT, BOT_IP, scene, times

STARTS = times(0, 2, 500)


def stream(s):
    s.send(flows := s.flows(UDP, BOT, SERVER, STARTS, 4000), 500)
    return flows


def refused_stream(s):
    s.reject(stream(s))


def outbound_stream(s):
    s.place(Way.OUTBOUND)
    stream(s)


def syns(s):
    s.send(s.flows(TCP, BOT, SERVER, STARTS), flags=SYN)


def requests(s):
    s.close(s.ask(s.connect(s.flows(TCP, BOT, SERVER, STARTS)), 100, 100))


def sweep(s):
    s.send(s.flows(UDP, BOT, SERVER + np.arange(len(STARTS)), STARTS))


def lookups(s):
    s.ask(s.flows(UDP, BOT, SERVER, STARTS, dport=DNS), 200, 220)


@pytest.mark.parametrize(
    ("play", "label", "expected"),
    [
        (stream, "dos", HEAVY),
        (refused_stream, "dos", DOS),
        (outbound_stream, "dos", DOS),
        (syns, "ddos", DOS),
        (requests, "dos", HEAVY),
        (requests, "scan", HEAVY),
        (requests, "theft", HEAVY),
        (sweep, "scan", SCAN),
        (lookups, "theft", THEFT),
    ],
)
def test_an_attack_is_hostile_by_its_cause_and_not_its_label(play, label, expected):
    play(s := scene())
    row = Labelled(Path("any.pcap"), label, attackers=(ip_network(BOT_IP),))
    assert class_of(row, numbered(s.packets())) == expected


def test_password_guessing_is_not_learnt_from():
    row = Labelled(Path("any.pcap"), "scan", kind="brute force: ssh")
    assert read_pieces(row, np.random.default_rng(0)) == []
