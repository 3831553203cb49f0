import numpy as np
import pytest

from detector.errors import InputError
from models.botiot import protocols, reader
from models.botiot.protocols import SEQ, Part, fair_protocol, paper_protocol

PKTS = 0


def values(windows, label):
    return windows.read(np.flatnonzero(windows.labels == label))


def test_the_papers_windows_are_each_classs_records_in_order(records, cut):
    windows = cut(paper_protocol, records)
    assert np.bincount(windows.labels).tolist() == [24, 20, 20]
    assert values(windows, 0)[..., PKTS].ravel().tolist() == list(range(1, 24 * 48 + 1))
    # Others is Normal and then Reconnaissance, without the Theft between them.
    assert values(windows, 2)[..., PKTS].ravel().tolist() == [*range(1, 701), *range(1, 261)]


def test_a_fifth_of_the_papers_sequences_is_held_out_whole(records, cut):
    windows = cut(paper_protocol, records)
    training, scored = windows.split()
    assert scored.tolist() == [8, 9, 10, 11, 32, 33, 34, 35, 52, 53, 54, 55]
    assert len(training) == 64 - 12
    assert sorted(np.concatenate(windows.split(tuning=True))) == training.tolist()


def test_subsampling_keeps_whole_sequences_in_order(records, cut, monkeypatch):
    monkeypatch.setattr(protocols, "PAPER_LIMITS", (12, 100, 100))
    sequences = values(cut(paper_protocol, records), 0)[..., PKTS].reshape(3, 192)
    assert sequences[:, 0].tolist() == [193, 577, 961]
    assert (np.diff(sequences) == 1).all()


@pytest.mark.parametrize("protocol", [paper_protocol, fair_protocol])
def test_neither_shuffling_nor_chunking_changes_the_windows(records, cut, monkeypatch, protocol):
    ordered = cut(protocol, records)
    monkeypatch.setattr(reader, "CHUNK_ROWS", 777)
    shuffled = cut(protocol, records.sample(frac=1, random_state=0))
    assert shuffled.path.read_bytes() == ordered.path.read_bytes()
    assert shuffled.parts.tolist() == ordered.parts.tolist()


def test_a_fair_window_is_its_destinations_last_records(records, cut):
    dos = values(cut(fair_protocol, records), 1)[..., PKTS]
    by_newest = {window[-1]: window.tolist() for window in dos}
    assert len(by_newest) == 1000
    assert by_newest[5] == [0] * 45 + [1, 3, 5]
    assert by_newest[500] == list(range(406, 501, 2))


def test_fair_windows_show_changes_of_source_and_never_seq(records, cut):
    windows = cut(fair_protocol, records)
    assert cut(fair_protocol, records.assign(seq=7)).path.read_bytes() == windows.path.read_bytes()
    assert values(windows, 0)[:, -1, SEQ].sum() == 0
    assert values(windows, 1)[:, -1, SEQ].sum() == 1000 - 2


def test_fair_training_sees_nothing_of_the_last_fifth_of_each_run(records, cut):
    last_fifth = records["pkts"] > 0.8 * records.groupby("category")["pkts"].transform("max")
    windows = cut(fair_protocol, records.assign(drate=last_fifth.astype(int)))
    training, scored = windows.split()
    assert np.bincount(windows.labels[scored]).tolist() == [240, 200, 60, 140]
    assert windows.read(scored)[:, -1, -1].all()
    assert not windows.read(training)[..., -1].any()


def test_fair_windows_are_capped_by_class(records, cut, monkeypatch):
    monkeypatch.setattr(protocols, "FAIR_LIMIT", 500)
    windows = cut(fair_protocol, records)
    assert np.bincount(windows.labels).tolist() == [500, 500, 300, 500]
    assert (windows.parts[windows.labels == 0] == Part.HELD_OUT).sum() == 100


@pytest.mark.parametrize(("kept", "cause"), [(0, "no DDoS"), (1700, "too few DDoS records")])
def test_too_few_records_of_a_class_are_refused_by_its_name(records, cut, kept, cause):
    with pytest.raises(InputError, match=cause):
        cut(paper_protocol, records[:kept])
