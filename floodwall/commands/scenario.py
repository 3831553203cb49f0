"""`floodwall scenario`: run one story in the lab, and check how it ends."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from floodwall.options import out_option
from floodwall.warning_lines import show_warnings

TRACE = click.Path(exists=True, dir_okay=False, path_type=Path)
POSITIVE = click.FloatRange(0, 1e6, min_open=True)
OUT_OPTION = out_option("build/scenarios", "The folder for the JSON and HTML reports.")
REPLAY_OPTIONS = [
    click.option("--speed", type=POSITIVE, default=1.0, help="Play traces this much faster."),
    click.option("--longest-gap", type=POSITIVE, help="Cut longer silences to this many seconds."),
    click.option("--mutation", type=click.IntRange(1, 10), help="Pad or shape the traces."),
    click.option(
        "--hosts",
        type=click.IntRange(1, 200),
        default=24,
        show_default=True,
        help="The most addresses that get a host of their own.",
    ),
    OUT_OPTION,
]


def replay_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(REPLAY_OPTIONS):
        function = option(function)
    return function


@click.command()
@click.argument("name")
@click.option("--trace", "traces", type=TRACE, multiple=True, help="A capture or Bot-IoT CSV file.")
@click.option(
    "--seconds",
    type=POSITIVE,
    default=8.0,
    show_default=True,
    help="Replay each trace's busiest stretch of this length.",
)
@replay_options
def command(
    name: str,
    traces: tuple[Path, ...],
    seconds: float,
    speed: float,
    longest_gap: float | None,
    mutation: int | None,
    hosts: int,
    out: Path,
) -> None:
    """Run a scenario in the isolated lab. Exits 1 if an expectation fails.

    NAME is iot_replay, botiot_replay, forged_flood, distributed_flood, slow_dos, scan,
    mutated_attack, private_padding, flash_crowd, or a script of your own. The two replays play
    your traces in place of their own; the others play them in the background.
    """
    from scenarios.replay.timing import Timing
    from scenarios.stage.scenario import load

    show_warnings()
    scenario, stem = load(name), out / Path(name).stem.lower().replace("-", "_")
    click.echo(scenario.story)
    timing = Timing(seconds, speed, longest_gap, busiest=True)
    out.mkdir(parents=True, exist_ok=True)
    if not scenario.report(scenario.run(traces, timing, mutation=mutation, hosts=hosts), stem):
        raise SystemExit(1)
