"""Count the packets of a capture that may hide an attack, because their IP header is not read."""

from collections import Counter

import numpy as np

from detector.capture.batch import Batch
from detector.capture.decode import Bytes, Integers, read_link
from detector.jit import kernel
from detector.packets import ARP, IPV4, IPV6, LLDP, Packets, blank, is_ip

WRAPPERS = {
    0x22F3: "TRILL",
    0x4305: "batman-adv",
    0x8847: "MPLS",
    0x8848: "MPLS",
    0x8864: "PPPoE",
    0x88E5: "MACsec",
    0x88E7: "PBB",
    0x8926: "VN-Tag",
    0x892F: "HSR",
    0x893F: "E-Tag",
    0x894F: "NSH",
    0xA0ED: "6LoWPAN",
}
"""Ethertypes that carry IP where a switch's rules do not look."""
HOUSEKEEPING = (0, ARP, LLDP, 0x8035, 0x8808, 0x8809, 0x8863, 0x888E, 0x88F7, 0x8902, 0x9000)
"""What carries no IP: also LLC (STP, CDP), RARP, pauses, LACP, PPPoE discovery, EAPOL, PTP, CFM
and loop tests."""


class Unread:
    def __init__(self) -> None:
        self._packets = self._broken = 0
        self._ethertypes = Counter[int]()

    def add(self, batch: Batch) -> None:
        self._packets += len(batch)
        others = np.flatnonzero(~is_ip(batch.packets))
        ethertypes = batch.packets["ethertype"][others]
        kinds, counts = np.unique(ethertypes, return_counts=True)
        self._ethertypes.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))
        if len(blanks := others[ethertypes == 0]):
            frames = np.array(
                [batch.starts[blanks], batch.lengths[blanks], batch.link_types[blanks]]
            )
            self._broken += _count_ip(batch.buffer, frames, blank(1))

    def causes(self) -> list[str]:
        """A sentence for each cause. Protocols that we do not know count only as a majority."""
        wrapped = {kind: count for kind, count in self._ethertypes.items() if kind in WRAPPERS}
        unknown = {
            kind: count
            for kind, count in self._ethertypes.most_common()
            if kind not in WRAPPERS and kind not in HOUSEKEEPING
        }
        found = []
        if wrapped:
            names = " or ".join(sorted({WRAPPERS[kind] for kind in wrapped}))
            cause = f"they are inside {names}, where an attack is neither detected nor stopped"
            found.append((sum(wrapped.values()), cause))
        if self._broken:
            found.append((self._broken, "their IP headers are cut short or damaged"))
        if 2 * sum(unknown.values()) > self._packets:
            cause = f"they are not IP (mostly ethertype {next(iter(unknown)):#06x})"
            found.append((sum(unknown.values()), cause))
        return [
            f"{count:,} of {self._packets:,} packets were not read: {cause}"
            for count, cause in found
        ]


@kernel
def _count_ip(data: Bytes, frames: Integers, scratch: Packets) -> int:
    """How many frames say in their link header that they are IP."""
    count = 0
    for index in range(frames.shape[1]):
        start, length, link_type = frames[0, index], frames[1, index], frames[2, index]
        _, ethertype = read_link(data, start, min(start + length, len(data)), link_type, scratch[0])
        count += ethertype in (IPV4, IPV6)
    return count
