"""The other commands and the API, each on an input and on one that is ten times as large."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from detector.capture.writer import write_packets
from models.synthetic.scene import START
from scenarios.bench import mixes
from scenarios.bench.figures import Figure, Setup
from scenarios.bench.programs import floodwall, python
from scenarios.bench.service import waits_ms

PACKETS, RECORDS, INCIDENTS, HOSTS = 50_000, 100_000, 10_000, 200
SIZES = (10, 1)
TRIES = 5
EFFORT = 0.1
REPLAYED, REPLAY_RATE = 5_000, 5_000
"""The packets that are played from the start of the smaller trace, and how many a second."""
RECORD = "{time:.4f},{time:.4f},tcp,10.0.0.{host},{port},10.0.1.3,80,3,1,480,60,RST,DoS\n"
RECORD_PACKETS = 4
COLUMNS = "stime,ltime,proto,saddr,sport,daddr,dport,spkts,dpkts,sbytes,dbytes,state,category"
READ_RECORDS = f"""
import pathlib, sys
from models.botiot.reader import read_records
sum(map(len, read_records([pathlib.Path(sys.argv[1])], {COLUMNS.split(",")})))
"""

Job = Callable[[Path, int], float]
"""From the folder of its inputs, and which of the `SIZES` they have, to its seconds."""


def measure(setup: Setup) -> Iterator[Figure]:
    folders = {times: setup.folder / f"{times}x" for times in SIZES}
    for times, folder in folders.items():
        _write_inputs(folder, setup, times * setup.sized(PACKETS), times * setup.sized(RECORDS))
    for name, job in _jobs(setup):
        figure = _figure(name, "s")
        for _ in range(setup.runs):
            figure.add(*(job(folder, times) for times, folder in folders.items()))
        yield figure

    incidents, hosts, tries = map(setup.sized, (INCIDENTS, HOSTS, TRIES))
    large, small = (waits_ms(times * incidents, times * hosts, tries) for times in SIZES)
    for kind, cases in large.items():
        figure = _figure(
            f"slowest {kind}, {10 * incidents:,} incidents, {10 * hosts:,} hosts", "ms"
        )
        figure.add(max(cases.values()), max(small[kind].values()))
        figure.details = cases
        yield figure


def _jobs(setup: Setup) -> Iterator[tuple[str, Job]]:
    packets = f"{10 * setup.sized(PACKETS):,} packets"
    records = f"{10 * setup.sized(RECORDS):,} records"
    played = setup.sized(REPLAYED)
    overhead = f"replay's overhead, {10 * played:,} packets from"

    def command(words: str) -> Job:
        return lambda at, _: floodwall(*(word.format(at) for word in words.split())).seconds

    def replay(trace: str) -> Job:
        def overhead_s(at: Path, times: int) -> float:
            seconds = times * played / REPLAY_RATE
            cost = floodwall("replay", at / trace, "--seconds", seconds, "--out", at / "replay")
            return cost.seconds - seconds

        return overhead_s

    outputs = "--passed {}/passed --flows {}/flows.csv --html {}/report.html"
    yield f"scan with every output, {packets}", command(f"scan {{}}/in.pcap {outputs}")
    yield f"mutate, {packets}", command("mutate {}/in.pcap {}/mutated.pcap")
    yield f"export, {packets}", command("export {} {}/arrays.npz")
    if find_spec("pandas"):
        yield f"evaluate, {packets}", command("evaluate {} --no-baselines --out {}/out")
        yield (
            f"Bot-IoT reader, {records}",
            lambda at, _: python("-c", READ_RECORDS, at / "in.csv").seconds,
        )
    if setup.quick:  # however small their inputs, the rest take longer than all the others
        return
    yield f"{overhead} {packets}", replay("even.pcap")
    if find_spec("pandas"):
        yield f"{overhead} {records}", replay("in.csv")
    if find_spec("tensorflow"):
        train = f"train --benign --effort {EFFORT}"
        yield f"{train}, {packets}", command(f"{train} {{}}/in.pcap --out {{}}/bundle")


def _figure(name: str, unit: str) -> Figure:
    return Figure(name, unit, "a tenth of them", at_most=12)


def _write_inputs(folder: Path, setup: Setup, packets: int, records: int) -> None:
    folder.mkdir()
    capture = mixes.in_turn(mixes.IOT, setup.captures, packets)
    write_packets(folder / "in.pcap", capture, headers_only=True)
    capture["time"] = START + np.arange(packets) / REPLAY_RATE
    write_packets(folder / "even.pcap", capture, headers_only=True)
    (folder / "labels.csv").write_text("file,label,split\nin.pcap,benign,test\n")
    rows = (
        RECORD.format(time=START + n * RECORD_PACKETS / REPLAY_RATE, host=n % 250, port=n % 60_000)
        for n in range(records)
    )
    (folder / "in.csv").write_text(f"{COLUMNS}\n{''.join(rows)}")
