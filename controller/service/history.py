"""Incidents, manual rules and holds: in the file where it takes them, and in memory until then.

No fault of the file raises. `fault` says what is wrong, and the file is in one of three states:

1. Sound: `save` writes what has changed.
2. Unwritable, as on a full disk: changes wait, reads include them, and `save` tries again.
3. Left alone, because it is damaged, newer or unread: the same, but nothing is ever written to it.
   Once it has been moved away, `save` starts a new file with all that is in force.
"""

import logging
import sqlite3
from heapq import merge
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from controller import config
from controller.service.incidents import Evidence, IncidentDetail, IncidentView
from controller.service.schema import IncidentPage, IncidentQuery
from controller.service.store import (
    ERRORS,
    VERSION,
    Entry,
    Hold,
    ManualRule,
    Reader,
    Writer,
    is_damage,
)

MAX_WAITING = 5000
"""Incidents that wait for the disk. Past this, the oldest ended ones are given up."""
BATCH = 100
"""Incidents in a transaction, so that a try on a full disk is brief."""
SPARE_ROWS = 100
"""How many rows that do not parse a page can step over."""
MOVE_AWAY = "move it away with its -wal file, and a new one is started"

log = logging.getLogger(__name__)


class History:
    """All its times are wall times."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fault: str | None = None
        self.rules: dict[int, ManualRule] = {}  # by the policy's id
        self.holds: list[Hold] = []
        self.open: dict[int, Entry] = {}  # by number
        self._waiting: dict[int, Entry] = {}  # by number, the latest change last
        self._unwritten: set[int] = set()  # those of them of which the file has no row
        self._last_number = self._given_up = 0
        self._reader: Reader | None = None
        self._writer: Writer | None = None
        self._left_alone = False
        self._file = self._identity()
        if self._file:
            self._load()
        self._saved_rules, self._saved_holds = dict(self.rules), list(self.holds)
        self.save()

    def add(self, rule_id: int, view: IncidentView, evidence: Evidence) -> IncidentView:
        """Take a new incident, and return it with its number."""
        self._last_number = 1 + max(self._last_number, self._number_in_file())
        view = view.model_copy(update={"id": self._last_number})
        self._unwritten.add(view.id)
        self.update(rule_id, view, evidence)
        return view

    def update(self, rule_id: int, view: IncidentView, evidence: Evidence | None = None) -> None:
        earlier = self._waiting.pop(view.id, None) or self.open.get(view.id)
        entry = Entry(rule_id, view, evidence or (earlier.evidence if earlier else None))
        self._waiting[view.id] = self.open[view.id] = entry
        if view.ended_at is not None:
            del self.open[view.id]

    def save(self) -> bool:
        """Write all that waits. False if it could not, and `fault` then says why."""
        self._notice_a_move()
        if not self._left_alone:
            try:
                self._write(self._writer or self._open_to_write())
            except (*ERRORS, OSError) as error:
                self._write_failed(error)
            else:
                if self.fault and not self._left_alone:
                    self.fault = None
                    lost = f", but for {self._given_up:,} incidents" if self._given_up else ""
                    log.info("The history is up to date again%s", lost)
                    self._given_up = 0
        self._shed()
        return self.fault is None

    def prune(self, keep: config.History, now: float) -> None:
        if writer := self._writer:
            try:
                with writer.transaction:
                    writer.prune(keep, now)
            except ERRORS as error:
                self._write_failed(error)

    def count(self) -> int:
        return len(self._unwritten) + (self._reader.count() if self._reader else 0)

    def page(self, query: IncidentQuery) -> IncidentPage:
        waiting = (self._waiting[number].view for number in sorted(self._waiting, reverse=True))
        rows = query.limit + 1 + len(self._waiting) + SPARE_ROWS
        stored = self._reader.search(query, rows) if self._reader else ()
        found = merge(
            (view for view in waiting if _matches(view, query)),
            (view for view in stored if view.id not in self._waiting),
            key=lambda view: -view.id,
        )
        views = list(islice(found, query.limit + 1))
        older = views[-2].id if len(views) > query.limit else None
        return IncidentPage(incidents=views[: query.limit], older=older)

    def detail(self, number: int) -> IncidentDetail | None:
        _, view, evidence = self._waiting.get(number) or (0, None, None)
        if self._reader:
            view = view or self._reader.view(number)
            evidence = evidence or self._reader.evidence(number)
        if view is None:
            return None
        return IncidentDetail(**dict(view), evidence=evidence or Evidence(window=None, flows=[]))

    def released_since(self, start: float) -> set[int]:
        """The ids of the rules that the file has as released."""
        return self._reader.released_since(start) if self._reader else set()

    def _load(self) -> None:
        try:
            reader = self._reader = Reader(self.path, self._read_failed)
        except ERRORS as error:
            self._read_failed(error)
            return
        if not 0 <= reader.version <= VERSION:
            self._leave_alone(f"is from a newer Floodwall: upgrade, or {MOVE_AWAY}")
        reader.check()
        if reader.version:
            self.rules, self.holds = reader.rules(), reader.holds()
            self.open = {entry.view.id: entry for entry in reader.open_incidents()}
            self._last_number = max(reader.last_number(), *self.open, 0)
        else:  # its making was cut short
            self._close()

    def _number_in_file(self) -> int:
        return self._reader.last_number() if self._reader else 0

    def _open_to_write(self) -> Writer:
        if not (self._reader and self._reader.follows_writes):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                Writer(self.path).close()
            finally:
                self._file = self._identity()
            self._close()
            self._reader = Reader(self.path, self._read_failed)
        self._writer = Writer(self.path)
        return self._writer

    def _write(self, writer: Writer) -> None:
        """The latest changes go first, in one transaction with the rules and holds."""
        while self._waiting or (self.rules, self.holds) != (self._saved_rules, self._saved_holds):
            numbers = sorted(islice(reversed(self._waiting), BATCH))
            with writer.transaction:
                if self.rules != self._saved_rules:
                    writer.change_rules(self._saved_rules, self.rules)
                if self.holds != self._saved_holds:
                    writer.replace_holds(self.holds)
                for number in numbers:
                    writer.keep(self._waiting[number])
            self._saved_rules, self._saved_holds = dict(self.rules), list(self.holds)
            self._forget(numbers)

    def _shed(self) -> None:
        ended = (number for number in self._waiting if number not in self.open)
        numbers = list(islice(ended, max(0, len(self._waiting) - MAX_WAITING)))
        if numbers and not self._given_up:
            log.error("Over %d incidents wait for the history, so the oldest are lost", MAX_WAITING)
        self._given_up += len(numbers)
        self._forget(numbers)

    def _forget(self, numbers: list[int]) -> None:
        self._unwritten.difference_update(numbers)
        for number in numbers:
            del self._waiting[number]

    def _notice_a_move(self) -> None:
        """Otherwise writes would succeed, to a file that the next start will not find."""
        if (file := self._identity()) == self._file:
            return
        self._close()
        self._file, self._left_alone = file, False
        self._waiting = self.open | self._waiting
        self._unwritten, self._saved_rules, self._saved_holds = set(self._waiting), {}, []
        if file:
            self._leave_alone("was replaced while the controller ran: restart it")
        else:
            log.warning("%s is gone, so a new history is started", self.path)

    def _identity(self) -> tuple[int, int] | None:
        try:
            found = self.path.stat()
        except OSError:
            return None
        return found.st_dev, found.st_ino

    def _read_failed(self, error: Exception) -> None:
        cause = "a row does not parse" if isinstance(error, ValidationError) else _line(error)
        if is_damage(error):
            self._leave_alone(f"is damaged ({cause}): {MOVE_AWAY}")
        else:
            self._leave_alone(f"cannot be read ({cause}): put that right and restart")

    def _write_failed(self, error: Exception) -> None:
        if isinstance(error, sqlite3.Error | UnicodeError) and is_damage(error):
            self._read_failed(error)
            return
        self._stop_writing()
        if self.fault is None or not self.fault.startswith(f"{self.path} cannot be written"):
            cause = error.strerror if isinstance(error, OSError) else _line(error)
            self._report(f"cannot be written ({cause}): check its disk's room and its permissions")

    def _leave_alone(self, why: str) -> None:
        if not self._left_alone:
            self._left_alone = True
            self._stop_writing()
            self._report(why)

    def _report(self, why: str) -> None:
        self.fault = f"{self.path} {why}"
        log.error("Cannot write the history, but the network is still guarded. %s", self.fault)

    def _stop_writing(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _close(self) -> None:
        self._stop_writing()  # first, because the last to close would alter the file if it could
        if self._reader:
            self._reader.close()
        self._reader = None


def _matches(view: IncidentView, query: IncidentQuery) -> bool:
    return (
        (query.before is None or view.id < query.before)
        and query.label in (None, view.label)
        and (not query.address or query.address in (view.victim, *view.sources))
        and not (query.open and view.ended_at is not None)
    )


def _line(error: Exception) -> str:
    return " ".join(str(error).split())
