"""The other commands and the API, each on an input and on one that is ten times as large."""

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from controller.policy.incident import Incident
from controller.rules import Ingress, Scope
from controller.service.client import Client
from controller.service.incidents import Evidence, IncidentView
from controller.service.state import State
from controller.service.store import Store
from detector.capture.writer import write_packets
from scenarios.bench import mixes
from scenarios.bench.figures import Figure, Setup
from scenarios.bench.load import connect, started
from scenarios.bench.programs import floodwall, python
from topologies.addresses import FORGED, LAN
from topologies.lab.isolation import isolated

PACKETS, RECORDS, INCIDENTS, HOSTS = 50_000, 100_000, 10_000, 200
SIZES = (10, 1)
RECORD = "1528089459.5,1528089461.5,tcp,10.0.0.{host},{port},10.0.1.3,80,3,1,480,60,RST,DoS\n"
COLUMNS = "stime,ltime,proto,saddr,sport,daddr,dport,spkts,dpkts,sbytes,dbytes,state,category"
READ_RECORDS = f"""
import pathlib, sys
from models.botiot.reader import read_records
sum(map(len, read_records([pathlib.Path(sys.argv[1])], {COLUMNS.split(",")})))
"""
CALLS = (
    *("status", "switches", "links", "hosts", "traffic", "rules", "incidents", "incidents/1"),
    *("incidents?label=scan", "incidents?address=10.0.0.7", "incidents?open=true"),
)
TRIES = 5


def measure(setup: Setup) -> Iterator[Figure]:
    packets, records = setup.sized(PACKETS), setup.sized(RECORDS)
    folders = {times: setup.folder / f"{times}x" for times in SIZES}
    for times, folder in folders.items():
        _write_inputs(folder, setup, times * packets, times * records)
    on_captures: dict[str, Callable[[Path], tuple[object, ...]]] = {
        "scan with every output": lambda to: (
            *("scan", to / "in.pcap", "--passed", to / "passed"),
            *("--flows", to / "flows.csv", "--html", to / "report.html"),
        ),
        "mutate": lambda to: ("mutate", to / "in.pcap", to / "mutated.pcap"),
    }
    if trainable := find_spec("pandas"):
        on_captures["evaluate"] = lambda to: ("evaluate", to, "--no-baselines", "--out", to / "out")
    for name, arguments in on_captures.items():
        figure = _figure(f"{name}, {10 * packets:,} packets", "s")
        for _ in range(setup.runs):
            figure.add(*(floodwall(*arguments(folder)).seconds for folder in folders.values()))
        yield figure
    if trainable:
        figure = _figure(f"Bot-IoT reader, {10 * records:,} records", "s")
        for _ in range(setup.runs):
            figure.add(
                *(python("-c", READ_RECORDS, f / "in.csv").seconds for f in folders.values())
            )
        yield figure

    incidents, hosts = setup.sized(INCIDENTS), setup.sized(HOSTS)
    large, small = (api_times_ms(times * incidents, times * hosts) for times in SIZES)
    figure = _figure(f"slowest API call, {10 * incidents:,} incidents, {10 * hosts:,} hosts", "ms")
    figure.add(max(large.values()), max(small.values()))
    figure.details = large
    yield figure


def _figure(name: str, unit: str) -> Figure:
    return Figure(name, unit, "a tenth of them", at_most=12)


def _write_inputs(folder: Path, setup: Setup, packets: int, records: int) -> None:
    folder.mkdir()
    capture = mixes.in_turn(mixes.IOT, setup.captures, packets)
    write_packets(folder / "in.pcap", capture, headers_only=True)
    (folder / "labels.csv").write_text("file,label,split\nin.pcap,benign,test\n")
    rows = (RECORD.format(host=n % 250, port=n % 60_000) for n in range(records))
    (folder / "in.csv").write_text(f"{COLUMNS}\n{''.join(rows)}")


@isolated
def api_times_ms(incidents: int, hosts: int) -> dict[str, float]:
    """The median time of each call that the dashboard makes, over HTTP to the real controller."""
    with started() as manager:
        _write_history(Store(State(manager.state).history), incidents)
        rig, client, times_ms = connect(manager, 1 + hosts // 100, hosts), Client(), {}
        for call in CALLS:
            tries = []
            for _ in range(TRIES):
                rig.fleet.serve(0)
                start = time.monotonic()
                client.fetch("GET", call)
                tries.append(1000 * (time.monotonic() - start))
            times_ms[call] = median(tries)
        return times_ms


def _write_history(store: Store, count: int) -> None:
    now = time.time()
    for number in range(count):
        scope = Scope(Ingress(1, 4), FORGED[4][number % 50_000], LAN[4][number % 250])
        incident = Incident(number, "dos" if number % 100 else "scan", "drop", scope, now, now, "")
        incident.ended_at = now
        with store.transaction:
            view = store.add(number, IncidentView.of(incident, 0))
            store.keep_evidence(view.id, Evidence.of(incident))
