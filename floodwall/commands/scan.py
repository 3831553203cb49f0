import gc
import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from detector.errors import InputError
from detector.files import whole_file
from floodwall.warning_lines import show_warnings

if TYPE_CHECKING:
    from controller.scanning.scan import Result

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
LISTED_INCIDENTS = 40
CAPTURE_SUFFIXES = {".pcap", ".pcapng", ".cap", ".gz"}


@click.command()
@click.argument("captures", nargs=-1, required=True, metavar="CAPTURE...")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each capture.")
@click.option("--passed", type=FOLDER, help="Write what the rules let through as 1.pcap, 2.pcap, …")
@click.option("--flows", type=FILE, help="Write a CSV row for each flow.")
@click.option("--html", type=FILE, help="Write a report with charts and each incident's images.")
@click.option("--config", "config_path", type=FILE, help="Apply this config's policy and bundle.")
@click.option("--bundle", "bundle_path", type=FOLDER, help="Judge with these networks.")
def command(
    captures: tuple[str, ...],
    as_json: bool,
    passed: Path | None,
    flows: Path | None,
    html: Path | None,
    config_path: Path | None,
    bundle_path: Path | None,
) -> None:
    """Show what Floodwall would detect and block in captures.

    Reads pcap and pcapng, plain or gzipped; "-" is standard input. Exits with 0 whatever it finds,
    and with 2 if a capture is unreadable.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's spare threads would only spin
    gc.disable()  # walking the modules, now and at exit, would be a fifth of a small scan
    from controller.config import Config, read_config
    from controller.scanning.flow_table import FlowTable
    from controller.scanning.profile import Profile
    from controller.scanning.report import Scanned, Unreadable, render_report
    from controller.scanning.scan import scan
    from detector.bundle import Bundle

    gc.freeze()
    gc.enable()
    show_warnings()
    config = read_config(config_path) if config_path else Config()
    bundle = Bundle.load(bundle_path or config.bundle)
    if bundle_path or config.bundle:
        bundle.check()
    passed_paths = [passed and passed / f"{number + 1}.pcap" for number in range(len(captures))]
    for report in (flows, html):
        if report and report.suffix.lower() in CAPTURE_SUFFIXES:
            raise InputError(f"{report} is named like a capture: give the report a name of its own")
    _make_room([path for path in (*passed_paths, flows, html) if path], captures)

    reported: list[Scanned | Unreadable] = []
    with ExitStack() as outputs:
        page = outputs.enter_context(whole_file(html)) if html else None
        flow_table = None
        if flows:
            file = outputs.enter_context(whole_file(flows))
            table_file = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
            flow_table = FlowTable(outputs.enter_context(table_file), bundle.manifest.devices)
        for capture, passed_path in zip(captures, passed_paths, strict=True):
            profile = Profile() if html else None
            try:
                with _progress(capture) as on_progress:
                    result = scan(
                        capture,
                        bundle,
                        config.policy,
                        passed_path=passed_path,
                        flow_table=flow_table,
                        profile=profile,
                        on_progress=on_progress,
                    )
            except (InputError, OSError) as error:
                if isinstance(error, OSError) and Path(error.filename or capture) != Path(capture):
                    raise  # an output's fault, which the next capture would meet too
                reported.append(Unreadable(capture, cause := _cause(error, capture)))
                click.echo(f"Error: {cause}", err=True)
                continue
            for warning in result.warnings:
                click.echo(f"Warning: {warning}", err=True)
            (_print_json if as_json else _print_summary)(result)
            if profile:
                reported.append(Scanned(result, profile))
        if page:
            page.write(render_report(reported).encode(errors="surrogateescape"))
    if any(isinstance(each, Unreadable) for each in reported):
        raise SystemExit(2)


def _cause(error: Exception, capture: str) -> str:
    if isinstance(error, OSError):
        return f"{capture}: {error.strerror}"
    return str(error)


def _make_room(outputs: Sequence[Path], captures: Sequence[str]) -> None:
    inputs = {_identity(Path(capture)) for capture in captures}
    for output in outputs:
        if _identity(output) in inputs:
            raise InputError(f"{output} is a capture to scan and would be overwritten")
        output.parent.mkdir(parents=True, exist_ok=True)


def _identity(path: Path) -> object:
    """A value that is equal for all names of one file, hard links included."""
    try:
        found = path.stat()
    except OSError:
        return os.path.realpath(path)
    return found.st_dev, found.st_ino


@contextmanager
def _progress(capture: str) -> Iterator[Callable[[int], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        size = Path(capture).stat().st_size if Path(capture).is_file() else None
        task = bar.add_task(escape(Path(capture).name), total=size)
        yield lambda done: bar.update(task, completed=done)


def _print_json(result: "Result") -> None:
    click.echo(json.dumps(result.model_dump()))


def _print_summary(result: "Result") -> None:
    from floodwall.tables import action, duration, moment, print_table

    click.secho(click.format_filename(result.file), bold=True)
    click.echo(
        f"{result.packets:,} packets ({result.ip_packets:,} IP) in {result.flows:,} flows "
        f"({result.mutated_flows:,} mutated)"
    )
    if not sys.stdout.isatty():  # a saved summary is read without standard error beside it
        for warning in result.warnings:
            click.echo(f"Warning: {warning.encode(errors='replace').decode()}")
    if not (count := len(result.incidents)):
        if result.warnings:
            click.secho("Not all was read. What was read holds no incident.\n", fg="yellow")
        else:
            click.secho("No incidents.\n", fg="green")
        return
    click.secho(
        f"{count:,} incident{'s' * (count > 1)}; rules would stop {result.stopped_packets:,} "
        f"packets ({result.stopped_packets / result.packets:.1%})\n",
        fg="red",
    )
    rows = (
        (
            f"{moment(each.detected_at)}\nafter {duration(each.detected_at - each.started_at)}",
            each.label,
            action(dict(each)),
            f"{each.scope}\n{each.reason}",
        )
        for each in result.incidents[:LISTED_INCIDENTS]
    )
    print_table(("Detected", "Label", "Action", "Traffic and reason"), rows)
    unlisted = count - LISTED_INCIDENTS
    click.echo(f"and {unlisted:,} more: see --json or --html\n" if unlisted > 0 else "")
