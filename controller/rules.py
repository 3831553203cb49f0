"""What a switch should do to an incident's traffic, free of OpenFlow detail."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

from detector.packets import ARP, ICMP, ICMPV6, IPV4, IPV6, TCP, UDP, Address, format_mac

Network = IPv4Network | IPv6Network
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6"}
PROTOCOLS = {name: number for number, name in PROTOCOL_NAMES.items()}
IPV6_FRAGMENT = 44
"""The protocol that a switch gives every IPv6 fragment but the first."""
FLAG_NAMES = ("FIN", "SYN", "RST", "PSH", "ACK", "URG")


class Ingress(NamedTuple):
    """An edge port. A capture is the single port (0, 0)."""

    dpid: int
    port: int

    def __str__(self) -> str:
        return f"switch {self.dpid:x} port {self.port}"


class Flags(NamedTuple):
    """Matches TCP packets whose `flags & mask == value`."""

    value: int
    mask: int

    def __str__(self) -> str:
        return "".join(
            ("+" if self.value >> bit & 1 else "-") + name
            for bit, name in enumerate(FLAG_NAMES)
            if self.mask >> bit & 1
        )


@dataclass(frozen=True, slots=True)
class Scope:
    """The packets that a rule covers. None matches anything."""

    # A source address can be forged and an ingress port cannot, so every scope names the port.
    ingress: Ingress
    src: Address | Network | None = None
    dst: Address | Network | None = None
    src_mac: int | None = None
    protocol: int | None = None
    sport: int | None = None
    dport: int | None = None
    tcp_flags: Flags | None = None
    icmp_type: int | None = None
    ethertype: int | None = None  # needed only where no address implies it
    dst_mac: int | None = None
    arp_operation: int | None = None

    @property
    def frame_type(self) -> int | None:
        """The ethertype, as given or as the addresses imply."""
        if self.ethertype is not None or not (hosts := self.src or self.dst):
            return self.ethertype
        return IPV4 if hosts.version == 4 else IPV6

    def __str__(self) -> str:
        pieces = self.protocol == IPV6_FRAGMENT or self.sport == self.dport == 0
        parts = {
            "{}": self._kind(),
            "{} fragments": "later" if pieces else None,
            "flags {}": self.tcp_flags,
            "type {}": self.icmp_type,
            "{}s": {1: "request", 2: "answer"}.get(self.arp_operation or 0),
            "from {}": self.src,
            "source port {}": None if pieces else self.sport,
            "via {}": None if self.src_mac is None else format_mac(self.src_mac),
            "to {}": self.dst or (None if self.dst_mac is None else format_mac(self.dst_mac)),
            "port {}" if self.dst else "to port {}": None if pieces else self.dport,
            "on {}": self.ingress if any(self.ingress) else None,
        }
        return " ".join(text.format(value) for text, value in parts.items() if value is not None)

    def _kind(self) -> str | None:
        if self.protocol not in (None, IPV6_FRAGMENT):
            return protocol_name(self.protocol or 0)
        if self.ethertype is None:
            return None if self.src or self.dst else "frames"
        names = {ARP: "arp", IPV4: "ipv4", IPV6: "ipv6"}
        return names.get(self.ethertype, f"ethertype {self.ethertype:#06x}")


def protocol_name(protocol: int) -> str:
    return PROTOCOL_NAMES.get(protocol, str(protocol))


@dataclass(frozen=True, slots=True)
class Drop:
    def __str__(self) -> str:
        return "drop"


@dataclass(frozen=True, slots=True)
class Limit:
    """Pass at most `rate` packets a second, and `rate` at once, on to forwarding and the tap."""

    rate: int

    def __str__(self) -> str:
        return "limit"


@dataclass(frozen=True, slots=True)
class Divert:
    """Send the packets to the controller instead of on their way. It may pass some of them on."""

    name: str = field(default="limit", compare=False)
    """What that amounts to: with few passed on, a drop."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Allow:
    """Let traffic past a rule of lower priority, on to forwarding and the tap."""

    needed: bool = True
    """False if the rule is safe without it, so that it is not worth another entry's place."""

    def __str__(self) -> str:
        return "allow"


@dataclass(frozen=True, slots=True)
class Count:
    """In the tap table: count one direction of a benign flow instead of copying it."""

    def __str__(self) -> str:
        return "count"


Action = Drop | Limit | Divert | Allow | Count


class Abilities(NamedTuple):
    """What a switch's rules can do."""

    meters: bool = True
    tcp_flags: bool = True
    counting: bool = True


@dataclass(frozen=True, slots=True)
class Rule:
    """One flow entry. No two live rules have the same scope and priority."""

    id: int  # below 2**40; a rule that is renewed or changes its action keeps its id
    scope: Scope
    action: Action
    priority: int  # 1 to 999; the highest matching rule of a table applies
    expires_at: float
    label: str = ""  # the incident's
    reason: str = ""
    renewed_until: float = 0.0
    """How long whichever controller has the switch should go on renewing it."""


@dataclass(frozen=True, slots=True)
class Install:
    """Add the rule, or replace the one with its id. It expires in the switch by itself."""

    rule: Rule


@dataclass(frozen=True, slots=True)
class Remove:
    rule: Rule


Change = Install | Remove
