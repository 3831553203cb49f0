"""One capture through a fresh simulation, and into whichever outputs were asked for."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from controller.respond.settings import PolicySettings
from controller.scanning.flow_table import FlowTable
from controller.scanning.profile import Profile
from controller.service.incidents import Evidence, IncidentDetail, IncidentView
from controller.simulation.runner import Simulation
from detector.bundle import Bundle
from detector.capture.batch import Batch
from detector.capture.reader import read_batches
from detector.capture.writer import CaptureWriter
from detector.engine import Capacity
from detector.files import replacing


class Result(BaseModel):
    file: str
    packets: int
    ip_packets: int
    flows: int
    mutated_flows: int
    stopped_packets: int
    incidents: list[IncidentView]
    warnings: list[str]  # what was not read, and why


def scan(
    file: str,
    bundle: Bundle,
    settings: PolicySettings,
    *,
    passed_path: Path | None = None,
    flow_table: FlowTable | None = None,
    profile: Profile | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> Result:
    """With a `profile`, which is for the report, the incidents come with their images."""
    warnings: list[str] = []
    batches, capacity = _sized(read_batches(file, on_progress, warnings.append))
    simulation = Simulation(bundle, settings, keep_flows=bool(flow_table), capacity=capacity)
    stopped = 0
    with ExitStack() as outputs:
        draft = outputs.enter_context(replacing(passed_path)) if passed_path else None
        writer = outputs.enter_context(CaptureWriter(draft)) if draft else None
        for batch in batches:
            passed = simulation.feed(batch.packets)
            stopped += len(passed) - int(np.count_nonzero(passed))
            if writer:
                writer.write(batch, passed)
            if profile:
                profile.add(batch.packets["time"], passed)
            if flow_table:
                flow_table.write(file, *simulation.take_flows())
    simulation.finish()
    if flow_table:
        flow_table.write(file, *simulation.take_flows())

    incidents = []
    for number, incident in enumerate(simulation.incidents, 1):
        view = IncidentView.of(incident, number)
        if profile:
            view = IncidentDetail(**dict(view), evidence=Evidence.of(incident))
        incidents.append(view)
    counters = simulation.defence.counters()
    return Result(
        file=file,
        packets=simulation.packets,
        ip_packets=simulation.ip_packets,
        flows=counters["flows"],
        mutated_flows=counters["mutated_flows"],
        stopped_packets=stopped,
        incidents=incidents,
        warnings=warnings,
    )


def _sized(batches: Iterator[Batch]) -> tuple[Iterator[Batch], Capacity]:
    """A capture that ends with its first batch needs only small tables."""
    first = list(islice(batches, 2))
    capacity = Capacity() if first[1:] else Capacity.for_packets(sum(map(len, first)))
    return chain(first, batches), capacity
