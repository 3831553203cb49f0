from ipaddress import ip_address

import dpkt
import pytest

from controller.network.probes import host_probe

MAC = 0x0211_2233_4455


@pytest.mark.parametrize(
    ("address", "asked"), [(ip_address("fd00::7"), "fd00::7"), (None, "fe80::11:22ff:fe33:4455")]
)
def test_an_ipv6_host_is_solicited_in_its_vlan_with_a_valid_checksum(address, asked):
    ethernet = dpkt.ethernet.Ethernet(host_probe(MAC, 7, address))
    packet, icmp = ethernet.data, bytes(ethernet.data.data)
    assert (ethernet.vlan_tags[0].id, packet.hlim, icmp[0]) == (7, 255, 135)
    assert icmp[8:24] == packet.dst == ip_address(asked).packed
    assert dpkt.in_cksum(packet.src + packet.dst + bytes([0, len(icmp), 0, 58]) + icmp) == 0
