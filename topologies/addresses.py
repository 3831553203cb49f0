"""The lab's address plan. Every address outside the LAN is routed to the `internet` host."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

Plan = dict[int, IPv4Network | IPv6Network]
"""A network for each IP version."""

LAN: Plan = {4: IPv4Network("10.0.0.0/16"), 6: IPv6Network("fd00::/64")}
BEHIND_NAT: Plan = {4: IPv4Network("192.168.0.0/16"), 6: IPv6Network("fd01::/64")}
FORGED: Plan = {4: IPv4Network("198.18.0.0/16"), 6: IPv6Network("2001:db8:f::/48")}
"""Addresses that never answer."""
REMOTE: Plan = {4: IPv4Network("198.19.0.0/16"), 6: IPv6Network("2001:db8:c::/48")}
"""Addresses that the `internet` host answers for and can send from."""
GATEWAY = 0xFFFE
"""The `internet` host's number in the LAN, and a NAT's number behind it."""


def mac(number: int) -> int:
    return 0x02 << 40 | number


def in_lab(address: IPv4Address | IPv6Address) -> bool:
    return any(address in plan[address.version] for plan in (LAN, BEHIND_NAT, FORGED, REMOTE))
