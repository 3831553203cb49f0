"""Keeps a switch's forwarding and tap entries as they should be, sending only the differences."""

import logging
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

from controller.network.openflow import messages
from controller.network.openflow.channel import Channel, Refusal
from controller.network.openflow.messages import KEPT_MATCHES, Entry, Slot
from controller.network.switch.cookies import Kind, kind_of

log = logging.getLogger(__name__)
RETRIES_AT_ONCE = 64


class Tables:
    def __init__(self, dpid: int, channel: Channel, found: Iterable[Entry]) -> None:
        self._dpid, self._channel = dpid, channel
        self._frame: dict[Slot, Entry] = {}
        self._routes: dict[Slot, Entry] = {}
        self._missing: dict[Slot, Entry] = {}  # wanted, but refused or given up for a rule
        self._warned: set[Refusal] = set()
        for entry in found:
            self._keep(entry)

    def __contains__(self, entry: Entry) -> bool:
        slot = entry.slot
        return slot in self._group(entry) and slot not in self._missing

    def held(self, kind: Kind) -> int:
        """How many entries of a kind other than routes the switch should hold."""
        return sum(kind_of(e.cookie) == kind and e in self for e in self._frame.values())

    def wants(self, entry: Entry) -> bool:
        """Whether an entry that was read back is as we wrote it."""
        return self._frame.get(entry.slot) == entry

    def has_last_resort(self, table: int) -> bool:
        return (table, 0, messages.match()) in self._frame

    def set_frame(self, entries: Iterable[Entry]) -> None:
        """Replace everything but the routes."""
        wanted = {entry.slot: entry for entry in entries}
        for entry in wanted.values():
            self.put(entry)
        for slot in self._frame.keys() - wanted.keys():
            self.discard(self._frame[slot])

    def keep_routes(self, entries: Iterable[Entry]) -> None:
        """Delete the routes in every slot but theirs."""
        for slot in self._routes.keys() - {entry.slot for entry in entries}:
            self.discard(self._routes[slot])

    def put(self, entry: Entry) -> None:
        if self._group(entry).get(entry.slot) != entry:
            self._add(self._keep(entry))

    def discard(self, entry: Entry) -> None:
        """Delete whichever entry has the same slot."""
        self._missing.pop(entry.slot, None)
        if old := self._group(entry).pop(entry.slot, None):
            self._channel.send(messages.delete(old))

    def give_up(self, kind: Kind, count: int) -> bool:
        """Make room by deleting up to `count` entries that traffic can do without."""
        group = self._routes if kind == Kind.ROUTE else self._frame
        present = (e for e in group.values() if kind_of(e.cookie) == kind and e in self)
        chosen = list(islice(present, count))
        for entry in chosen:
            self._missing[entry.slot] = entry
            self._channel.send(messages.delete(entry))
        return bool(chosen)

    def retry_missing(self) -> None:
        for entry in list(islice(self._missing.values(), RETRIES_AT_ONCE)):
            self._add(entry)

    def _group(self, entry: Entry) -> dict[Slot, Entry]:
        return self._routes if kind_of(entry.cookie) == Kind.ROUTE else self._frame

    def _keep(self, entry: Entry) -> Entry:
        self._group(entry)[_shared(entry.slot)] = entry = _shared(entry)
        return entry

    def _add(self, entry: Entry) -> None:
        self._missing.pop(entry.slot, None)
        self._channel.send(messages.add(entry), on_refusal=lambda why: self._refused(entry, why))

    def _refused(self, entry: Entry, refusal: Refusal) -> None:
        if self._group(entry).get(entry.slot) == entry:
            self._missing[entry.slot] = entry
        if refusal not in self._warned:
            self._warned.add(refusal)
            log.warning(
                "Switch %x refused an entry of table %d: %s", self._dpid, entry.table, refusal
            )


@lru_cache(maxsize=2 * KEPT_MATCHES)
def _shared(value: Entry | Slot) -> Any:
    """One object for all switches that hold the same, or the collector would walk every route."""
    return value
