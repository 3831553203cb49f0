"""What every part of the network shares."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import Protocol

from controller.network.settings import NetworkSettings
from controller.rules import Abilities, Ingress, Rule

OUR_ID, STANDBY_ID = 0xF1D, 0xF1E
"""Open vSwitch sends a packet-in only to the connections with the id that its entry names."""


class Listener(Protocol):
    """What the network reports to the defence."""

    def surveyed(self, dpid: int, abilities: Abilities, /) -> None: ...

    def counted(self, rule_id: int, packets: int, octets: int, now: float, /) -> None: ...

    def missed(self, ingress: Ingress, share: float, /) -> None: ...

    def stations(self, ingress: Ingress, macs: int, /) -> None: ...

    def adopt(self, rule: Rule, now: float, /) -> None: ...

    def handed_over(self, dpid: int, now: float, /) -> set[int]: ...

    def installed(self, rule_id: int, /) -> None: ...

    def failed(self, rule_id: int, why: str, now: float, /) -> None: ...


@dataclass(slots=True)
class Context:
    settings: NetworkSettings
    listener: Listener
    now: float = 0.0  # of the call being handled, for the callbacks that its replies run
    totals: Counter[str] = field(default_factory=Counter)
    controller_id: int = OUR_ID
    """0 if another app on our connections needs the packet-ins of its own entries."""
    theirs: OrderedDict[int, frozenset[int]] = field(default_factory=OrderedDict)
    """The switches on which others have forwarded, each with its ports' MACs to know it by."""
