"""The history's SQLite file: its tables, and reading and writing them."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from controller import config
from controller.rules import Drop, Limit, Scope, protocol_name
from controller.service.incidents import Evidence, IncidentView
from controller.service.schema import MAX_ID, IncidentQuery, NewRule

Row = TypeVar("Row")

PRUNE_ROWS = 1000
"""At a time, so that a lowered limit never holds up the controller."""
BUSY_S = 0.1
"""How long a write waits for another program's lock. The switches wait as long."""
MIGRATIONS = (
    """
CREATE TABLE incidents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    rule_id INTEGER NOT NULL,  -- the policy's id for it, which a switch keeps across a restart
    view TEXT NOT NULL,
    label TEXT AS (json_extract(view, '$.label')) STORED,
    ended_at REAL AS (json_extract(view, '$.ended_at')) STORED
);
CREATE INDEX incidents_by_label ON incidents (label);
CREATE INDEX incidents_by_end ON incidents (ended_at);
CREATE TABLE evidence (id INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, images TEXT);
CREATE TABLE addresses (
    id INTEGER REFERENCES incidents ON DELETE CASCADE, address TEXT, label TEXT,
    PRIMARY KEY (id, address)
) WITHOUT ROWID;
CREATE INDEX addresses_by_address ON addresses (address);
CREATE INDEX addresses_by_address_and_label ON addresses (address, label);
CREATE TABLE manual_rules (rule_id INTEGER PRIMARY KEY, rule TEXT NOT NULL);
""",
    "CREATE TABLE holds (hold TEXT NOT NULL);",
)
"""Each leads from the version of its index to the next."""
VERSION = len(MIGRATIONS)
HOLDS_SINCE = 2
ERRORS = (sqlite3.Error, ValidationError, UnicodeDecodeError)
"""The last is for an error message that quotes damaged bytes."""


@dataclass(frozen=True, slots=True)
class ManualRule:
    # A field that we do not know may narrow the rule, so without it the rule could block too much.
    __pydantic_config__ = ConfigDict(extra="forbid")

    scope: Scope
    rate: int | None
    reason: str
    until: float | None
    length_s: float | None = None
    """From when it was put in force to `until`, on the steady clock. Older rows have none."""

    @property
    def action(self) -> Drop | Limit:
        return Drop() if self.rate is None else Limit(self.rate)


@dataclass(frozen=True, slots=True)
class Hold:
    scope: Scope
    until: float


class Entry(NamedTuple):
    """An incident to be written."""

    rule_id: int
    view: IncidentView
    evidence: Evidence | None = None  # None leaves what is there


MANUAL_RULE, HOLD = TypeAdapter(ManualRule), TypeAdapter(Hold)


class Reader:
    """Cannot alter the file. It gives what is readable, and tells `on_error` of the rest."""

    def __init__(self, path: Path, on_error: Callable[[Exception], None]) -> None:
        self._on_error = on_error
        self.follows_writes = True
        try:
            self._db, self.version = _open_to_read(path, "mode=ro")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                raise
            # Sharing the log needs a file beside it, which a full or read-only disk refuses.
            logged = path.with_name(f"{path.name}-wal").exists()
            alone = "mode=ro&vfs=unix-none" if logged else "immutable=1"
            self._db, self.version = _open_to_read(path, alone, "EXCLUSIVE")
            self.follows_writes = False

    def close(self) -> None:
        self._db.close()

    def check(self) -> None:
        """Read every page, so that damage is known before anything is written."""
        for finding in self._rows("PRAGMA quick_check(1)", bytes):
            if finding != b"ok":
                last_line = finding.decode(errors="replace").splitlines()[-1]
                self._on_error(sqlite3.DatabaseError(last_line))

    def last_number(self) -> int:
        sources = "SELECT seq FROM sqlite_sequence", "SELECT max(id) FROM incidents"
        return max(map(self._number, sources))

    def count(self) -> int:
        return self._number("SELECT count(*) FROM incidents")

    def search(self, query: IncidentQuery, rows: int) -> Iterator[IncidentView]:
        """Up to `rows` matching incidents, newest first."""
        conditions = {
            "id < :before": True,
            "label = :label": query.label,
            "address = :address": query.address,
            "ended_at IS NULL": query.open,
        }
        # The controller waits for this, so each search starts from its most selective index.
        tables = ["incidents INDEXED BY incidents_by_end" if query.open else "incidents"]
        if query.address:
            tables.insert(1 if query.open else 0, "addresses")
        joined = " CROSS JOIN ".join(tables) + (" USING (id, label)" if query.address else "")
        where = " AND ".join(text for text, wanted in conditions.items() if wanted)
        before = MAX_ID if query.before is None else query.before
        return self._rows(
            f"SELECT view FROM {joined} WHERE {where} ORDER BY id DESC LIMIT :limit",
            IncidentView.model_validate_json,
            dict(query) | {"before": before, "limit": rows},
        )

    def view(self, number: int) -> IncidentView | None:
        sql = "SELECT view FROM incidents WHERE id = ?"
        return next(self._rows(sql, IncidentView.model_validate_json, (number,)), None)

    def evidence(self, number: int) -> Evidence | None:
        sql = "SELECT images FROM evidence WHERE id = ?"
        return next(self._rows(sql, Evidence.model_validate_json, (number,)), None)

    def open_incidents(self) -> list[Entry]:
        sql = "SELECT rule_id, view FROM incidents WHERE ended_at IS NULL"
        return list(self._rows(sql, _entry))

    def released_since(self, start: float) -> set[int]:
        """The ids of the rules that were released."""
        entries = self._rows(
            "SELECT rule_id, view FROM incidents "
            "WHERE ended_at > ? AND json_extract(view, '$.released')",
            _entry,
            (start,),
        )
        return {entry.rule_id for entry in entries}

    def rules(self) -> dict[int, ManualRule]:
        """By their ids. They are read from both ends, to get those beyond a damaged page too."""
        return dict(
            pair
            for order in ("ASC", "DESC")
            for pair in self._rows(
                f"SELECT rule_id, rule FROM manual_rules ORDER BY rule_id {order}",
                _manual_rule,
            )
        )

    def holds(self) -> list[Hold]:
        if self.version < HOLDS_SINCE:
            return []
        return list(self._rows("SELECT hold FROM holds", HOLD.validate_json))

    def _number(self, sql: str) -> int:
        return next(self._rows(sql, lambda value: value if isinstance(value, int) else 0), 0)

    def _rows(self, sql: str, parse: Callable[..., Row], values: Any = ()) -> Iterator[Row]:
        try:
            with contextlib.closing(self._db.execute(sql, values)) as rows:
                for row in rows:
                    try:
                        yield parse(*row)
                    except ValidationError as error:
                        self._on_error(error)
        except ERRORS as error:
            self._on_error(error)


