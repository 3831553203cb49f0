import os
import socket
import sys
import time
from pathlib import Path

import pytest
from mininet.topo import LinearTopo

from topologies.addresses import FORGED, REMOTE
from topologies.lab import openvswitch
from topologies.lab.isolation import Job, LabError, isolated
from topologies.lab.manager import wait_for
from topologies.lab.network import Lab, private_folder
from topologies.networks import SmartHome, Star

NETWORKS = Path(__file__).parents[2] / "topologies" / "networks.py"


def answers(host, address):
    return host.start("ping", "-n", "-c", 1, "-W", 1, address).wait() == 0


def test_a_job_hands_back_its_result_or_its_error():
    assert Job(lambda: 6 * 7).result() == 42
    with pytest.raises(ZeroDivisionError):
        Job(lambda: 1 / 0).result()
    with pytest.raises(LabError, match="died"):
        Job(lambda: os._exit(1)).result()


def test_the_lab_refuses_to_start_on_the_real_network():
    with pytest.raises(LabError, match="@isolated"):
        Lab(SmartHome())


@pytest.mark.lab
def test_isolated_code_sees_only_loopback_and_its_processes_end_with_it(tmp_path):
    @isolated
    def look_around():
        Job(lambda: (time.sleep(0.3), (tmp_path / "survivor").touch()))
        return [name for _, name in socket.if_nameindex() if name.startswith(("e", "w", "lo"))]

    assert [name for name in look_around() if name != "erspan0"] == ["lo"]
    time.sleep(0.6)
    assert not (tmp_path / "survivor").exists()


@pytest.mark.lab
@isolated
def test_wired_wireless_and_natted_hosts_reach_the_server_and_the_internet():
    with Lab(SmartHome(sensors=1, wireless=2, natted=2)) as lab:
        for host in (lab["sensor1"], lab["wifi2"], lab["guest1"]):
            for version in (4, 6):
                assert answers(host, lab["server"].address(version))
                assert answers(host, REMOTE[version][77])
        assert not answers(lab["sensor1"], FORGED[4][77])
        assert lab.ingress(lab["wifi1"]) == lab.ingress(lab["wifi2"])
        assert lab.ingress(lab["guest1"]) == lab.ingress(lab["nat"])

        listener = lab["server"].call(
            lambda: socket.create_server(("", 80)).accept()[1][0],
        )
        wait_for(lambda: lab["server"].run("ss", "-Hltn"), "the listener")
        lab["guest2"].call(
            lambda: socket.create_connection((lab["server"].ip, 80)).close()
        ).result()
        assert listener.result() == lab["nat"].ip


@pytest.mark.lab
@isolated
def test_rules_and_meters_are_read_back_from_the_switch():
    with Lab(Star("a", "b", "c")) as lab:
        a, b, c = lab["a"], lab["b"], lab["c"]
        openvswitch.ofctl("add-meter", "s1", "meter=7,pktps,stats,band=type=drop,rate=5")
        openvswitch.ofctl(
            "add-flow", "s1", f"priority=40000,in_port=1,ip,nw_dst={c.ip},actions=drop"
        )
        openvswitch.ofctl(
            "add-flow", "s1", f"priority=40000,in_port=2,ip,nw_dst={c.ip},actions=meter:7,normal"
        )
        b.run("ping", "-n", "-c", 20, "-l", 20, "-W", 0.2, c.ip, check=False)
        assert not answers(a, c.ip)
        (drop,), (limit,) = lab.rules(a), lab.rules(b)
        assert (drop.actions, drop.packets, drop.match["nw_dst"]) == ("drop", 1, c.ip)
        meter = lab.meters()[limit.meter]
        assert meter.rate == 5
        assert 0 < meter.dropped < meter.packets <= 20  # the switch's count can fall short
        assert len(lab.entries()) == 3


@pytest.mark.lab
@isolated
def test_topologies_work_through_mn_custom():
    openvswitch.start(private_folder())
    output = openvswitch.run(
        *("sh", "-c", 'exec "$@" 2>&1', "sh", Path(sys.executable).with_name("mn")),
        *("--custom", NETWORKS, "--topo", "iottree,depth=2,fanout=2", "--test", "pingall"),
        *("--switch", "ovsbr,datapath=user", "--controller", "none"),
    )
    assert "0% dropped (20/20 received)" in output


@pytest.mark.lab
@isolated
def test_any_mininet_topology_runs_with_the_addresses_that_it_names():
    topology = LinearTopo(2)
    topology.setNodeInfo("h2", {"ip": "10.0.7.7/16", "mac": "02:00:00:00:07:07"})
    with Lab(topology) as lab:
        assert [host.ip for host in lab.hosts] == ["10.0.0.1", "10.0.7.7"]
        assert not lab.ping_all()
        assert "02:00:00:00:07:07" in lab["h1"].run("ip", "neighbour")
