import numpy as np
import pytest

from detector.bundle import Bundle
from detector.capture.writer import write_packets
from detector.errors import InputError
from detector.packets import IPV4, UDP, blank
from models.flows import augment
from models.flows.bundling import train_flow_networks
from models.flows.dataset import LONG, device_names, images, lengths, read_examples
from models.labels import Labelled, read_labels


@pytest.fixture(scope="module")
def devices_flows(data):
    """The long flows of `test` devices, numbered as in the shipped bundle."""
    captures = [row for row in read_labels(data) if row.split == "test" and device_names([row])]
    flows = read_examples(captures, Bundle.load().manifest.devices, np.random.default_rng(0))
    return flows[lengths(flows) >= LONG]


def under(number, flows):
    return images(augment.mutated(flows, np.full(len(flows), number), np.random.default_rng(0)))


def accuracy(bundle, flows):
    known = flows[flows["device"] >= 0]
    return np.mean(bundle.judge_flows(images(known))["device"] == known["device"])


def test_the_shipped_networks_detect_and_denoise_every_mutation(devices_flows):
    bundle, clean = Bundle.load(), images(devices_flows)
    seen = [under(number, devices_flows) for number in range(1, 11)]
    assert bundle.judge_flows(clean)["mutated"].mean() <= 0.01
    assert np.mean([bundle.judge_flows(each)["mutated"] for each in seen]) >= 0.975
    for each in seen:
        assert np.mean((bundle.denoise(each) - clean) ** 2) < np.mean((each - clean) ** 2)


def test_variation_leaves_flows_that_the_engine_could_give(devices_flows):
    rng = np.random.default_rng(0)
    flows = augment.jittered(augment.elsewhere(augment.crossed(devices_flows, rng), 1, rng), 1, rng)
    present = flows["sizes"] != 0
    assert (flows["sizes"][:, 0] > 0).all() and (present[:, :-1] >= present[:, 1:]).all()
    assert (flows["gaps_s"] >= 0).all() and not flows["gaps_s"][~present].any()


def test_fine_tuning_learns_a_new_device_and_keeps_the_old_ones(devices_flows, tmp_path):
    packets = blank(40 * 12)
    packets["ethertype"], packets["protocol"], packets["src_mac"] = IPV4, UDP, 7
    packets["size"], packets["sport"], packets["dport"] = 640, np.arange(480) // 12 + 1024, 9
    packets["time"] = np.arange(480) * 0.05
    write_packets(tmp_path / "meter.pcap", packets)
    meter = [Labelled(tmp_path / "meter.pcap", "benign", kind="meter", device_mac=7)]
    shipped = Bundle.load()
    train_flow_networks(meter, tmp_path / "tuned", start_from=shipped, effort=0.25)

    tuned = Bundle.load(tmp_path / "tuned")
    assert tuned.manifest.devices == (*shipped.manifest.devices, "meter")
    own = read_examples(meter, tuned.manifest.devices, np.random.default_rng(0))
    assert accuracy(tuned, own) == 1
    before, after = (each.discriminate(images(own))[0].mean() for each in (shipped, tuned))
    assert after < before  # its steady size and rate looked like a disguise
    assert accuracy(tuned, devices_flows) > accuracy(shipped, devices_flows) - 0.03
    assert tuned.judge_flows(under(2, devices_flows))["mutated"].mean() > 0.97
    assert (tuned.path / "window.onnx").read_bytes() == (shipped.path / "window.onnx").read_bytes()


def test_captures_without_packets_are_refused(tmp_path):
    write_packets(tmp_path / "empty.pcap", blank(0))
    with pytest.raises(InputError, match="no IP packets"):
        train_flow_networks([Labelled(tmp_path / "empty.pcap", "benign")], tmp_path / "out")
