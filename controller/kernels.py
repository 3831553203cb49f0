"""Have the per-packet loops ready before any packet. Run as a module, this fills their cache."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from controller.defence import Defence
from controller.network.core import NO_PORTS, Network
from controller.network.openflow.framing import Framer
from controller.network.settings import NetworkSettings
from controller.respond.gate import Admission, Gate
from controller.rules import Drop, Ingress, Install, Rule, Scope
from controller.simulation.switch import SimulatedSwitch
from detector import jit
from detector.bundle import Bundle
from detector.capture.decode import decode
from detector.capture.reader import read_packets
from detector.capture.writer import write_packets
from detector.engine import FIRST_FLOWS, Capacity, Engine
from detector.engine.layout import WAYS
from detector.packets import blank


def load_kernels() -> None:
    """If they need compiling, a child does it: the compiler would keep 150 MB of ours for good."""
    child = [sys.executable, "-P", "-m", __name__]
    jit.cache_fillers.append(lambda: subprocess.run(child, check=False))
    _run_each()
    jit.cache_fillers.clear()
    np.unique([0])  # its first call imports a module, which would delay the first rule


def _run_each() -> None:
    engine = Engine(Capacity(FIRST_FLOWS + WAYS, 1, 1, 1))  # just enough to grow
    network = Network(NetworkSettings(), Defence(Bundle.load(), engine=engine))
    network.hosts.observe(Framer().feed(b"")[0], 0, NO_PORTS)
    decode(np.zeros(0, np.uint8), [], [], [])
    engine.reserve()
    engine.feed(blank(0))
    engine.exchanges_at(0, 0)
    engine.passed_on(blank(0))
    engine.outcomes(blank(0))
    engine.hurry(0)
    engine.records_to(0, 0, 0, 1)
    Gate(Admission(1, 1, 0, 0), 0, 0).admit(blank(0))
    heads = engine.expire(0.0).heads
    engine.restore(heads, heads["sizes"], heads["gaps_s"])


if __name__ == "__main__":
    _run_each()
    switch = SimulatedSwitch()
    switch.apply(Install(Rule(1, Scope(Ingress(0, 0)), Drop(), 0, 0)), 0)
    switch.forward(blank(1))
    with tempfile.TemporaryDirectory() as folder:
        write_packets(Path(folder, "one.pcap"), blank(1))
        read_packets(Path(folder, "one.pcap"))
