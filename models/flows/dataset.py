"""Labelled captures as flow heads, each with its device and its attack class."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detector.bundle import BENIGN, CLASSES
from detector.capture.reader import read_packets
from detector.engine import read_flows
from detector.flow_image import HEAD, Images, flow_images
from detector.packets import Packets, Rows, to_halves
from models.labels import Labelled

NO_DEVICE = -1
LONG = 8  # packets; figures are reported on flows of at least this many
MAX_PER_FILE = 2_000  # of long flows, and of short ones: a forged flood repeats itself
DISGUISED = re.compile("padded|shaped|disguised|mutated", re.IGNORECASE)  # in a capture's kind

EXAMPLE = np.dtype(
    [
        ("sizes", "i2", HEAD),
        ("gaps_s", "f4", HEAD),
        ("device", "i4"),  # index into the devices, or NO_DEVICE
        ("attack", "u1"),  # index into CLASSES
        ("file", "i4"),  # index of the capture
        ("kind", "i4"),  # the same for one lab's captures of one kind
        ("disguised", "?"),  # padded or shaped already, so no example of a clean flow
    ]
)
FLOW_CLASS = {"ddos": "dos", "heavy": "benign"}
"""The labels that one flow cannot show, and what it shows instead."""


def device_names(captures: Sequence[Labelled]) -> list[str]:
    return sorted({capture.kind for capture in captures if _names_a_device(capture)})


def read_examples(
    captures: Sequence[Labelled], devices: Sequence[str], rng: np.random.Generator
) -> Rows:
    """Rows of `EXAMPLE`. Bystanders in an attack's capture count as benign."""
    parts = [np.zeros(0, EXAMPLE)]
    kinds: dict[tuple[str, str], int] = {}
    for index, capture in enumerate(captures):
        packets = read_packets(capture.path)
        kind = kinds.setdefault((capture.lab, capture.kind or str(index)), len(kinds))
        device, attack = NO_DEVICE, CLASSES.index(FLOW_CLASS.get(capture.label, capture.label))
        if _names_a_device(capture) and capture.kind in devices:
            device, labelled = devices.index(capture.kind), _device_mask(capture, packets)
        else:
            labelled = capture.attack_mask(packets) | capture.reply_mask(packets)
        for mask, labels in ((labelled, (device, attack)), (~labelled, (NO_DEVICE, BENIGN))):
            if mask.any():
                flows = read_flows(packets.compress(mask))
                part = np.zeros(len(flows), EXAMPLE)
                part["sizes"], part["gaps_s"], part["file"] = flows["sizes"], flows["gaps_s"], index
                part["device"], part["attack"] = labels
                part["kind"], part["disguised"] = kind, bool(DISGUISED.search(capture.kind))
                long = lengths(part) >= LONG
                parts += [at_most(MAX_PER_FILE, part[each], rng) for each in (long, ~long)]
    return np.concatenate(parts)


def lengths(examples: Rows) -> NDArray[np.intp]:
    """The packets in each head."""
    return np.asarray(np.count_nonzero(examples["sizes"], axis=1))


def images(examples: Rows) -> Images:
    return flow_images(examples["sizes"], examples["gaps_s"])


def at_most(count: int, examples: Rows, rng: np.random.Generator) -> Rows:
    return examples[np.sort(rng.permutation(len(examples))[:count])]


def _names_a_device(capture: Labelled) -> bool:
    addressed = capture.device_mac is not None or capture.device_ip is not None
    return capture.label == "benign" and bool(capture.kind) and addressed


def _device_mask(capture: Labelled, packets: Packets) -> NDArray[np.bool_]:
    if capture.device_ip is None:
        ends = [packets[f"{side}_mac"] == capture.device_mac for side in ("src", "dst")]
    else:
        hi, lo = to_halves(capture.device_ip)
        ends = [
            (packets[f"{side}_hi"] == hi) & (packets[f"{side}_lo"] == lo) for side in ("src", "dst")
        ]
    return np.asarray(ends[0] | ends[1])
