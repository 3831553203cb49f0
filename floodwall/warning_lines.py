"""Show logged warnings to the person who runs a command."""

import logging
import sys

import click


def show_warnings() -> None:
    """Until the command ends, print each warning once, however often its file is read."""
    handler, root = _Once(logging.WARNING), logging.getLogger()
    root.addHandler(handler)
    click.get_current_context().call_on_close(lambda: root.removeHandler(handler))


class _Once(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            print(f"Warning: {text}", file=sys.stderr)  # a progress bar makes room for this
