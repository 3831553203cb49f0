"""The entries that make a switch guard, forward and tap, as data.

guard    rules, else on to forward
forward  probes to the controller; ports that could make a loop dropped; the rest sent on its way
tap      counting rules, else a metered copy to the controller, from edge ports only

The tap comes last, so its meters drop only copies. On Open vSwitch the three stand in front of
table 0: its first entry marks a packet and sends it here, and forwarding is a second pass through
that table. A switch with fewer than three tables gets guard and forward in one, and each
forwarding entry makes the copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import lru_cache

from controller.network.openflow import nicira
from controller.network.openflow.messages import KEPT_MATCHES, Entry, Match, match, ofp
from controller.network.probes import PROBE_MAC, TOKEN_MASK, TOKEN_PREFIX
from controller.network.switch.cookies import Kind, cookie
from detector.packets import ARP, ICMPV6, IPV6, LLDP, format_mac

PLAIN_TABLES, FRONT_TABLES = (0, 1, 2), (200, 201, 202)
FRONT = 0xFFFF
RULES = 1000  # a rule's own priority is added to this
PORT_LLDP, OTHER_LLDP, HOLD, PROBE_ANSWER, ROUTE, OFF_TREE = 60, 50, 40, 30, 20, 10
COPY_CONTROL, COPY_REST = 2, 1
NEIGHBOUR_DISCOVERY = (135, 136)
ONE_LINK = ("01:80:c2:00:00:01", "01:80:c2:00:00:02", "01:80:c2:00:00:03")
"""The groups of pause frames, LACP and EAPOL, which no bridge passes on."""
SPARES = 8
TO_CONTROLLER, TO_NORMAL, TO_TABLE = (ofp.OFPP_CONTROLLER,), (ofp.OFPP_NORMAL,), (ofp.OFPP_TABLE,)
FIXED, EDGE, LINK = cookie(Kind.FIXED), cookie(Kind.EDGE), cookie(Kind.LINK)


class Forwarding(StrEnum):
    EXISTING = auto()  # by entries that are not ours
    NORMAL = auto()  # by the switch's own learning, along our tree
    OWN = auto()  # by our routes


@dataclass(frozen=True, slots=True)
class Pipeline:
    forwarding: Forwarding
    tables: tuple[int, ...]  # three, or one
    controller: int = 0  # the id of the connection that gets our packet-ins

    @property
    def pipelined(self) -> bool:
        return len(self.tables) > 1

    @property
    def in_front(self) -> bool:
        return self.tables == FRONT_TABLES and self.forwarding is not Forwarding.OWN

    @property
    def guard(self) -> int:
        return self.tables[0]

    @property
    def forward(self) -> int:
        return self.tables[self.pipelined]

    @property
    def tap(self) -> int:
        return self.tables[-1]

    @property
    def onward(self) -> tuple[int, ...]:
        """The output that forwards any packet, unless we route it ourselves."""
        if self.forwarding is Forwarding.OWN:
            return ()
        return TO_TABLE if self.in_front else TO_NORMAL

    def common(self, lldp_meter: int, flood_ports: tuple[int, ...]) -> Iterator[Entry]:
        """The entries of no one port. The one that lets packets into the others comes last."""
        yield self.to_us(Entry(self.forward, OTHER_LLDP, self._probes(), FIXED, lldp_meter))
        yield self._deliver(PROBE_ANSWER, FIXED, (), match(eth_dst=format_mac(PROBE_MAC)))
        yield self._deliver(0, FIXED, self.onward or flood_ports, match())
        if self.forwarding is Forwarding.OWN:
            for group in ONE_LINK:
                yield self._deliver(PROBE_ANSWER, FIXED, (), match(eth_dst=group))
        if self.pipelined:
            yield Entry(self.tap, 0, match(), FIXED)
            yield Entry(self.guard, 0, match(), FIXED, goto=self.forward)
        if self.in_front and self.forwarding is Forwarding.NORMAL:
            yield Entry(0, 0, match(), FIXED, outputs=TO_NORMAL)
        if self.in_front:
            yield Entry(0, FRONT, match(**{nicira.MARK: 0}), FIXED, goto=self.guard, marks=True)

    def spares(self) -> Iterator[Entry]:
        """Places kept for rules in case the table fills up."""
        goto = self.forward if self.pipelined else 0
        for index in range(SPARES):
            yield Entry(self.guard, 1, never(index), cookie(Kind.SPARE), goto=goto)

    def held_port(self, port: int) -> Entry:
        return Entry(self.forward, HOLD, match(in_port=port), FIXED)

    def off_tree(self, port: int) -> Entry:
        return Entry(self.forward, OFF_TREE, match(in_port=port), FIXED)

    def link_port(self, port: int) -> Entry:
        return self.to_us(Entry(self.forward, PORT_LLDP, self._probes(in_port=port), LINK))

    def edge_port(self, port: int, meter: int, control_meter: int) -> Iterator[Entry]:
        # A host's LLDP spends its own port's meter, so it cannot starve discovery.
        probes = self._probes(in_port=port)
        yield self.to_us(Entry(self.forward, PORT_LLDP, probes, EDGE, control_meter))
        if not self.pipelined:
            return
        yield self.to_us(Entry(self.tap, COPY_REST, match(in_port=port), FIXED, meter))
        control = [match(in_port=port, eth_type=ARP)] + [
            match(in_port=port, eth_type=IPV6, ip_proto=ICMPV6, icmpv6_type=kind)
            for kind in NEIGHBOUR_DISCOVERY
        ]
        for fields in control:
            yield self.to_us(Entry(self.tap, COPY_CONTROL, fields, FIXED, control_meter))

    def route(self, mac: int, vlan: int, port: int, ipv4: int) -> Entry:
        return self._deliver(ROUTE, cookie(Kind.ROUTE, ipv4), (port,), _to_host(mac, vlan))

    def to_us(self, entry: Entry) -> Entry:
        """The entry, with a last output that sends us a packet-in."""
        return entry._replace(outputs=entry.outputs + TO_CONTROLLER, controller=self.controller)

    def _probes(self, **fields: int) -> Match:
        """Our link probes. In front of table 0, the LLDP of others must go on to it."""
        own = {"eth_src": (format_mac(TOKEN_PREFIX), format_mac(TOKEN_MASK))}
        return match(eth_type=LLDP, **fields, **own if self.in_front else {})

    def _deliver(self, priority: int, mark: int, ports: tuple[int, ...], fields: Match) -> Entry:
        if self.pipelined:
            return Entry(self.tables[1], priority, fields, mark, 0, ports, self.tables[2])
        return self.to_us(Entry(self.guard, priority, fields, mark, 0, ports))


def never(index: int, **fields: object) -> Match:
    """A match for no frame, since none comes from a group address."""
    return match(eth_src=format_mac(1 << 40 | index), **fields)


@lru_cache(maxsize=KEPT_MATCHES)
def _to_host(mac: int, vlan: int) -> Match:
    """One object for the routes of every switch."""
    return match(eth_dst=format_mac(mac), vlan_vid=vlan and vlan | ofp.OFPVID_PRESENT)
