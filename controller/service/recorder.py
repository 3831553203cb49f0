"""Takes the policy's news of incidents to the history first, and only then to everyone else."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from controller import clock
from controller.defence import Defence
from controller.respond.incident import Incident
from controller.respond.settings import MAX_LIFETIME_S
from controller.service.history import History
from controller.service.incidents import Evidence, IncidentView
from controller.service.store import Hold, ManualRule

CHANGING = ("enforced", "released", "failure", "lifted", "matched_packets")
LATEST = 1e18
"""Stands for a hold without an end, since JSON has no infinity."""


class Event(NamedTuple):
    kind: Literal["opened", "resumed", "changed", "released", "ended"]
    incident: IncidentView

    def __str__(self) -> str:
        incident = self.incident
        action = incident.action + ("" if incident.enforced else " (no rule)")
        text = f"Incident {incident.id} {self.kind}: {incident.label}, {action}, {incident.scope}"
        if self.kind == "opened":
            return f"{text}: {incident.reason}"
        if incident.lifted:
            return f"{text}: its rule is lifted, because {incident.lifted}"
        return f"{text}: {incident.failure}" if incident.failure else text


class Recorder:
    """The policy's times are the steady clock's, and those of views and the history wall times."""

    def __init__(self, defence: Defence, history: History, now: float) -> None:
        self.subscribers: list[Callable[[Event], None]] = []
        self.on_news: Callable[[], object] = lambda: None
        """Should arrange for `record` to be called once the rules have been sent."""
        self.views: dict[int, IncidentView] = {}  # of open incidents, by the policy's id
        self.opened = Counter[str]()
        self._defence, self._history = defence, history
        self._news: list[Incident] = []
        self._wall_lead_s = clock.wall_lead_s()
        self._released = history.released_since(clock.to_wall(now) - MAX_LIFETIME_S)
        """Rules that an earlier controller released, and that a switch may still hold."""
        self._interrupted = {entry.rule_id: entry.view for entry in history.open.values()}
        for key, view in self._interrupted.items():
            history.update(key, _ended(view, clock.to_wall(now)))
        defence.listeners.append(self._hear)

    def restore(self, now: float) -> None:
        """Put the history's holds and manual rules back in force.

        None gets more than its whole length, in case the wall clock is far behind after a boot.
        """
        defence, lapsed = self._defence, []
        for hold in self._history.holds:
            if (until := min(clock.from_wall(hold.until), now + defence.settings.hold_s)) > now:
                defence.hold(hold.scope, until)
        # The longest first, since a rule replaces a twin that ends before it.
        rules = sorted(self._history.rules.items(), key=lambda pair: -(pair[1].until or math.inf))
        for key, rule in rules:
            view, ends_at = self._interrupted.get(key), rule.until or math.inf
            length_s = rule.length_s or (ends_at - view.started_at if view else math.inf)
            until = clock.from_wall(ends_at)
            if length_s > 0:
                until = min(until, now + length_s)
            if until > now:
                # Under its old id, so that the switch's own copy is replaced and not doubled.
                defence.impose(rule.scope, rule.action, rule.reason, now, until, key)
            elif view:
                lapsed.append(Event("ended", _ended(self._interrupted.pop(key), ends_at)))
                self._history.update(key, lapsed[-1].incident)
        self._note_rules_and_holds()
        self._publish(lapsed + self._take_news())

    def record(self) -> None:
        """Store the news and then report it. A history that cannot be written silences nothing."""
        if self._news:
            self._publish(self._take_news())

    def tick(self) -> None:
        """Write what waits for the disk, and restate the stored ends if wall time has stepped."""
        if self._wall_lead_s != clock.wall_lead_s():
            self._note_rules_and_holds()
        self._history.save()

    def _hear(self, incident: Incident) -> None:
        self._news.append(incident)
        self.on_news()

    def _take_news(self) -> list[Event]:
        news, self._news = self._news, []
        events = []
        for incident in news:
            if incident.adopted and incident.id in self._released:
                self._release_again(incident.id)
            else:
                events.append(self._note(incident))
        if any(incident.label == "manual" or incident.released for incident in news):
            self._note_rules_and_holds()
        return events

    def _publish(self, events: list[Event]) -> None:
        self._history.save()
        for event in events:
            for subscriber in self.subscribers:
                subscriber(event)

    def _release_again(self, key: int) -> None:
        """Finish a release that had not reached its switch. The first one's hold stands."""
        if key in self._defence.incidents:
            self._defence.release(key, clock.now(), hold=False)

    def _note(self, incident: Incident) -> Event:
        key, known = incident.id, self.views.get(incident.id)
        if earlier := known or self._interrupted.pop(key, None):
            event = Event("changed" if known else "resumed", updated(earlier, incident))
            # Flow images can arrive after the rule.
            evidence = Evidence.of(incident) if incident.flow_images else None
            self._history.update(key, event.incident, evidence)
        else:
            view = self._history.add(key, _first_view(incident), Evidence.of(incident))
            event = Event("opened", view)
            self.opened[incident.label] += 1
        self.views[key] = event.incident
        if incident.ended_at is None:
            return event
        return Event("released" if incident.released else "ended", self.views.pop(key))

    def _note_rules_and_holds(self) -> None:
        lead_s = self._wall_lead_s = clock.wall_lead_s()
        self._history.holds = [
            Hold(scope, min(until + lead_s, LATEST)) for scope, until in self._defence.holds.items()
        ]
        # An adopted rule is another controller's to keep: it may release it while we are away.
        self._history.rules = {
            key: ManualRule(
                each.scope,
                each.limit,
                each.reason,
                None if math.isinf(each.ends_by) else each.ends_by + lead_s,
                None if math.isinf(each.ends_by) else each.ends_by - each.started_at,
            )
            for key, each in self._defence.incidents.items()
            if each.label == "manual" and not each.adopted
        }


def updated(view: IncidentView, incident: Incident) -> IncidentView:
    """Bring a view up to date.

    An incident taken back from a switch has lost its action and reason, so the view's stay.
    """
    names = CHANGING if incident.adopted else (*CHANGING, "action", "reason")
    view = view.model_copy(update={name: getattr(incident, name) for name in names})
    return view if incident.ended_at is None else _ended(view, clock.to_wall(incident.ended_at))


def _first_view(incident: Incident) -> IncidentView:
    times = {name: clock.to_wall(getattr(incident, name)) for name in ("started_at", "detected_at")}
    return updated(IncidentView.of(incident, 0).model_copy(update=times), incident)


def _ended(view: IncidentView, wall: float) -> IncidentView:
    """The view with its end, which a step of the clock must not put before its start."""
    return view.model_copy(update={"ended_at": max(wall, view.detected_at)})
