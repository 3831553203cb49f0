"""One switch's connection: whether it is ours to command, and how far its survey has come."""

import logging
import math

from controller.network import probes
from controller.network.context import STANDBY_ID, Context
from controller.network.openflow import messages, nicira
from controller.network.openflow.channel import Channel
from controller.network.standby import BEAT, Election
from controller.network.switch.inventory import Inventory
from controller.network.switch.pipeline import TO_CONTROLLER, Forwarding
from controller.network.switch.survey import Features, Survey
from detector.bounded import remember

log = logging.getLogger(__name__)
RETRY_S = 30.0
"""A switch that could not be guarded, or that we stand by for, is looked at again this often."""
REVIEW_GAP_S = 5.0
MOST_REMEMBERED = 4096
UNFORWARDED = (
    "is left to others, but none of their entries forwards, so it passes nothing. "
    'Set `forwarding = "normal"` under [network] for Floodwall to forward instead'
)
RIVALLED = "has other entries of priority 65535 in table 0, whose packets may pass the guard by"


class Attachment:
    def __init__(self, dpid: int, address: str, context: Context) -> None:
        self.address, self.channel = address, Channel()
        self.election = Election(context.settings.standby)
        self.survey: Survey | None = None  # under way
        self.features: Features | None = None  # as the last survey found them
        self.warning = ""  # a sentence about the switch, without its subject
        self.clashes = False  # others' entries have come to leave no room for ours
        self._dpid, self._context = dpid, context
        self._controller_id = 0
        self._reviewed_at = context.now - RETRY_S + BEAT

    @property
    def due_at(self) -> float:
        return self.survey.due_at if self.survey else math.inf

    @property
    def is_guarding(self) -> bool:
        """Whether its packet-ins are ours to judge."""
        return self.election.commands and not (self.survey and self.survey.fault)

    def has_forwarded(self, *kinds: Forwarding) -> bool:
        """Whether the last survey chose one of these."""
        return self.features is not None and self.features.pipeline.forwarding in kinds

    def tick(self) -> None:
        if self.election.tick():
            self.send_beacon()
        survey = self.survey
        if survey and survey.fault and self._context.now >= survey.began_at + RETRY_S:
            self.survey = None
        if not self.election.commands and self._context.now >= self._reviewed_at + RETRY_S:
            self.review()

    def review(self) -> bool:
        """Read table 0 to see what others do there, unless that was done just now."""
        if self._context.now < self._reviewed_at + REVIEW_GAP_S:
            return False
        self._reviewed_at, inventory = self._context.now, Inventory(self.channel, table=0)

        def listed() -> None:
            if not (inventory.unanswered or self.survey) and inventory.is_open_vswitch:
                self._note(inventory, theirs=not inventory.forwards_for_us)

        self.channel.barrier(listed)
        return True

    def stand_by(self) -> None:
        self.survey, self.features, self.warning = None, None, ""
        self._listen_as(STANDBY_ID if self._context.controller_id else 0)

    def advance(self) -> tuple[Features, Inventory] | None:
        """Go on with the survey, or begin one. Returns what it found, once it is done."""
        context = self._context
        if self.survey is None:
            self._listen_as(context.controller_id)
            before = self.features.pipeline.forwarding if self.features else None
            self.survey = Survey(self._dpid, self.channel, context, before)
        survey = self.survey
        if context.now >= survey.due_at:
            survey.advance()
        if survey.fault:
            self.warn(f"is NOT GUARDED: {survey.fault}")
        return (survey.features, survey.inventory) if survey.features else None

    def finish(self, features: Features, inventory: Inventory) -> None:
        """Act on what the survey found."""
        self.survey, self.features, self._reviewed_at = None, features, -math.inf
        self._listen_as(features.pipeline.controller)
        self.send_beacon()
        self._note(inventory, theirs=features.pipeline.forwarding is Forwarding.EXISTING)

    def _note(self, inventory: Inventory, theirs: bool) -> None:
        """Remember who forwards on the switch, and warn of what is wrong with that."""
        self.clashes = theirs and bool(inventory.others.clash)
        if not theirs:
            self._context.theirs.pop(self._dpid, None)
        elif inventory.others.forward:
            remember(self._context.theirs, self._dpid, inventory.port_macs, MOST_REMEMBERED)
        if self.features and self.features.pipeline.in_front:
            others = inventory.others
            self.warn(RIVALLED if others.rival else UNFORWARDED * (theirs and not others.forward))
        else:
            self.warn("")

    def warn(self, warning: str) -> None:
        if warning and warning != self.warning:
            log.error("Switch %x %s", self._dpid, warning)
        self.warning = warning

    def send_beacon(self) -> None:
        if self.features:
            own, frame = self.features.pipeline.controller, probes.flooded(self.election.beacon)
            for each in (own, STANDBY_ID) if own else (own,):
                self.channel.send(messages.packet_out(TO_CONTROLLER, frame, controller=each))

    def _listen_as(self, controller_id: int) -> None:
        """Any switch but Open vSwitch refuses this, and sends us all of its packet-ins."""
        if controller_id != self._controller_id:
            self._controller_id = controller_id
            self.channel.send(nicira.set_controller_id(controller_id))
