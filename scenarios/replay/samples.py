"""Built-in traces, written as Bot-IoT records so that they need no download."""

from typing import Any

import numpy as np

from detector.packets import DNS, Packets
from scenarios.replay.records import COLUMNS, record_packets
from scenarios.replay.timing import Timing

SERVER = "192.168.100.3"
BOTS = [f"192.168.100.{number}" for number in range(147, 151)]
LENGTH_S = 20
# protocol, port, seconds between flows, their life, packets each way, bytes in each frame
HABITS = [
    ("tcp", 1883, 2.0, 0.3, 5, 90),
    ("udp", DNS, 3.0, 0.02, 1, 85),
    ("udp", 5683, 1.0, 0.01, 1, 70),
    ("tcp", 443, 4.0, 1.5, 14, 600),
    ("udp", 123, 15.0, 0.05, 1, 90),
]


def _devices(rng: np.random.Generator) -> list[tuple[Any, ...]]:
    records = []
    for device in (f"192.168.100.{number}" for number in range(20, 28)):
        for index, (protocol, port, period_s, life_s, count, size) in enumerate(HABITS):
            server = SERVER if index < 3 else f"203.0.113.{index}"
            for start in np.arange(rng.uniform(0, period_s), LENGTH_S, period_s):
                ends = (device, rng.integers(32768, 61000), server, port)
                amounts = (count, count, count * size, count * size)
                records.append((start, start + life_s, protocol, *ends, *amounts, "CON", "Normal"))
    return records


def _bots(rng: np.random.Generator) -> list[tuple[Any, ...]]:
    """Like Bot-IoT's TCP DDoS: SYNs with 100 bytes of payload, from every port in turn."""
    starts = np.arange(2, LENGTH_S, 1 / 300)
    return [
        (start, start, "tcp", bot, first + step, SERVER, 80, 1, 0, 154, 0, "REQ", "DDoS")
        for bot, first in zip(BOTS, rng.integers(1024, 30000, len(BOTS)), strict=True)
        for step, start in enumerate(starts + rng.uniform(0, 0.01))
    ]


def _packets(records: list[tuple[Any, ...]], timing: Timing) -> Packets:
    columns = map(np.array, zip(*records, strict=True))
    return record_packets(dict(zip(COLUMNS, columns, strict=True)), timing)


def smart_home(timing: Timing) -> Packets:
    return _packets(_devices(np.random.default_rng(0)), timing)


def botnet(timing: Timing) -> Packets:
    rng = np.random.default_rng(0)
    return _packets(_devices(rng) + _bots(rng), timing)
