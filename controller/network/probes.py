"""The frames that the controller itself sends: LLDP to find links, ARP and ND to find hosts."""

import secrets
import struct
from ipaddress import IPv4Address, IPv6Address

import dpkt

from controller.rules import Ingress
from detector.packets import ARP, ICMPV6, IPV4, IPV6, LLDP, Address

PROBE_MAC = 0x02F100D0_0001
NEAREST_BRIDGE = 0x0180C200000E
VLAN_TAG = 0x8100
LOCALLY_ASSIGNED = b"\x07"
SOLICITATION = 135


def new_token() -> int:
    """A secret that passes for a unicast MAC address, so that the packet decoder reads it."""
    return secrets.randbits(48) & ~(1 << 40) | 1 << 41


def link_probe(ingress: Ingress, token: int) -> bytes:
    chassis, port = f"dpid:{ingress.dpid:016x}".encode(), str(ingress.port).encode()
    fields = {1: LOCALLY_ASSIGNED + chassis, 2: LOCALLY_ASSIGNED + port, 3: b"\0\x78", 0: b""}
    body = b"".join((kind << 9 | len(value)).to_bytes(2) + value for kind, value in fields.items())
    return _frame(NEAREST_BRIDGE, token, 0, LLDP, body)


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
