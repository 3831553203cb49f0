"""Sequence and acknowledgement numbers for a scene's TCP packets."""

import numpy as np

from detector.packets import FIN, SYN, TCP, Packets, join
from models.synthetic.scene import Array


def numbered(packets: Packets) -> Packets:
    """A copy in which each direction of a connection counts its bytes, as a stack does.

    A SYN that is sent again has the same number. A packet that has a number keeps it.
    """
    packets = join([packets])
    which = np.flatnonzero((packets["protocol"] == TCP) & (packets["seq"] == 0))
    rows = packets.take(which)
    own, peers = _first_number(rows, "src", "dst"), _first_number(rows, "dst", "src")
    opens = rows["flags"] & SYN > 0
    lengths = (rows["size"].astype(int) - rows["header"] + (rows["flags"] & FIN)) * ~opens
    order = np.argsort(own, kind="stable")
    before = np.cumsum(lengths[order]) - lengths[order]
    before -= before[np.searchsorted(own[order], own[order])]
    sent = np.empty_like(before)
    sent[order] = before
    packets["seq"][which], packets["ack"][which] = own + (sent + 1) * ~opens, peers + 1
    return packets


def _first_number(rows: Packets, sender: str, receiver: str) -> Array:
    """A hash of one direction of each packet's flow."""
    mixed = np.zeros(len(rows), np.uint64)
    for field in (f"{sender}_lo", f"{sender[0]}port", f"{receiver}_lo", f"{receiver[0]}port"):
        mixed = (mixed ^ rows[field]) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(32)).astype(int)
