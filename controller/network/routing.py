"""Keeps each switch's entries for known hosts on the shortest paths, touching only what changed."""

from ipaddress import IPv4Address

from controller.network.hosts import Host, Hosts, split_key
from controller.network.openflow.messages import Entry
from controller.network.switch.connected import Switch
from controller.network.topology import Topology
from controller.rules import Network, Scope


class Router:
    def __init__(self, topology: Topology, hosts: Hosts, switches: dict[int, Switch]) -> None:
        self._topology, self._hosts, self._switches = topology, hosts, switches

    def follow_paths(self) -> None:
        """After the topology has been planned anew."""
        by_switch: dict[int, list[Host]] = {}
        for host in self._hosts.all():
            by_switch.setdefault(host.ingress.dpid, []).append(host)
        for switch in self._switches.values():
            before, switch.next_hops = switch.next_hops, {}
            if before is None:
                entries = (self._entry(switch, h) for hosts in by_switch.values() for h in hosts)
                switch.tables.set_routes(filter(None, entries))
                continue
            for dpid, hosts in by_switch.items():
                if before.get(dpid, -1) != self._next_hop(switch, dpid):
                    for host in hosts:
                        self._update(switch, host.mac, host.vlan, host)

    def follow_hosts(self) -> None:
        for key in self._hosts.changed:
            host = self._hosts.get(key)
            for switch in self._switches.values():
                self._update(switch, *split_key(key), host)
        self._hosts.changed.clear()

    def ports_for(self, dpid: int, scope: Scope) -> tuple[int, ...]:
        """Where a rule sends the packets that it passes, on a switch with no forward table."""
        if scope.dst is not None and not isinstance(scope.dst, Network):
            host = self._hosts.with_address(scope.dst)
            if host and (entry := self._entry(self._switches[dpid], host)):
                return entry.outputs[:1]
        return tuple(number for number, port in self._topology.ports[dpid].items() if port.floods)

    def _update(self, switch: Switch, mac: int, vlan: int, host: Host | None) -> None:
        if host and (entry := self._entry(switch, host)):
            switch.tables.put(entry)
        else:
            switch.tables.discard(switch.pipeline.route(mac, vlan, 0, 0))

    def _entry(self, switch: Switch, host: Host) -> Entry | None:
        if switch.dpid == host.ingress.dpid:
            ipv4 = int(host.address) if isinstance(host.address, IPv4Address) else 0
            return switch.pipeline.route(host.mac, host.vlan, host.ingress.port, ipv4)
        port = self._next_hop(switch, host.ingress.dpid)
        return switch.pipeline.route(host.mac, host.vlan, port, 0) if port else None

    def _next_hop(self, switch: Switch, to: int) -> int:
        port = self._topology.next_hops(to).get(switch.dpid, 0)
        if switch.next_hops is not None:
            switch.next_hops[to] = port
        return port
