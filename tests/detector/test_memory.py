import subprocess
import sys

import numpy as np

from detector.engine import Engine, read_flows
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


def test_a_growing_table_splits_no_flow_and_still_ends_each_when_it_is_due():
    packets = blank(200_000)
    packets["ethertype"], packets["protocol"] = IPV4, UDP
    packets["src_lo"], packets["time"] = np.arange(200_000) % 100_000, 1
    assert read_flows(packets)["packets"].tolist() == [2] * 100_000
    engine = Engine()
    packets["time"][50_000:] = 100
    engine.feed(packets[:100_000])
    engine.expire(130)
    assert (engine.count("live_flows"), engine.count("evicted_flows")) == (50_000, 0)
