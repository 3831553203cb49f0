import numpy as np
import pytest

from models.botiot import tables
from models.botiot.protocols import PAPER_CLASSES
from models.botiot.training import class_weights

TABLE_IV = np.array([[19119, 870, 30], [419, 16647, 27], [10, 2, 6630]])


def test_the_papers_confusion_matrix_gives_its_published_figures():
    history = np.array([[TABLE_IV, TABLE_IV[::-1]], [TABLE_IV] * 2, [TABLE_IV, TABLE_IV[::-1]]])
    row = tables.training_results({"inception": history}).iloc[0]
    assert (row["best epoch"], row["two classes"]) == ("2 of 3", 99.84)
    assert row["validation F1"] == pytest.approx(96.93, abs=0.05)
    by_class = tables.by_class({"inception": TABLE_IV}, PAPER_CLASSES)
    assert by_class["precision"].round().tolist() == [98, 95, 99]
    assert by_class["recall"].round(1).tolist() == [95.5, 97.4, 99.8]


def test_class_weights_are_the_papers():
    labels = np.repeat([0, 1, 2], [100_340, 85_943, 38_149])
    assert class_weights(labels) == pytest.approx([2.2367, 2.6114, 5.8830], abs=1e-4)


def test_a_scan_taken_for_benign_is_right_on_three_classes():
    matrix = np.array([[8, 2, 0, 0], [0, 9, 0, 1], [0, 0, 5, 5], [0, 0, 0, 10]])
    table = tables.by_seed({"compact": [matrix, np.diag([10] * 4)]})
    assert table["right, by seed"].tolist() == ["37 40", "39 40"]
    assert table["accuracy"].tolist() == [96.25, 98.75]
