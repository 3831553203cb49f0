"""A finding: one attacker's part of the evidence, or a crowd's, frozen when it sufficed."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from detector.engine.layout import RECORD
from detector.packets import Address, Rows, addresses, to_address

AttackLabel = Literal["dos", "ddos", "scan", "theft", "heavy"]
FlowLabel = Literal["mutated", "unknown"]
LISTED_SOURCES = 16


class Progress(Enum):
    """How far an attack's traffic gets, which decides how a rule against it can be disproved."""

    FAILING = auto()  # unanswered, refused, or never past the handshake
    HELD = auto()  # many connections that are open and never served
    WORKING = auto()  # answered


@dataclass(frozen=True, slots=True, eq=False)
class Finding:
    label: AttackLabel | FlowLabel
    source: Address | None  # None if there are many, or they are forged
    records: Rows  # a copy of those to blame, oldest first; all entered at one port
    reason: str
    started_at: float
    suspected_s: float = 0.0  # for how long verdicts have been against it
    progress: Progress = Progress.FAILING
    confidence: float = 1.0
    certain: bool = False  # the last verdict was
    rate: float = 0.0  # packets a second
    only_alert: bool = False
    """Whether it is theft that may be a backup, or a matter of flow images."""
    fair_rate: float | None = None
    """Of heavy traffic that does harm: the packets a second, or new connections, to limit it to."""
    fair_openings: bool = False
    """Whether that rate is of new connections, and not of packets."""
    is_storm: bool = False
    shared: bool = True
    """Whether other hosts than the attacker may be behind its port."""
    honest: Rows = field(default_factory=lambda: np.zeros(0, RECORD))
    """A record of each other exchange at that port, with the host behind it as `src`."""
    window_image: NDArray[np.uint8] | None = None

    @property
    def sources(self) -> tuple[Address, ...]:
        """The busiest few."""
        busiest = addresses(self.records, "src").most_common(LISTED_SOURCES)
        return tuple(to_address(*ends) for ends, _ in busiest if any(ends))


def packet_rate(records: Rows) -> float:
    """Packets a second in the newer half, since one old record would stretch the span."""
    newer = records[len(records) // 2 - 1 :]
    return float(newer["sent"][:-1].sum()) / max(0.002, float(np.ptp(newer["started"])))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
