"""What every part of the network shares."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from controller.network.settings import NetworkSettings
from controller.rules import Abilities, Ingress, Rule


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
