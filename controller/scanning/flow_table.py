"""A CSV row for each flow, with the verdict on its flow image."""

import csv
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import TextIO

import numpy as np

from controller.rules import protocol_name
from detector.bundle import CLASSES
from detector.packets import Rows, to_address

VERDICT_COLUMNS = ("mutated", "device", "device_confidence", "attack", "attack_confidence")
COLUMNS = ("file", "src", "sport", "dst", "dport", "protocol", "packets", *VERDICT_COLUMNS)
FLOW_FIELDS = ("src_hi", "src_lo", "sport", "dst_hi", "dst_lo", "dport", "protocol", "packets")


def inert(value: object) -> object:
    """Keep a spreadsheet from running a file or device name as a formula."""
    is_formula = isinstance(value, str) and len(value) > 1 and value[0] in "=+-@\t\r"
    return f"'{value}" if is_formula else value


class FlowTable:
    def __init__(self, file: TextIO, devices: Sequence[str]) -> None:
        self._devices = [inert(device) for device in devices]
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)

    def write(self, capture: str, flows: Rows, verdicts: Rows) -> None:
        order = np.argsort(flows["started"], kind="stable")
        flow = {name: flows[name][order].tolist() for name in FLOW_FIELDS}
        verdict = {name: verdicts[name][order].tolist() for name in VERDICT_COLUMNS}
        columns = (
            repeat(inert(capture), len(flows)),
            map(_address, flow["src_hi"], flow["src_lo"]),
            flow["sport"],
            map(_address, flow["dst_hi"], flow["dst_lo"]),
            flow["dport"],
            map(protocol_name, flow["protocol"]),
            flow["packets"],
            map(int, verdict["mutated"]),
            (self._devices[device] for device in verdict["device"]),
            (f"{confidence:.3f}" for confidence in verdict["device_confidence"]),
            (CLASSES[attack] for attack in verdict["attack"]),
            (f"{confidence:.3f}" for confidence in verdict["attack_confidence"]),
        )
        self._writer.writerows(zip(*columns, strict=True))


@lru_cache(4096)
def _address(hi: int, lo: int) -> str:
    return str(to_address(hi, lo))
