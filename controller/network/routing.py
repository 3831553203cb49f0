"""Keeps each switch's entries for known hosts on the shortest paths, touching only what changed."""

from collections.abc import Iterator
from ipaddress import IPv4Address
from itertools import islice

from controller.network.hosts import Host, Hosts, split_key
from controller.network.openflow.messages import Entry
from controller.network.switch.connected import Switch
from controller.network.switch.pipeline import Forwarding
from controller.network.topology import Topology
from controller.rules import Network, Scope
from detector.capture.decode import VLAN_TAGS

ROUTES_AT_ONCE = 1024
"""A campus has switches times hosts of them, and packets must not wait for all."""


class Router:
    def __init__(self, topology: Topology, hosts: Hosts, switches: dict[int, Switch]) -> None:
        self._topology, self._hosts, self._switches = topology, hosts, switches
        self._rerouting: Iterator[None] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._rerouting or self._hosts.changed) and self._topology.settled

    def follow_paths(self) -> None:
        """After the topology has been planned anew."""
        self._rerouting = self._reroute()

    def work(self) -> None:
        """Do some of what is due. Call it while `busy`."""
        done = sum(1 for _ in islice(self._rerouting or (), ROUTES_AT_ONCE))
        if done < ROUTES_AT_ONCE:
            self._rerouting = None
        while self._hosts.changed and done < ROUTES_AT_ONCE:
            host = self._hosts.get(key := self._hosts.changed.pop())
            for switch in filter(_is_routed, self._switches.values()):
                self._update(switch, *split_key(key), host)
                if host and switch.next_hops is not None:
                    switch.next_hops[host.ingress.dpid] = self._next_hop(switch, host.ingress.dpid)
            done += len(self._switches)

    def ports_for(self, dpid: int, scope: Scope) -> tuple[int, ...]:
        """Where a rule sends the packets that it passes, on a switch with no forward table."""
        if scope.dst is not None and not isinstance(scope.dst, Network):
            host = self._hosts.with_address(scope.dst)
            if host and (entry := self._entry(self._switches[dpid], host)):
                return entry.outputs[:1]
        return self._flood_ports(dpid)

    def ports_to(self, dpid: int, frame: bytes) -> tuple[int, ...]:
        """Where a switch's forward table sends a frame."""
        tagged = int.from_bytes(frame[12:14]) in VLAN_TAGS
        vlan = int.from_bytes(frame[14:16]) & 0xFFF if tagged else 0
        host = self._hosts.get(vlan << 48 | int.from_bytes(frame[:6]))
        entry = host and self._entry(self._switches[dpid], host)
        return entry.outputs[:1] if entry else self._flood_ports(dpid)

    def _flood_ports(self, dpid: int) -> tuple[int, ...]:
        return tuple(number for number, port in self._topology.ports[dpid].items() if port.floods)

    def _reroute(self) -> Iterator[None]:
        """Yields after each small step, at any of which a new plan may abandon it."""
        hosts, by_switch = self._hosts.all(), dict[int, list[Host]]()
        for host in hosts:
            by_switch.setdefault(host.ingress.dpid, []).append(host)
        for switch in filter(None, map(self._switches.get, list(self._switches))):
            if not _is_routed(switch):
                continue
            if switch.next_hops is None:
                switch.tables.keep_routes(switch.pipeline.route(h.mac, h.vlan, 0, 0) for h in hosts)
                switch.next_hops = {}
            for _ in self._follow(switch, switch.next_hops, by_switch):
                yield
                if self._switches.get(switch.dpid) is not switch:  # it is no longer ours to command
                    break

    def _follow(
        self, switch: Switch, hops: dict[int, int], by_switch: dict[int, list[Host]]
    ) -> Iterator[None]:
        for to, behind in by_switch.items():
            if hops.get(to) != (hop := self._next_hop(switch, to)):
                hops.pop(to, None)  # until they all follow the new one
                for host in behind:
                    self._update(switch, host.mac, host.vlan, host)
                    yield
                hops[to] = hop
            yield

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
        return self._topology.paths.next_hops(to).get(switch.dpid, 0)


def _is_routed(switch: Switch) -> bool:
    return switch.pipeline.forwarding is Forwarding.OWN
