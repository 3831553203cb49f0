"""Keeps each switch's entries for known hosts on the shortest paths, touching only what changed."""

from collections.abc import Iterator
from ipaddress import IPv4Address

from controller.network.hosts import Host, Hosts, split_key
from controller.network.openflow.messages import Entry
from controller.network.switch.connected import Switch
from controller.network.topology import Topology
from controller.rules import Network, Scope

ROUTES_AT_ONCE = 2048
"""A campus has switches times hosts of them, and packets must not wait for all."""


class Router:
    def __init__(self, topology: Topology, hosts: Hosts, switches: dict[int, Switch]) -> None:
        self._topology, self._hosts, self._switches = topology, hosts, switches
        self._rerouting: Iterator[int] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._rerouting or self._hosts.changed) and self._topology.settled

    def follow_paths(self) -> None:
        """After the topology has been planned anew."""
        self._rerouting = self._reroute()

    def work(self) -> None:
        """Do some of what is due. Call it while `busy`."""
        done = 0
        for routes in self._rerouting or ():
            if (done := done + routes) >= ROUTES_AT_ONCE:
                return
        self._rerouting = None
        while self._hosts.changed and done < ROUTES_AT_ONCE:
            host = self._hosts.get(key := self._hosts.changed.pop())
            for switch in self._switches.values():
                self._update(switch, *split_key(key), host)
            done += len(self._switches)

    def ports_for(self, dpid: int, scope: Scope) -> tuple[int, ...]:
        """Where a rule sends the packets that it passes, on a switch with no forward table."""
        if scope.dst is not None and not isinstance(scope.dst, Network):
            host = self._hosts.with_address(scope.dst)
            if host and (entry := self._entry(self._switches[dpid], host)):
                return entry.outputs[:1]
        return tuple(number for number, port in self._topology.ports[dpid].items() if port.floods)

    def _reroute(self) -> Iterator[int]:
        """Yields after each switch how much work it took."""
        hosts, by_switch = self._hosts.all(), dict[int, list[Host]]()
        for host in hosts:
            by_switch.setdefault(host.ingress.dpid, []).append(host)
        for switch in filter(None, map(self._switches.get, list(self._switches))):
            before, hops = switch.next_hops, {to: self._next_hop(switch, to) for to in by_switch}
            switch.next_hops = hops
            if before is None:
                switch.tables.set_routes(filter(None, (self._entry(switch, h) for h in hosts)))
                yield len(hosts)
                continue
            moved = [host for to in hops if before.get(to) != hops[to] for host in by_switch[to]]
            for host in moved:
                self._update(switch, host.mac, host.vlan, host)
            yield len(hops) + len(moved)

    def _update(self, switch: Switch, mac: int, vlan: int, host: Host | None) -> None:
        if host and switch.next_hops is not None:
            switch.next_hops[host.ingress.dpid] = self._next_hop(switch, host.ingress.dpid)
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
        return self._topology.next_hops(to).get(switch.dpid, 0)
