"""`floodwall demo`: watch two floods get blocked."""

from pathlib import Path

import click

from floodwall.commands.scenario import OUT_OPTION


@click.command()
@click.option("--simulated", is_flag=True, help="Use the simulated switch even where Mininet runs.")
@OUT_OPTION
def command(simulated: bool, out: Path) -> None:
    """Block a forged flood and a disguised one in a small IoT network."""
    from scenarios.demo.simulated import simulate
    from scenarios.demo.story import scenario
    from topologies.lab.isolation import obstacle

    click.echo(scenario.story)
    out.mkdir(parents=True, exist_ok=True)
    if reason := "--simulated was given" if simulated else obstacle():
        click.echo(f"Running on the simulated switch, because {reason}.")
        outcome = simulate()
    else:
        click.echo("Running in an isolated Mininet lab, on Open vSwitch. This takes about 15 s.")
        outcome = scenario.run()
    if not scenario.report(outcome, out / "demo"):
        raise SystemExit(1)
