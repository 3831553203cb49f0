import subprocess
import sys

import pytest

from detector.capture.reader import read_packets
from models.labels import read_labels


@pytest.mark.lab
def test_recordings_match_their_labels_and_keep_those_of_other_kinds(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label,kind\nold.pcap,benign,download\n")
    command = [sys.executable, "-m", "scenarios.recordings", tmp_path, "--only", "mqtt_flood"]
    subprocess.run(command, check=True)
    *recorded, kept = read_labels(tmp_path)
    assert kept.file == "old.pcap"
    assert len(recorded) == 3
    for capture in recorded:
        packets = read_packets(capture.path)
        assert len(packets) == capture.packets
        assert capture.attack_mask(packets).sum() == capture.attack_packets > 100
