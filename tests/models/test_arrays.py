import csv
import re
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from detector.bundle import Bundle
from floodwall.main import main

MANUAL = Path(__file__).parents[2] / "docs" / "bundles.md"
CAPTURES = ("Aria/", "udp_flood.pcap", "AdversarytcpSYNFl")


def test_the_manuals_foreign_model_is_exported_trained_and_evaluated(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (data / "labels.csv").open() as source, Path("labels.csv").open("w") as target:
        rows = csv.DictReader(source)
        writer = csv.DictWriter(target, rows.fieldnames)
        writer.writeheader()
        for row in rows:
            if any(name in row["file"] for name in CAPTURES):
                writer.writerow(row | {"file": data / row["file"]})

    exported = CliRunner().invoke(main, ["export", "labels.csv", "images.npz"])
    assert exported.exit_code == 0, exported.output
    arrays = np.load("images.npz")
    assert all(f"`{name}`" in MANUAL.read_text() for name in arrays)
    assert set(arrays["flow_splits"]) == set(arrays["window_splits"]) == {"train", "test"}
    assert arrays["devices"].tolist() == ["Aria"]

    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], {})
    train = arrays["window_splits"] == "train"
    verdicts = Bundle.load("mine").judge_windows(
        arrays["window_images"][train], arrays["window_context"][train]
    )
    assert np.mean(verdicts["classes"].argmax(axis=1) == arrays["window_classes"][train]) > 0.95
    assert (verdicts["records"] == 1).all()
    evaluated = CliRunner().invoke(
        main, ["evaluate", "labels.csv", "--bundle", "mine", "--no-baselines"]
    )
    assert evaluated.exit_code == 0, evaluated.output
