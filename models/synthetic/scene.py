"""A scene, and the few ways in which its flows can talk."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from detector.bundle import BENIGN, HEAVY
from detector.packets import (
    ACK,
    ARP,
    FIN,
    ICMP,
    IPV4,
    IPV4_PREFIX,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    Packets,
    blank,
    in_order,
)

Array = NDArray[Any]
Option = TypeVar("Option")

CLIENT = IPV4_PREFIX | 0x0A010001  # 10.1.0.1, and more clients after it
SERVER = IPV4_PREFIX | 0x0A020001  # 10.2.0.1, likewise
STRANGERS = IPV4_PREFIX | 0xC6120000  # 198.18.0.0/15
DISTANT = IPV4_PREFIX | 0xC6130000  # 198.19.0.0/16, where a distant end's hosts are moved to
MULTICAST = IPV4_PREFIX | 0xE00000FB
START = 1_700_000_000.0
FULL = 1448
"""The payload of a full TCP segment."""
ECHO_REQUEST, ECHO_REPLY, UNREACHABLE = 8, 0, 3
BUDGET = 3000
"""About how many packets a long scene makes."""
GRE, ESP, SCTP = 47, 50, 132
VXLAN = 4789
ERRORS_A_SECOND = 1000
"""The most ICMP errors that a stack sends."""


class Way(Enum):
    """Which end of a scene is distant."""

    LOCAL = auto()  # neither
    OUTBOUND = auto()  # the servers
    INBOUND = auto()  # the clients


@dataclass(frozen=True, slots=True)
class Flows:
    """One entry for each flow in each array."""

    protocol: int
    src: Array
    dst: Array
    sport: Array
    dport: Array
    clock: Array  # seconds into the scene at which its next packet is due

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self, which: Any) -> Self:
        arrays = (self.src, self.dst, self.sport, self.dport, self.clock)
        return type(self)(self.protocol, *(array[which] for array in arrays))

    def after(self, delay_s: Any) -> Self:
        return replace(self, clock=self.clock + delay_s)


class Scene:
    """Collects packets as the tap would see them. All its choices come from `rng`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.tag = 0
        self.may_pad = self.may_shape = True
        """False where that mutation would turn an attack into benign traffic, or the reverse."""
        # The round trip from the tap to each end; usually one of them is close by.
        near, far = self.spread(1e-4, 3e-3), self.spread(2e-4, 0.25)
        self.client_s, self.server_s = self.pick((near, far), (far, near), (near, near))
        self.way = Way.LOCAL
        self._parts = [blank(0)]

    def place(self, *ways: Way) -> None:
        """Choose one of the ways, or of all, and round trips that suit it."""
        self.way = self.pick(*ways or (Way.LOCAL, Way.LOCAL, Way.OUTBOUND, Way.INBOUND))
        near, far = self.spread(5e-5, self.pick(1e-3, 3e-3, 0.02), 2), self.spread(2e-4, 0.25)
        self.client_s = far if self.way is Way.INBOUND else near[0]
        self.server_s = far if self.way is Way.OUTBOUND else near[1]

    def weigh(self, load: float, ordinary: float) -> None:
        """Tag what follows as heavy if its load is beyond about what is ordinary."""
        self.tag = HEAVY if load > ordinary * self.spread(0.8, 1.25) else BENIGN

    def spread(self, low: float, high: float, count: int | None = None) -> Any:
        """A draw in which each power of ten is as likely as the next."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), count))

    def whole(self, low: float, high: float) -> int:
        return int(self.spread(low, high + 1))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, *options: Option) -> Option:
        return options[self.rng.integers(len(options))]

    def some(self, flows: Flows, share: float) -> tuple[Flows, Flows]:
        chosen = self.rng.random(len(flows)) < share
        return flows[chosen], flows[~chosen]

    def arrivals(self, count: int, rate: float) -> Array:
        """Times at a mean rate: evenly spaced, at random, or in bunches."""
        style = self.pick("even", "even", "random", "random", "bunched")
        if style == "even":
            return np.cumsum(self.rng.normal(1, self.spread(0.005, 0.3), count).clip(0)) / rate
        if style == "random":
            return np.cumsum(self.rng.exponential(1 / rate, count))
        bunch, steps = self.whole(2, 16), np.arange(count)
        return (steps // bunch * bunch + steps % bunch * self.spread(0.002, 0.2)) / rate

    def sizes(self, count: int, low: float, high: float) -> Array:
        """Payloads that are all alike, nearly alike, or anywhere in the range."""
        usual = self.spread(low, high)
        varied = usual * self.rng.normal(1, 0.15, count)
        return self.pick(np.full(count, usual), varied, self.spread(low, high, count)).clip(
            low, high
        )

    def ports(self, count: int) -> Array:
        return 1024 + (self.rng.integers(60_000) + np.arange(count)) % 64_000

    def strangers(self, count: int) -> Array:
        return STRANGERS + self.rng.integers(1 << 17, size=count)

    def clients(self, count: int, known: float = 0.7) -> Array:
        """Hosts that, with the given chance, have announced themselves as real ones do."""
        hosts = CLIENT + np.arange(count)
        if self.chance(known):
            self.send(self.flows(0, hosts, SERVER, np.full(count, -1.0)), ethertype=ARP)
        return hosts

    def flows(
        self, protocol: int, src: Any, dst: Any, starts: Any, sport: Any = None, dport: Any = None
    ) -> Flows:
        starts = np.atleast_1d(np.asarray(starts, float))
        sport = self.ports(len(starts)) if sport is None else sport
        dport = self.rng.integers(80, 1024) if dport is None else dport
        if protocol not in (TCP, UDP):
            sport = dport = 0
        ends = (np.resize(value, len(starts)) for value in (src, dst, sport, dport))
        return Flows(protocol, *ends, starts)  # type: ignore[call-arg]

    def send(
        self, flows: Flows, payload: Any = 0, flags: Any = 0, back: bool = False, **fields: Any
    ) -> None:
        """One packet in each flow, at its clock. Each end has a port of its own in the rows."""
        rows = blank(len(flows))
        ends = [(flows.src, flows.sport), (flows.dst, flows.dport)]
        (rows["src_lo"], rows["sport"]), (rows["dst_lo"], rows["dport"]) = ends[
            :: -1 if back else 1
        ]
        rows["time"], rows["protocol"], rows["flags"] = START + flows.clock, flows.protocol, flags
        rows["header"] = 40 if flows.protocol == TCP else 28
        rows["size"] = rows["header"] + np.asarray(payload, int)
        rows["ethertype"], rows["ack"], rows["tag"] = IPV4, 1, 0 if back else self.tag
        rows["port"] = 2 if back else 1
        for field, value in fields.items():
            rows[field] = value
        self._parts.append(rows)

    def reply(self, flows: Flows, payload: Any = 0, flags: Any = 0) -> Flows:
        flows = flows.after(self.server_s * self.rng.uniform(1, 1.3, len(flows)))
        self.send(flows, payload, flags, back=True)
        return flows.after(self.client_s * self.rng.uniform(1, 1.3, len(flows)))

    def refuse(self, flows: Flows) -> None:
        if flows.protocol == TCP:
            self.reply(flows, flags=RST | ACK)
        else:  # most stacks ration their ICMP errors
            flows = flows[
                :: self.pick(1, 1, max(1, int(len(flows) / (1 + flows.clock.max(initial=0)))))
            ]
            self.reply(self.flows(ICMP, flows.src, flows.dst, flows.clock), 28, UNREACHABLE)

    def connect(self, flows: Flows) -> Flows:
        if flows.protocol == TCP:
            self.send(flows, flags=SYN)
            flows = self.reply(flows, flags=SYN | ACK)
            self.send(flows, flags=ACK)
        return flows.after(2e-5)

    def ask(self, flows: Flows, request: Any, answer: Any = None, acks: bool = False) -> Flows:
        """A request in each flow, and an answer unless that is None. TCP is always acknowledged."""
        out, back = {TCP: (PSH | ACK, ACK), ICMP: (ECHO_REQUEST, ECHO_REPLY)}.get(
            flows.protocol, (0, 0)
        )
        self.send(flows, request, out)
        if flows.protocol == TCP and (acks or answer is None):
            self.reply(flows, 0, ACK)
        if answer is not None:
            flows = self.reply(flows.after(1e-5), answer, back)
            if flows.protocol == TCP and acks:
                self.send(flows, 0, ACK)
        return flows.after(2e-5)

    def close(self, flows: Flows) -> None:
        if flows.protocol == TCP:
            self.send(flows, flags=self.pick(FIN | ACK, FIN | ACK, RST | ACK))
            self.send(self.reply(flows, flags=FIN | ACK), flags=ACK)

    def repeat(self, flows: Flows, count: int, rate: float) -> Flows:
        """Each flow `count` times over, at `rate` a second and out of step with the others."""
        phases = self.rng.uniform(0, self.pick(1, 1, 0.01) / rate, len(flows))
        copies = flows.after(phases)[np.repeat(np.arange(len(flows)), count)]
        return copies.after(np.tile(self.arrivals(count, rate), len(flows)))

    def acquaint(self, src: Any) -> None:
        """An earlier, ordinary exchange with the server, such as a control connection."""
        hosts = np.unique(src)
        with_server = self.flows(TCP, hosts, SERVER, np.full(len(hosts), -self.spread(1, 100)))
        tag, self.tag = self.tag, 0
        self.ask(self.connect(with_server), 40, 40)
        self.tag = tag

    def greet(self, src: Any, dst: Any = SERVER) -> None:
        """Perhaps an earlier ping, query or connection, which is no consent to any other flow."""
        protocol, hosts = self.pick(None, None, None, ICMP, UDP, TCP), np.unique(src)
        if protocol:
            earlier = self.flows(protocol, hosts, dst, np.full(len(hosts), -self.spread(0.6, 50)))
            tag, self.tag = self.tag, 0
            self.ask(self.connect(earlier), 56, 56)
            self.tag = tag

    def reject(self, flows: Flows) -> None:
        """Refuse from the first packet on, with ICMP errors rationed as stacks ration them."""
        if flows.protocol == TCP:
            self.reply(flows, flags=self.pick(RST, RST | ACK))
            return
        flows = flows[np.argsort(flows.clock)]
        turns = np.floor(flows.clock * self.pick(1, 1, 200, ERRORS_A_SECOND))
        sent = (np.diff(turns, prepend=-np.inf) > 0) | (np.arange(len(flows)) < 6)
        errors = self.flows(ICMP, flows.src[sent], flows.dst[sent], flows.clock[sent])
        self.reply(errors, self.pick(28, self.spread(28, 548)), UNREACHABLE)

    def retry(self, flows: Flows, tries: int) -> None:
        """SYNs that get no answer, and are sent again as a real stack sends them."""
        delays_s = self.pick((0, 1, 3, 7, 15), (0, 1, 3, 7, 15), (0, 1, 2, 3, 4), (0, 3, 9, 21))
        for delay_s in delays_s[:tries]:
            self.send(flows.after(delay_s * self.rng.uniform(1, 1.05)), flags=SYN)

    def lose_replies(self) -> None:
        """The way back does not cross our switches."""
        self._parts = [rows[rows["port"] == 1] for rows in self._parts]

    def packets(self) -> Packets:
        packets = in_order(*self._parts)
        if self.way is Way.LOCAL:
            return packets
        moved = (SERVER if self.way is Way.OUTBOUND else CLIENT) >> 16
        for hosts in (packets["src_lo"], packets["dst_lo"]):
            hosts[:] = np.where(hosts >> 16 == moved, hosts & 0xFFFF | DISTANT, hosts)
        return packets[packets["ethertype"] != ARP] if self.way is Way.INBOUND else packets
