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


class Host(mininet.node.Host):  # type: ignore[misc]
    """A host with an IPv4 and an IPv6 address, both made from its `number`."""

    name: str
    pid: int
    plan = LAN

    def __init__(self, name: str, number: int = 0, **params: Any) -> None:
        super().__init__(name, **params)
        self.number = number
        self.mac = addresses.mac(number).to_bytes(6).hex(":")
        self.ip, self.ip6 = self.address(4), self.address(6)
        self.run("sysctl", "-qw", *SETTINGS)

    def address(self, version: int) -> str:
        return str(self.plan[version][self.number])

    @property
    def interface(self) -> str:
        return f"{self.name}-eth0"

    def config(self, **_: Any) -> None:
        self.defaultIntf().ip, self.defaultIntf().mac = self.ip, self.mac
        self.run("ip", "-batch", "-", stdin="\n".join(["link set lo up", *self._ip_commands()]))
        # The userspace datapath forwards a frame as it is, so its checksum must be filled in.
        self.run("ethtool", "-K", self.interface, "tx", "off")

    def _ip_commands(self) -> list[str]:
        commands = [f"link set {self.interface} down address {self.mac}"]
        commands.append(f"link set {self.interface} up")
        for network in self.plan.values():
            commands.append(
                f"address add {network[self.number]}/{network.prefixlen} dev {self.interface}"
            )
            if self.number != GATEWAY:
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
