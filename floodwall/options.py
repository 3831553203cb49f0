"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)


def out_option(default: str, meaning: str) -> Callable[..., Any]:
    """The folder for a command's results."""
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--out", type=folder, default=default, show_default=True, help=meaning)
