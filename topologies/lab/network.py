"""A running topology: its hosts, switches and controllers."""

import functools
import subprocess
import tempfile
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from mininet.log import setLogLevel
from mininet.net import Mininet
from mininet.node import OVSSwitch

from topologies.addresses import GATEWAY, LAN
from topologies.lab import openvswitch
from topologies.lab.isolation import require_isolation
from topologies.lab.manager import APP, START_TIMEOUT_S, Manager, wait_for
from topologies.lab.openvswitch import Entry, Meter
from topologies.networks import Network
from topologies.nodes import AccessPoint, Host

GUARD_TABLE = 0
ADDRESSES = {"nw_src", "nw_dst", "ipv6_src", "ipv6_dst"}
RULE_COOKIE = 0xF1D5
"""How the cookie of each of Floodwall's rules begins."""
READY = "Floodwall is ready"
LOG_TAIL = 4000


class Lab:
    """Use as `with Lab(topology, Manager()) as lab:`, once, in a function marked `@isolated`.

    Without a manager the switches are plain learning switches. With `warm_up`, every host has
    reached the gateway, and every controller is ready, by the time that the block begins.
    """

    def __init__(self, topology: Network, *managers: Manager, warm_up: bool = True) -> None:
        require_isolation()
        self.managers = managers
        self._topology = topology
        self._warm_up = warm_up

    def __enter__(self) -> Self:
        self.folder = private_folder()
        for index, manager in enumerate(self.managers):
            manager.start(self.folder / f"controller{index + 1}")
        openvswitch.start(self.folder)
        setLogLevel("error")
        Mininet.inited = True  # or it would change the whole machine's kernel limits
        switch = functools.partial(OVSSwitch, datapath="user", failMode="secure", batch=True)
        self.net: Any = Mininet(self._topology, switch=switch, controller=None)
        self.net.start()
        self.switches: list[str] = [switch.name for switch in self.net.switches]
        self.hosts: list[Host] = [host for host in self.net.hosts if type(host) is not AccessPoint]
        try:
            self._connect()
            if self._warm_up:
                self._reach_gateway()
                for manager in self.managers:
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
            if entry.table == GUARD_TABLE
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

    def _connect(self) -> None:
        if not self.managers:
            for switch in self.switches:
                openvswitch.ofctl("add-flow", switch, "actions=normal")
            return
        # Connecting only now spares the switches their second of back-off.
        command = ["ovs-vsctl"]
        for manager in self.managers:
            manager.wait_until_listening()
        for switch in self.switches:
            names = [f"@{switch}c{manager.port}" for manager in self.managers]
            for name, manager in zip(names, self.managers, strict=True):
                command += ["--", f"--id={name}", "create", "controller", "max_backoff=1000"]
                command.append(f'target="tcp:127.0.0.1:{manager.port}"')
            command += ["--", "set", "bridge", switch, f"controller={','.join(names)}"]
        openvswitch.run(*command)
        wait_for(
            lambda: all(map(openvswitch.entries, self.switches)),
            "the controller to set up every switch",
            START_TIMEOUT_S,
        )

    def _reach_gateway(self) -> None:
        waiting = list(self.hosts)

        def all_answered() -> bool:
            pings = [(host, _ping(host, str(LAN[4][GATEWAY]), 0.3)) for host in waiting]
            waiting[:] = [host for host, ping in pings if ping.wait()]
            return not waiting

        wait_for(all_answered, "every host to reach the gateway", START_TIMEOUT_S)

    def _add_logs(self, error: BaseException) -> None:
        for manager in self.managers:
            error.add_note(f"The end of {manager.program}'s log:\n{manager.log[-LOG_TAIL:]}")


def private_folder() -> Path:
    """A folder in memory that only this lab sees, and that goes with its namespaces."""
    require_isolation()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    return Path(tempfile.mkdtemp(dir="/run"))


def _ping(source: Host, target: str, timeout_s: float = 3) -> "subprocess.Popen[str]":
    return source.start("ping", "-n", "-c", 1, "-W", timeout_s, target)
