"""What a run showed, measured on the wires and in the switches."""

from dataclasses import dataclass, field

from scenarios.replay.player import Drift
from scenarios.replay.timing import Times
from scenarios.traffic.clients import Attempt


@dataclass(frozen=True, slots=True)
class Passage:
    """When packets of one kind entered the network, and when they reached their host."""

    sent: Times
    delivered: Times

    @property
    def share_delivered(self) -> float | None:
        return min(len(self.delivered) / len(self.sent), 1) if len(self.sent) else None


@dataclass(slots=True)
class SeenRule:
    """A drop or limit rule, as read back from its switch."""

    switch: str
    port: int
    text: str
    installed_at: float
    last_seen_at: float
    rate: int | None  # a limit's, in packets a second
    packets: int = 0
    on_attackers_port: bool = False


@dataclass(frozen=True, slots=True)
class Outcome:
    """Every time is in seconds from the start of the run."""

    seconds: float
    attack: Passage
    benign: Passage  # unicast IP that is neither the attack nor an answer to it
    rules: list[SeenRule]
    requests: list[Attempt] = field(default_factory=list)
    incidents: list[dict[str, object]] = field(default_factory=list)
    drift: Drift | None = None
    marks: list[float] = field(default_factory=list)  # the moments that the script marked
    stopped_by_host: dict[str, float] = field(default_factory=dict)  # of each attacker's packets

    @property
    def stopped(self) -> float | None:
        delivered = self.attack.share_delivered
        return None if delivered is None else 1 - delivered

    @property
    def first_rule_s(self) -> float | None:
        """From the attack's first packet to the first rule."""
        if not self.rules or not len(self.attack.sent):
            return None
        return min(rule.installed_at for rule in self.rules) - float(self.attack.sent[0])
