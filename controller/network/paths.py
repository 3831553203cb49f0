"""The loop-free tree over the links, and the shortest paths for the switches that we route on."""

from collections.abc import Mapping, Sequence, Set

import networkx as nx

from controller.network.bonds import Bonds, Group, Link
from controller.network.switch.pipeline import Forwarding
from controller.rules import Ingress


class Paths:
    def __init__(self) -> None:
        self.bonds = Bonds()
        self._graph = nx.Graph()
        self._next_hops: dict[int, dict[int, int]] = {}  # by destination, then by switch

    def next_hops(self, to: int) -> dict[int, int]:
        """For each switch that can reach this one, the port on a shortest path."""
        if to not in self._next_hops:
            steps = nx.bfs_edges(self._graph, to) if to in self._graph else ()
            self._next_hops[to] = {at: self._graph[at][via]["ends"][at] for via, at in steps}
        return self._next_hops[to]

    def plan(
        self, links: Sequence[Link], present: Set[Ingress], forwarding: Mapping[int, Forwarding]
    ) -> set[Ingress]:
        """The ports of a tree that is as like the `present` one as can be."""
        graph = nx.Graph()
        # Links of the present tree come first, so that they win over parallel ones.
        for a, b in sorted(links, key=lambda link: not present >= set(link)):
            if graph.has_edge(a.dpid, b.dpid):
                graph[a.dpid][b.dpid]["links"].append((a, b))
            elif a.dpid != b.dpid:
                kinds = {forwarding[a.dpid], forwarding[b.dpid]}
                # We cannot shut a link between two switches of others, so the tree must have it.
                weight = 0 if kinds == {Forwarding.EXISTING} else 1 if present >= {a, b} else 2
                graph.add_edge(a.dpid, b.dpid, links=[(a, b)], weight=weight)
        spanning = [edge["links"] for *_, edge in nx.minimum_spanning_edges(graph)]
        groups = [_groups(parallel, forwarding) for parallel in spanning]
        self.bonds.follow({group for each in groups for group in each})
        tree: set[Ingress] = set()
        for parallel, each in zip(spanning, groups, strict=True):
            verdicts = [self.bonds.is_bond(group) for group in each]
            was_bond = set(verdicts) == {None} and all(present >= set(link) for link in parallel)
            if each and not (any(verdicts) or was_bond):
                tree.update(max(parallel, key=self.bonds.vlans_of))
            else:
                tree.update(*parallel[: None if each else 1])
        graph.remove_edges_from(
            (a, b)
            for a, b, edge in list(graph.edges(data=True))
            if tree.isdisjoint(end for link in edge["links"] for end in link)
            and {forwarding[a], forwarding[b]} != {Forwarding.OWN}
        )
        for *_, edge in graph.edges(data=True):
            a, b = next((link for link in edge["links"] if link[0] in tree), edge["links"][0])
            edge["ends"] = {a.dpid: a.port, b.dpid: b.port}
        self._graph, self._next_hops = graph, {}
        return tree


def _groups(parallel: Sequence[Link], forwarding: Mapping[int, Forwarding]) -> list[Group]:
    """Parallel links as seen from each end that could be a bond."""
    ways = (parallel, [(b, a) for a, b in parallel]) if len(parallel) > 1 else ()
    return [frozenset(way) for way in ways if forwarding[way[0][0].dpid] is Forwarding.NORMAL]
