"""`floodwall replay`: play traces through the lab, and show what the controller made of them."""

from pathlib import Path

import click

from floodwall.commands.scenario import POSITIVE, TRACE, replay_options
from floodwall.warning_lines import show_warnings


@click.command()
@click.argument("traces", type=TRACE, nargs=-1, required=True)
@click.option("--seconds", type=POSITIVE, default=300.0, show_default=True, help="Stop after this.")
@click.option("--busiest", is_flag=True, help="Start each trace at its busiest stretch.")
@replay_options
def command(
    traces: tuple[Path, ...],
    seconds: float,
    busiest: bool,
    speed: float,
    longest_gap: float | None,
    mutation: int | None,
    hosts: int,
    out: Path,
) -> None:
    """Replay captures or Bot-IoT CSV files, side by side, through the isolated lab.

    Every address is rewritten to one of the lab's, and payloads are zeros.
    """
    from scenarios.replay.timing import Timing
    from scenarios.stage.scenario import Scenario
    from topologies.networks import Star

    show_warnings()
    scenario = Scenario(f"A replay of {', '.join(path.name for path in traces)}.", Star, [])
    timing = Timing(seconds, speed, longest_gap, busiest)
    out.mkdir(parents=True, exist_ok=True)
    scenario.report(scenario.run(traces, timing, mutation=mutation, hosts=hosts), out / "replay")
