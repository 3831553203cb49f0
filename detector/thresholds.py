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
    swept_hosts: NonNegativeFloat = 128
    """Fewer may be the offline devices at the top of a poller's list."""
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
    slowest_flood: NonNegativeFloat = 5.0
    """Packets a second, retries aside, below which nothing is a flood."""
    slowest_spread: NonNegativeFloat = 100.0
    """The same for many sources that aim at many targets, as the Internet's noise does."""
    fast_stream: NonNegativeFloat = 100.0
    """Packets a second. A slower stream that is refused, or never answered, may be a log."""
    held_connections: NonNegativeFloat = 80
    fast_broadcast: NonNegativeFloat = 1000.0
    """Connections never served, and broadcasts a second, that are hostile even if judged heavy."""
    round_trip_s: NonNegativeFloat = 0.3
    """A distant target has this long for its first answer."""
    new_flows: NonNegativeFloat = 1000.0
    """Unanswered flows a second that no honest senders open."""
    strangers: tuple[NonNegativeFloat, NonNegativeFloat] = (150, 500)
    """So many unanswered sources a second that are all new, and so many in all, are forged."""
    heavy: tuple[tuple[NonNegativeFloat, NonNegativeFloat], ...] = ((2.0, 200), (0.0, 1000))
    """Seconds and packets. Heavy traffic is reported once it reaches any pair."""


class StormSettings(Section):
    """A sender makes a storm when it exceeds either rate by more than its burst of packets.

    The first pair lets a sweep of 256 addresses through at once, and the second one with retries.
    """

    rates: tuple[PositiveFloat, PositiveFloat] = (400, 100)
    bursts: tuple[PositiveFloat, PositiveFloat] = (300, 1024)


class HarmSettings(Section):
    slower_times: PositiveFloat = 3.0
    slower_s: PositiveFloat = 0.03
    """A client suffers when its answers take that many times as long, and this much longer."""
    probe_s: PositiveFloat = 0.1
    """A probe that takes longer has waited in a full link's queue."""
    ceiling: PositiveFloat = 10_000
    """Packets a second, TCP and acknowledged transfers aside, to a target that we cannot see."""
