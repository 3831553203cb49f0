from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from controller.matching import matches
from controller.rules import Allow, Drop, Flags, Ingress, Install, Limit, Remove, Rule, Scope
from controller.simulation.switch import DIVERTED, SimulatedSwitch
from detector.packets import ACK, IPV4, SYN, TCP, UDP, blank, to_halves

PORT, VICTIM = Ingress(0, 0), ip_address("10.0.0.1")
BASE = to_halves(VICTIM)[1] - 1


def traffic(count=4000, seconds=4):
    rng, packets = np.random.default_rng(0), blank(count)
    packets["time"], packets["ethertype"] = np.arange(count) * seconds / count, IPV4
    choices = {
        "src_lo": BASE + np.arange(8),
        "dst_lo": BASE + np.arange(3),
        "protocol": [TCP, UDP],
        "dport": [80, 502],
        "flags": [SYN, ACK, SYN | ACK, SYN | 0x40],
        "src_mac": [1, 2],
    }
    for field, values in choices.items():
        packets[field] = rng.choice(values, count)
    return packets


def passing(switch, packets):
    return switch.forward(packets).fates < DIVERTED


def switch_with(*rules):
    switch = SimulatedSwitch()
    for rule in rules:
        switch.apply(Install(rule), 0)
    return switch


@pytest.mark.parametrize(
    "scope",
    [
        Scope(PORT, dst=VICTIM),
        Scope(PORT, src=ip_network("10.0.0.4/30"), src_mac=2),
        Scope(PORT, dst=VICTIM, protocol=TCP, dport=502, tcp_flags=Flags(SYN, SYN | ACK)),
    ],
    ids=str,
)
def test_a_rule_drops_what_the_policy_takes_it_to_cover(scope):
    packets = traffic()
    covered = matches(scope, packets)
    assert 0 < covered.mean() < 1
    assert (passing(switch_with(Rule(1, scope, Drop(), 100, 9)), packets) == ~covered).all()


def test_a_limit_passes_a_burst_and_then_its_rate_and_a_peer_spends_none_of_it():
    packets, peer = traffic(), Scope(PORT, src=VICTIM + 3)
    limit = Rule(1, Scope(PORT, dst=VICTIM), Limit(10), 100, 9)
    passed = passing(switch_with(limit, Rule(2, peer, Allow(), 200, 9)), packets)
    assert passed[matches(peer, packets)].all()
    assert passed[matches(limit.scope, packets) & ~matches(peer, packets)].sum() in (49, 50)


def test_counters_survive_other_rules_and_trials_and_stop_when_the_rule_expires():
    packets, rule = traffic(), Rule(1, Scope(PORT, dst=VICTIM), Drop(), 100, 3)
    other = Rule(2, Scope(PORT, dst=VICTIM + 1), Drop(), 300, 9)
    switch = switch_with(rule, other)
    switch.forward(packets[:1000])
    switch.apply(Remove(other), 1)
    switch.forward(packets[1000:], trial=True)
    switch.forward(packets[1000:])
    assert switch.entries[1].packets == matches(rule.scope, packets[:3000]).sum()
