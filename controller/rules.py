"""What a switch should do to an incident's traffic, free of OpenFlow detail."""

from dataclasses import dataclass, fields
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

from detector.packets import ICMP, ICMPV6, TCP, UDP, Address, format_mac

Network = IPv4Network | IPv6Network
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6"}
PROTOCOLS = {name: number for number, name in PROTOCOL_NAMES.items()}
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
    """The packets that a rule covers. None matches anything; `src` or `dst` is always set."""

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

    def covers(self, other: "Scope") -> bool:
        return all(
            getattr(self, field.name) in (None, getattr(other, field.name))
            for field in fields(self)
        )

    def __str__(self) -> str:
        parts = {
            "{}": None if self.protocol is None else protocol_name(self.protocol),
            "flags {}": self.tcp_flags,
            "type {}": self.icmp_type,
            "from {}": self.src,
            "source port {}": self.sport,
            "via {}": None if self.src_mac is None else format_mac(self.src_mac),
            "to {}": self.dst,
            "port {}" if self.dst else "to port {}": self.dport,
            "on {}": self.ingress if any(self.ingress) else None,
        }
        return " ".join(text.format(value) for text, value in parts.items() if value is not None)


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
class Allow:
    """Let a known peer past a rule of lower priority, on to forwarding and the tap."""

    def __str__(self) -> str:
        return "allow"


@dataclass(frozen=True, slots=True)
class Count:
    """In the tap table: count one direction of a benign flow instead of copying it."""

    def __str__(self) -> str:
        return "count"


Action = Drop | Limit | Allow | Count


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
