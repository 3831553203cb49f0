"""Record every script's takes, and list them in labels.csv."""

import csv
import time
from functools import partial
from pathlib import Path

import click
from rich.progress import Progress

from scenarios.recordings import attacks, benign  # noqa: F401 - they fill SCRIPTS
from scenarios.recordings.take import SCRIPTS, record
from scenarios.traffic.frames import load_kernels
from topologies.lab.isolation import Job, obstacle

COLUMNS = (
    "file,split,lab,label,kind,device_mac,device_ip,attackers,bystanders,victims,protocol,"
    "packets,attack_packets,source"
)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([script.kind for script in SCRIPTS]),
    help="Record just this kind again, and keep the others.",
)
@click.option("--seed", default=0, show_default=True)
@click.option("--labs", default=8, type=click.IntRange(1), show_default=True, help="At a time.")
def main(folder: Path, only: tuple[str, ...], seed: int, labs: int) -> None:
    """Record attacks and their harmless look-alikes in FOLDER, for `floodwall train`."""
    if reason := obstacle():
        raise click.ClickException(reason)
    load_kernels()
    scripts = [script for script in SCRIPTS if not only or script.kind in only]
    # Takes of one script are alike in their load, so they are kept apart.
    waiting = [(script, index) for script in scripts for index in range(script.takes)]
    waiting.sort(key=lambda take: take[1] / take[0].takes, reverse=True)
    running: list[Job[dict[str, object]]] = []
    rows = []
    with Progress(auto_refresh=False) as progress:  # no thread, as this process forks
        task = progress.add_task("Recording", total=len(waiting))
        while waiting or running:
            if waiting and len(running) < labs:
                running.append(Job(partial(record, *waiting.pop(), seed, folder)))
            time.sleep(0.2)
            for job in [job for job in running if job.done()]:
                running.remove(job)
                rows.append(job.result())
                progress.update(task, advance=1, refresh=True)
    labels = folder / "labels.csv"
    if only and labels.exists():
        earlier = csv.DictReader(labels.read_text().splitlines())
        rows += [dict(row) for row in earlier if row["kind"] not in only]
    with labels.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS.split(","))
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: str(row["file"])))


if __name__ == "__main__":
    main()
