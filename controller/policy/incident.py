"""An incident: one finding, and what is being done about it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controller.policy.settings import ActionName, Label
from controller.policy.suspects import addresses
from controller.rules import Rule, Scope
from detector.bundle import CLASSES
from detector.packets import Address, Rows, to_address

LISTED_SOURCES = 16
SHOWN_FLOWS = 4
FLOW_IMAGES = "; flow images: "


@dataclass(slots=True, eq=False)
class Incident:
    id: int
    label: Label
    action: ActionName
    scope: Scope
    started_at: float
    detected_at: float
    reason: str
    sources: tuple[Address, ...] = ()  # the busiest few
    confidence: float = 1.0
    rate: float = 0.0  # packets a second when it was detected
    window_image: NDArray[np.uint8] | None = None
    flow_images: list[NDArray[np.float32]] = field(default_factory=list)  # each (2, 4, 4, 3)
    """Mutated flows of the incident, before and after denoising."""
    shared_service: bool = False
    """Whether it is an alert because it is about broadcast, multicast or DHCP."""
    may_drop: bool = False
    """Whether its scope holds only the attacker, so that its limit may become a drop."""
    rule: Rule | None = None
    passes: list[Rule] = field(default_factory=list)
    """The allow rules that stand ahead of its rule."""
    enforced: bool = False
    """False for an alert, in observe mode, and when the switch refused the rule."""
    failure: str | None = None
    matched_packets: int = 0
    counted_at: float = 0.0
    active_at: float = 0.0  # when the attack was last seen
    window: int = 0  # the key of the window that showed it
    doubted: bool = False
    """Whether that window has been judged benign since, on what its limit let through."""
    strikes: dict[int, float] = field(default_factory=dict)  # evidence against each pass
    lifetime_s: float = 0.0
    ends_by: float = 0.0
    """When it ends unless the attack goes on; for a manual rule, in any case."""
    ended_at: float | None = None
    released: bool = False
    adopted: bool = False
    """Whether it was taken over from a switch, where another controller left it."""

    @property
    def victim(self) -> Any:
        return self.scope.dst


def busiest_sources(suspects: Rows) -> tuple[Address, ...]:
    busiest = addresses(suspects, "src").most_common(LISTED_SOURCES)
    return tuple(to_address(*ends) for ends, _ in busiest)


def packet_rate(suspects: Rows) -> float:
    """Of the newer half, since one old record that is wrongly blamed would stretch the span."""
    newer = suspects[len(suspects) // 2 - 1 :]
    return float(newer["sent"][:-1].sum()) / max(0.002, float(np.ptp(newer["started"])))


def explain(suspects: Rows, likeliest: int, verdicts: int, confidence: float) -> str:
    flows, first = np.unique(suspects["flow"][::-1], return_index=True)
    newest = suspects[::-1][first]
    reason = (
        f"{verdicts} windows judged {CLASSES[likeliest]} at {confidence:.1%}: "
        f"{packet_rate(suspects):,.0f} packets/s in {_count(len(flows), 'flow')} "
        f"from {_count(len(addresses(suspects, 'src')), 'source')}, "
        f"{(newest['replies'] > 0).mean():.0%} answered"
    )
    return reason + explain_flows(newest)


def explain_flows(flows: Rows) -> str:
    mutated, attacks = flows["mutated"].sum(), np.count_nonzero(flows["attack"])
    return f"{FLOW_IMAGES}{mutated} mutated, {attacks} classed as attack" * bool(mutated or attacks)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
