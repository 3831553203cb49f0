"""Takes the policy's news of incidents to the history first, and only then to everyone else."""

import logging
import math
import sqlite3
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Literal, NamedTuple

from controller.defence import Defence
from controller.policy.incident import Incident
from controller.policy.rulebook import MANUAL
from controller.rules import Limit, Rule
from controller.service.incidents import Evidence, IncidentView
from controller.service.store import ManualRule, Store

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
        """Under their old ids, so that the switches' own copies are replaced and not doubled."""
        for rule_id, stored in self._store.rules().items():
            until = stored.until or math.inf
            rule = Rule(
                rule_id, stored.scope, stored.action, MANUAL, until, "manual", stored.reason
            )
            self._defence.adopt(rule, now)
            self._defence.incidents[rule_id].rule = replace(rule, expires_at=min(now, until))
        self._defence.renew(now)  # installs those that are still due, and ends the others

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
        known = self.views.get(incident.id)
        earlier = known or self._interrupted.get(incident.id)
        if earlier is None:
            return Event("opened", IncidentView.of(incident, incident.id))
        view = updated(earlier, incident)
        if incident.ended_at is not None:
            return Event("released" if incident.released else "ended", view)
        return Event("changed" if known else "resumed", view)

    def _store_news(self, incident: Incident) -> Event:
        kind, view = self._event(incident)
        self._interrupted.pop(incident.id, None)
        if kind == "opened":
            view = self._store.add(incident.id, view)
        else:
            self._store.update(view)
        if kind == "opened" or incident.flow_images:  # these can arrive after the rule
            self._store.keep_evidence(view.id, Evidence.of(incident))
        if incident.label == "manual" and incident.ended_at is not None:
            self._store.forget_rule(incident.id)
        elif incident.label == "manual":
            until = None if math.isinf(incident.ends_by) else incident.ends_by
            rule = ManualRule(incident.scope, limit_rate(incident), incident.reason, until)
            self._store.keep_rule(incident.id, rule)
        return Event(kind, view)


def updated(view: IncidentView, incident: Incident) -> IncidentView:
    """An incident taken back from a switch has lost its reason and sources, so the view's stay."""
    names = CHANGING if incident.window_image is None else (*CHANGING, "reason")
    return view.model_copy(update={name: getattr(incident, name) for name in names})


def limit_rate(incident: Incident) -> int | None:
    action = incident.rule and incident.rule.action
    return action.rate if isinstance(action, Limit) else None
