"""A MAC that moves is cut off hardly longer than on a plain switch."""

from ipaddress import ip_address

import pytest
from mininet.topo import Topo

from controller.network.probes import RARP, announcement
from detector.packets import UDP
from scenarios.traffic import frames
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.monitor import ENTERED, Monitor
from scenarios.traffic.recipe import Endpoint, finish
from tests.controller.live.steps import configured
from topologies.lab.isolation import isolated
from topologies.lab.network import Lab
from topologies.lab.openvswitch import run

pytestmark = pytest.mark.lab

ROUTER = Endpoint(ip_address("10.0.9.9"), 0x0000_5E00_0101)
MOVES_S = {"one": (0, 0.5, 1.5, 2.3), "other": (1.2, 2.0)}


class Line(Topo):
    def build(self):
        switches = [self.addSwitch(f"s{number}") for number in (1, 2, 3)]
        for name, switch in zip(("one", "client", "other"), switches, strict=True):
            self.addLink(self.addHost(name), switch)
        self.addLink(*switches[:2])
        self.addLink(*switches[1:])


@isolated
def longest_gap_s(*managers):
    """From a MAC's first frame at a new place, until a stream for it comes out there."""
    frames.load_kernels()
    with Lab(Line(), *managers) as lab:
        # `NORMAL` learns from a cached flow only when it revalidates, by default every 0.5 s.
        run("ovs-vsctl", "set", "open_vswitch", ".", "other_config:max-revalidator=100")
        monitor, frame = Monitor(lab), announcement(ROUTER.mac, 0)
        jobs = [flood(lab["client"], ROUTER, Flood("udp", 200, 700, flows=1))]
        for name, times in MOVES_S.items():
            jobs.append(lab[name].call(frames.transmit, lab[name], [(s, frame) for s in times]))
        finish(jobs)
        packets = monitor.stop()
    entered = packets["tag"] == ENTERED
    stream = packets[~entered & (packets["protocol"] == UDP)]
    return max(
        stream["time"][(stream["dpid"] == move["dpid"]) & (stream["time"] > move["time"])][0]
        - move["time"]
        for move in packets[entered & (packets["ethertype"] == RARP)][2:]
    )


@pytest.mark.parametrize("forwarding", ["own", pytest.param("auto", marks=pytest.mark.long)])
def test_a_moved_mac_loses_no_more_than_on_a_plain_switch(forwarding, tmp_path):
    ours = configured(tmp_path / "floodwall.toml", f'[network]\nforwarding = "{forwarding}"')
    print(plain := longest_gap_s(), guarded := longest_gap_s(ours))
    assert guarded <= plain + 0.2
