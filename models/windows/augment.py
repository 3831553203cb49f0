"""What stands between traffic and the controller's view of it, applied at random for training."""

import numpy as np

from detector.bundle import BENIGN, HEAVY
from detector.mutations import MUTATIONS, mutate_packets
from detector.packets import ARP, SYN, TCP, UDP, Mask, Packets, join

BUSY_RATE = 3000
"""Packets a second above which the tap may begin to lose some."""
MUTATED_SHARE = 0.4
CROWD = 16
GAUSSIAN = (6, 9)
"""These mutations keep a flow's mean size and rate, and so what it is."""


def distort(
    packets: Packets, rng: np.random.Generator, senders: Mask, may_pad: bool, may_shape: bool
) -> Packets:
    """Maybe a mutation, of the `senders`' packets or of all, and then the tap's own faults."""
    if rng.random() < MUTATED_SHARE:
        # Shaping holds back handshakes. A whole crowd of strangers does not do that.
        may_shape &= not _is_honest(packets) or _strangers(packets[:2000]) < CROWD
        allowed = [
            number
            for number, mutation in MUTATIONS.items()
            if number in GAUSSIAN
            or ((may_pad or not mutation.pad) and (may_shape or not mutation.shape))
        ]
        where = senders if rng.random() < 0.6 else None
        packets = mutate_packets(packets, int(rng.choice(allowed)), rng, where, varied=True)
    for fault, chance in ((without_acks, 0.04), (counted, 0.4), (lossy, 0.3), (jittered, 0.5)):
        if rng.random() < chance and len(packets) > 100:
            packets = fault(packets, rng)
    return packets


def _is_honest(packets: Packets) -> bool:
    return bool(np.isin(packets["tag"], (BENIGN, HEAVY)).all())


def _strangers(packets: Packets) -> int:
    announced = packets["src_lo"][packets["ethertype"] == ARP]
    return len(np.setdiff1d(packets["src_lo"][packets["flags"] == SYN], announced))


def jittered(packets: Packets, rng: np.random.Generator) -> Packets:
    """Packet-ins arrive in bunches, and now and then the controller is held up."""
    packets = join([packets])
    times = packets["time"] - packets["time"][0]
    for step_s, share in ((rng.uniform(2e-4, 4e-3), 1.0), (rng.uniform(0.01, 0.08), 0.1)):
        steps = np.ceil(times / step_s)
        held = (steps * rng.uniform(0.3, 0.7)) % 1 <= share
        times = np.where(held, steps * step_s, times)
    packets["time"] = packets["time"][0] + np.maximum.accumulate(times)
    return packets


def without_acks(packets: Packets, rng: np.random.Generator) -> Packets:
    """A capture filter kept only the TCP packets that carry data."""
    bare = (packets["protocol"] == TCP) & (packets["size"] == packets["header"])
    return packets if bare.mean() > 0.6 or not _is_honest(packets) else packets[~bare]


def lossy(packets: Packets, rng: np.random.Generator) -> Packets:
    """A busy port's meter passes a burst and then a share, which we may or may not know yet."""
    packets = join([packets])
    kept = np.ones(len(packets), np.bool_)
    for port in np.unique(packets["port"]):
        own = np.flatnonzero(packets["port"] == port)[rng.integers(50, 1000) :]
        if len(own) > 100 and len(own) > BUSY_RATE * np.ptp(packets["time"][own]):
            share = rng.uniform(0.1, 0.8)
            kept[own] = np.repeat(rng.random(len(own)) < share, rng.choice([1, 8, 32]))[: len(own)]
            packets["weight"][own] = rng.choice([1, 1 / share])
    return packets[kept]


def counted(packets: Packets, rng: np.random.Generator) -> Packets:
    """The heavy flows go on for a while, reported by their counters once a second."""
    tail = packets[len(packets) // 2 :]
    tail = tail[np.isin(tail["protocol"], (TCP, UDP)) & (tail["fragment"] == 0)]
    span_s = float(np.ptp(tail["time"])) if len(tail) else 0.0
    keys = (
        tail["src_lo"]
        ^ tail["sport"].astype(np.uint64) << 48
        ^ tail["dport"].astype(np.uint64) << 32
    )
    _, first, which, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if not span_s or len(first) > 128 or counts.max() < max(16, 200 * span_s):
        return packets
    report = tail[first]
    report["weight"], report["size"] = (
        np.maximum(counts / span_s, 1),
        np.bincount(which, tail["size"]) / counts,
    )
    report["seq"] *= not _is_honest(packets)  # a counter knows no numbers
    seconds = int(rng.integers(4, 16 + 200 // len(report)))
    reports = join([report] * seconds)
    reports["time"] = (
        packets["time"][-1] + 1 + np.arange(len(reports)) // len(report) * rng.uniform(0.95, 1.05)
    )
    reports["weight"] = np.maximum(1, reports["weight"] * rng.uniform(0.5, 1.5, len(reports)))
    return join([packets, reports])
