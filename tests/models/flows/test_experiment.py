import numpy as np
import pandas as pd
from click.testing import CliRunner

from detector.bundle import Bundle
from floodwall.main import main
from models.flows.networks import paper_networks

TABLES = ["flows", "cross-validation", "unknown-attacks", "left-out-mutations"]


def test_a_quick_run_gives_every_table_figure_and_bundle(data, tmp_path):
    arguments = ["reproduce", "mutated-traffic", str(data), "--quick", "--out", str(tmp_path)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert all(len(pd.read_csv(tmp_path / f"{name}.csv")) > 0 for name in TABLES)
    for side in ("normal", "attack"):
        detection = pd.read_csv(tmp_path / f"{side}-detection.csv")
        accuracy = pd.read_csv(tmp_path / f"{side}-accuracy.csv")
        assert accuracy["method"].unique().tolist() == ["paper", "ours", "shipped", "forest"]
        assert accuracy["before %"].between(0, 100).all()
        degradation = detection["degradation"].to_numpy().reshape(3, 12)
        assert (degradation == degradation[0]).all()  # every method sees the same flows
        assert degradation[0, 0] == 0 < degradation[0, 1]
        assert (tmp_path / f"{side}-images.pdf").read_bytes().startswith(b"%PDF")
        for method in ("paper", "ours"):
            Bundle.load(tmp_path / "bundles" / f"{side}-{method}").check()


def test_the_papers_networks_have_its_layers():
    networks = paper_networks(devices=5)
    widths = [getattr(layer, "units", 0) for layer in networks["discriminator"].layers]
    assert np.trim_zeros(widths) == [1000, 1000, 1]
    kinds = [type(layer).__name__ for layer in networks["classifier"].layers]
    assert [kinds.count(kind) for kind in ("Conv2D", "MaxPooling2D", "Dropout")] == [3, 2, 1]


def test_labels_without_devices_are_refused_by_cause(data, tmp_path):
    capture = data / "formats" / "nanosecs.pcap"
    (tmp_path / "labels.csv").write_text(f"file,label\n{capture},benign\n")
    result = CliRunner().invoke(main, ["reproduce", "mutated-traffic", str(tmp_path)])
    assert result.exit_code == 2
    assert "too few devices' flows in train" in result.output
