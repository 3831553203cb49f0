"""Which ports lead to hosts and which to switches, and which of those are on the tree.

1. A port that comes up is held: the switch drops whatever enters it but LLDP.
2. It sends a probe with a new secret token. If that arrives at another port, the two are a link.
3. Otherwise the port becomes an edge port, flooded to and tapped.
4. If an edge port's token turns up elsewhere, the port is only held and probed again. Two hosts
   could have passed that token through the network; through a held port they cannot.
5. A link whose probes stop falls silent: it stays shut until they return or the port goes down.

Where others forward, no port may be held. There each is an edge port unless its probes make it a
link, and its counters bear that out.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from controller.network.audit import Audit
from controller.network.context import Context
from controller.network.openflow.messages import PortDescription, ofp
from controller.network.paths import Paths
from controller.network.probes import new_token
from controller.network.switch.pipeline import Forwarding
from controller.rules import Ingress

log = logging.getLogger(__name__)
HOLD_S = 0.1  # after the switch has confirmed that the probe left
MAX_HOLD_S = 2.0
LINK_EVERY, EDGE_EVERY, PATIENCE = 3, 30, 10  # ticks
MAX_PORTS = 4096  # of one switch


class State(StrEnum):
    DOWN = auto()
    HELD = auto()
    EDGE = auto()
    LINK = auto()
    SILENT = auto()


@dataclass(slots=True)
class Port:
    name: str
    state: State = State.DOWN
    peer: Ingress | None = None  # also None on a link that was read back and not yet heard
    on_tree: bool = False
    token: int = 0
    since: int = 0  # the tick of its last change, or of its link's last probe
    has_hosts: bool = False  # as its counters showed, so it is no link until it has been down

    @property
    def floods(self) -> bool:
        return self.state is State.EDGE or (self.state is State.LINK and self.on_tree)


class Topology:
    def __init__(self, context: Context) -> None:
        self.ports: dict[int, dict[int, Port]] = {}
        self.forwarding: dict[int, Forwarding] = {}
        self.paths, self.audit = Paths(), Audit()
        self.held: dict[Ingress, float] = {}  # until when
        # Work for the caller, which clears each.
        self.changed: set[int] = set()
        self.to_probe: set[Ingress] = set()
        self.vacated: set[Ingress] = set()  # ports whose hosts are gone
        self.audited: set[int] = set()  # switches whose port counters are wanted
        self.tree_grew = False
        self._context = context
        self._tokens: dict[int, Ingress] = {}
        self._unheard: set[Ingress] = set()
        self._stale = False
        self._ticks = 0

    @property
    def settled(self) -> bool:
        """False while switches still forward along links that we have not yet rediscovered."""
        return not self._unheard

    @property
    def needs_plan(self) -> bool:
        return self._stale and self.settled

    def port(self, ingress: Ingress) -> Port | None:
        return self.ports.get(ingress.dpid, {}).get(ingress.port)

    def is_edge(self, ingress: Ingress) -> bool:
        port = self.port(ingress)
        return port is not None and port.state is State.EDGE

    def off_tree(self, dpid: int) -> set[int]:
        """A switch's links that must pass nothing in. Those between others' switches never are."""
        return {
            number
            for number, port in self.ports[dpid].items()
            if port.state is State.LINK and not port.on_tree
            if not (port.peer and self._is_theirs(port.peer) and self._is_theirs(Ingress(dpid, 0)))
        }

    def links(self) -> Iterator[tuple[Ingress, Ingress]]:
        for ingress, port in self._all():
            if port.peer and ingress < port.peer:
                yield ingress, port.peer

    def join(
        self,
        dpid: int,
        forwarding: Forwarding,
        ports: list[PortDescription],
        found: dict[int, State] | None,
        shut: set[int],
    ) -> None:
        """`found` and `shut` are how the switch's own entries treat its ports.

        `found` is None if the switch has stayed connected, so that we know better.
        """
        self.forwarding[dpid] = forwarding
        for number in self.ports.setdefault(dpid, {}).keys() - {port.number for port in ports}:
            self.remove(Ingress(dpid, number))
        for description in ports:
            ingress = Ingress(dpid, description.number)
            self.describe(dpid, description)
            if (port := self.port(ingress)) is None or port.state is State.DOWN:
                continue
            state = port.state if found is None else found.get(ingress.port, State.HELD)
            is_open = state in (State.EDGE, State.LINK) or not self._is_theirs(ingress)
            if (port.state is state and is_open) or self._is_uplink(ingress):
                continue
            self._set(ingress, state)
            if state is State.HELD:
                self.vacated.add(ingress)  # the switch was reset, and perhaps rewired
            elif state is State.LINK:
                port.on_tree = ingress.port not in shut
                self._unheard.add(ingress)
        self.changed |= {dpid, *(port.peer.dpid for port in self.ports[dpid].values() if port.peer)}
        self._stale = True

    def leave(self, dpid: int) -> None:
        for number in list(self.ports.get(dpid, ())):
            self.remove(Ingress(dpid, number))
        self.ports.pop(dpid, None)
        self.forwarding.pop(dpid, None)

    def describe(self, dpid: int, description: PortDescription) -> None:
        number, name, up, _ = description
        ports, ingress = self.ports[dpid], Ingress(dpid, number)
        if number not in ports:
            if len(ports) >= MAX_PORTS or not (0 < number <= ofp.OFPP_MAX or _is_local(ingress)):
                return
            ports[number] = Port(name)
            self.changed.add(dpid)
        if up == (ports[number].state is State.DOWN):
            awake = State.EDGE if self._is_uplink(ingress) else State.HELD
            self._set(ingress, awake if up else State.DOWN)

    def remove(self, ingress: Ingress) -> None:
        if self.port(ingress):
            self._set(ingress, State.DOWN)
            del self.ports[ingress.dpid][ingress.port]

    def probe_left(self, ingress: Ingress, token: int) -> None:
        if ingress in self.held and self._tokens.get(token) == ingress:
            self.held[ingress] = min(self.held[ingress], self._context.now + HOLD_S)

    def hear(self, token: int, at: Ingress) -> None:
        self._stale |= self.paths.bonds.hear(token, at)
        origin, arrival = self._tokens.get(token), self.port(at)
        if origin is None or origin == at or self._is_uplink(at):
            return
        if arrival is None or arrival.state is State.DOWN:
            return
        departure = self.ports[origin.dpid][origin.port]
        if departure.has_hosts or arrival.has_hosts:
            return
        if departure.state is State.EDGE and not self._is_theirs(origin):
            self._set(origin, State.HELD)
            return
        if departure.peer != at:
            for end in (origin, at):
                self._set(end, State.LINK)
            departure.peer, arrival.peer = at, origin
            log.info("Link up: %s to %s", *sorted((origin, at)))
        departure.since = arrival.since = self._ticks

    def open_due(self) -> None:
        for ingress in [port for port, until in self.held.items() if until <= self._context.now]:
            self._set(ingress, State.EDGE)

    def tick(self) -> None:
        self._ticks += 1
        self.paths.bonds.tick()
        self._audit_links()
        for ingress, port in self._all():
            age = self._ticks - port.since
            if port.state is State.LINK and age > PATIENCE:
                self._set(ingress, State.SILENT)
            elif port.state is State.EDGE:
                if age < LINK_EVERY or self._ticks % EDGE_EVERY == 0:
                    self.to_probe.add(ingress)
            elif port.peer is None or (ingress < port.peer and self._ticks % LINK_EVERY == 0):
                self.to_probe.add(ingress)

    def plan(self) -> bool:
        """Recompute the tree and the paths if they are out of date, and say so."""
        if not self.needs_plan:
            return False
        self._stale = False
        present = {ingress for ingress, port in self._all() if port.on_tree}
        tree = self.paths.plan(list(self.links()), present, self.forwarding)
        for ingress in tree ^ present:
            self.ports[ingress.dpid][ingress.port].on_tree = ingress in tree
            self.changed.add(ingress.dpid)
        self.tree_grew |= bool(tree - present)
        return True

    def _audit_links(self) -> None:
        links = [link for link in self.links() if any(map(self._is_theirs, link))]
        self.audit.keep(ends := {end for link in links for end in link})
        self.audited = {end.dpid for end in ends}
        for a, b in links:
            if self.audit.has_other_senders(a, b) or self.audit.has_other_senders(b, a):
                log.warning(
                    "%s and %s pass probes, but have hosts behind them: both are tapped", a, b
                )
                for end in (a, b):
                    self._set(end, State.EDGE)
                    self.ports[end.dpid][end.port].has_hosts = True

    def _is_theirs(self, ingress: Ingress) -> bool:
        return self.forwarding[ingress.dpid] is Forwarding.EXISTING

    def _is_uplink(self, ingress: Ingress) -> bool:
        return ingress in self._context.settings.uplinks or _is_local(ingress)

    def _all(self) -> Iterator[tuple[Ingress, Port]]:
        for dpid, ports in self.ports.items():
            for number, port in ports.items():
                yield Ingress(dpid, number), port

    def _set(self, ingress: Ingress, state: State) -> None:
        port = self.ports[ingress.dpid][ingress.port]
        if state in (State.HELD, State.SILENT) and self._is_theirs(ingress):
            state = State.EDGE
        port.has_hosts &= state is not State.DOWN
        self._stale |= State.LINK in (state, port.state)
        if peer := port.peer:
            log.warning("Link down: %s to %s", *sorted((ingress, peer)))
            port.peer = self.ports[peer.dpid][peer.port].peer = None
            self._set(peer, State.SILENT)
        self.held.pop(ingress, None)
        self._unheard.discard(ingress)
        if state in (State.DOWN, State.HELD):
            self._tokens.pop(port.token, None)
            port.token = 0
        if state is State.HELD:
            self.held[ingress] = self._context.now + MAX_HOLD_S
        if state is not State.DOWN and not port.token and not self._is_uplink(ingress):
            port.token = new_token()
            self._tokens[port.token] = ingress
        if state in (State.DOWN, State.LINK):
            self.vacated.add(ingress)
        port.state, port.since = state, self._ticks
        port.on_tree &= state is State.LINK
        self.changed.add(ingress.dpid)
        self.to_probe.add(ingress)


def _is_local(ingress: Ingress) -> bool:
    return bool(ingress.port == ofp.OFPP_LOCAL)
