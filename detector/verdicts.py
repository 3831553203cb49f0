"""Ask a bundle about what the engine saw. Loads no Numba, so that workers stay small."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.bundle import FLOW_VERDICT, Bundle
from detector.flow_image import flow_images
from detector.packets import Rows

NO_FLOWS = np.zeros(0, FLOW_VERDICT)


class Snapshots(NamedTuple):
    """What became due in the engine."""

    windows: Rows  # of SNAPSHOT, in order of time
    heads: Rows  # of FLOW, ready for their flow images

    def __bool__(self) -> bool:
        return bool(len(self.windows) or len(self.heads))

    def inputs(self) -> tuple[NDArray[Any], ...]:
        """All that `judge` needs of them."""
        windows, heads = self
        return windows["image"], windows["context"], heads["sizes"], heads["gaps_s"]


class Verdicts(NamedTuple):
    """One row for each row of a `Snapshots`."""

    windows: Rows  # of WINDOW_VERDICT
    heads: Rows  # of FLOW_VERDICT


def judge(
    bundle: Bundle,
    windows: NDArray[Any],
    context: NDArray[Any],
    sizes: NDArray[Any],
    gaps_s: NDArray[Any],
) -> Verdicts:
    flows = bundle.judge_flows(flow_images(sizes, gaps_s)) if len(sizes) else NO_FLOWS
    return Verdicts(bundle.judge_windows(windows, context), flows)
