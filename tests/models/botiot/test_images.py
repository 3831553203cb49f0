import numpy as np
import pytest

from models.botiot.images import Images
from models.botiot.protocols import SEQ, fair_protocol, paper_protocol
from models.botiot.variation import BENIGN, recombined, shifted


def test_a_channel_holds_16_successive_records_scaled_by_the_training_range(records, cut):
    images = Images.fit(cut(paper_protocol, records), np.array([0]))  # `pkts` from 1 to 48
    first, later = images[np.array([0, 1])]
    assert first[:, 0].T.ravel() == pytest.approx(np.round(np.arange(48) / 47 * 255) / 255)
    assert (later[:, 0] == 1).all()
    assert (first[:, 1] == 0).all()  # `bytes` never varies


def test_ranks_keep_common_values_apart_beside_a_huge_one(records, cut):
    records.loc[1001, "dur"] = 1e6
    windows = cut(paper_protocol, records)
    shades = [
        len(np.unique(Images.fit(windows, windows.split()[0], by_rank)[np.array([0])][..., 3, :]))
        for by_rank in (False, True)
    ]
    assert shades == [1, 7]


def records_of(pixels):
    return np.moveaxis(pixels, -1, -3).reshape(len(pixels), -1, 16)


@pytest.mark.parametrize("steps", [(), (4,)])
def test_shifted_images_stay_within_their_classs_training_records(records, cut, steps):
    windows = cut(paper_protocol, records.assign(bytes=records["category"].eq("DoS") * 1))
    training = windows.split()[0].reshape(-1, *steps)
    # Rewrite the held-out windows so that any use of them shows.
    stored = np.memmap(windows.path, np.float32, "r+").reshape(-1, 48, 16)
    images = Images.fit(windows, training.ravel())
    stored[windows.rows[windows.split()[1]]] = np.nan
    pixels, labels = shifted(images, training, training, np.random.default_rng(0))
    assert np.isfinite(pixels).all()
    assert ((pixels[..., 1, :] > 0.5).mean(axis=(-1, -2)) == (labels == 1)).all()
    assert np.abs(pixels - images[training]).max() > 0.3


def test_recombined_windows_are_labelled_by_their_newest_record(records, cut):
    windows = cut(fair_protocol, records.assign(bytes=records["category"].eq("Normal") * 1))
    training = windows.split()[0]
    images = Images.fit(windows, training)
    pixels, labels = recombined(images, training, training, np.random.default_rng(0))
    varied, plain = records_of(pixels), images.levels(training)
    assert ((varied[:, -1, 1] > 0.5) == (labels == BENIGN)).all()
    assert (labels != windows.labels[training]).any()
    assert (varied[:, :-1, SEQ].round() == plain[:, :-1, SEQ]).all()
