"""Which of the packets that a rule diverts are passed on after all.

- A sample, spread evenly over the packets, shows whether the traffic has started to work.
- A flow that works is spared.
- A packet that asks again, or that comes from a known peer, is tried. A real client repeats its
  SYN and a flood does not, but it could, so tries have a small budget that grows with success.
  Packets of another size or TTL than most have a second budget, which such a flood leaves alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from controller.rules import Flags
from detector.jit import kernel
from detector.packets import FIRST_FRAGMENT, LATER_FRAGMENT, REPEATED, Packets, Rows

STOPPED, SPARED, SAMPLED, TRIED, TRIED_UNUSUAL = range(5)
SPARED_RATE = 5000.0
FIRST_TRIES, MOST_TRIES = 32.0, 512.0
TRY_SHARE, LEAST_TRY_RATE, MOST_TRY_RATE = 1 / 100, 0.5, 20.0
"""What the budget for tries gains each second without any success."""
REWARD = 3.0
"""The further samples or tries that each one earns if it works."""
MOST_SAMPLES, MOST_FRAGMENTS, MOST_LEAD = 64.0, 48, 1024

GATE = np.dtype(
    [
        ("noise", "u8"),  # the state of a random number generator
        ("datagram", "u8"),  # the hosts of the last first fragment
        ("time", "f8"),
        ("load", "f8"),  # packets in about the last second
        ("rate", "f8"),  # of samples
        ("samples", "f8"),  # this and the next two: budgets
        ("tries", "f8", (2,)),
        ("spares", "f8"),
        ("try_rate", "f8"),
        ("spare_rate", "f8"),
        ("fresh", "i8"),  # packets so far that were neither spared nor asked again
        ("fragments", "i8"),  # that may yet follow the last first one, if that was passed
        ("usual", "i8"),  # the size and TTL that most packets have, if there is one
        ("lead", "i8"),  # by how many packets
        ("spared", "u1"),
        ("tried", "u1"),
        ("flags", "u1"),
        ("flags_mask", "u1"),
    ],
    align=True,
)


class Admission(NamedTuple):
    """What a gate passes."""

    rate: int  # samples a second
    attack_rate: float
    spared: int  # the bits of a packet's `standing` that spare it
    tried: int  # and those that earn it a try
    flags: Flags | None = None  # of the attack, which a switch may have been unable to match
    ceiling: int | None = None  # an operator's limit on the same traffic


class Gate:
    def __init__(self, admission: Admission, seed: int, now: float) -> None:
        self._rows = np.zeros(1, GATE)
        gate = self._gate = self._rows[0]
        gate["noise"], gate["time"], gate["load"] = seed | 1, now, admission.attack_rate
        gate["rate"], gate["tries"] = admission.rate, FIRST_TRIES
        gate["try_rate"] = np.clip(TRY_SHARE * admission.attack_rate, LEAST_TRY_RATE, MOST_TRY_RATE)
        gate["spares"] = gate["spare_rate"] = min(SPARED_RATE, admission.ceiling or SPARED_RATE)
        gate["spared"], gate["tried"] = admission.spared, admission.tried
        gate["flags"], gate["flags_mask"] = admission.flags or (0, 0)

    @property
    def fresh(self) -> int:
        """How many new attempts it has been given."""
        return int(self._gate["fresh"])

    def admit(self, packets: Packets) -> NDArray[np.uint8]:
        """Each packet's fate."""
        fates = np.zeros(len(packets), np.uint8)
        _admit(self._rows, packets, fates)
        return fates

    def reward(self, samples: int, tries: NDArray[np.uint8]) -> None:
        """Take how many more samples have worked, and the fates of the tries that have."""
        gate = self._gate
        gate["samples"] = min(gate["samples"] + REWARD * samples, MOST_SAMPLES)
        gate["tries"] = np.minimum(
            gate["tries"] + REWARD * np.bincount(tries - TRIED, minlength=2), MOST_TRIES
        )

    def sample_at(self, rate: int) -> None:
        self._gate["rate"] = rate


@kernel
def _admit(gates: Rows, packets: Packets, fates: NDArray[np.uint8]) -> None:
    gate = gates[0]
    for index in range(len(packets)):
        packet = packets[index]
        elapsed_s = max(0.0, packet["time"] - gate["time"])
        gate["time"], gate["load"] = packet["time"], gate["load"] * math.exp(-elapsed_s)
        gate["spares"] = min(gate["spares"] + gate["spare_rate"] * elapsed_s, gate["spare_rate"])
        for kind in range(2):
            tries = gate["tries"][kind]
            gate["tries"][kind] = max(tries, min(tries + gate["try_rate"] * elapsed_s, FIRST_TRIES))
        hosts = packet["src_lo"] ^ packet["dst_lo"]
        if packet["fragment"] == LATER_FRAGMENT and hosts == gate["datagram"]:
            # It shares the fate of its datagram's first, or no sample would ever be whole.
            fates[index] = SPARED if gate["fragments"] > 0 else STOPPED
            gate["fragments"] -= 1
            continue
        fates[index] = _fate(gate, packet)
        if packet["fragment"] == FIRST_FRAGMENT:
            gate["datagram"], gate["fragments"] = hosts, MOST_FRAGMENTS * (fates[index] != STOPPED)


@kernel
def _fate(gate: Any, packet: Any) -> int:
    standing, looks = packet["standing"], np.int64(packet["size"]) << 8 | packet["ttl"]
    if not gate["lead"]:
        gate["usual"] = looks
    unusual = np.int64(looks != gate["usual"])
    gate["lead"] = min(gate["lead"] + 1 - 2 * unusual, MOST_LEAD)
    if packet["flags"] & gate["flags_mask"] == gate["flags"]:
        gate["fresh"] += not standing & (REPEATED | gate["spared"])
        share = gate["rate"] / max(gate["load"], gate["rate"])
        gate["load"] += 1
        gate["samples"] += share
        if gate["samples"] >= 1:
            # At a random cost, so that a sender cannot tell which of its packets will be next.
            gate["noise"] = gate["noise"] * np.uint64(6364136223846793005) + np.uint64(1)
            gate["samples"] -= 1 + (1 - share) / 2 * ((gate["noise"] >> np.uint64(40)) / 2**23 - 1)
            return SAMPLED
    if standing & gate["spared"] and gate["spares"] >= 1:
        gate["spares"] -= 1
        return SPARED
    if standing & gate["tried"] and gate["tries"][unusual] >= 1:
        gate["tries"][unusual] -= 1
        return TRIED_UNUSUAL if unusual else TRIED
    return STOPPED
