import numpy as np
import pandas as pd
import pytest

from models.botiot.reader import OFFICIAL_COLUMNS
from models.botiot.timeline import sort_by_time


@pytest.fixture
def records():
    """A small data set in time order, whose `pkts` counts the records of each category from 1."""
    runs = [("DoS", 1000), ("Normal", 700), ("DDoS", 1200), ("Theft", 50), ("Reconnaissance", 300)]
    table = pd.concat(
        pd.DataFrame({"category": name, "pkts": np.arange(1, size + 1)}) for name, size in runs
    ).reset_index(drop=True)
    row = table.index.to_numpy()
    table = table.reindex(columns=OFFICIAL_COLUMNS, fill_value=0)
    return table.assign(
        pkseqid=row + 1,
        stime=1528080000.25 + row / 2,
        seq=row,
        dur=row % 7 / 4,
        proto="tcp",
        state="REQ",
        saddr=[f"10.0.1.{n}" for n in np.where(table["category"] == "DDoS", row % 3, 9)],
        daddr=[f"10.0.0.{n}" for n in row % 2],
        dport=80,
        subcategory="TCP",
    )


@pytest.fixture
def save(tmp_path):
    def save(table, name="records.csv", **options):
        table.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return save


@pytest.fixture
def cut(save, tmp_path_factory):
    """A table's windows under a protocol."""

    def cut(protocol, table):
        scratch = tmp_path_factory.mktemp("scratch")
        return protocol(sort_by_time([save(table)], scratch), scratch)

    return cut
