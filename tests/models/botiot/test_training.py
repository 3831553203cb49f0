from dataclasses import replace
from itertools import islice

import keras
import numpy as np
import pytest

from detector.bundle import CLASSES, Bundle
from models.botiot.backbones import backbone_on_windows, over_sequences
from models.botiot.images import Images
from models.botiot.protocols import paper_protocol
from models.botiot.training import Trial, train
from models.export import write_window


def tiny_trial(windows):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Flatten(), keras.layers.Dropout(0.2), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((16, 16, 3)), *layers], name="tiny")
    model.compile(keras.optimizers.Adam(0.01))
    training, scored = windows.split()
    return Trial(model, Images.fit(windows, training), training, scored, epochs=12)


def test_a_stopped_run_resumes_to_the_same_weights(records, cut, tmp_path):
    windows = cut(paper_protocol, records.assign(bytes=records["category"].str.len()))
    whole, resumed = tiny_trial(windows), tiny_trial(windows)
    history = np.array(list(train(whole, tmp_path / "whole")))
    list(islice(train(tiny_trial(windows), tmp_path / "stopped"), 5))
    epochs = train(resumed, tmp_path / "stopped")
    first = next(epochs)
    assert resumed.model.optimizer.iterations.numpy() == 5
    assert (np.array([first, *epochs]) == history).all()
    assert resumed.model.get_weights()[0] == pytest.approx(whole.model.get_weights()[0])
    assert history[-1, 0].trace() > history[0, 0].trace()


def test_other_data_or_another_split_never_resumes_a_run(records, cut, tmp_path):
    trial = tiny_trial(cut(paper_protocol, records))
    others = [
        tiny_trial(cut(paper_protocol, records.assign(dur=1))),
        replace(trial, training=trial.images.windows.split(tuning=True)[0]),
        replace(trial, seed=1),
    ]
    assert len({each.checkpoint_in(tmp_path) for each in [trial, *others]}) == 4
    assert replace(trial, epochs=99).checkpoint_in(tmp_path) == trial.checkpoint_in(tmp_path)


def test_an_images_verdict_depends_on_earlier_images_only():
    extractor = keras.Sequential([keras.Input((16, 16, 3)), keras.layers.GlobalAveragePooling2D()])
    sequences = np.zeros((2, 4, 16, 16, 3), np.float32)
    sequences[1, 2] = 1
    plain, changed = np.asarray(over_sequences(extractor, 3, 4)(sequences))
    assert (np.abs(plain - changed).max(axis=1) > 1e-6).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    "name",
    ["resnet", *(pytest.param(name, marks=pytest.mark.long) for name in ("xception", "inception"))],
)
def test_a_backbone_exports_to_a_bundle_that_judges_as_it_does(name, tmp_path):
    keras.utils.set_random_seed(0)
    model = backbone_on_windows(name, len(CLASSES))
    images = np.random.default_rng(0).integers(256, size=(8, 16, 16, 3), dtype=np.uint8)
    write_window(tmp_path / "bundle", model, weights=False)
    served = Bundle.load(tmp_path / "bundle").judge_windows(images)
    assert served["classes"][:, :4] == pytest.approx(np.asarray(model(images / 255)), abs=1e-3)
