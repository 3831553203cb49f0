"""An operator's request, as rules that each name an ingress port."""

from ipaddress import IPv4Address, IPv6Address

from controller.network.core import Network
from controller.rules import PROTOCOLS, Ingress, Scope
from controller.rules import Network as Addresses
from controller.service.schema import NewRule
from controller.service.store import ManualRule
from detector.errors import InputError
from detector.packets import Address


def manual_rules(request: NewRule, network: Network, now: float) -> list[ManualRule]:
    src, dst = _narrowed(request.src), _narrowed(request.dst)
    protocol = PROTOCOLS.get(request.protocol or "")
    until = request.seconds and now + request.seconds
    return [
        ManualRule(
            Scope(ingress, src, dst, protocol=protocol, sport=request.sport, dport=request.dport),
            request.rate,
            request.reason,
            until,
        )
        for ingress in _ports(request, src, network)
    ]


def _narrowed(addresses: Addresses | None) -> Address | Addresses | None:
    return addresses.network_address if addresses and addresses.num_addresses == 1 else addresses


def _ports(request: NewRule, src: Address | Addresses | None, network: Network) -> list[Ingress]:
    topology = network.topology
    if request.dpid and request.port:
        ingress = Ingress(int(request.dpid, 16), request.port)
        if topology.port(ingress) is None:
            raise InputError(f"there is no {ingress}: `floodwall status` lists the switches")
        return [ingress]
    if isinstance(src, IPv4Address | IPv6Address) and (host := network.hosts.with_address(src)):
        return [host.ingress]
    ports = (Ingress(dpid, number) for dpid, ports in topology.ports.items() for number in ports)
    if edges := sorted(filter(topology.is_edge, ports)):
        return edges
    raise InputError("no switch with an edge port is connected, so there is no place for a rule")
