"""An incident: a finding or an operator's order, and what is being done about it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from controller.respond.settings import ActionName, Label
from controller.rules import Rule, Scope
from detector.packets import Address


@dataclass(frozen=True, slots=True, eq=False)
class Incident:
    """The ledger makes a new one at each change."""

    id: int  # also that of its first rule
    label: Label
    action: ActionName
    scope: Scope
    started_at: float
    detected_at: float
    reason: str
    sources: tuple[Address, ...] = ()  # the busiest few
    confidence: float = 1.0
    window_image: NDArray[np.uint8] | None = None
    flow_images: tuple[NDArray[np.float32], ...] = ()
    """Mutated flows of the incident, before and after denoising."""
    limit: int | None = None  # packets a second that pass, if its action is to limit
    rules: tuple[Rule, ...] = ()
    """What stops its traffic now: the rule, and one for fragments if that cannot see them."""
    passes: tuple[Rule, ...] = ()
    """The entries that stand ahead of those."""
    enforced: bool = False
    """False for an alert, in observe mode, and when the switch refused the rule."""
    failure: str | None = None
    lifted: str | None = None
    """Why its rule was taken out before its time."""
    matched_packets: int = 0
    ends_by: float = 0.0
    """When it ends unless the attack goes on; for a manual rule, in any case."""
    ended_at: float | None = None
    released: bool = False
    adopted: bool = False
    """Whether it was taken over from a switch, where another controller left it."""
