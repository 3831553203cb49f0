"""How much it takes to make a finding. A bundle's manifest can change any of it."""

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class EvidenceSettings(Section):
    weight: PositiveFloat = 2.0
    """Of verdicts on one window, where a certain one weighs 1."""
    forging_weight: PositiveFloat = 1.25
    """For one host that sends from many addresses, which no innocent host does."""
    two_way_weight: PositiveFloat = 4.0
    """Traffic that its peer takes part in is more often a busy client."""
    theft_weight: PositiveFloat = 24.0
    theft_s: NonNegativeFloat = 10.0
    """Theft earns more than an alert only on that weight, over this long."""
    scanned_flows: NonNegativeFloat = 16
    """Fewer are a client that tries a few ports."""
    probe_packets: NonNegativeFloat = 160
    """One way on a few flows. Fewer are a client's probes to cross a NAT."""
    burst_packets: NonNegativeFloat = 400
    """Two ways on a few flows. Fewer are a web page or a flushed backlog."""
    wide_packets: NonNegativeFloat = 256
    """From many sources on a shared port, with no port or flags in common."""
    crowd: tuple[tuple[NonNegativeFloat, NonNegativeFloat], ...] = ((0.3, 0), (0, 512))
    """Seconds and packets. By any pair, some distant clients have completed their handshakes."""
    patience: tuple[tuple[NonNegativeFloat, NonNegativeFloat], ...] = (
        (0.25, 0),
        (0.04, 128),
        (0, 256),
    )
    """Seconds and packets. Any pair is more than a burst that the tap held up."""
    slowest_crowd: NonNegativeFloat = 5.0
    """Packets a second below which many sources are no flood."""


class StormSettings(Section):
    """A sender makes a storm when it exceeds either rate by more than its burst of packets.

    The first pair lets a sweep of 256 addresses through at once, and the second one with retries.
    """

    rates: tuple[PositiveFloat, PositiveFloat] = (400, 100)
    bursts: tuple[PositiveFloat, PositiveFloat] = (300, 1024)
