"""The service around a running controller, apart from its sockets and timers."""

import logging
import math
from collections.abc import Callable
from importlib.metadata import version

from controller import clock, framework
from controller.config import Config, current_config
from controller.live.runtime import Runtime
from controller.service import overview
from controller.service.history import History
from controller.service.incidents import IncidentView
from controller.service.logs import format_logs
from controller.service.manual import manual_rules
from controller.service.recorder import Event, Recorder, updated
from controller.service.schema import NewRule, RuleView, Status
from controller.service.state import NOT_KEPT
from controller.service.tap_recording import TapRecording
from controller.service.traffic import Traffic
from controller.service.webhook import Webhook
from detector.errors import InputError

VERSION = version("floodwall")
SHED = ("shed_windows", "shed_flows", "shed_alerts", "shed_targets", "evicted_flows")

log = logging.getLogger(__name__)


class NotKept(InputError):
    """An operator's change has taken effect, but is not in the history."""


class Service:
    def __init__(self, config: Config, runtime: Runtime, history: History) -> None:
        self.config, self.runtime, self.history = config, runtime, history
        self.started_at = clock.now()
        self.reload_error: str | None = None
        self.other_faults: Callable[[], list[str]] = list
        """What is wrong with the state folder, apart from the history."""
        self.traffic = Traffic()
        self.recording = TapRecording(runtime.defence)
        self.webhook = Webhook()
        self.recorder = Recorder(runtime.defence, history, self.started_at)
        self.recorder.subscribers.append(self._report)
        self.recorder.restore(self.started_at)
        runtime.push()

    def tick(self, now: float) -> None:
        self.traffic.read(self.runtime.counters(), now)
        self.recording.tick(now)
        self.recorder.tick()
        # By the earlier of the two clocks, so that a step forwards deletes nothing.
        self.history.prune(self.config.history, min(now, clock.to_wall(now)))

    def reload(self) -> None:
        """Read the config and the bundle again. If either is bad, both stay as they were."""
        try:
            config = current_config()
            self.runtime.reload(config)
        except InputError as error:
            self.reload_error = str(error)
            log.error("Reload refused, so nothing has changed: %s", error)
            return
        if _listeners(config) != _listeners(self.config):
            log.warning("Changes to [api], `standby` and where switches connect wait for a restart")
        self.config, self.reload_error = config, None
        format_logs(config.log)
        log.info("Reloaded the config and the bundle; the mode is %s", config.mode)

    def status(self) -> Status:
        runtime, counters = self.runtime, self.runtime.counters()
        incidents = runtime.defence.incidents.values()
        return Status(
            version=VERSION,
            framework=framework.PACKAGE.replace("_", "-"),
            mode=runtime.defence.settings.mode,
            bundle=str(runtime.defence.bundle.path),
            time=clock.to_wall(clock.now()),
            started_at=clock.to_wall(self.started_at),
            switches=len(runtime.network.connections),
            hosts=len(runtime.network.hosts.all()),
            rules=sum(incident.enforced and not incident.lifted for incident in incidents),
            open_incidents=sum(incident.label != "manual" for incident in incidents),
            incidents=self.history.count(),
            flows=counters["live_flows"],
            stopped_packets=counters.get("packets_stopped", 0),
            shed=sum(counters.get(name, 0) for name in SHED),
            reload_error=self.reload_error,
            state_faults=[fault for fault in (self.history.fault, *self.other_faults()) if fault],
            counters=counters,
        )

    def rules(self) -> list[RuleView]:
        return overview.rules(self.runtime.network, self.runtime.defence, self.recorder.views)

    def block(self, request: NewRule) -> list[RuleView]:
        """All of the request's rules, or none."""
        defence, now = self.runtime.defence, clock.now()
        wanted = manual_rules(request, self.runtime.network, now)
        if len(wanted) > defence.room:
            raise InputError(
                f"{len(wanted)} more would exceed caps.rules ({defence.settings.caps.rules}): "
                "name one port, release some rules, or raise the cap"
            )
        keys = [
            defence.impose(rule.scope, rule.action, rule.reason, now, rule.until or math.inf).id
            for rule in wanted
        ]
        self._apply("the rule is in force")
        views = {key: self.recorder.views[key] for key in reversed(keys)}
        return overview.rules(self.runtime.network, defence, views)

    def release(self, number: int) -> IncidentView | None:
        """By an open incident's number, or by its rule's id in the switch."""
        for key, view in self.recorder.views.items():
            if number in (view.id, key):
                released = self.runtime.defence.release(key, clock.now())
                self._apply(f"rule {view.id} is released")
                return updated(view, released)
        return None

    def _apply(self, done: str) -> None:
        """Send an operator's change to the switches, and raise NotKept unless it is stored."""
        self.runtime.push()
        self.recorder.record()
        if self.history.fault:
            raise NotKept(f"{done}, {NOT_KEPT}. {self.history.fault}")

    def _report(self, event: Event) -> None:
        self.traffic.mark(event, clock.now())
        fields = {"event": event.kind, "incident": event.incident.model_dump()}
        quiet = (event.incident.label, event.incident.action) == ("heavy", "alert")
        level = logging.WARNING if event.kind == "opened" and not quiet else logging.INFO
        log.log(level, "%s", event, extra={"fields": fields})
        webhook = self.config.webhook
        asked = webhook and "labels" in webhook.model_fields_set
        if webhook and event.incident.label in webhook.labels and (asked or not quiet):
            self.webhook.post(str(webhook.url), {"text": str(event), **fields})


def _listeners(config: Config) -> object:
    network = config.network
    return config.api, network.listen, network.port, network.tls, network.standby
