"""The frames that the controller itself sends: LLDP for links, ARP, RARP and ND for hosts."""

import secrets
import struct
from ipaddress import IPv4Address, IPv6Address

import dpkt

from controller.rules import Ingress
from detector.packets import ARP, BROADCAST_MAC, ICMPV6, IPV4, IPV6, LLDP, Address

PROBE_MAC = 0x02F100D0_0001
NOWHERE, VLAN_BITS = 0x02F100D0_1000, 0xFFF
TOKEN_PREFIX, TOKEN_MASK = 0x06F1 << 32, 0xFFFF << 32
NEXT_BRIDGE = 0x0180C2000003
"""One of LLDP's three groups. Other controllers' entries take the usual one for themselves."""
RARP, REVERSE_REQUEST = 0x8035, 3
VLAN_TAG = 0x8100
LOCALLY_ASSIGNED = b"\x07"
SOLICITATION = 135


def new_token() -> int:
    """A secret that passes for a unicast MAC address, so that the packet decoder reads it."""
    return TOKEN_PREFIX | secrets.randbits(32)


def link_probe(ingress: Ingress, token: int) -> bytes:
    chassis, port = f"dpid:{ingress.dpid:016x}".encode(), str(ingress.port).encode()
    fields = {1: LOCALLY_ASSIGNED + chassis, 2: LOCALLY_ASSIGNED + port, 3: b"\0\x78", 0: b""}
    body = b"".join((kind << 9 | len(value)).to_bytes(2) + value for kind, value in fields.items())
    return _frame(NEXT_BRIDGE, token, 0, LLDP, body)


def flooded(token: int, vlan: int = 0) -> bytes:
    """A probe for an address that no switch knows, and no host takes.

    That address ends in the VLAN, which a tag may no longer show when the probe arrives.
    """
    return _frame(NOWHERE | vlan, token, vlan, LLDP, b"")


def announcement(mac: int, vlan: int) -> bytes:
    """A broadcast in a host's name that shows learning switches where it is, and hosts ignore."""
    own = mac.to_bytes(6)
    request = struct.pack("!HHBBH6s4x6s4x", 1, IPV4, 6, 4, REVERSE_REQUEST, own, own)
    return _frame(BROADCAST_MAC, mac, vlan, RARP, request)


def host_probe(mac: int, vlan: int, address: Address | None) -> bytes:
    """Asks the host for its own address, in a way that changes none of its neighbour entries."""
    if isinstance(address, IPv4Address):
        request = struct.pack("!HHBBH6s10x", 1, IPV4, 6, 4, 1, PROBE_MAC.to_bytes(6))
        return _frame(mac, PROBE_MAC, vlan, ARP, request + address.packed)
    target = (address or _link_local(mac)).packed
    question = bytes(4) + target + b"\1\1" + PROBE_MAC.to_bytes(6)
    icmp = dpkt.icmp6.ICMP6(type=SOLICITATION, data=question)
    source = _link_local(PROBE_MAC).packed
    packet = dpkt.ip6.IP6(src=source, dst=target, nxt=ICMPV6, hlim=255, plen=len(icmp), data=icmp)
    packet.p = ICMPV6
    return _frame(mac, PROBE_MAC, vlan, IPV6, bytes(packet))


def _link_local(mac: int) -> IPv6Address:
    maker, serial = divmod(mac ^ 1 << 41, 1 << 24)
    return IPv6Address(0xFE80 << 112 | maker << 40 | 0xFFFE << 24 | serial)


def _frame(dst: int, src: int, vlan: int, ethertype: int, body: bytes) -> bytes:
    tag = struct.pack("!HH", VLAN_TAG, vlan) if vlan else b""
    frame = dst.to_bytes(6) + src.to_bytes(6) + tag + ethertype.to_bytes(2) + body
    return frame.ljust(60, b"\0")
