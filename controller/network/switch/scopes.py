"""A rule's scope as an OpenFlow match, and back."""

from ipaddress import ip_address, ip_network
from typing import Any

from controller.network.openflow.messages import Match, match
from controller.rules import Flags, Ingress, Network, Scope
from detector.packets import ARP, ICMP, ICMPV6, IPV4, IPV6, TCP, UDP, Address, format_mac, parse_mac

TRANSPORTS = {TCP: "tcp", UDP: "udp"}
ADDRESS_FIELDS: dict[int | None, tuple[str, str]] = {
    IPV4: ("ipv4_src", "ipv4_dst"),
    IPV6: ("ipv6_src", "ipv6_dst"),
    ARP: ("arp_spa", "arp_tpa"),
}
ICMP_TYPES = {ICMP: "icmpv4_type", ICMPV6: "icmpv6_type"}


def to_match(scope: Scope) -> Match:
    src, dst = ADDRESS_FIELDS.get(scope.frame_type, ("", ""))
    protocol = scope.protocol or 0
    # Ports or a type without their protocol become fields that a switch refuses, as it should.
    transport = TRANSPORTS.get(protocol, "tcp")
    fields = {
        "in_port": scope.ingress.port,
        "eth_type": scope.frame_type,
        "eth_src": None if scope.src_mac is None else format_mac(scope.src_mac),
        "eth_dst": None if scope.dst_mac is None else format_mac(scope.dst_mac),
        src: scope.src and _field(scope.src),
        dst: scope.dst and _field(scope.dst),
        "arp_op": scope.arp_operation,
        "ip_proto": scope.protocol,
        f"{transport}_src": scope.sport,
        f"{transport}_dst": scope.dport,
        "tcp_flags": scope.tcp_flags and tuple(scope.tcp_flags),
        ICMP_TYPES.get(protocol, "icmpv4_type"): scope.icmp_type,
    }
    return match(**{name: value for name, value in fields.items() if value is not None})


def to_scope(dpid: int, found: Match) -> Scope:
    fields = dict(found)

    def either(*names: str) -> Any:
        return next((fields[name] for name in names if name in fields), None)

    ethertype, flags = either("eth_type"), either("tcp_flags")
    src, dst = map(either, ADDRESS_FIELDS.get(ethertype, ("", "")))
    src_mac, dst_mac = either("eth_src"), either("eth_dst")
    return Scope(
        Ingress(dpid, fields["in_port"]),
        src=src and _addresses(src),
        dst=dst and _addresses(dst),
        src_mac=src_mac and parse_mac(src_mac),
        protocol=either("ip_proto"),
        sport=either("tcp_src", "udp_src"),
        dport=either("tcp_dst", "udp_dst"),
        tcp_flags=Flags(*flags) if isinstance(flags, tuple) else None,
        icmp_type=either(*ICMP_TYPES.values()),
        ethertype=None if (src or dst) and ethertype != ARP else ethertype,
        dst_mac=dst_mac and parse_mac(dst_mac),
        arp_operation=either("arp_op"),
    )


def _field(addresses: Address | Network) -> str | tuple[str, str]:
    if isinstance(addresses, Network):
        return str(addresses.network_address), str(addresses.netmask)
    return str(addresses)


def _addresses(field: str | tuple[str, str]) -> Address | Network:
    if isinstance(field, str):
        return ip_address(field)
    address, mask = field
    return ip_network((address, int(ip_address(mask)).bit_count()), strict=False)
