import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.controller.live.steps import READY, api, configured
from topologies.lab import openvswitch
from topologies.lab.isolation import isolated, require_program
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab, private_folder
from topologies.networks import Star

pytestmark = pytest.mark.lab

HELLO = b"\4\0"

# Keeps `mn` from raising the whole machine's kernel limits, or cleaning up outside the lab.
TAME = """
from mininet.net import Mininet
Mininet.inited = True
cleanup = print
"""
FLOOD = """
import os, socket, struct, sys, time
wire = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
victim = socket.inet_aton("10.0.0.2")
end = time.time() + 2
while time.time() < end:
    noise = os.urandom(8)
    source = bytes([10, 0, 0, 1 + noise[0] % 6]) if noise[1] & 1 else b"\\n" + noise[:3]
    tcp = struct.pack("!2sH4s4xBBH4x", noise[2:4], 80, noise[4:], 0x50, 2, 512)
    total = sum(struct.unpack("!16H", source + victim + b"\\0\\6\\0\\x14" + tcp))
    tcp = tcp[:16] + (0xFFFF - total % 0xFFFF).to_bytes(2) + tcp[18:]
    wire.sendto(struct.pack("!B7xBB2x", 0x45, 64, 6) + source + victim + tcp, ("10.0.0.2", 0))
"""


@isolated
def test_stock_mininet_works_on_either_port_and_the_victim_of_a_flood_gets_no_rule(tmp_path):
    folder, manager = private_folder(), Manager()
    manager.start(folder / "controller")
    openvswitch.start(folder)
    manager.wait_for_log(READY)
    listening = openvswitch.run("ss", "-Hltn").split()
    assert {"127.0.0.1:6653", "127.0.0.1:6633"} <= set(listening)
    (tmp_path / "flood.py").write_text(FLOOD)
    (tmp_path / "tame.py").write_text(TAME)

    def mininet(controller, topology, *commands):
        mn = Path(sys.executable).with_name("mn")
        options = (
            "--topo",
            topology,
            "--switch",
            "ovs,datapath=user",
            "--custom",
            tmp_path / "tame.py",
        )
        done = subprocess.run(
            [mn, "--controller", controller, *options],
            input="\n".join(["py net.waitConnected()", *commands, ""]),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.stdout.count(" 0% dropped") == commands.count("pingall"), (
            done.stdout + manager.log
        )
        return done.stdout

    mininet(
        "remote,port=6633", "torus,3,3", "pingall", "link s1x1 s1x2 down", "sh sleep 1.5", "pingall"
    )
    output = mininet(
        "remote",
        "single,6",
        "pingall",
        f"h1 {sys.executable} {tmp_path}/flood.py",
        "h3 ping -c 3 -i 0.2 h2",
    )
    rules = re.findall(r"Rule \d+: (?:drop|limit) .*", manager.log)
    assert rules, manager.log
    assert all("on switch 1 port 1 " in rule for rule in rules), manager.log
    assert "3 received" in output


def certificate(folder, name, *signer):
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-nodes", "-days", "1", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-keyout", f"{name}.key", "-out", f"{name}.pem", *signer),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )


@isolated
def test_over_tls_only_a_switch_with_a_signed_certificate_connects(tmp_path):
    require_program("openssl")
    for name in ("ca", "stranger"):
        certificate(tmp_path, name)
    for name in ("controller", "switch"):
        certificate(tmp_path, name, "-CA", "ca.pem", "-CAkey", "ca.key")
    files = 'key = "controller.key"\ncertificate = "controller.pem"\nauthority = "ca.pem"'
    manager = configured(tmp_path / "tls.toml", f"[network.tls]\n{files}")
    with Lab(Star("a", "b"), warm_up=False) as lab:
        manager.start(lab.folder / "controller")
        manager.wait_for_log(f"{READY} on ssl:")

        def connect_as(name):
            paths = (tmp_path / file for file in (f"{name}.key", f"{name}.pem", "ca.pem"))
            openvswitch.run("ovs-vsctl", "del-controller", "s1")
            openvswitch.run("ovs-vsctl", "set-ssl", *paths)
            openvswitch.run("ovs-vsctl", "set-controller", "s1", "ssl:127.0.0.1:6653")

        connect_as("stranger")
        manager.wait_for_log("certificate verify failed")
        assert "Switch 1 connected" not in manager.log
        connect_as("switch")
        manager.wait_for_log("Switch 1 connected")
        assert not lab.ping_all()
        wait_for(lambda: len(api(manager).get("hosts")) == 3, "the hosts")
        assert "Traceback" not in manager.log


@isolated
def test_a_busy_port_is_one_line_that_says_what_to_do():
    folder, first, second = private_folder(), Manager(), Manager()
    first.start(folder / "first")
    first.wait_for_log(READY)
    second.start(folder / "second")
    assert second.process.wait(120) == 2
    assert "cannot listen on 127.0.0.1 port 6653" in second.log.splitlines()[-1]


@pytest.mark.parametrize(
    ("program", "for_switches", "for_api"),
    [("ryu-manager", "192.0.2.1", "2001:db8::2"), ("osken-manager", "2001:db8::1", "192.0.2.2")],
)
@isolated
def test_each_listener_waits_for_its_own_address(program, for_switches, for_api, tmp_path):
    config = f'network.listen = "{for_switches}"\napi.listen = "{for_api}"'
    manager = configured(tmp_path / "late.toml", config, program=program)
    manager.start(tmp_path / "controller")
    manager.wait_for_log(f"OpenFlow waits to listen on {for_switches} port 6653")
    manager.wait_for_log(f"The API waits to listen on {for_api} port 8642")
    assert READY not in manager.log

    openvswitch.run("ip", "address", "add", for_switches, "dev", "lo")
    manager.wait_for_log(READY)
    for port in (6653, 6633):
        with socket.create_connection((for_switches, port), 30) as switch:
            assert switch.recv(2) == HELLO

    openvswitch.run("ip", "address", "add", for_api, "dev", "lo")
    manager.wait_for_log("The dashboard and the API are at")
    assert api(manager).get("status")["mode"] == "enforce"
    assert "Traceback" not in manager.log
