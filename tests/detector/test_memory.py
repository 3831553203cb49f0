import subprocess
import sys

import numpy as np

from detector.engine import Capacity, read_flows
from detector.packets import IPV4, UDP, blank

FILL = """
import numpy as np
from detector.engine import Engine
from detector.memory import trim
from detector.packets import IPV4, UDP, blank

packets = blank(500_000)
packets["ethertype"], packets["protocol"], packets["src_lo"] = IPV4, UDP, np.arange(len(packets))
engine = Engine()
engine.feed(packets[:10])
trim()
engine.feed(packets[10:])
print(engine.count("live_flows"), engine.count("evicted_flows"))
"""


def test_kernels_run_on_after_a_trim_and_half_a_million_flows_fit():
    live, evicted = map(int, subprocess.check_output([sys.executable, "-c", FILL]).split())
    assert live + evicted == 500_000
    assert evicted < 10_000


def test_reading_flows_splits_none_however_many_are_open(monkeypatch):
    monkeypatch.setattr(Capacity, "for_packets", lambda _: Capacity(flows=16))
    packets = blank(2000)
    packets["ethertype"], packets["protocol"] = IPV4, UDP
    packets["src_lo"] = np.arange(2000) % 1000
    assert read_flows(packets)["packets"].tolist() == [2] * 1000
