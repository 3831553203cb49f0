from pathlib import Path

import click

from floodwall.tables import json_option, print_json


@click.command()
@click.argument("config_path", metavar="CONFIG", type=click.Path(path_type=Path))
@json_option
def command(config_path: Path, as_json: bool) -> None:
    """Test a config file and the bundle that it names. --json prints every setting in effect."""
    from controller.config import read_config
    from detector.bundle import Bundle

    config = read_config(config_path)
    Bundle.load(config.bundle).check()
    if as_json:
        print_json(config.model_dump(mode="json"))
    else:
        allowed = (
            f"{len(config.allow)} allowlist {'entry' if len(config.allow) == 1 else 'entries'}"
        )
        click.echo(f"{config_path} is good: {config.mode} mode, {allowed}")
