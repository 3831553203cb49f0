"""Finds out how a switch is to be guarded.

1. Take its inventory. If it is an empty Open vSwitch, wait for another controller and look again.
2. Choose who forwards. A switch that cannot be guarded is left with nothing of ours.
3. Try entries that match no packet, to see which tables and fields it really has.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from controller.network.context import Context
from controller.network.openflow import messages, nicira
from controller.network.openflow.channel import TABLE_FULL, Channel, Refusal
from controller.network.openflow.messages import Entry, ofp
from controller.network.switch.forwarding import Past, Unguardable, choose
from controller.network.switch.inventory import Inventory
from controller.network.switch.pipeline import (
    FIXED,
    FRONT_TABLES,
    PLAIN_TABLES,
    SPARES,
    TO_CONTROLLER,
    TO_TABLE,
    Forwarding,
    Pipeline,
    never,
)
from controller.rules import Abilities
from detector.packets import IPV4, SYN, TCP

PATIENCE_S = 5.0
"""A switch that has not confirmed a step by then is taken to have done it."""
GRACE_S = 0.5
TRIAL = Entry(0, 1, never(SPARES), FIXED)
FLAGS_TRIAL = TRIAL._replace(match=never(SPARES, eth_type=IPV4, ip_proto=TCP, tcp_flags=(SYN, SYN)))
FRONT_TRIAL = Entry(
    *(FRONT_TABLES[0], 1, never(SPARES, **{nicira.MARK: 0}), FIXED, 0),
    *(TO_TABLE + TO_CONTROLLER, FRONT_TABLES[-1], 1, True),
)


@dataclass(frozen=True, slots=True)
class Features:
    pipeline: Pipeline
    meters: int
    tcp_flags: bool
    extended: bool  # by Open vSwitch's extensions

    @property
    def abilities(self) -> Abilities:
        return Abilities(bool(self.meters), self.tcp_flags, counting=self.pipeline.pipelined)

    def shortcomings(self) -> list[str]:
        lacks = {
            "three tables: every packet is copied to the controller": self.pipeline.pipelined,
            "meters: copies are not limited, and manual limits are refused": self.meters,
            "tcp_flags: rules against SYNs divert their whole service": self.tcp_flags,
        }
        return [text for text, present in lacks.items() if not present]


class Survey:
    def __init__(
        self, dpid: int, channel: Channel, context: Context, before: Forwarding | None
    ) -> None:
        """`before` is what the last survey of this connection chose."""
        self.features: Features | None = None  # once it is done
        self.fault = ""  # why the switch is not guarded
        self.began_at, self.due_at = context.now, math.inf
        self.inventory = Inventory(channel)
        self._dpid, self._channel, self._context = dpid, channel, context
        self._before = before
        self._steps = self._run()
        self.advance()

    def advance(self) -> None:
        """Take the next step. Call it at `due_at`, or when the inventory may have been answered."""
        try:
            self.due_at = self._context.now + next(self._steps, math.inf)
        except Unguardable as error:
            self.fault, self.due_at = str(error), math.inf
            self._withdraw()

    def _withdraw(self) -> None:
        """Delete what we had put in the switch, beginning with what leads packets to the rest."""
        entries = sorted(
            (entry for entry, _ in self.inventory.ours), key=lambda e: (e.table, -e.priority)
        )
        for entry in entries:
            self._channel.send(messages.delete(entry))
        for meter in {entry.meter for entry in entries} - self.inventory.others_meters - {0}:
            self._channel.send(messages.delete_meter(meter))

    def _run(self) -> Iterator[float]:
        """Yields how long to wait after each step."""
        wanted = self._context.settings.forwarding
        yield from self._await_inventory()
        forwarding = self._choose(extended := self.inventory.is_open_vswitch)
        is_new = forwarding is Forwarding.NORMAL and not self.inventory.forwards_for_us
        if wanted == "auto" and is_new:
            yield GRACE_S
            self.inventory = Inventory(self._channel)
            yield from self._await_inventory()
            forwarding = self._choose(extended)
        if extended and not (yield from self._accepted([FRONT_TRIAL])):
            forwarding = self._choose(extended := False)
        in_front = extended and forwarding is not Forwarding.OWN
        tables = FRONT_TABLES if in_front else (yield from self._find_tables())
        has_flags = yield from self._accepted([FLAGS_TRIAL._replace(table=tables[0])])
        pipeline = Pipeline(forwarding, tables, self._context.controller_id * extended)
        self.features = Features(pipeline, self.inventory.meters, bool(has_flags), extended)

    def _await_inventory(self) -> Iterator[float]:
        yield from self._confirm()
        while unanswered := self.inventory.unanswered:
            self.fault = f"it has not listed its {' and '.join(sorted(unanswered))}"
            yield GRACE_S
        self.fault = ""

    def _choose(self, extended: bool) -> Forwarding:
        wanted = self._context.settings.forwarding
        return choose(wanted, extended, self.inventory.others, self._past())

    def _past(self) -> Past:
        if self.inventory.forwards_for_us:
            first = (entry for entry, _ in self.inventory.ours if not (entry.table or entry.match))
            return Past.OUR_ROUTES if any(entry.goto for entry in first) else Past.WE
        if self._before is Forwarding.NORMAL:
            return Past.WE
        known = self._context.theirs.get(self._dpid, frozenset()) & self.inventory.port_macs
        is_known = self.inventory.is_open_vswitch and (self._before is Forwarding.EXISTING or known)
        return Past.OTHERS if is_known else Past.NOBODY

    def _find_tables(self) -> Generator[float, None, tuple[int, ...]]:
        """The first three tables that take our entries, or else the first."""
        usual = PLAIN_TABLES if self.inventory.tables >= len(PLAIN_TABLES) else PLAIN_TABLES[:1]
        tables = yield from self._accepted(TRIAL._replace(table=table) for table in usual)
        if len(tables) < len(usual):
            further = range(len(usual), ofp.OFPTT_MAX + 1)
            tables += yield from self._accepted(TRIAL._replace(table=table) for table in further)
        if not tables:
            raise Unguardable("it refuses our entries in every table")
        return tables[: len(PLAIN_TABLES) if len(tables) >= len(PLAIN_TABLES) else 1]

    def _accepted(self, trials: Iterable[Entry]) -> Generator[float, None, tuple[int, ...]]:
        """The tables of the trial entries that the switch takes, or only has no room for."""
        entries = {entry.table: entry for entry in trials}

        def refused(table: int, refusal: Refusal) -> None:
            if refusal != TABLE_FULL:
                entries.pop(table, None)

        for table, entry in entries.items():
            self._channel.send(messages.add(entry, 1), on_refusal=partial(refused, table))
        yield from self._confirm()
        for entry in entries.values():
            self._channel.send(messages.delete(entry))
        return tuple(entries)

    def _confirm(self) -> Iterator[float]:
        """Wait until the switch has dealt with all that was sent."""
        waiting = True

        def passed() -> None:
            if waiting:
                self.advance()

        self._channel.barrier(passed)
        yield PATIENCE_S
        waiting = False
