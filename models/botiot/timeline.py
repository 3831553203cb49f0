"""Bot-IoT records in time order, however many there are and however their files are shuffled.

1. Append each record to a file for the minute in which it starts, and count it.
2. Read the minutes back in order, sorting each. Memory is that of the busiest minute.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from detector.errors import InputError
from detector.files import naming
from models.botiot.reader import CATEGORIES, read_records

# The paper does not name its 16 features; these are the columns that are numbers on every row.
FEATURES = (
    "pkts", "bytes", "seq", "dur", "mean", "stddev", "sum", "min",
    "max", "spkts", "dpkts", "sbytes", "dbytes", "rate", "srate", "drate",
)  # fmt: skip
COLUMNS = ("stime", "saddr", "daddr", "category", "subcategory", *FEATURES)
RECORD = np.dtype(
    [
        ("stime", "f8"),
        ("source", "u8"),  # hashes, which stay the same from chunk to chunk
        ("destination", "u8"),
        ("run", "u8"),  # category and subcategory: one run of one attack tool
        ("category", "u1"),  # an index into CATEGORIES
        ("features", "f4", len(FEATURES)),
    ]
)
Records = NDArray[np.void]


@dataclass(frozen=True, slots=True)
class Timeline:
    minutes: list[Path]
    sizes: pd.Series  # records by (category, run)

    def __iter__(self) -> Iterator[Records]:
        for minute in self.minutes:
            records = np.fromfile(minute, RECORD)
            yield records[np.argsort(records["stime"], kind="stable")]


def sort_by_time(paths: Sequence[Path], scratch: Path) -> Timeline:
    """Leaves out the Theft category, as the paper does."""
    minutes: dict[int, Path] = {}
    counts = []
    for chunk in read_records(paths, COLUMNS):
        records = _pack(chunk[chunk["category"] != "Theft"])
        counts.append(pd.DataFrame(records[["category", "run"]]).value_counts())
        for minute, rows in groups((records["stime"] // 60).astype(np.int64)):
            path = minutes.setdefault(minute, scratch / f"{minute}.records")
            with naming(path), path.open("ab") as file:
                file.write(records[rows].tobytes())  # `tofile` would hide why a write failed
    if not minutes:
        raise InputError("these files hold no DDoS, DoS, Reconnaissance or Normal records")
    sizes = pd.concat(counts).groupby(level=["category", "run"]).sum()
    return Timeline([minutes[minute] for minute in sorted(minutes)], sizes)


def groups(keys: NDArray[np.integer]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each distinct key with the positions that hold it, in ascending order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


def _pack(chunk: pd.DataFrame) -> Records:
    records = np.empty(len(chunk), RECORD)
    records["stime"] = chunk["stime"]
    records["source"] = pd.util.hash_pandas_object(chunk["saddr"], index=False)
    records["destination"] = pd.util.hash_pandas_object(chunk["daddr"], index=False)
    records["run"] = pd.util.hash_pandas_object(chunk[["category", "subcategory"]], index=False)
    records["category"] = pd.Categorical(chunk["category"], CATEGORIES).codes
    records["features"] = chunk[list(FEATURES)]
    return records
