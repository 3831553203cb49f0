"""When a batch's packets probably arrived. A packet-in has no timestamp."""

import numpy as np

from detector.packets import Packets

MAX_GAP_S = 0.001  # within what the networks are trained to take for noise
MAX_SPAN_S = 0.5


def spread(packets: Packets, previous: float) -> float:
    """Space a batch out over the time since the `previous` one, and return when it ended.

    Otherwise whatever gathered while the controller was kept from reading would look like a burst.
    """
    end = float(packets["time"][-1])
    if len(packets) > 1:
        gap_s = min(min(max(end - previous, 0), MAX_SPAN_S) / len(packets), MAX_GAP_S)
        packets["time"] = end + np.arange(1 - len(packets), 1) * gap_s
    return end
