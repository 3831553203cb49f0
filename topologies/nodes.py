"""The kinds of host in a topology. Each sets itself up, so they work under plain `mn` too."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import mininet.node

from topologies import addresses
from topologies.addresses import BEHIND_NAT, FORGED, GATEWAY, LAN, REMOTE
from topologies.lab.isolation import Job, LabError, enter_network, require_program

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

SETTINGS = [
    "net.ipv6.conf.default.accept_dad=0",
    "net.ipv6.conf.default.disable_ipv6=0",
    "net.ipv6.conf.default.router_solicitations=0",
    "net.ipv6.ip_nonlocal_bind=1",
    "net.ipv4.conf.default.rp_filter=0",
    "net.ipv4.conf.all.rp_filter=0",
]


def fill_in_checksums(host: Any) -> None:
    """Turn off a host's offloads, since the userspace datapath forwards a frame as it is."""
    for interface in host.intfNames():
        host.cmd("ethtool", "-K", interface, "tx", "off")


class Host(mininet.node.Host):  # type: ignore[misc]
    """A host with an IPv4 and an IPv6 address, both made from its `number`.

    `given` is what someone else's topology says of it: its `ip`, `mac` and `defaultRoute` count.
    """

    name: str
    pid: int
    plan = LAN

    def __init__(
        self, name: str, number: int = 0, given: dict[str, Any] | None = None, **params: Any
    ) -> None:
        super().__init__(name, **params)
        self.number, self._given = number, given or {}
        self.mac = self._given.get("mac") or addresses.mac(number).to_bytes(6).hex(":")
        self.mac_number = int(self.mac.replace(":", ""), 16)
        self.ip, self.ip6 = self.address(4), self.address(6)
        self.run("sysctl", "-qw", *SETTINGS)

    def address(self, version: int) -> str:
        return self._with_prefix(version).partition("/")[0]

    @property
    def interface(self) -> str:
        return str(self.defaultIntf())

    def _with_prefix(self, version: int) -> str:
        if version == 4 and (given := self._given.get("ip")):
            return str(given if "/" in given else f"{given}/8")  # as in Mininet
        return f"{self.plan[version][self.number]}/{self.plan[version].prefixlen}"

    def config(self, **_: Any) -> None:
        self.defaultIntf().ip, self.defaultIntf().mac = self.ip, self.mac
        self.run("ip", "-batch", "-", stdin="\n".join(["link set lo up", *self._ip_commands()]))
        if not self.params.get("offloads"):
            fill_in_checksums(self)

    def _ip_commands(self) -> list[str]:
        commands = [f"link set {self.interface} down address {self.mac}"]
        commands.append(f"link set {self.interface} up")
        for version, network in self.plan.items():
            commands.append(f"address add {self._with_prefix(version)} dev {self.interface}")
            if version == 4 and self._given.keys() & {"ip", "defaultRoute"}:
                if route := self._given.get("defaultRoute"):
                    commands.append(
                        f"route add default {route if ' ' in route else f'dev {route}'}"
                    )
            elif self.number != GATEWAY:
                commands.append(f"route add default via {network[GATEWAY]}")
        return commands

    def start(self, *command: object, **options: Any) -> "subprocess.Popen[str]":
        """Start a program on this host. Its output is discarded unless `options` say otherwise."""
        require_program(str(command[0]))
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        arguments = ["mnexec", "-a", str(self.pid), *map(str, command)]
        return subprocess.Popen(arguments, text=True, cwd=Path.cwd(), **quiet | options)

    def run(self, *command: object, stdin: str = "", check: bool = True) -> str:
        """Run a program on this host to its end, and return its output."""
        pipe = subprocess.PIPE
        process = self.start(*command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
        output, _ = process.communicate(stdin)
        if check and process.returncode:
            raise LabError(f"{command[0]} failed on {self.name}: {output.strip()}")
        return output

    def call(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Job[Result]:
        """Start a Python function in a process whose sockets are this host's."""

        def on_host() -> Result:
            enter_network(self.pid)
            return function(*args, **kwargs)

        return Job(on_host)


class Internet(Host):
    """The gateway. It answers for the remote addresses, and swallows what goes to any other."""

    def _ip_commands(self) -> list[str]:
        return [
            *super()._ip_commands(),
            *(f"route add local {network} dev lo" for network in REMOTE.values()),
            *(f"route add blackhole {network}" for network in FORGED.values()),
        ]


class AccessPoint(Host):
    """A bridge that the controller does not manage: its stations share one switch port."""

    def config(self, **_: Any) -> None:
        self._bridge(self.intfNames())

    def _bridge(self, interfaces: list[str]) -> None:
        commands = ["link add name lan type bridge mcast_snooping 0", "link set lan up"]
        commands += [f"link set {interface} master lan" for interface in interfaces]
        self.run("ip", "-batch", "-", stdin="\n".join(commands))


class Nat(AccessPoint):
    """A router whose stations share its port, its MAC and its addresses."""

    def config(self, **params: Any) -> None:
        Host.config(self, **params)
        self._bridge([name for name in self.intfNames() if name != self.interface])
        self.run("ethtool", "-K", "lan", "tx", "off")
        for network in BEHIND_NAT.values():
            self.run(
                "ip", "address", "add", f"{network[GATEWAY]}/{network.prefixlen}", "dev", "lan"
            )
        self.run("sysctl", "-qw", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        chain = f"type nat hook postrouting priority srcnat; oifname {self.interface} masquerade;"
        self.run("nft", "-f", "-", stdin=f"table inet nat {{ chain out {{ {chain} }}; }}")


class HostBehindNat(Host):
    plan = BEHIND_NAT
