"""Networks that forward without Floodwall. In each, `bot` can reach `server`."""

import json
import signal
import time
import urllib.request
from pathlib import Path

import pytest
from mininet.topo import Topo

from scenarios.traffic.recipe import Endpoint, at
from tests.controller.live.steps import pings
from topologies.lab.manager import Manager, wait_for
from topologies.lab.openvswitch import entries, ofctl, run

FAUCET = Path(__file__).parents[3] / "build/faucet/bin/osken-manager"
HOSTS = ("bot", "server", "left", "right")
OTHER_PORT = ("--ofp-tcp-listen-port", "6654")
LACP = ("bond_mode=balance-tcp", "lacp=active")
TWO_VLANS = """
vlans: {red: {vid: 10}, blue: {vid: 20}}
dps:
  s1:
    dp_id: 1
    interfaces:
      1: {native_vlan: red}
      2: {native_vlan: red}
      3: {native_vlan: blue}
      4: {native_vlan: %s}
"""


class OneSwitch(Topo):
    def build(self, *settings):
        switch = self.addSwitch("s1")
        for name, own in zip(HOSTS, settings or [{}] * 4, strict=True):
            self.addLink(self.addHost(name, **own), switch)


class TwoSwitches(Topo):
    """Ports 1 and 2 of each lead to hosts, and 3 and 4 to the other."""

    def build(self):
        switches = [self.addSwitch(name) for name in ("s1", "s2")]
        for index, name in enumerate(HOSTS):
            self.addLink(self.addHost(name), switches[index % 2])
        for _ in range(2):
            self.addLink(*switches)


def bond(switch, *settings):
    members = [f"{switch}-eth{port}" for port in (3, 4)]
    removals = [word for member in members for word in ("--", "del-port", member)]
    run("ovs-vsctl", *removals, "--", "add-bond", switch, f"{switch}-bond", *members, *settings)


def their_entries(switch="s1"):
    return [entry for entry in entries(switch) if entry.cookie >> 52 != 0xF1D]


class Forwarder:
    topology = OneSwitch()
    apart = frozenset()  # the pairs that cannot talk
    mode = "existing"

    def __init__(self, folder):
        self.folder = folder

    def attach(self, lab):
        lab.attach(floodwall := Manager())
        return floodwall

    def target(self, lab):
        return at(lab["server"])


class Vlans(Forwarder):
    """Access ports, and a bonded trunk. Attaching wipes the bridges, and leaves them empty."""

    topology, mode = TwoSwitches(), "normal"
    apart = frozenset((a, b) for a in HOSTS[:2] for b in HOSTS[2:])
    bonding = (*LACP, "trunks=10,20")

    def start(self, lab):
        for switch in lab.switches:
            ofctl("del-flows", switch)
            bond(switch, *self.bonding)
            for port, vlan in ((1, 10), (2, 20)):
                run("ovs-vsctl", "set", "port", f"{switch}-eth{port}", f"tag={vlan}")
        self.load(lab)

    def load(self, lab):
        for switch in lab.switches:
            ofctl("add-flow", switch, "priority=0,actions=normal")

    def reload(self, lab):
        for switch in lab.switches:
            ofctl("del-flows", switch)


class KeptVlans(Vlans):
    """The same, on bridges that keep their own `NORMAL` entry."""

    mode, bonding = "existing", LACP

    def attach(self, lab):
        lab.attach(floodwall := Manager(), service=True)
        return floodwall

    def reload(self, lab):
        super().reload(lab)
        self.load(lab)


