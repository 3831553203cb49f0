import click

from controller.network.detach import detach
from detector.errors import InputError


@click.command()
@click.argument("bridge")
@click.argument("address", required=False)
def command(bridge: str, address: str | None) -> None:
    """Remove every trace of Floodwall from an Open vSwitch bridge.

    Run it as root on the switch's machine. ADDRESS is Floodwall's among the bridge's controllers,
    such as tcp:127.0.0.1:6653; leave it out if the bridge no longer lists it.
    """
    if not bridge or bridge.startswith("-") or ":" in bridge:
        raise InputError(f"{bridge!r} is not a bridge's name: `ovs-vsctl list-br` shows them")
    detach(bridge, address)
    click.echo(f"Floodwall is gone from {bridge}.")
