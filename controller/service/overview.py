"""The running network and its rules, as the API shows them."""

import math
from heapq import nsmallest
from typing import Literal

from controller import clock
from controller.defence import Defence
from controller.network.core import Network
from controller.network.hosts import Host
from controller.service.incidents import IncidentView
from controller.service.schema import HostView, LinkEnd, LinkView, PortView, RuleView, SwitchView
from detector.packets import format_mac


def switches(network: Network) -> list[SwitchView]:
    return [
        SwitchView(
            dpid=f"{dpid:x}",
            address=connection.address,
            standby=dpid not in network.switches,
            forwarding=network.switches[dpid].pipeline.forwarding
            if dpid in network.switches
            else None,
            warning=connection.warning,
            ports=[
                PortView(number=number, name=port.name, state=port.state)
                for number, port in sorted(network.topology.ports.get(dpid, {}).items())
            ],
        )
        for dpid, connection in sorted(network.connections.items())
    ]


def links(network: Network) -> list[LinkView]:
    return [
        LinkView(
            a=LinkEnd(dpid=f"{a.dpid:x}", port=a.port), b=LinkEnd(dpid=f"{b.dpid:x}", port=b.port)
        )
        for a, b in network.topology.links()
    ]


def hosts(network: Network, defence: Defence, limit: int) -> list[HostView]:
    """Those with a part in an open incident come first."""
    attacks = [
        each.scope
        for each in defence.incidents.values()
        if each.label not in ("manual", "mutated", "unknown")
        and (each.label, each.action) != ("heavy", "alert")
    ]
    victims = {scope.dst for scope in attacks} - {None}
    sources = {(scope.ingress, scope.src) for scope in attacks}

    def role(host: Host) -> Literal["attacker", "victim"] | None:
        if host.address in victims:
            return "victim"
        named = (host.ingress, host.address) in sources or (host.ingress, None) in sources
        return "attacker" if named else None

    def view(host: Host) -> HostView:
        guess = None if host.address is None else defence.device(host.address)
        return HostView(
            mac=format_mac(host.mac),
            vlan=host.vlan,
            address=None if host.address is None else str(host.address),
            dpid=f"{host.ingress.dpid:x}",
            port=host.ingress.port,
            seen_at=clock.to_wall(host.seen_at),
            device=guess.device if guess else None,
            device_confidence=guess.confidence if guess else None,
            role=role(host),
        )

    first = nsmallest(limit, network.hosts.all(), key=lambda h: (not role(h), h.ingress, h.mac))
    return [view(host) for host in first]


def rules(network: Network, defence: Defence, views: dict[int, IncidentView]) -> list[RuleView]:
    """The drop and limit rules of these incidents, newest first."""
    incidents, placements, found = defence.incidents, network.placements(), []
    for key, view in reversed(views.items()):
        incident, placement = incidents.get(key), placements.get(key)
        if incident and incident.rules and (incident.enforced or incident.failure):
            assert view.action != "alert"
            state = placement.state if placement else "pending"
            found.append(
                RuleView(
                    id=view.id,
                    action=view.action,
                    rate=incident.limit if view.action == "limit" else None,
                    label=view.label,
                    scope=view.scope,
                    src=view.source,
                    dst=view.victim,
                    dpid=view.dpid,
                    port=view.port,
                    reason=view.reason,
                    state="failed" if incident.failure else state,
                    note=incident.failure or "",
                    packets=incident.matched_packets,
                    peers=[str(rule.scope) for rule in incident.passes],
                    expires_at=None
                    if math.isinf(incident.ends_by)
                    else clock.to_wall(incident.ends_by),
                )
            )
    return found
