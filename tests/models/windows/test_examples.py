import subprocess
import sys

import numpy as np
import pytest

from detector.bundle import Bundle
from detector.packets import is_ip
from models.synthetic import attacks, benign
from models.synthetic.scene import Scene
from models.windows.examples import scene_examples, snapshots_of
from tests.traffic import DOS, scene, sensor_reports, syn_flood


@pytest.mark.parametrize("play", [*benign.SCENES, *attacks.SCENES], ids=lambda play: play.__name__)
def test_a_scene_makes_valid_packets_and_tags_only_attacks(play):
    for seed in range(15):
        made = Scene(np.random.default_rng(seed))
        play(made)
        packets = made.packets()
        assert is_ip(packets).sum() > 5
        assert (packets["size"] >= packets["header"]).all()
        assert packets["tag"].any() == (play in attacks.SCENES)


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
