import io
import math
import signal
import threading
import time
from pathlib import Path

import click

from controller.service.client import Client
from detector.errors import InputError

POLL_S = 0.25


@click.command()
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--seconds", type=click.FloatRange(0), help="Stop after this long, or at Ctrl-C.")
def command(out: Path, seconds: float | None) -> None:
    """Record the headers that the running controller sees, as a pcap for `floodwall train`."""
    import numpy as np

    from detector.capture.frames import build_frames
    from detector.capture.writer import CaptureWriter
    from detector.packets import blank

    if out.exists():
        raise InputError(f"{out} exists: name a new file")
    client, interrupted = Client(), threading.Event()
    missed_before = _missed(client)
    with CaptureWriter(out) as writer:
        writer.write(build_frames(blank(0)))  # compiles now, not while packets wait
        try:
            client.call("POST", "recording")
        except InputError:
            out.unlink()
            raise
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: interrupted.set())
        click.echo(f"Recording to {out}; Ctrl-C stops.", err=True)
        ends_at, count, last = (
            time.monotonic() + (math.inf if seconds is None else seconds),
            0,
            False,
        )
        while not last:
            last = interrupted.wait(POLL_S) or time.monotonic() >= ends_at
            rows, headers = client.fetch("POST", "recording/packets")
            packets = np.load(io.BytesIO(rows))
            writer.write(build_frames(packets, headers_only=True))
            count += len(packets)
    client.call("DELETE", "recording")
    click.echo(f"Recorded {count:,} packets.")
    if lost := int(headers["Floodwall-Shed"]) + _missed(client) - missed_before:
        click.echo(f"Warning: {lost:,} more were lost, so some flows have holes.", err=True)


def _missed(client: Client) -> int:
    return int(client.get("status")["counters"].get("copies_lost", 0))
