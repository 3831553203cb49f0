"""Read a trace: packet rows whose times count from zero, with a `tag` of 1 on known attacks."""

import logging
from pathlib import Path

import numpy as np

from detector.capture.reader import read_batches
from detector.errors import InputError
from detector.packets import ARP, Packets, blank, is_ip, join
from detector.timeline import Timeline
from scenarios.replay.records import COLUMNS, PROTOCOLS, record_packets
from scenarios.replay.timing import MOST_PACKETS, Timing

log = logging.getLogger(__name__)


def read_trace(path: Path, timing: Timing) -> Packets:
    """A capture's IP and ARP packets, or those of a Bot-IoT CSV file."""
    is_csv = ".csv" in path.name.lower()
    packets = _read_records(path, timing) if is_csv else _read_capture(path, timing)
    if not len(packets):
        raise InputError(f"{path} has no IP or ARP packets to replay")
    return packets


def _read_capture(path: Path, timing: Timing) -> Packets:
    parts, count, timeline = [blank(0)], 0, Timeline()
    covered_s = 0.0  # of the replay, at least: the gaps between batches are left out
    for batch in read_batches(path):
        part = batch.packets.compress(is_ip(batch.packets) | (batch.packets["ethertype"] == ARP))
        part["time"] = timeline.steady(part["time"])
        parts.append(part)
        covered_s += timing.offsets(part["time"]).max(initial=0)
        if covered_s > timing.seconds and not timing.busiest:
            break
        if (count := count + len(part)) > MOST_PACKETS:
            log.warning("%s: only its first %d packets are used", path, count)
            break
    packets = join(parts)
    packets["time"] = timing.offsets(packets["time"])
    return packets.compress(timing.within(packets["time"]))


def _read_records(path: Path, timing: Timing) -> Packets:
    from models.botiot.reader import read_records  # needs pandas, which captures do not

    chunks, count = [], 0
    for chunk in read_records([path], COLUMNS):
        chunks.append(chunk)
        if (count := count + len(chunk)) > MOST_PACKETS:
            log.warning("%s: only its first %d records are used", path, count)
            break
    if not count:
        return blank(0)
    columns = {
        name: np.concatenate([chunk[name].to_numpy() for chunk in chunks]) for name in COLUMNS
    }
    others = columns["proto"][~np.isin(columns["proto"], list(PROTOCOLS))]
    if len(others):
        names = ", ".join(sorted(set(others)))
        log.warning("%s: %d of %d records are not replayed (%s)", path, len(others), count, names)
    return record_packets(columns, timing)
