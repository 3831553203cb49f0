import numpy as np
import pytest

from controller.service.incidents import IncidentView
from controller.simulation.runner import Simulation
from detector.bundle import Bundle
from detector.capture.reader import read_packets
from detector.engine import Capacity
from detector.packets import ARP, TCP, UDP
from models.labels import read_labels
from models.synthetic.scene import SERVER, START
from tests.traffic import BOT, SENSOR, scene, sensor_reports, syn_flood, times


def played(packets, batch, capacity=None):
    simulation = Simulation(Bundle.load(), capacity=capacity or Capacity.for_packets(len(packets)))
    passed = [simulation.feed(packets[at : at + batch]) for at in range(0, len(packets), batch)]
    simulation.finish()
    incidents = [IncidentView.of(each, 0).model_dump() for each in simulation.incidents]
    return incidents, np.flatnonzero(~np.concatenate(passed)).tolist(), simulation


@pytest.fixture(scope="module")
def busy():
    """A transfer that earns counting rules, an outage, a storm and two floods."""
    s = scene()
    sensor_reports(s)
    s.ask(s.repeat(s.connect(s.flows(TCP, SENSOR, SERVER + 5, 0)), 3000, 300), 1400)
    s.send(s.flows(UDP, BOT, SERVER + 1, times(0, 4, 200), dport=53), 30)
    s.ask(s.flows(UDP, BOT, SERVER + 1, times(4, 4, 200), dport=53), 30, 90)
    s.send(s.flows(0, BOT, SERVER, times(2, 1, 2000)), ethertype=ARP, flags=1, src_mac=7)
    syn_flood(s, start=3, seconds=2)
    syn_flood(s, start=6, seconds=2, src=BOT + 7, dport=80)
    return s.packets()


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_the_batch_size_changes_no_incident_and_no_packet(busy, batch):
    whole = played(busy, len(busy), Capacity())
    assert len(whole[0]) >= 4
    assert played(busy, batch)[:2] == whole[:2]


def test_no_verdict_depends_on_later_packets(busy):
    whole = played(busy, len(busy))[1]
    for moment in (0.3, 2.2, 3.03, 4.5, 6.1):
        count = int(np.searchsorted(busy["time"], START + moment))
        assert played(busy[:count], count)[1] == [index for index in whole if index < count]


def test_a_heavy_benign_flow_is_counted_as_it_is_live(busy):
    rules = [entry.rule for entry in played(busy, len(busy))[2].switch.entries.values()]
    assert [rule.scope.ingress.port for rule in rules if str(rule.action) == "count"] == [1, 2]


def test_the_batch_size_changes_nothing_in_real_captures(data):
    rows = [row for row in read_labels(data) if row.split == "train" and "iot/" not in row.file]
    for row in rows:
        packets = read_packets(row.path)
        assert played(packets, 333)[:2] == played(packets, len(packets))[:2], row.file
