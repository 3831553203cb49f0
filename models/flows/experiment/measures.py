"""What the paper's tables measure, for a bundle as it is served and for its Random Forest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

from detector.bundle import BENIGN, CLASSES, Bundle
from detector.flow_image import Images, sizes_and_gaps
from detector.mutations import MUTATIONS
from models.flows.dataset import images
from models.flows.experiment.sides import Side

Figures = dict[str, float]

NAMES = {0: "clean"} | {number: f"{number} {each.name}" for number, each in MUTATIONS.items()}


def recovery(bundle: Bundle, clean: Images, seen: Images) -> Figures:
    """On clean flows, `flagged %` is the false-alarm rate."""
    verdicts = bundle.judge_flows(seen)
    return {
        "changed %": 100 * (np.abs(seen - clean) > 1e-4).any(axis=(1, 2, 3)).mean(),
        "degradation": float(np.mean((seen - clean) ** 2)),
        "reconstruction loss": float(np.mean((bundle.denoise(seen) - clean) ** 2)),
        "flagged %": 100 * verdicts["mutated"].mean(),
        "unknown %": 100 * verdicts["unknown"].mean(),
    }


def accuracy(bundle: Bundle, side: Side, seen: Images) -> Figures:
    """Before and after denoising every flow, and by the workflow, which decides for itself."""
    names = np.array(bundle.manifest.devices if side.target == "device" else CLASSES)
    before, after = (
        bundle.classify(each)[side.target].argmax(axis=1) for each in (seen, bundle.denoise(seen))
    )
    truth, answers = side.truth(), names[bundle.judge_flows(seen)[side.target]]
    figures = {
        "before %": 100 * np.mean(names[before] == truth),
        "after %": 100 * np.mean(names[after] == truth),
        "workflow %": 100 * np.mean(answers == truth),
        "macro F1": f1_score(truth, answers, labels=np.unique(truth), average="macro"),
    }
    if side.target == "attack":
        return figures | {"made benign %": 100 * np.mean((before != BENIGN) & (after == BENIGN))}
    known = np.isin(truth, names)
    return figures | {"known devices %": 100 * np.sum(answers == truth) / max(1, known.sum())}


def forest_accuracy(side: Side, denoiser: Bundle, seed: int) -> Iterator[Figures]:
    """The paper's baseline, trained on clean flows; a row for each of `NAMES`."""
    forest = RandomForestClassifier(random_state=seed)
    forest.fit(_statistics(images(side.train)), side.train[side.target])
    for number in NAMES:
        seen = images(side.mutated(number, seed))
        yield {
            column: 100 * forest.score(_statistics(each), side.test[side.target])
            for column, each in (("before %", seen), ("after %", denoiser.denoise(seen)))
        }


def by_mutation(method: str, rows: list[Figures]) -> pd.DataFrame:
    """A row for each of `NAMES`, and one for the mean of the ten mutations."""
    table = pd.DataFrame(rows, index=list(NAMES.values()))
    table.loc["mean of the ten"] = table[1:].mean()
    table = table.reset_index(names="mutation")
    table.insert(0, "method", method)
    return table


def _statistics(flows: Images) -> NDArray[np.float64]:
    """Count, sum, mean, deviation and quartiles of sizes and gaps: each way, and both together."""
    sizes, gaps_s = sizes_and_gaps(flows)
    columns = []
    for counted in (sizes != 0, sizes > 0, sizes < 0):
        count = counted.sum(axis=1, keepdims=True)
        ranks = np.rint(np.maximum(count - 1, 0) * np.linspace(0, 1, 5)).astype(int)
        columns.append(count)
        for values in (np.abs(sizes), gaps_s):
            held = np.ma.masked_where(~counted, values.astype(float))
            moments = np.ma.column_stack([held.sum(1), held.mean(1), held.std(1)])
            quartiles = np.take_along_axis(np.ma.sort(held, axis=1), ranks, axis=1)
            columns += [np.ma.filled(moments, 0), np.ma.filled(quartiles, 0)]
    return np.hstack(columns)
