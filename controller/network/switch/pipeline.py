"""The entries that make a switch forward and tap, as data.

guard    rules, else on to forward
forward  LLDP to the controller; unclassified ports dropped; to a known host's port, else flooded
tap      counting rules, else a metered copy to the controller, from edge ports only

The tap comes last, so its meters drop only copies. A switch with fewer than three tables gets guard
and forward in one, and each forwarding entry makes the copy.
"""

from collections.abc import Iterator
from functools import lru_cache

from controller.network.openflow.messages import KEPT_MATCHES, Entry, Match, match, ofp
from controller.network.probes import PROBE_MAC
from controller.network.switch.cookies import Kind, cookie
from detector.packets import ARP, ICMPV6, IPV6, LLDP, format_mac

GUARD, FORWARD, TAP = range(3)
RULES = 1000  # a rule's own priority is added to this
PORT_LLDP, OTHER_LLDP, HOLD, PROBE_ANSWER, ROUTE, OFF_TREE = 60, 50, 40, 30, 20, 10
COPY_CONTROL, COPY_REST = 2, 1
NEIGHBOUR_DISCOVERY = (135, 136)
SPARES = 8
TO_CONTROLLER = (ofp.OFPP_CONTROLLER,)
FIXED, EDGE, LINK = cookie(Kind.FIXED), cookie(Kind.EDGE), cookie(Kind.LINK)


class Pipeline:
    def __init__(self, pipelined: bool) -> None:
        self.pipelined = pipelined
        self._forward = FORWARD if pipelined else GUARD

    def common(self, lldp_meter: int) -> Iterator[Entry]:
        lldp = match(eth_type=LLDP)
        yield Entry(self._forward, OTHER_LLDP, lldp, FIXED, lldp_meter, TO_CONTROLLER)
        yield self._deliver(PROBE_ANSWER, FIXED, (), match(eth_dst=format_mac(PROBE_MAC)))
        if self.pipelined:
            yield Entry(GUARD, 0, match(), FIXED, goto=FORWARD)
            yield Entry(TAP, 0, match(), FIXED)

    def spares(self) -> Iterator[Entry]:
        """Places kept for rules in case the table fills up. No frame comes from a group address."""
        for index in range(SPARES):
            never = match(eth_src=format_mac(1 << 40 | index))
            yield Entry(GUARD, 1, never, cookie(Kind.SPARE), goto=self._forward)

    def held_port(self, port: int) -> Entry:
        return Entry(self._forward, HOLD, match(in_port=port), FIXED)

    def off_tree(self, port: int) -> Entry:
        return Entry(self._forward, OFF_TREE, match(in_port=port), FIXED)

    def link_port(self, port: int) -> Entry:
        lldp = match(in_port=port, eth_type=LLDP)
        return Entry(self._forward, PORT_LLDP, lldp, LINK, outputs=TO_CONTROLLER)

    def edge_port(self, port: int, meter: int, control_meter: int) -> Iterator[Entry]:
        # A host's LLDP spends its own port's meter, so it cannot starve discovery.
        lldp = match(in_port=port, eth_type=LLDP)
        yield Entry(self._forward, PORT_LLDP, lldp, EDGE, control_meter, TO_CONTROLLER)
        if not self.pipelined:
            return
        yield Entry(TAP, COPY_REST, match(in_port=port), FIXED, meter, TO_CONTROLLER)
        control = [match(in_port=port, eth_type=ARP)] + [
            match(in_port=port, eth_type=IPV6, ip_proto=ICMPV6, icmpv6_type=kind)
            for kind in NEIGHBOUR_DISCOVERY
        ]
        for fields in control:
            yield Entry(TAP, COPY_CONTROL, fields, FIXED, control_meter, TO_CONTROLLER)

    def flood(self, ports: tuple[int, ...]) -> Entry:
        return self._deliver(0, FIXED, ports, match())

    def route(self, mac: int, vlan: int, port: int, ipv4: int) -> Entry:
        return self._deliver(ROUTE, cookie(Kind.ROUTE, ipv4), (port,), _to_host(mac, vlan))

    def _deliver(self, priority: int, mark: int, ports: tuple[int, ...], fields: Match) -> Entry:
        if self.pipelined:
            return Entry(FORWARD, priority, fields, mark, 0, ports, TAP)
        return Entry(GUARD, priority, fields, mark, 0, ports + TO_CONTROLLER)


@lru_cache(maxsize=KEPT_MATCHES)
def _to_host(mac: int, vlan: int) -> Match:
    """One object for the routes of every switch."""
    return match(eth_dst=format_mac(mac), vlan_vid=vlan and vlan | ofp.OFPVID_PRESENT)
