"""The baseline that windows have to beat: a Random Forest that sees one record at a time."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from models.botiot.images import READ_AT_ONCE, batches
from models.botiot.protocols import SEQ, Indices, Windows
from models.botiot.training import Confusion, confusion

RECORDS_PER_TREE = 30_000  # bounds the forest's memory


def single_record_forest(windows: Windows, tuning: bool) -> Confusion:
    def newest(indices: Indices) -> NDArray[np.float32]:
        return np.concatenate(
            [
                np.delete(windows.read(batch)[:, -1], SEQ, axis=1)
                for batch in batches(indices, READ_AT_ONCE)
            ]
        )

    training, scored = windows.split(tuning)
    forest = RandomForestClassifier(
        max_samples=min(len(training), RECORDS_PER_TREE), random_state=0
    ).fit(newest(training), windows.labels[training])
    return confusion(windows.labels[scored], forest.predict(newest(scored)), len(windows.classes))
