"""What an operator waits for: the API, its commands and the dashboard, on the real controller."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np

from controller.respond.incident import Incident
from controller.respond.settings import Label
from controller.rules import Ingress, Scope
from controller.service.client import Client
from controller.service.history import BATCH, History
from controller.service.incidents import Evidence, IncidentView
from controller.service.state import State
from detector.bundle import WINDOW_SHAPE
from scenarios.bench.load import Rig, connect, started
from scenarios.bench.programs import floodwall
from scenarios.bench.switches import FIRST_EDGE
from topologies.addresses import FORGED, LAN
from topologies.lab.isolation import isolated

CALLS = (
    *("status", "switches", "links", "hosts", "traffic", "rules", "incidents"),
    *("incidents?label=scan", "incidents?address=10.0.0.7", "incidents?open=true"),
)
COMMANDS = ("status", "incidents", "rules", "hosts")
OPEN_EVERY = 500
"""One incident in so many is open, and as many rules stand."""
REASON = "3 windows judged dos at 99.9%: 2,000 packets/s in 48 flows from 1 source, 0% answered"
# The table of hosts is filled last, and a timeout that is set in a frame runs once that is painted.
PAINTED = """
const done = arguments[0];
const look = () =>
  document.querySelector("#hosts table") ? setTimeout(done) : requestAnimationFrame(look);
requestAnimationFrame(look);
"""
REFRESH = "refresh().then(() => arguments[0](document.body.offsetHeight))"  # which lays it out


@isolated
def waits_ms(incidents: int, hosts: int, tries: int) -> dict[str, dict[str, float]]:
    """For each kind of wait, the median time of each of its cases."""
    with started() as manager:
        _write_history(History(State(manager.state).history), incidents)
        rig, client = connect(manager, 1 + hosts // 100, hosts), Client()
        for number in range(incidents // OPEN_EVERY):
            rule = {"src": str(FORGED[4][number]), "dpid": "1", "port": FIRST_EDGE}
            client.fetch("POST", "rules", rule)
            rig.fleet.serve(0)
        timed = partial(_median_ms, rig, tries)
        calls = *CALLS, f"incidents/{incidents // 2}"
        waits = {
            "API call": {call: timed(partial(client.fetch, "GET", call)) for call in calls},
            "client command": {name: timed(partial(floodwall, name)) for name in COMMANDS},
        }
        if find_spec("selenium") and shutil.which("chromedriver"):
            from scenarios.bench.browser import Chromium

            with Chromium() as page:

                def first_render() -> None:
                    page.get(client.url)
                    page.execute_async_script(PAINTED)

                waits["dashboard view"] = {
                    "first render": timed(first_render),
                    "refresh": timed(partial(page.execute_async_script, REFRESH)),
                }
        return waits


def _median_ms(rig: Rig, tries: int, action: Callable[[], object]) -> float:
    times_ms = []
    for _ in range(tries):
        rig.fleet.serve(0)  # or the controller would give up on its switches
        start = time.monotonic()
        action()
        times_ms.append(1000 * (time.monotonic() - start))
    return median(times_ms)


def _write_history(history: History, count: int) -> None:
    now, image = time.time(), np.random.default_rng(0).integers(256, size=WINDOW_SHAPE, dtype="u1")
    for number in range(count):
        scope = Scope(Ingress(1, 4), FORGED[4][number % 50_000], LAN[4][number % 250])
        label: Label = "dos" if number % 100 else "scan"
        ended_at = now if number < count - count // OPEN_EVERY else None
        incident = Incident(
            number, label, "drop", scope, now, now, REASON, window_image=image, ended_at=ended_at
        )
        history.add(number, IncidentView.of(incident, 0), Evidence.of(incident))
        if number % BATCH == 0:
            history.save()
    history.save()
