"""Which parallel links are one bond. OpenFlow does not show bonds, so we ask `NORMAL`.

A switch floods a frame along each of its separate links, but along only one member of a bond.

1. Have the switch flood a probe, and then send an end mark along every link.
2. When all the end marks have arrived, count the links that the probe came by.
3. Unless it came twice, try every VLAN, and then some that came again, in case a probe was lost.
4. If none came, the bond may still be negotiating: begin again, after a longer wait each time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from controller.network import probes
from controller.network.openflow import messages
from controller.network.openflow.messages import Message
from controller.network.switch.pipeline import TO_NORMAL
from controller.rules import Ingress

Link = tuple[Ingress, Ingress]
Group = frozenset[Link]
"""The links from one switch to one other, each with that first switch's end first."""

END = 0xFFF  # in place of a VLAN
COPIES = 4
MOST_CONFIRMED = 64


@dataclass(slots=True)
class Trial:
    group: Group
    vlans: list[int]
    confirms: bool
    ended: bool = False
    arrivals: dict[int, set[Ingress]] = field(default_factory=dict)  # by VLAN, or `END`

    @property
    def is_sweep(self) -> bool:
        return len(self.vlans) > MOST_CONFIRMED


class Bonds:
    def __init__(self) -> None:
        self.to_send: set[int] = set()  # trials' tokens
        self._known: dict[Group, bool | None] = {}
        self._ages: dict[Group, int] = {}  # in ticks
        self._trials: dict[int, Trial] = {}  # by a token whose last 12 bits are a VLAN's

    def is_bond(self, group: Group) -> bool | None:
        """None until a trial has shown it."""
        return self._known[group]

    def vlans_of(self, link: Link) -> int:
        """How many VLANs a link is known to carry."""
        arrivals = (each.arrivals for each in self._trials.values() if each.ended)
        return sum(not ports.isdisjoint(link) for each in arrivals for ports in each.values())

    def follow(self, groups: set[Group]) -> None:
        """Try the groups that are new, and forget all that are not among these."""
        self._trials = {key: each for key, each in self._trials.items() if each.group in groups}
        for group in groups - self._known.keys():
            self._begin(group, [0])
        self._known = {group: self._known.get(group) for group in groups}
        self._ages = {group: self._ages.get(group, 0) for group in groups}

    def tick(self) -> None:
        for group in self._ages:
            age = self._ages[group] = self._ages[group] + 1
            if self._known[group] is None and age > 1 and age.bit_count() == 1:
                self._begin(group, [0])

    def take_messages(self) -> Iterator[tuple[int, Message]]:
        """What to send now, each with its switch."""
        tokens, self.to_send = self.to_send & self._trials.keys(), set()
        for token in tokens:
            trial = self._trials[token]
            ends = [near for near, _ in trial.group]
            for vlan in trial.vlans * (1 if trial.is_sweep else COPIES):
                yield (
                    ends[0].dpid,
                    messages.packet_out(TO_NORMAL, probes.flooded(token, vlan)),
                )
            for end in ends:
                yield (
                    end.dpid,
                    messages.packet_out((end.port,), probes.link_probe(end, token | END)),
                )

    def hear(self, token: int, at: Ingress) -> bool:
        """Take a probe's arrival. Returns whether that may change the tree."""
        trial = self._trials.get(token & ~END)
        if trial is None or at not in (far for _, far in trial.group):
            return False
        trial.arrivals.setdefault(token & END, set()).add(at)
        before = self._known[trial.group]
        ends = not trial.ended and len(trial.arrivals.get(END, ())) == len(trial.group)
        trial.ended |= ends
        if token & END != END and len(trial.arrivals[token & END]) > 1:  # however late it comes
            self._known[trial.group] = False
        elif ends and before is not False:
            came = [vlan for vlan in trial.arrivals if vlan != END]
            if trial.vlans == [0] and not trial.confirms:
                self._begin(trial.group, list(range(END)))
            elif came and trial.is_sweep:
                self._begin(trial.group, came[:MOST_CONFIRMED], confirms=True)
            elif came:
                self._known[trial.group] = True
        return ends or self._known[trial.group] is not before

    def _begin(self, group: Group, vlans: list[int], confirms: bool = False) -> None:
        self._trials = {key: each for key, each in self._trials.items() if each.group != group}
        token = probes.new_token() & ~END
        self._trials[token] = Trial(group, vlans, confirms)
        self.to_send.add(token)
