from ipaddress import ip_address

import numpy as np
import pytest

from detector import packets as p
from scenarios.traffic import clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.monitor import ENTERED, LEFT, Monitor
from scenarios.traffic.recipe import Endpoint, at, finish, local, remote
from topologies.addresses import FORGED
from topologies.lab.isolation import LabError, isolated
from topologies.lab.network import Lab
from topologies.networks import Star


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8:1::1"])
def test_an_address_outside_the_lab_cannot_be_a_target(address):
    with pytest.raises(LabError, match="not one of the lab's"):
        Endpoint(ip_address(address), 0)


@pytest.mark.parametrize("version", [4, 6])
def test_a_forged_flood_has_distinct_sources_from_the_labs_range(version):
    rows = Flood("syn", 100, 500, sources=FORGED[version]).packets(
        local(1, version), local(2, version)
    )
    sources = {p.to_address(*ends) for ends in rows[["src_hi", "src_lo"]].tolist()}
    assert len(sources) == 500
    assert all(source in FORGED[version] for source in sources)
    assert rows["time"][-1] == pytest.approx(4.99)


def test_a_calm_flow_turns_into_a_flood():
    rows = Flood("udp", 1_000, 100, flows=1, calm=16).packets(local(1), local(2))
    gaps_s = np.diff(rows["time"])
    assert len(set(rows["sport"].tolist())) == 1
    assert gaps_s[:16].min() >= 0.05
    assert gaps_s[16:] == pytest.approx(0.001)


@pytest.mark.lab
@isolated
def test_clients_are_answered_by_open_ports_only_and_the_monitor_sees_each_packet_once():
    with Lab(Star("a", "b")) as lab:
        a, b, pace = lab["a"], lab["b"], {"rate": 10, "seconds": 0.3, "timeout_s": 1}
        services.device_server(b)
        services.device_server(lab["internet"])
        targets = [at(b), at(b, 6), remote(9), remote(9, 6)]
        requests = [clients.MODBUS_READ, clients.COAP_REPORT]
        jobs = [clients.ask(a, each, request, **pace) for each in targets for request in requests]
        assert list(map(clients.answered, finish(jobs))) == [1] * 8
        assert clients.answered(clients.ask(a, at(b), clients.WEB_PAGE, **pace).result()) == 0

        monitor = Monitor(lab)
        flood(a, at(b), Flood("syn", 500, 50, services.MODBUS, sources=FORGED[4])).result()
        b.run("ping", "-c", 1, a.ip)  # by its answer, the switch has passed all before it
        seen = monitor.stop()
    for tag in (ENTERED, LEFT):
        flags = seen["flags"][(seen["tag"] == tag) & (seen["protocol"] == p.TCP)].tolist()
        assert flags.count(p.SYN) == 50
        assert flags.count(p.SYN | p.ACK) >= 50  # so the kernel took them for valid
