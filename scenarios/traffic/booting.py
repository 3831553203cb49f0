"""What a device says when it joins a network, and floods of the same messages."""

import contextlib
import random
import select
import socket
import time
from collections.abc import Iterator

import dpkt

from scenarios.traffic.frames import transmit
from scenarios.traffic.recipe import recipe, run
from topologies import addresses
from topologies.addresses import LAN
from topologies.nodes import Host

BROADCAST = b"\xff" * 6
DHCP_CLIENT = 68
MDNS, MDNS6, SSDP = ("224.0.0.251", 5353), ("ff02::fb", 5353), ("239.255.255.250", 1900)
SEARCH = b'M-SEARCH * HTTP/1.1\r\nMAN: "ssdp:discover"\r\nMX: 1\r\nST: ssdp:all\r\n\r\n'
SSDP_DETAILS = b"CACHE-CONTROL: max-age=1800\r\nUSN: uuid:" + b"0" * 200 + b"\r\n\r\n"


@recipe
def reboot(source: Host, *, seconds: float = 4.0, spread_s: float = 0.5) -> None:
    """Ask for an address, claim it, announce services, search for others and answer searches."""
    rng = random.Random(source.number)
    end = time.monotonic() + seconds
    run("ip", "neighbour", "flush", "all", seconds=5)
    time.sleep(rng.uniform(0, spread_s))
    mac, address = source.mac_number.to_bytes(6), socket.inet_aton(source.ip)
    claim = [(0.1 + 0.1 * step, _arp(mac, bytes(4), address)) for step in range(3)]
    ask = [(0, _dhcp(mac, dpkt.dhcp.DHCPDISCOVER)), (0.05, _dhcp(mac, dpkt.dhcp.DHCPREQUEST))]
    transmit(source, [*ask, *claim, (0.4, _arp(mac, address, address))])

    mdns, ssdp = _join(MDNS, address), _join(SSDP, address)
    mdns6 = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    searcher = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    question = bytes(dpkt.dns.DNS(qd=[dpkt.dns.DNS.Q(name=f"{source.name}.local", type=255)]))
    for _ in range(3):
        mdns.sendto(question, MDNS)
        mdns6.sendto(question, MDNS6)
        for _ in range(rng.randint(1, 3)):
            ssdp.sendto(b"NOTIFY * HTTP/1.1\r\nNTS: ssdp:alive\r\n" + SSDP_DETAILS, SSDP)
        time.sleep(0.25)
    if rng.random() < 0.5:
        searcher.sendto(SEARCH, SSDP)
    with contextlib.suppress(TimeoutError):
        while (left_s := end - time.monotonic()) > 0:
            ssdp.settimeout(left_s)
            message, sender = ssdp.recvfrom(2048)
            if message == SEARCH:
                time.sleep(rng.uniform(0, 0.05))
                ssdp.sendto(b"HTTP/1.1 200 OK\r\n" + SSDP_DETAILS, sender)


@recipe
def arp_flood(source: Host, *, rate: float, count: int) -> None:
    mac, address = source.mac_number.to_bytes(6), socket.inet_aton(source.ip)
    asked = (LAN[4][0x4000 + index % 0x4000].packed for index in range(count))
    transmit(source, _paced((_arp(mac, address, each) for each in asked), rate))


@recipe
def dhcp_flood(source: Host, *, rate: float, count: int) -> None:
    """Starvation: ask for an address in the name of ever new clients."""
    mac = source.mac_number.to_bytes(6)
    clients = (addresses.mac(1 << 24 | index).to_bytes(6) for index in range(count))
    transmit(source, _paced((_dhcp(mac, dpkt.dhcp.DHCPDISCOVER, each) for each in clients), rate))


@recipe
def lease(source: Host, *, tries: int = 4) -> bool:
    """Whether a server offers an address, when asked once a second."""
    mac = source.mac_number.to_bytes(6)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as offers:
        offers.bind(("", DHCP_CLIENT))
        for _ in range(tries):
            transmit(source, [(0, _dhcp(mac, dpkt.dhcp.DHCPDISCOVER))])
            end = time.monotonic() + 1
            while select.select([offers], [], [], max(0, end - time.monotonic()))[0]:
                if dpkt.dhcp.DHCP(offers.recv(2048)).chaddr == mac:
                    return True
    return False


def _paced(frames: Iterator[bytes], rate: float) -> Iterator[tuple[float, bytes]]:
    return ((index / rate, frame) for index, frame in enumerate(frames))


def _join(group: tuple[str, int], address: bytes) -> socket.socket:
    member = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    member.bind(("", group[1]))
    membership = socket.inet_aton(group[0]) + address
    member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return member


def _arp(mac: bytes, sender: bytes, asked: bytes) -> bytes:
    request = dpkt.arp.ARP(sha=mac, spa=sender, tpa=asked)
    return _broadcast(mac, dpkt.ethernet.ETH_TYPE_ARP, request)


def _dhcp(mac: bytes, kind: int, client: bytes | None = None) -> bytes:
    options = [
        (dpkt.dhcp.DHCP_OPT_MSGTYPE, bytes([kind])),
        (dpkt.dhcp.DHCP_OPT_PARAM_REQ, b"\1\3\6"),
    ]
    message = bytes(dpkt.dhcp.DHCP(chaddr=client or mac, flags=0x8000, opts=options))
    udp = dpkt.udp.UDP(sport=DHCP_CLIENT, dport=67, ulen=308, data=message.ljust(300, b"\0"))
    packet = dpkt.ip.IP(dst=b"\xff" * 4, p=dpkt.ip.IP_PROTO_UDP, data=udp)
    return _broadcast(mac, dpkt.ethernet.ETH_TYPE_IP, packet)


def _broadcast(mac: bytes, ethertype: int, payload: object) -> bytes:
    return bytes(dpkt.ethernet.Ethernet(src=mac, dst=BROADCAST, type=ethertype, data=payload))
