"""A scenario: a topology, a script, and what must come of it."""

import runpy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detector.errors import InputError
from detector.mutations import mutate_packets
from detector.packets import Packets
from scenarios.replay.casting import HOSTS, cast
from scenarios.replay.timing import Timing
from scenarios.replay.traces import read_trace
from scenarios.stage import report
from scenarios.stage.expectations import Expectation
from scenarios.stage.live import Stage, perform
from scenarios.stage.outcome import Outcome
from topologies.lab.isolation import LabError, obstacle
from topologies.networks import Network

SECONDS = 8.0


@dataclass(frozen=True, slots=True)
class Scenario:
    story: str
    topology: Callable[[], Network]
    expectations: Sequence[Expectation]
    script: Callable[[Stage], object] = lambda stage: None
    built_in_trace: Callable[[Timing], Packets] | None = None  # replayed if the user gives none
    is_attack: Callable[[Packets], np.ndarray] | None = None  # in a capture that the user gives

    def run(
        self,
        traces: Sequence[Path] = (),
        timing: Timing | None = None,
        *,
        mutation: int | None = None,
        hosts: int = HOSTS,
    ) -> Outcome:
        """Play the script while the traces are replayed."""
        timing = timing or Timing(SECONDS, busiest=True)
        replayed = [read_trace(path, timing) for path in traces]
        for packets in replayed:
            if self.is_attack and not packets["tag"].any():
                packets["tag"] = self.is_attack(packets)
        if not traces and self.built_in_trace:
            replayed = [self.built_in_trace(timing)]
        if mutation:
            rng = np.random.default_rng(0)
            replayed = [mutate_packets(packets, mutation, rng) for packets in replayed]
            replayed = [packets[timing.within(packets["time"])] for packets in replayed]
        topology = self.topology()
        parts = cast(replayed, topology, hosts) if replayed else None

        def play(stage: Stage) -> None:
            if parts:
                stage.replay(parts)
            self.script(stage)

        if reason := obstacle():
            raise InputError(f"the lab cannot run here: {reason}")
        try:
            return perform(topology, play)
        except LabError as error:
            raise InputError(str(error)) from error

    def report(self, outcome: Outcome, stem: Path) -> bool:
        """Print the outcome, write STEM.json and STEM.html, and say whether the scenario passed."""
        checks = [expectation(outcome) for expectation in self.expectations]
        report.show(outcome, checks)
        report.write(stem, self.story, outcome, checks)
        return all(check.passed for check in checks)


def load(name: str) -> Scenario:
    """A built-in scenario, or the `scenario` of a Python file."""
    scripts = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("[!_]*.py"))}
    path = Path(name) if name.endswith(".py") else scripts.get(name.lower().replace("-", "_"))
    if path is None:
        raise InputError(f"there is no scenario {name!r}: choose from {', '.join(scripts)}")
    scenario = runpy.run_path(str(path)).get("scenario")
    if not isinstance(scenario, Scenario):
        raise InputError(f"{path} does not set `scenario` to a Scenario")
    return scenario


def main() -> None:
    """Make `python FILE.py OPTIONS` mean `floodwall scenario FILE.py OPTIONS`."""
    sys.argv[:1] = ["floodwall", "scenario", sys.argv[0]]
    runpy.run_module("floodwall", run_name="__main__")