class Writer:
    """Write inside `with writer.transaction:`. What is committed outlives a killed process."""

    def __init__(self, path: Path) -> None:
        """Make the file or bring it up to date, in one transaction."""
        self.transaction = self._db = sqlite3.connect(path, timeout=BUSY_S)
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            # The version is written even if it stays, to learn at once whether the disk has room.
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                f"BEGIN; {''.join(MIGRATIONS[version:])} PRAGMA user_version = {VERSION}; COMMIT"
            )
        except ERRORS:
            self.close()
            raise

    def close(self) -> None:
        """Folds the log into the file, unless a `Reader` has it open."""
        self._db.close()

    def keep(self, entry: Entry) -> None:
        rule_id, view, evidence = entry
        self._db.execute(
            "INSERT INTO incidents (id, rule_id, view) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET view = excluded.view",
            (view.id, rule_id, view.model_dump_json()),
        )
        rows = ((view.id, address, view.label) for address in {view.victim, *view.sources} - {None})
        self._db.executemany("INSERT OR IGNORE INTO addresses VALUES (?, ?, ?)", rows)
        if evidence:
            sql = "INSERT OR REPLACE INTO evidence VALUES (?, ?)"
            self._db.execute(sql, (view.id, evidence.model_dump_json()))

    def change_rules(self, old: Mapping[int, ManualRule], new: Mapping[int, ManualRule]) -> None:
        for rule_id in old.keys() - new.keys():
            self._db.execute("DELETE FROM manual_rules WHERE rule_id = ?", (rule_id,))
        for rule_id, rule in new.items():
            if rule != old.get(rule_id):
                row = rule_id, MANUAL_RULE.dump_json(rule).decode()
                self._db.execute("INSERT OR REPLACE INTO manual_rules VALUES (?, ?)", row)

    def replace_holds(self, holds: Iterable[Hold]) -> None:
        self._db.execute("DELETE FROM holds")
        rows = ((HOLD.dump_json(hold).decode(),) for hold in holds)
        self._db.executemany("INSERT INTO holds VALUES (?)", rows)

    def prune(self, keep: config.History, now: float) -> None:
        """Delete some of the ended incidents that are past either limit."""
        newest = self._db.execute("SELECT max(id) FROM incidents").fetchone()[0] or 0
        for which, bound in (
            ("+ended_at IS NOT NULL AND id <= ?", newest - keep.incidents),
            ("ended_at < ?", now - keep.days * 86400),
        ):
            chosen = f"SELECT id FROM incidents WHERE {which} LIMIT {PRUNE_ROWS}"
            self._db.execute(f"DELETE FROM incidents WHERE id IN ({chosen})", (bound,))


def is_damage(error: Exception) -> bool:
    """Whether the file's content is at fault, and not the disk, a permission or a lock."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _entry(rule_id: int, view: bytes) -> Entry:
    return Entry(rule_id, IncidentView.model_validate_json(view))


def _manual_rule(rule_id: int, text: bytes) -> tuple[int, ManualRule]:
    """Parse a rule, and check it as a request is: one that no switch can hold would stop all."""
    rule = MANUAL_RULE.validate_json(text)
    scope = rule.scope
    request = {name: getattr(scope, name) for name in ("src", "dst", "sport", "dport")}
    request["protocol"] = None if scope.protocol is None else protocol_name(scope.protocol)
    request |= {"dpid": f"{scope.ingress.dpid:x}", "port": scope.ingress.port, "rate": rule.rate}
    NewRule.model_validate(request)
    return rule_id, rule


def _open_to_read(path: Path, how: str, locking: str = "NORMAL") -> tuple[sqlite3.Connection, int]:
    """A connection, and the file's version."""
    db = sqlite3.connect(f"{path.absolute().as_uri()}?{how}", timeout=1, uri=True)
    db.text_factory = bytes
    try:
        # With writable_schema, SQLite reads what is left of a file that was cut short.
        db.executescript(f"PRAGMA locking_mode = {locking}; PRAGMA writable_schema = ON")
        return db, db.execute("PRAGMA user_version").fetchone()[0]
    except ERRORS:
        db.close()
        raise
