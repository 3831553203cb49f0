"""The other apps that run in our manager."""

from typing import NamedTuple, Self

from controller import framework

SHARED = 2  # the framework's own handler, and Floodwall


class Guests(NamedTuple):
    present: bool = False
    want_packet_ins: bool = False

    @classmethod
    def find(cls) -> Self:
        """Call once the manager has made every app."""
        bricks = framework.load("base.app_manager").SERVICE_BRICKS
        events = framework.load("controller.ofp_event")
        observers = bricks[events.NAME].observers.get(events.EventOFPPacketIn)
        return cls(len(bricks) > SHARED, bool(observers))