class Static(Forwarder):
    """`right` has no entry, and an ACL keeps `left` from the server."""

    apart = frozenset({("server", "left"), *((name, "right") for name in HOSTS[:3])})
    attach = KeptVlans.attach

    def start(self, lab):
        ofctl("del-flows", "s1")
        time.sleep(1.5)  # long enough for Floodwall to take it for empty, if it forgot
        assert not pings(lab["bot"], lab["right"].ip, 1)
        denied = f"ip,nw_src={lab['left'].ip},nw_dst={lab['server'].ip}"
        ofctl("add-flow", "s1", f"priority=9,{denied},actions=drop")
        ofctl("add-flow", "s1", "priority=5,arp,actions=flood")
        for port, name in enumerate(HOSTS[:3], 1):
            action = f"write_actions(output:{port})"
            ofctl("add-flow", "s1", f"priority=5,ip,nw_dst={lab[name].ip},actions={action}")

    reload = start


class App(Forwarder):
    """A Ryu app as a second controller."""

    app = "ryu.app.simple_switch_13"

    def start(self, lab):
        ofctl("del-flows", "s1")
        self.manager = Manager(arguments=OTHER_PORT, port=6654, app=self.app)
        lab.attach(self.manager)
        self.configure(lab)

    def configure(self, lab):
        wait_for(their_entries, "the app's entries")

    def reload(self, lab):
        self.manager.kill()
        ofctl("del-flows", "s1")
        self.manager.start()
        self.configure(lab)


class Router(App):
    app = "ryu.app.rest_router"
    topology = OneSwitch(
        *(
            {"ip": f"10.0.{net}.{host}/24", "defaultRoute": f"via 10.0.{net}.1"}
            for net, host in ((1, 2), (2, 2), (2, 3), (3, 2))
        )
    )
    apart = frozenset((name, "right") for name in HOSTS[:3])

    def configure(self, lab):
        wait_for(lambda: len(their_entries()) >= 2, "the router's entries")
        for net in (1, 2):
            address = {"address": f"10.0.{net}.1/24"}
            wait_for(lambda a=address: rest("router/0000000000000001", a), "the router's API")

    def target(self, lab):
        mac = lab.net["s1"].intfs[1].updateMAC()
        return Endpoint(at(lab["server"]).address, int(mac.replace(":", ""), 16))


class InOneManager:
    """The app's manager is restarted with Floodwall in it."""

    def attach(self, lab):
        self.manager.kill()
        floodwall = Manager(arguments=(*OTHER_PORT, self.app), port=6654)
        self.manager = floodwall
        ofctl("del-flows", "s1")
        floodwall.start(lab.folder / "both")
        lab.managers += (floodwall,)
        self.configure(lab)
        return floodwall


class SharedApp(InOneManager, App):
    pass


class SharedRouter(InOneManager, Router):
    pass


class Faucet(Forwarder):
    apart = Vlans.apart

    def __init__(self, folder):
        if not FAUCET.exists():
            pytest.skip("needs Faucet, which `make test-long` installs")
        self.config = folder / "faucet.yaml"
        self.config.write_text(TWO_VLANS % "blue")
        paths = {"LOG": "STDERR", "EXCEPTION_LOG": "STDERR", "CONFIG": str(self.config)}
        environment = {f"FAUCET_{name}": value for name, value in paths.items()}
        self.manager = Manager(str(FAUCET), OTHER_PORT, environment, 6654, "faucet.faucet")

    def start(self, lab):
        lab.attach(self.manager)
        wait_for(lambda: len(their_entries()) > 10, "Faucet's entries")

    def reload(self, lab):
        self.manager.kill()
        self.manager.start()
        self.manager.wait_for_log("Cold start configuring DP", count=2)
        for vlan, count in (("red", 1), ("blue", 2)):
            self.config.write_text(TWO_VLANS % vlan)
            self.manager.process.send_signal(signal.SIGHUP)
            self.manager.wait_for_log("Reconfiguring existing datapath", count=count)
        lab.net.configLinkStatus("s1", "bot", "down")
        lab.net.configLinkStatus("s1", "bot", "up")


def rest(path, body=None):
    """The answer of the manager's REST API, or None while there is none."""
    data = body and json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:8080/{path}", data, timeout=5) as answer:
            return json.loads(answer.read() or "true")
    except OSError:
        return None
