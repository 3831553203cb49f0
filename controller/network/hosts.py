"""Where each host is. An idle one is forgotten only when it does not answer a probe."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from controller.network.context import Context
from controller.network.learning import CANDIDATE_BITS, HOST, MAX_NEWS, RESOLVED, sift
from controller.network.moves import ANSWER_S, Moves
from controller.network.topology import Topology
from controller.rules import Ingress
from detector.packets import (
    IPV4_PREFIX,
    Address,
    Packets,
    Rows,
    format_mac,
    join,
    to_address,
    to_halves,
)

log = logging.getLogger(__name__)
IDLE_S = 300
PROBES = 3  # unanswered, a tick apart
MAX_DOUBTS = 256
NEWS_PER_TICK = 20_000
WARN_EVERY_S = 60


class Host(NamedTuple):
    mac: int
    vlan: int
    ingress: Ingress
    address: Address | None
    seen_at: float


class Doubt(NamedTuple):
    since: float
    probes: int


class Hosts:
    def __init__(self, topology: Topology, context: Context) -> None:
        # Work for the caller, which takes from each.
        self.changed: set[int] = set()  # keys
        self.to_probe: list[Host] = []
        self.to_announce: list[Host] = []
        self.moves = Moves()
        self._topology, self._context = topology, context
        self._rows: Rows = np.zeros(0, HOST)
        self._candidates = np.zeros(1 << CANDIDATE_BITS, HOST)
        self._news = np.zeros(MAX_NEWS, HOST)
        self._budget = NEWS_PER_TICK
        self._counts: Counter[Ingress] = Counter()
        self._crowded: set[Ingress] = set()
        self._doubts: dict[int, Doubt] = {}
        self._warned_at = -np.inf

    def __len__(self) -> int:
        return len(self._rows)

    def all(self) -> list[Host]:
        return [_host(row) for row in self._rows.tolist()]

    def get(self, key: int) -> Host | None:
        index = self._index(key)
        return None if index is None else _host(self._rows[index].item())

    def with_address(self, address: Address) -> Host | None:
        hi, lo = to_halves(address)
        rows = self._rows[(self._rows["hi"] == hi) & (self._rows["lo"] == lo)]
        return _host(rows[0].item()) if len(rows) == 1 else None

    def probe(self, mac: int) -> None:
        """Ask the host with this MAC for its address, if it is known."""
        rows = self._rows[self._rows["key"] & np.uint64((1 << 48) - 1) == mac]
        self.to_probe += map(_host, rows[:1].tolist())

    def observe(self, packets: Packets, dpid: int, ports: Rows) -> Packets:
        """Learn from a switch's packet-ins, and return those that edge ports tapped."""
        now, news = self._context.now, self._news
        kept, raised, probes = sift(
            packets, np.uint64(dpid), now, ports, self._rows, self._candidates, news
        )
        if raised:
            self._budget -= raised
            if self._budget > 0:
                for row in news[:raised].tolist():
                    self._consider(row)
        if len(probes):
            for token, port in dict.fromkeys(map(tuple, probes.tolist())):
                self._topology.hear(token, Ingress(dpid, port))
        return packets[:kept]

    def adopt(self, mac: int, vlan: int, ingress: Ingress, ipv4: int) -> None:
        address = (0, ipv4 and IPV4_PREFIX | ipv4)
        key, trust = vlan << 48 | mac, RESOLVED if ipv4 else 0
        self._consider((key, ingress.dpid, *address, self._context.now, 0, ingress.port, trust, 0))

    def vacate(self, ports: Iterable[Ingress]) -> None:
        for ingress in ports:
            self._crowded.discard(ingress)
            if ingress in self._counts:
                rows = self._rows
                self._forget((rows["dpid"] == ingress.dpid) & (rows["port"] == ingress.port))

    def tick(self) -> None:
        self._budget = NEWS_PER_TICK
        self.moves.expire(self._context.now)
        gone = []
        for key, doubt in list(self._doubts.items()):
            host = self.get(key)
            if host is None or host.seen_at >= doubt.since:
                del self._doubts[key]
            elif doubt.probes >= PROBES:
                del self._doubts[key]
                gone.append(key)
            else:
                self._doubts[key] = doubt._replace(probes=doubt.probes + 1)
                self.to_probe.append(host)
        if gone:
            self._forget(np.isin(self._rows["key"], np.array(gone, np.uint64)))
        idle = self._rows["key"][self._rows["seen"] < self._context.now - IDLE_S]
        for key in idle[: max(MAX_DOUBTS // 2 - len(self._doubts), 0)].tolist():
            if key not in self._doubts and (host := self.get(key)):
                self._doubts[key] = Doubt(self._context.now, 1)
                self.to_probe.append(host)

    def settle_moves(self) -> None:
        """Take each move's second step. Call it when `moves` are due."""
        for key, move in self.moves.take_due(self._context.now):
            if move.asks_first:
                self._relocate(key, move.new)
            elif host := self.get(key):
                self.to_probe.append(host._replace(ingress=move.old))

    def _consider(self, row: tuple[float, ...]) -> None:
        key, ingress, now = int(row[0]), _host(row).ingress, self._context.now
        if not self._topology.is_edge(ingress):
            return
        if (known := self.get(key)) is None:
            self._add(row)
        elif row[-1] and (move := self.moves.answered(key, ingress, now)):
            self._put_back(key, ingress, move.new)
        elif known.ingress == ingress:
            self.changed.add(key)
        elif not row[-1]:
            move = self.moves.claim(key, known.ingress, ingress, now)
            if not self.moves.is_contested(key, now):
                self._relocate(key, ingress)
            elif move:
                self.to_probe.append(known)

    def _put_back(self, key: int, ingress: Ingress, claimant: Ingress) -> None:
        self._relocate(key, ingress)
        if host := self.get(key):
            self._rows["raised"][self._place(key)] = self._context.now + ANSWER_S
            self.to_announce.append(host)
            self._report_forgery(host, claimant)

    def _relocate(self, key: int, ingress: Ingress) -> None:
        index = self._index(key)
        if index is not None and self._topology.is_edge(ingress):
            row = self._rows[index].copy()
            if (row["dpid"], row["port"]) != ingress:
                row["dpid"], row["port"], row["seen"] = *ingress, self._context.now
                self._forget(self._rows["key"] == key)
                self._add(row.item())

    def _add(self, row: tuple[float, ...]) -> None:
        key, ingress, settings = int(row[0]), _host(row).ingress, self._context.settings
        if (
            len(self._rows) < settings.max_hosts
            and self._counts[ingress] < settings.max_hosts_per_port
        ):
            rows, at = self._rows, self._place(key)
            self._rows = join([rows[:at], np.array([row], HOST), rows[at:]])
            self.changed.add(key)
            self._counts[ingress] += 1
            self._count_stations(ingress)
        else:
            self._context.totals["hosts_refused"] += 1
            if ingress not in self._crowded:
                log.warning("No room for more hosts on %s: they are not learned", ingress)
                self._crowded.add(ingress)
                self._count_stations(ingress)

    def _forget(self, gone: np.typing.NDArray[np.bool_]) -> None:
        self.changed.update(self._rows["key"][gone].tolist())
        left = Counter(_host(row).ingress for row in self._rows[gone].tolist())
        self._rows = self._rows[~gone]
        self._counts -= left
        for ingress in left:
            self._crowded.discard(ingress)
            self._count_stations(ingress)

    def _count_stations(self, ingress: Ingress) -> None:
        # A port with hosts that we cannot count must never pass for one host's own.
        least = 2 if ingress in self._crowded else 0
        self._context.listener.stations(ingress, max(self._counts[ingress], least))

    def _report_forgery(self, host: Host, claimant: Ingress) -> None:
        self._context.totals["macs_forged"] += 1
        if self._context.now - self._warned_at >= WARN_EVERY_S:
            self._warned_at = self._context.now
            text = "%s was seen on %s but still answers on %s, where it stays"
            log.warning(text, format_mac(host.mac), claimant, host.ingress)

    def _place(self, key: int) -> int:
        return int(self._rows["key"].searchsorted(np.uint64(key)))

    def _index(self, key: int) -> int | None:
        at = self._place(key)
        return at if at < len(self._rows) and self._rows["key"][at] == key else None


def split_key(key: int) -> tuple[int, int]:
    """The MAC address and the VLAN."""
    return key & (1 << 48) - 1, key >> 48


def _host(row: tuple[float, ...]) -> Host:
    key, dpid, hi, lo, _, _, port, trust, _ = map(int, row)
    address = to_address(hi, lo) if trust else None
    return Host(*split_key(key), Ingress(dpid, port), address, row[4])
