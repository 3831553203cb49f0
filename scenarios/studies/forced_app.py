"""Floodwall, with every window judged a flood while its folder has a file named `forced`."""

from pathlib import Path
from typing import Any

import numpy as np

from controller import app
from detector.bundle import DOS, WINDOW_CLASSES
from detector.verdicts import Snapshots, Verdicts


class Forced(app.Floodwall):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        defence = self._runtime.defence
        conclude = defence.conclude

        def wrongly(snapshots: Snapshots, verdicts: Verdicts, now: float) -> None:
            if Path("forced").exists():
                verdicts.windows["classes"] = np.eye(len(WINDOW_CLASSES))[DOS]
                verdicts.windows["records"] = 1
            conclude(snapshots, verdicts, now)

        defence.conclude = wrongly  # type: ignore[method-assign]
