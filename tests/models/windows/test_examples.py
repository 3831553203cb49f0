import subprocess
import sys

import numpy as np
import pytest

from detector.bundle import BENIGN, HEAVY, Bundle
from detector.packets import TCP, is_ip
from models.synthetic import attacks, benign, heavy
from models.synthetic.numbering import numbered
from models.synthetic.scene import SERVER, Scene, Way
from models.windows.examples import scene_examples, snapshots_of
from tests.traffic import BOT, DOS, scene, sensor_reports, syn_flood, times


@pytest.mark.parametrize(
    "play", [*benign.SCENES, *heavy.SCENES, *attacks.SCENES], ids=lambda play: play.__name__
)
def test_a_scene_makes_valid_packets_and_tags_only_attacks(play):
    for seed in range(15):
        made = Scene(np.random.default_rng(seed))
        play(made)
        packets = made.packets()
        assert is_ip(packets).sum() > 5
        assert (packets["size"] >= packets["header"]).all()
        assert np.isin(packets["tag"], (BENIGN, HEAVY)).all() != (play in attacks.SCENES)
        assert play not in benign.SCENES or not packets["tag"].any()


def test_the_context_shows_a_distant_target_and_a_syn_that_is_sent_again():
    s = scene()
    s.place(Way.OUTBOUND)
    s.retry(s.flows(TCP, BOT, SERVER, times(0, 10, 10)), 3)
    outbound, _, retried = snapshots_of(numbered(s.packets()))[0]["context"][8].T[:3]
    assert outbound.all() and 0 < np.count_nonzero(retried) < len(retried)


def test_numbers_count_the_bytes_of_each_direction():
    s = scene()
    s.ask(s.ask(s.connect(s.flows(TCP, BOT, SERVER, 0)), 100, 7), 100, 7)
    packets = numbered(s.packets())
    out, back = (packets[packets["port"] == port] for port in (1, 2))
    assert (out["seq"] - out["seq"][0]).tolist() == [0, 1, 1, 101]
    assert (back["seq"] - back["seq"][0]).tolist() == [0, 1, 8]
    assert out["ack"][1] == back["seq"][0] + 1


def test_a_mixed_window_blames_only_the_attacks_records():
    s = scene()
    sensor_reports(s)
    syn_flood(s, rate=20)
    examples, usable = snapshots_of(s.packets())
    mixed = examples[usable & (examples["label"] == DOS)][0]
    records = np.count_nonzero(mixed["image"][:, 0, :])
    assert 12 <= mixed["blamed"].sum() < records


def test_the_same_seed_gives_the_same_examples():
    def images(seed):
        found = scene_examples(10, np.random.default_rng(seed), Bundle.load())
        return b"".join(examples["image"].tobytes() for _, examples in found)

    assert images(1) == images(1) != images(2)


def test_examples_are_made_without_tensorflow():
    """`floodwall export` would wait seconds for it, and could not run without the train extra."""
    check = "import sys, models.arrays; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
