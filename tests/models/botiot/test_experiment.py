import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from floodwall.main import main


def reproduce(*arguments):
    return CliRunner().invoke(main, ["reproduce", "cnn-lstm", *map(str, arguments)])


def test_a_quick_run_writes_tables_figures_and_images(records, save, tmp_path):
    out = tmp_path / "out"
    result = reproduce(save(records), "--quick", "--out", out)
    assert result.exit_code == 0, result.output
    assert pd.read_csv(out / "paper-compact.csv")["out of"].tolist() == [12] * 4 + [3] * 2
    assert pd.read_csv(out / "fair-compact.csv")["out of"].tolist() == [640] * 4
    assert (out / "paper-samples.pdf").read_bytes().startswith(b"%PDF")
    with np.load(out / "paper-images.npz") as stored:
        assert stored["images"].shape == (64, 16, 16, 3)
        assert np.bincount(stored["labels"][stored["parts"] == 2]).tolist() == [4, 4, 4]
    assert not list(out.glob("scratch*"))


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_quick_run_with_a_backbone_writes_the_papers_tables(records, save, tmp_path):
    result = reproduce(save(records), "--quick", "--backbone", "resnet", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "table-3.csv")["best epoch"].tolist() == ["1 of 1"]
    assert pd.read_csv(tmp_path / "table-4.csv").filter(like="as ").sum(axis=None) == 12
    assert len(pd.read_csv(tmp_path / "speed.csv")) == 3


def test_a_missing_column_is_one_line(records, save, tmp_path):
    result = reproduce(save(records.drop(columns="srate")), "--out", tmp_path)
    assert result.exit_code == 2
    assert result.output.strip().endswith("has no column named srate")
