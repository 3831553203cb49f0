"""The `floodwall` command: finds its subcommands, and turns bad input into one line."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from detector.errors import InputError
from detector.files import name_standard_output
from floodwall import commands

TRAINING = ("keras", "matplotlib", "onnx", "pandas", "scipy", "sklearn", "tensorflow", "tf2onnx")
EXTRAS = dict.fromkeys(TRAINING, "train") | {"nfstream": "bench", "psutil": "bench"}


class Refusal(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Imports a command's module only when it is called, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        name_standard_output()
        with _one_line_errors():  # --help and --version print from here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    """Turn the errors that a user can put right into a `Refusal`."""
    try:
        yield
    except InputError as error:
        raise Refusal(str(error)) from error
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            raise  # Click ends quietly, as a command before `head` should
        _abandon_failed_output()
        cause = error.strerror or str(error)
        raise Refusal(f"{error.filename}: {cause}" if error.filename else cause) from error
    except ModuleNotFoundError as error:
        if not (extra := EXTRAS.get(str(error.name))):
            raise
        raise Refusal(
            f"this command needs {error.name}: run `pip install '.[{extra}]'` in the checkout"
        ) from error


def _abandon_failed_output() -> None:
    """If standard output cannot be written, discard what it holds.

    Python would otherwise try again at exit, and report the failure a second time.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="floodwall")
def main() -> None:
    """Detect and block floods and disguised attacks in IoT networks."""
