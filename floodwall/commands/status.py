import click

from controller.service.client import Client
from floodwall.tables import duration, json_option, print_json, print_table


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show the running controller and its switches."""
    client = Client()
    status, switches = client.get("status"), client.get("switches")
    if as_json:
        print_json(status | {"url": client.url, "switch_list": switches})
        return
    facts = {
        "Floodwall": "{version} on {framework}, up "
        + duration(status["time"] - status["started_at"]),
        "Mode": "{mode}",
        "Bundle": "{bundle}",
        "Dashboard": client.url,
        "Hosts": "{hosts:,}, with {flows:,} live flows",
        "Incidents": "{open_incidents:,} open, {incidents:,} on record",
        "Rules": "{rules:,} live, {stopped_packets:,} packets stopped",
        "Shed load": "{shed:,}",
    }
    for name, fact in facts.items():
        click.echo(f"{name:<11}{fact.format_map(status)}")
    if status["reload_error"]:
        click.secho(f"The last reload was refused: {status['reload_error']}", fg="red")
    for fault in status.get("state_faults", ()):  # a controller from before an upgrade has none
        click.secho(f"Still guarding, but {fault}", fg="red")
    if not switches:
        click.echo("\nNo switch is connected.")
        return
    rows = (
        (
            switch["dpid"],
            switch["address"],
            _role(switch),
            switch.get("forwarding") or "",
            *(
                sum(port["state"] == state for port in switch["ports"])
                for state in ("edge", "link")
            ),
        )
        for switch in switches
    )
    click.echo()
    print_table(("Switch", "Address", "Role", "Forwarding", "Edge ports", "Links"), rows)
    for switch in switches:
        if warning := switch.get("warning"):
            click.secho(f"Switch {switch['dpid']} {warning}", fg="red")


def _role(switch: dict[str, object]) -> str:
    if not switch["standby"]:
        return "active"
    return "NOT GUARDED" if switch.get("warning") else "standby"
