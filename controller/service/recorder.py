"""Takes the policy's news of incidents to the history first, and only then to everyone else."""

import logging
import math
import sqlite3
from collections import Counter
from collections.abc import Callable
from copy import copy
from typing import Literal, NamedTuple

from controller.defence import Defence
from controller.policy.incident import Incident
from controller.rules import Drop, Limit
from controller.service.incidents import Evidence, IncidentView
from controller.service.store import ManualRule, Store
from detector.errors import InputError

CHANGING = ("action", "enforced", "ended_at", "released", "failure", "matched_packets")

log = logging.getLogger(__name__)


class Event(NamedTuple):
    kind: Literal["opened", "resumed", "changed", "released", "ended"]
    incident: IncidentView

    def __str__(self) -> str:
        incident = self.incident
        action = incident.action + ("" if incident.enforced else " (no rule)")
        text = f"Incident {incident.id} {self.kind}: {incident.label}, {action}, {incident.scope}"
        if self.kind == "opened":
            return f"{text}: {incident.reason}"
        return f"{text}: {incident.failure}" if incident.failure else text


class Recorder:
    def __init__(self, defence: Defence, store: Store, now: float) -> None:
        self.subscribers: list[Callable[[Event], None]] = []
        self.on_news: Callable[[], object] = lambda: None
        """Should arrange for `record` to be called once the rules have been sent."""
        self.views: dict[int, IncidentView] = {}  # of open incidents, by the policy's id
        self.opened = Counter[str]()
        self._defence, self._store = defence, store
        self._news: list[Incident] = []
        with store.transaction:
            self._interrupted = store.end_open(now)
        defence.listeners.append(self._hear)

    def restore_rules(self, now: float) -> None:
        for rule in self._store.rules():
            if rule.until is not None and rule.until <= now:
                with self._store.transaction:
                    self._store.forget_rule(rule.scope)
                continue
            try:
                self.impose(rule, now)
            except InputError as error:
                log.error("The manual rule for %s is kept but not applied: %s", rule.scope, error)

    def impose(self, rule: ManualRule, now: float) -> Incident:
        action = Drop() if rule.rate is None else Limit(rule.rate)
        return self._defence.impose(rule.scope, action, rule.reason, now, rule.until or math.inf)

    def record(self) -> bool:
        """False if the history could not be written. That never silences the log."""
        news, self._news = self._news, []
        events, stored = [], True
        for incident in news:
            try:
                with self._store.transaction:
                    event = self._store_news(incident)
            except sqlite3.Error as error:
                log.error("Cannot write the history: %s", error)
                event, stored = self._event(incident), False
            self.views[incident.id] = event.incident
            if incident.ended_at is not None:
                del self.views[incident.id]
            self.opened[incident.label] += event.kind == "opened"
            events.append(event)
        for event in events:
            for subscriber in self.subscribers:
                subscriber(event)
        return stored

    def _hear(self, incident: Incident) -> None:
        self._news.append(copy(incident))
        self.on_news()

    def _event(self, incident: Incident) -> Event:
        view = IncidentView.of(incident, incident.id)
        known = self.views.get(incident.id)
        earlier = known or self._interrupted.get(_key(incident))
        if earlier is None:
            return Event("opened", view)
        # An incident that is taken back from a switch has lost its reason and its sources.
        view = earlier.model_copy(update={name: getattr(view, name) for name in CHANGING})
        if incident.ended_at is not None:
            return Event("released" if incident.released else "ended", view)
        return Event("changed" if known else "resumed", view)

    def _store_news(self, incident: Incident) -> Event:
        kind, view = self._event(incident)
        self._interrupted.pop(_key(incident), None)
        if kind == "opened":
            view = self._store.add(_key(incident), view, Evidence.of(incident))
        else:
            self._store.update(view)
        if incident.label == "manual" and incident.ended_at is not None:
            self._store.forget_rule(incident.scope)
        elif incident.label == "manual":
            until = None if math.isinf(incident.ends_by) else incident.ends_by
            rule = ManualRule(incident.scope, limit_rate(incident), incident.reason, until)
            self._store.keep_rule(rule)
        return Event(kind, view)


def limit_rate(incident: Incident) -> int | None:
    action = incident.rule and incident.rule.action
    return action.rate if isinstance(action, Limit) else None


def _key(incident: Incident) -> str:
    """A rule keeps its id in the switch, but a restored manual rule gets a new one."""
    return str(incident.scope if incident.label == "manual" else incident.id)
