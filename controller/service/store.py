"""Incidents and manual rules in SQLite. What is committed outlives a killed process."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from controller.config import History
from controller.rules import Drop, Limit, Scope
from controller.service.incidents import Evidence, IncidentDetail, IncidentView
from controller.service.schema import MAX_ID, IncidentPage, IncidentQuery
from detector.errors import InputError

VERSION = 1
PRUNE_ROWS = 1000
"""At a time, so that a lowered limit never holds up the controller."""
SCHEMA = f"""
BEGIN;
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
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass(frozen=True, slots=True)
class ManualRule:
    scope: Scope
    rate: int | None
    reason: str
    until: float | None

    @property
    def action(self) -> Drop | Limit:
        return Drop() if self.rate is None else Limit(self.rate)


MANUAL_RULE = TypeAdapter(ManualRule)


class Store:
    """Write inside `with store.transaction:`."""

    def __init__(self, path: Path) -> None:
        try:
            self.transaction = self._db = sqlite3.connect(path, timeout=1)
            version = self._number("PRAGMA user_version")
            if version > VERSION:
                raise InputError(f"{path} is from a newer Floodwall: upgrade, or move it away")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
            )
            if not version:
                self._db.executescript(SCHEMA)
        except sqlite3.Error as error:
            raise InputError(f"{path}: {error}; move it away to start a new history") from error

    def add(self, rule_id: int, view: IncidentView) -> IncidentView:
        """Returns the view with the id that it was given."""
        sql = "INSERT INTO incidents (rule_id, view) VALUES (?, '{}')"
        view = view.model_copy(update={"id": self._db.execute(sql, (rule_id,)).lastrowid})
        self.update(view)
        addresses = {view.victim, *view.sources} - {None}
        rows = ((view.id, address, view.label) for address in addresses)
        self._db.executemany("INSERT INTO addresses VALUES (?, ?, ?)", rows)
        return view

    def update(self, view: IncidentView) -> None:
        sql = "UPDATE incidents SET view = ? WHERE id = ?"
        self._db.execute(sql, (view.model_dump_json(), view.id))

    def keep_evidence(self, number: int, evidence: Evidence) -> None:
        sql = "INSERT OR REPLACE INTO evidence VALUES (?, ?)"
        self._db.execute(sql, (number, evidence.model_dump_json()))

    def end_open(self, now: float) -> dict[int, IncidentView]:
        """End what an earlier controller left open, and return that by rule id."""
        rows = self._db.execute("SELECT rule_id, view FROM incidents WHERE ended_at IS NULL")
        views = {key: IncidentView.model_validate_json(view) for key, view in rows}
        sql = "UPDATE incidents SET view = json_set(view, '$.ended_at', ?) WHERE ended_at IS NULL"
        self._db.execute(sql, (now,))
        return views

    def prune(self, keep: History, now: float) -> None:
        """Delete some of the ended incidents that are past either limit."""
        newest = self._number("SELECT max(id) FROM incidents")
        for which, bound in (
            ("+ended_at IS NOT NULL AND id <= ?", newest - keep.incidents),
            ("ended_at < ?", now - keep.days * 86400),
        ):
            chosen = f"SELECT id FROM incidents WHERE {which} LIMIT {PRUNE_ROWS}"
            self._db.execute(f"DELETE FROM incidents WHERE id IN ({chosen})", (bound,))

    def count(self) -> int:
        return self._number("SELECT count(*) FROM incidents")

    def page(self, query: IncidentQuery) -> IncidentPage:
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
        rows = self._db.execute(
            f"SELECT view FROM {joined} WHERE {where} ORDER BY id DESC LIMIT :limit + 1",
            dict(query) | {"before": MAX_ID if query.before is None else query.before},
        )
        views = [IncidentView.model_validate_json(view) for (view,) in rows]
        older = views[-2].id if len(views) > query.limit else None
        return IncidentPage(incidents=views[: query.limit], older=older)

    def detail(self, number: int) -> IncidentDetail | None:
        row = self._db.execute(
            "SELECT json_set(view, '$.evidence', json(images)) "
            "FROM incidents JOIN evidence USING (id) WHERE id = ?",
            (number,),
        ).fetchone()
        return IncidentDetail.model_validate_json(row[0]) if row else None

    def keep_rule(self, rule_id: int, rule: ManualRule) -> None:
        row = rule_id, MANUAL_RULE.dump_json(rule).decode()
        self._db.execute("INSERT OR REPLACE INTO manual_rules VALUES (?, ?)", row)

    def forget_rule(self, rule_id: int) -> None:
        self._db.execute("DELETE FROM manual_rules WHERE rule_id = ?", (rule_id,))

    def rules(self) -> dict[int, ManualRule]:
        rows = self._db.execute("SELECT rule_id, rule FROM manual_rules")
        return {rule_id: MANUAL_RULE.validate_json(rule) for rule_id, rule in rows}

    def _number(self, sql: str) -> int:
        return int(self._db.execute(sql).fetchone()[0] or 0)
