import shutil
import subprocess

import numpy as np
import pytest

from detector.packets import ICMP, ICMPV6, IPV4, IPV4_PREFIX, IPV6, TCP, UDP, blank


@pytest.fixture
def rows():
    """A thousand well-formed rows of each IP version and transport."""
    random = np.random.default_rng(1)
    packets = blank(6000)
    six = np.arange(6000) % 2 == 1
    packets["time"] = 1_700_000_000 + np.arange(6000) / 64
    packets["ethertype"] = np.where(six, IPV6, IPV4)
    packets["protocol"] = np.resize([TCP, TCP, UDP, UDP, ICMP, ICMPV6], 6000)
    tcp, ported = packets["protocol"] == TCP, np.isin(packets["protocol"], (TCP, UDP))
    for side in ("src", "dst"):
        packets[f"{side}_mac"] = random.integers(1 << 48, size=6000)
        packets[f"{side}_hi"] = six * (0x20010DB8 << 32)
        packets[f"{side}_lo"] = IPV4_PREFIX | random.integers(1 << 32, size=6000)
        packets[f"{side[0]}port"] = ported * random.integers(1 << 16, size=6000)
    packets["seq"], packets["ack"] = tcp * random.integers(1 << 32, size=(2, 6000))
    packets["flags"] = np.where(ported, tcp * random.integers(64, size=6000), 8 + 120 * six)
    packets["ttl"] = 1 + np.arange(6000) % 255
    packets["vlan"] = random.integers(2, size=6000) * 7
    packets["header"] = 20 + 20 * six + np.where(tcp, 32, 8)
    packets["size"] = packets["header"] + random.integers(200, size=6000)
    return packets


@pytest.fixture
def tshark():
    """The given fields of each packet in a capture, as tshark reads them."""
    if not shutil.which("tshark"):
        pytest.skip("needs tshark")

    def run(path, fields, options=()):
        command = ["tshark", "-nr", path, "-Tfields", "-Eoccurrence=f"]
        command += [f"-e{field}" for field in fields] + [f"-o{option}" for option in options]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [line.split("\t") for line in lines.splitlines()]

    return run
