"""The paper's tables II to V, and ours, from confusion matrices. Shares are in per cent."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from models.botiot.protocols import Windows
from models.botiot.training import Confusion, class_weights

History = NDArray[np.int64]  # (epochs, 2, classes, classes): while training, then as scored
# In both protocols DDoS and DoS come first, so merging classes needs only where each group starts.
THREE_CLASSES = (0, 1, 2)
TWO_CLASSES = (0, 2)


def composition(windows: Windows, tuning: bool) -> pd.DataFrame:
    training, scored = windows.split(tuning)
    return pd.DataFrame(
        {
            "class": windows.classes,
            "training": np.bincount(windows.labels[training]),
            "scored": np.bincount(windows.labels[scored]),
            "weight": class_weights(windows.labels[training]).astype(float).round(4),
        }
    )


def best_epoch(history: History) -> int:
    """The paper reports each network's best epoch on the very images that it scores."""
    return int(np.trace(history[:, 1], axis1=1, axis2=2).argmax())


def training_results(histories: Mapping[str, History]) -> pd.DataFrame:
    rows = []
    for network, history in histories.items():
        best = best_epoch(history)
        learned, scored = history[best]
        rows.append(
            {
                "network": network,
                "best epoch": f"{best + 1} of {len(history)}",
                "training accuracy": accuracy(learned),
                "training F1": weighted_f1(learned),
                "validation accuracy": accuracy(scored),
                "validation F1": weighted_f1(scored),
                "two classes": accuracy(merged(scored, TWO_CLASSES)),
                "last epoch": accuracy(history[-1, 1]),
            }
        )
    return pd.DataFrame(rows)


def learning_curves(histories: Mapping[str, History]) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (network, epoch, accuracy(learned), accuracy(scored))
            for network, history in histories.items()
            for epoch, (learned, scored) in enumerate(history, 1)
        ],
        columns=["network", "epoch", "training accuracy", "validation accuracy"],
    )


def confusions(results: Mapping[str, Confusion], classes: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (network, name, *row)
            for network, matrix in results.items()
            for name, row in zip(classes, matrix, strict=True)
        ],
        columns=["network", "true class", *(f"as {name}" for name in classes)],
    )


def by_class(results: Mapping[str, Confusion], classes: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (network, name, *row)
            for network, matrix in results.items()
            for name, row in zip(classes, _precision_recall_f1(matrix).T.round(2), strict=True)
        ],
        columns=["network", "class", "precision", "recall", "F1"],
    )


def by_seed(results: Mapping[str, Sequence[Confusion]]) -> pd.DataFrame:
    """The counts behind each accuracy, since a small sample makes a percentage look too sure."""
    rows = []
    for network, matrices in results.items():
        for groups in (THREE_CLASSES, TWO_CLASSES):
            each = [merged(matrix, groups) for matrix in matrices]
            rows.append(
                {
                    "network": network,
                    "classes": len(groups),
                    "right, by seed": " ".join(str(matrix.trace()) for matrix in each),
                    "out of": each[0].sum(),
                    "accuracy": accuracy(np.sum(each, axis=0)),
                }
            )
    return pd.DataFrame(rows)


def merged(matrix: Confusion, starts: Sequence[int]) -> Confusion:
    return np.add.reduceat(np.add.reduceat(matrix, starts, axis=0), starts, axis=1)


def accuracy(matrix: Confusion) -> float:
    return round(float(100 * matrix.trace() / matrix.sum()), 2)


def weighted_f1(matrix: Confusion) -> float:
    return round(float(np.average(_precision_recall_f1(matrix)[2], weights=matrix.sum(axis=1))), 2)


def _precision_recall_f1(matrix: Confusion) -> NDArray[np.float64]:
    true, predicted = matrix.sum(axis=1), matrix.sum(axis=0)
    wholes = np.stack([predicted, true, (predicted + true) / 2])
    shares: NDArray[np.float64] = 100 * matrix.diagonal() / np.where(wholes > 0, wholes, 1)
    return shares
