"""`floodwall scan`, start-up and detection included, against nfstream's flow extraction alone."""

from collections.abc import Iterator
from importlib.util import find_spec

from detector.capture.writer import write_packets
from scenarios.bench import mixes
from scenarios.bench.figures import Figure, Setup
from scenarios.bench.programs import floodwall, python
from topologies.lab.isolation import LabError

PACKETS, SMALL_PACKETS = 1_000_000, 1_000
NFSTREAM = """
import sys, nfstream
flows = nfstream.NFStreamer(sys.argv[1], splt_analysis=16, n_dissections=0, n_meters=1)
print(sum(flow.bidirectional_packets for flow in flows))
"""
"""One meter costs least, since each reads the whole file."""


def measure(setup: Setup) -> Iterator[Figure]:
    if not find_spec("nfstream"):
        raise LabError("needs nfstream: run `pip install '.[bench]'` in the checkout")
    capture, count = setup.folder / "scan.pcap", setup.sized(PACKETS)
    for mix in (mixes.IOT,) if setup.quick else (mixes.IOT, mixes.EVERYDAY, mixes.ATTACKS):
        write_packets(capture, mixes.in_turn(mix, setup.captures, count))
        figure = Figure(f"{mix}, {count:,} packets", "packets/CPU-s", "nfstream", at_least=3)
        # The attacks' many flows take nfstream a minute.
        for _ in range(1 if mix == mixes.ATTACKS else setup.runs):
            ours, theirs = floodwall("scan", "--json", capture), python("-c", NFSTREAM, capture)
            figure.add(count / ours.cpu_s, count / theirs.cpu_s)
            figure.details["packets in nfstream's flows"] = int(theirs.output)
        yield figure
    if find_spec("tensorflow") and not setup.quick:
        write_packets(capture, mixes.in_turn(mixes.IOT, setup.captures, SMALL_PACKETS))
        figure = Figure(f"{SMALL_PACKETS:,} packets", "s", "import tensorflow", at_most=1)
        for _ in range(setup.runs):
            figure.add(
                floodwall("scan", capture).seconds, python("-c", "import tensorflow").seconds
            )
        yield figure
