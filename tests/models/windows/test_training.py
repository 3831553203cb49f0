import numpy as np
import pytest

from detector.bundle import CLASSES, CONTEXT_SHAPE, HEAVY, WINDOW_SHAPE
from detector.engine.windows import LEVELS
from models.windows.network import compact_cnn_lstm
from models.windows.training import WIDTH, build, restore


def test_a_version_1_network_keeps_its_verdicts_when_it_gains_context_and_heavy():
    old = compact_cnn_lstm(len(CLASSES), levels=LEVELS, blame=True, width=WIDTH)
    restore(new := build("compact", 1), old.get_weights())
    rng = np.random.default_rng(0)
    images, context = (rng.random((4, *shape), "f4") for shape in (WINDOW_SHAPE, CONTEXT_SHAPE))
    classes, records = map(np.array, new([images, context]))
    kept = classes[:, :HEAVY] / classes[:, :HEAVY].sum(1, keepdims=True)
    for now, then in zip((kept, records), old(images), strict=True):
        assert now == pytest.approx(np.array(then), abs=1e-5)


def test_weights_of_another_width_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        restore(build("compact", 0), build("compact", 0, width=16).get_weights())
