"""A running topology: its hosts, switches and controllers."""

import copy
import functools
import re
import subprocess
import tempfile
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from mininet.link import TCIntf, TCLink
from mininet.log import setLogLevel
from mininet.net import Mininet
from mininet.node import OVSSwitch
from mininet.topo import Topo

from topologies.addresses import GATEWAY, LAN
from topologies.lab import openvswitch
from topologies.lab.isolation import LabError, require_isolation
from topologies.lab.manager import APP, START_TIMEOUT_S, Manager, wait_for
from topologies.lab.openvswitch import Entry, Meter
from topologies.nodes import AccessPoint, Host, fill_in_checksums

GUARD_TABLES = (0, 200)
"""Where Floodwall routes by itself, and where it does not."""
HOLD = 40  # the priority of an entry that shuts a port
SHAPING = ("bw", "delay", "jitter", "loss", "max_queue_size")
ADDRESSES = {"nw_src", "nw_dst", "ipv6_src", "ipv6_dst"}
RULE_COOKIE, FIXED_COOKIE = 0xF1D5, 0xF1D0
"""How the cookies of Floodwall's rules begin, and those of its other entries."""
READY = "Floodwall is ready"
LOG_TAIL = 4000


class Lab:
    """Use as `with Lab(topology, Manager()) as lab:`, once, in a function marked `@isolated`.

    Without a manager the switches are plain learning switches. With `warm_up`, every host has
    reached the gateway, if there is one, and every controller is ready, when the block begins.
    """

    def __init__(self, topology: Topo, *managers: Manager, warm_up: bool = True) -> None:
        require_isolation()
        self.managers = managers
        self._topology = topology
        self._warm_up = warm_up

    def __enter__(self) -> Self:
        self.folder = private_folder()
        managers, self.managers = self.managers, ()
        self._start(managers)
        kernel = openvswitch.has_kernel_datapath()
        self.datapath = "kernel" if kernel else "user"
        openvswitch.start(self.folder, kernel)
        setLogLevel("error")
        Mininet.inited = True  # or it would change the whole machine's kernel limits
        switch = functools.partial(OVSSwitch, datapath=self.datapath, failMode="secure", batch=True)
        self.net: Any = Mininet(_adapted(self._topology, kernel), switch=switch, controller=None)
        self.net.start()
        self.switches: list[str] = [switch.name for switch in self.net.switches]
        ours = [host for host in self.net.hosts if isinstance(host, Host)]
        self.hosts: list[Host] = [host for host in ours if type(host) is not AccessPoint]
        for host in () if kernel else set(self.net.hosts) - set(ours):
            fill_in_checksums(host)
        try:
            self._check_shaping()
            if managers:
                self._connect(managers)
                wait_for(
                    lambda: all(map(openvswitch.entries, self.switches)),
                    "the controller to set up every switch",
                    START_TIMEOUT_S,
                )
            for name in () if managers else self.switches:
                openvswitch.ofctl("add-flow", name, "actions=normal")
            if self._warm_up:
                self._await_forwarding()
                for manager in managers:
                    if manager.app == APP:
                        manager.wait_for_log(READY)
        except Exception as error:
            self._add_logs(error)
            raise
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # There is nothing to stop or delete: it all ends with the namespaces.
        if error:
            self._add_logs(error)

    def __getitem__(self, name: str) -> Host:
        host: Host = self.net[name]
        return host

    @property
    def manager(self) -> Manager:
        return self.managers[0]

    def named(self, prefix: str) -> list[Host]:
        return [host for host in self.hosts if host.name.startswith(prefix)]

    def ingress(self, host: Host) -> tuple[str, int]:
        """The switch and port where the host's packets enter."""
        link = host.defaultIntf().link
        far = link.intf2 if link.intf1.node is host else link.intf1
        if isinstance(far.node, AccessPoint):
            return self.ingress(far.node)
        return far.node.name, far.node.ports[far]

    def entries(self) -> list[Entry]:
        return [entry for switch in self.switches for entry in openvswitch.entries(switch)]

    def rules(self, host: Host | None = None) -> list[Entry]:
        """The drop and limit rules, as read from the switches; or those on one host's port."""
        return [
            entry
            for entry in self.entries()
            if entry.table in GUARD_TABLES
            and "in_port" in entry.match
            and (entry.match.keys() & ADDRESSES or entry.cookie >> 48 == RULE_COOKIE)
            and (entry.actions == "drop" or entry.meter is not None)
            and (host is None or self.ingress(host) == (entry.switch, int(entry.match["in_port"])))
        ]

    def meters(self, switch: str = "s1") -> dict[int, Meter]:
        return openvswitch.meters(switch)

    def ping_all(self, hosts: list[Host] | None = None) -> list[tuple[str, str]]:
        """Ping once from each host to each other in turn, as `pingall` does; the pairs lost."""
        hosts = hosts or self.hosts
        return [
            (source.name, target.name)
            for source in hosts
            for target in hosts
            if source is not target and _ping(source, target.ip).wait()
        ]

    def attach(self, *managers: Manager, service: bool = False) -> None:
        """Start further controllers, and add them to every switch.

        A switch's first controller wipes its tables, unless it is only a `service`.
        """
        self._start(managers)
        self._connect(managers, service)

    def _start(self, managers: tuple[Manager, ...]) -> None:
        for manager in managers:
            self.managers += (manager,)
            manager.start(self.folder / f"controller{len(self.managers)}")

    def _connect(self, managers: tuple[Manager, ...], service: bool = False) -> None:
        # Connecting only now spares the switches their second of back-off.
        command = ["ovs-vsctl"]
        for manager in managers:
            manager.wait_until_listening()
            for switch in self.switches:
                name = f"@{switch}c{manager.port}"
                command += ["--", f"--id={name}", "create", "controller", "max_backoff=1000"]
                command += [f'target="tcp:127.0.0.1:{manager.port}"', *["type=service"] * service]
                command += ["--", "add", "bridge", switch, "controller", name]
        openvswitch.run(*command)

    def _check_shaping(self) -> None:
        """Mininet only logs that a link could not be shaped."""
        for end in (end for link in self.net.links for end in (link.intf1, link.intf2)):
            if isinstance(end, TCIntf):
                found = end.node.cmd("tc", "qdisc", "show", "dev", end.name)
                asked = {key for key in SHAPING if end.params.get(key)}
                lacks_htb = "bw" in asked and not re.search("htb|tbf|hfsc", found)
                if lacks_htb or (asked - {"bw"} and "netem" not in found):
                    raise LabError(f"this kernel cannot shape {end.name}: it needs htb and netem")

    def _await_forwarding(self) -> None:
        def is_open() -> bool:
            ours = (entry for entry in self.entries() if entry.cookie >> 48 == FIXED_COOKIE)
            return all(each.match["in_port"] == "LOCAL" for each in ours if each.priority == HOLD)

        if all(host.number != GATEWAY for host in self.hosts):
            wait_for(is_open, "every port to open")
            return
        waiting = list(self.hosts)

        def all_answered() -> bool:
            pings = [(host, _ping(host, str(LAN[4][GATEWAY]), 0.3)) for host in waiting]
            waiting[:] = [host for host, ping in pings if ping.wait()]
            return not waiting

        wait_for(all_answered, "every host to reach the gateway", START_TIMEOUT_S)

    def _add_logs(self, error: BaseException) -> None:
        for manager in self.managers:
            error.add_note(f"The end of {manager.program}'s log:\n{manager.log[-LOG_TAIL:]}")


def _adapted(topology: Topo, offloads: bool) -> Topo:
    """A copy in which plain hosts are the lab's, and links with a bandwidth or delay are shaped."""
    topology = copy.deepcopy(topology)
    for number, name in enumerate(topology.hosts(), 1):
        options = topology.nodeInfo(name)
        own = {} if "cls" in options else {"cls": Host, "number": number, "given": options}
        topology.setNodeInfo(name, options | own | {"offloads": offloads})
    for *_, options in topology.links(withInfo=True):
        if options.keys() & SHAPING:
            options.setdefault("cls", TCLink)
    return topology


def private_folder() -> Path:
    """A folder in memory that only this lab sees, and that goes with its namespaces."""
    require_isolation()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    return Path(tempfile.mkdtemp(dir="/run"))


def _ping(source: Host, target: str, timeout_s: float = 3) -> "subprocess.Popen[str]":
    return source.start("ping", "-n", "-c", 1, "-W", timeout_s, target)
