import numpy as np
import pytest

from controller.live.arrival import spread
from detector.packets import blank


@pytest.mark.parametrize(
    ("count", "waited_s", "gap_s"),
    [(200, 0.1, 0.0005), (3, 60, 0.001), (5000, 60, 0.0001), (3, -1, 0)],
    ids=["stall", "quiet", "long stall", "clock set back"],
)
def test_a_batch_keeps_its_rate_and_gains_no_gap_above_noise(count, waited_s, gap_s):
    packets = blank(count)
    packets["time"] = 100
    assert spread(packets, 100 - waited_s) == packets["time"][-1] == 100
    assert np.diff(packets["time"]) == pytest.approx(gap_s)
