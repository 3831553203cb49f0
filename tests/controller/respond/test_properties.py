"""Over scopes, exemptions, caps and switches: the attack stops, the spared pass, and it is told."""

from ipaddress import ip_network

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.matching import matches
from controller.respond import scopes
from controller.respond.settings import PolicySettings
from controller.rules import Abilities, Divert, Flags, Limit, Scope
from detector.packets import ACK, ICMP, IPV4, IPV6, SYN, TCP, UDP, blank, to_address
from models.synthetic.scene import START
from tests.traffic import (
    BOT,
    BOT_IP,
    BROKER,
    DISTANT,
    DOS,
    EDGE,
    SENSOR,
    SENSOR_IP,
    Run,
    scene,
    times,
)

SECONDS, FRIEND = 3, SENSOR + 1
ATTACK = st.fixed_dictionaries(
    {
        "protocol": st.sampled_from([TCP, UDP, ICMP]),
        "forged": st.booleans(),
        "dport": st.sampled_from([BROKER, 67, None]),
        "rate": st.sampled_from([1500, 3000]),
    }
)
ENTRY = st.sampled_from(
    [
        {"source": "10.1.0.3"},
        {"source": "10.1.0.3", "service": BROKER},
        {"source": "10.1.0.2/31", "destination": "198.20.0.0/16"},
        {"source": str(BOT_IP), "labels": ["scan"]},
        {"destination": "198.20.0.0/24", "service": 22},
        {"source": "fd00::/64"},
    ]
)
CAPS = st.fixed_dictionaries(
    {"rules": st.sampled_from([1, 2, 8, 1024]), "peers": st.sampled_from([0, 1, 64])}
)


def play(attacks):
    """Each attack has a victim of its own, which a sensor talks to and a friend calls on."""
    s = scene()
    for number, attack in enumerate(attacks):
        victim, protocol = DISTANT + number, attack["protocol"]
        talk = s.connect(s.flows(protocol, SENSOR, victim, 0, 4000, BROKER))
        s.ask(s.repeat(talk, 10 * SECONDS, 10), 40, 40)
        s.send(
            s.flows(protocol, FRIEND, victim, times(2, 1, 3), dport=BROKER),
            flags=SYN * (protocol == TCP),
        )
        s.tag, starts = DOS, times(1 + number / 4, SECONDS - 1, attack["rate"])
        source = s.strangers(len(starts)) if attack["forged"] else BOT
        flows = s.flows(
            protocol, source, victim, starts, dport=attack["dport"] or s.ports(len(starts))
        )
        s.send(flows, flags={TCP: SYN, ICMP: 8}.get(protocol, 0))
        s.tag = 0
    return s


@given(
    st.lists(ATTACK, min_size=1, max_size=2),
    st.lists(ENTRY, max_size=3),
    CAPS,
    st.builds(Abilities, st.booleans(), st.booleans(), st.booleans()),
    st.booleans(),
    st.sampled_from([None, Limit(5000)]),
)
@settings(max_examples=150)
def test_the_attack_stops_the_spared_pass_and_the_report_is_true(
    attacks, allow, caps, abilities, own_port, manual
):
    def before(defence):
        defence.surveyed(0, abilities)
        if manual and abilities.meters:
            defence.impose(Scope(EDGE, dst=to_address(0, DISTANT)), manual, "a test", START - 1)
        defence.listeners.append(lambda each: entries.extend(each.rules + each.passes))

    entries, policy = [], PolicySettings(allow=allow, caps=caps)
    run = Run(play(attacks), own_port, policy, before=before)
    packets, detected = run.packets, [each for each in run.incidents if each.label != "manual"]

    for number in range(len(attacks)):
        victim = to_address(0, DISTANT + number)
        hostile = (each for each in detected if each.label != "heavy")
        incident = [each for each in hostile if victim in ip_network(each.scope.dst)][-1]
        later = (packets["tag"] > 0) & (packets["time"] > incident.detected_at + 0.01)
        later &= (packets["dst_lo"] == DISTANT + number) & (packets["dport"] != 22)
        if incident.action == "alert":
            assert "cap on rules" in incident.reason and caps["rules"] <= 8
            assert run.passed[later].all()
        else:
            assert incident.enforced and incident.rules
            assert run.passed[later].mean() < 0.03
            assert matches(incident.scope, packets[later]).all()

    assert run.passed[packets["src_lo"] == SENSOR].all()
    assert run.passed[packets["port"] == 2].all()
    if {"source": "10.1.0.3"} in allow:
        assert run.passed[packets["src_lo"] == FRIEND].all()

    # Nothing is stopped that no incident names, and the switch holds just what they say.
    named = [matches(rule.scope, packets) for each in detected for rule in each.rules]
    assert np.any([run.passed, *named], axis=0).all()
    told = {rule.id: rule for each in run.incidents for rule in each.rules + each.passes}
    held = {key: entry.rule for key, entry in run.simulation.switch.entries.items()}
    assert {key: rule for key, rule in held.items() if str(rule.action) != "count"} == told
    assert len(told) <= caps["rules"]
    assert len({(rule.scope, rule.priority) for rule in told.values()}) == len(told)
    assert abilities.tcp_flags or not any(rule.scope.tcp_flags for rule in entries)
    assert abilities.meters or not any(isinstance(rule.action, Limit) for rule in entries)
    assert all(isinstance(rule.action, Divert | Limit) for each in detected for rule in each.rules)


def maybe(*values):
    return st.sampled_from([None, *values])


HOSTS = maybe(BOT_IP, SENSOR_IP, *map(ip_network, ["10.1.0.0/30", "10.1.0.2/31", "10.0.0.0/8"]))
SCOPE = st.builds(
    Scope,
    st.just(EDGE),
    src=HOSTS,
    dst=HOSTS,
    protocol=maybe(TCP, UDP),
    dport=maybe(0, 80),
    tcp_flags=maybe(Flags(SYN, SYN), Flags(0, ACK), Flags(SYN | ACK, SYN | ACK)),
)


@given(SCOPE, SCOPE)
@settings(max_examples=300)
def test_an_overlap_is_just_the_packets_that_both_scopes_match(one, other):
    rng, packets = np.random.default_rng(0), blank(3000)
    choices = {
        "src_lo": BOT + np.arange(-1, 5),
        "dst_lo": BOT + np.arange(-1, 5),
        "dport": [0, 80, 9],
    }
    choices |= {"protocol": [TCP, UDP], "flags": [SYN, ACK, SYN | ACK], "port": [1]}
    for field, values in (choices | {"ethertype": [IPV4, IPV4, IPV6]}).items():
        packets[field] = rng.choice(values, len(packets))
    both, part = matches(one, packets) & matches(other, packets), scopes.overlap(one, other)
    assert (both == (part is not None and matches(part, packets))).all()
    if scopes.covers(one, other):
        assert (both == matches(other, packets)).all()
