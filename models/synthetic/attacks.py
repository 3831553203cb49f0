"""Hostile traffic, which no honest program goes on sending, and theft. Each scene has one cause."""

from collections.abc import Callable

import numpy as np

from detector.bundle import DOS, SCAN, THEFT
from detector.packets import (
    ACK,
    DNS,
    FIN,
    FIRST_FRAGMENT,
    ICMP,
    LATER_FRAGMENT,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    URG,
)
from models.synthetic.scene import (
    ECHO_REPLY,
    ECHO_REQUEST,
    ERRORS_A_SECOND,
    FULL,
    GRE,
    SERVER,
    UNREACHABLE,
    Array,
    Flows,
    Scene,
    Way,
)

SYNS = [(TCP, SYN)] * 6
IMPOSSIBLE = (0, FIN, FIN | PSH | URG, SYN | FIN)
PROBES = [(TCP, ACK), (TCP, FIN | PSH | URG), (TCP, 0), (UDP, 0), (UDP, 0), (UDP, 0)]
NEW_FLOWS = 1000
"""Unanswered datagram flows a second. Fewer can be a fleet of sensors."""


def bots(s: Scene, count: int = 1) -> Array:
    """Attackers at their real addresses, which may well be the victim's regular clients."""
    hosts = s.clients(count, known=0.6)
    s.greet(hosts)
    return hosts


def pace(s: Scene, least: float, most: float = 100_000) -> float:
    """A rate, as often near the least as anywhere above it."""
    return float(s.spread(least, s.pick(min(10 * least, most), most)))


def junk(s: Scene, count: int, protocol: int) -> Array:
    empty = s.chance(0.6 if protocol == TCP else 0.2)
    return np.zeros(count) if empty else s.sizes(count, 1, FULL)


def craft(s: Scene, flows: Flows, flags: int, in_order: bool = False) -> None:
    """Send packets that come from no stack. Their TCP numbers are random, or never change."""
    numbers = s.rng.integers(1, 1 << 32, 1 if in_order else len(flows))
    payload = junk(s, len(flows), flows.protocol)
    s.send(flows, payload, flags, seq=numbers * (flows.protocol == TCP))


def provoke(s: Scene, flows: Flows, flags: int, reaction: str, forged: bool = False) -> None:
    """Send crafted packets to a port that is open, closed or silent."""
    craft(s, flows, flags, in_order=flags != ACK and s.chance(0.2))
    heard, _ = s.some(flows, s.pick(1, 1, s.spread(0.05, 1)))
    if reaction == "silent" or (flows.protocol == TCP and flags & RST):
        return
    if flows.protocol == TCP and flags == SYN and reaction == "open":
        heard = s.reply(heard, flags=SYN | ACK)
        if s.chance(0.1 if forged else 0.5):  # the sender's own kernel knows of no such connection
            s.send(heard, flags=RST)
        elif s.chance(0.5):
            s.reply(heard.after(1.02), flags=SYN | ACK)
    elif flows.protocol == TCP or reaction == "closed":
        s.reject(heard)
    elif flows.protocol == ICMP:
        s.reply(heard, 56)


def forged_flood(s: Scene) -> None:
    """Each packet from another address, at one host or spread over a subnet."""
    s.place(Way.LOCAL, Way.LOCAL, Way.LOCAL, Way.OUTBOUND)
    s.tag, count, reaction = DOS, s.whole(200, 900), s.pick("silent", "closed", "open", "open")
    protocol, flags = s.pick(*SYNS, *PROBES, (UDP, 0), (TCP, RST), (ICMP, ECHO_REQUEST), (GRE, 0))
    least = NEW_FLOWS if protocol != TCP else 90 if reaction == "closed" else 10
    least = 200 if protocol != TCP and reaction == "closed" else least
    dst: int | Array = SERVER
    if s.chance(0.3):
        dst, least = SERVER + s.rng.integers(s.whole(16, 1000), size=count), 150
    rate = pace(s, least, 300_000)
    pool = s.strangers(s.pick(count, count, count, s.whole(200, 1000)) if rate > 2000 else count)
    if s.chance(0.15):  # addresses that look local
        pool = s.clients(1, known=0) + s.rng.integers(1 << 15, size=count)
    sport = s.pick(None, None, s.rng.integers(1024, 65536, count), 5000)
    dport = s.pick(None, None, None, None, DNS, s.ports(count))
    flows = s.flows(protocol, pool, dst, s.arrivals(count, rate), sport, dport)
    provoke(s, flows, flags, reaction, forged=True)


def syn_flood(s: Scene) -> None:
    """SYNs that are never completed, from real addresses: on new flows, in turn, or on one."""
    s.place()
    src, count = bots(s, s.pick(1, 1, 1, 1, s.whole(2, 16))), s.whole(150, 800)
    s.tag, reaction = DOS, s.pick("silent", "closed", "open", "open")
    ports = s.ports(s.pick(count, count, count, s.whole(24, 300), s.whole(1, 4)))
    s.may_shape = len(ports) > 4
    least = {"open": 8, "silent": 25, "closed": 35}[reaction] * len(src)
    starts = s.arrivals(count, pace(s, least))
    provoke(s, s.flows(TCP, src, SERVER, starts, ports), SYN, reaction)


def stray_segments(s: Scene) -> None:
    """Segments of no connection, or with flags that no stack sets."""
    s.place()
    src, count = bots(s, s.pick(1, 1, 1, s.whole(2, 16))), s.whole(200, 1000)
    flags = s.pick(ACK, ACK, ACK, PSH | ACK, FIN | ACK, RST, SYN | ACK, s.pick(*IMPOSSIBLE))
    ports = s.ports(s.pick(count, count, s.whole(24, 300), s.whole(1, 4), 1))
    s.tag, s.may_shape = DOS, len(ports) > 4
    starts = s.arrivals(count, pace(s, 150 if flags in (RST, SYN | ACK) else 40))
    flows = s.flows(TCP, src, SERVER, starts, ports, s.pick(None, None, s.ports(count)))
    refused = s.chance(0.5) and not flags & RST
    craft(s, flows, flags, in_order=(refused or len(ports) == count) and s.chance(0.3))
    if refused:
        s.reject(s.some(flows, s.pick(1, 1, s.spread(0.05, 1)))[0])


def unacknowledged(s: Scene) -> None:
    """A real handshake, and then far more data than any window allows, of which none is taken."""
    s.place()
    count, s.may_shape = s.pick(1, 1, s.whole(1, 8)), False
    flows = s.connect(s.flows(TCP, bots(s), SERVER, s.arrivals(count, s.spread(10, 1000))))
    if s.chance(0.2):
        flows = s.ask(flows, s.spread(20, 300), s.spread(20, 300))
    sent = s.repeat(flows, s.whole(300, 1500) // count + 100, pace(s, 200) / count)
    sizes, s.tag = s.sizes(len(sent), 1, FULL), DOS
    steps = s.pick(
        0, np.arange(len(sent)) * s.pick(1, 1 << 16), s.rng.integers(1 << 31, size=len(sent))
    )
    s.send(sent, sizes, PSH | ACK, seq=steps)


def datagram_flood(s: Scene) -> None:
    """Thousands of new flows a second from real addresses, and none is answered."""
    s.place(Way.LOCAL, Way.LOCAL, Way.INBOUND)
    src, count = bots(s, s.pick(1, 1, 1, s.whole(2, 16))), s.whole(400, 1500)
    s.tag, sport = DOS, s.pick(None, None, s.rng.integers(1024, 65536, count))
    dport = s.pick(None, None, DNS, s.rng.integers(1, 65536, count))
    craft(s, s.flows(UDP, src, SERVER, s.arrivals(count, pace(s, NEW_FLOWS)), sport, dport), 0)


def unwanted_stream(s: Scene) -> None:
    """A fast stream at a port that refuses it, or at a distant address that never answers it."""
    refused = s.chance(0.5)
    s.place() if refused else s.place(Way.OUTBOUND)
    protocol = UDP if refused else s.pick(UDP, UDP, UDP, UDP, ICMP, ICMP, GRE)
    src, count = bots(s, s.pick(1, 1, 1, s.whole(2, 8))), s.whole(300, 1500)
    ports = s.ports(s.pick(1, 1, 1, s.whole(2, 8), s.whole(24, 300), count))
    least = (60 if len(ports) > 8 else 130) if refused else (150 if len(ports) > 8 else 350)
    starts, s.may_shape = s.arrivals(count, pace(s, least * len(src))), len(ports) > 24
    flows = s.flows(protocol, src, SERVER, starts, ports, s.pick(None, None, None, DNS))
    if (protocol == ICMP or (refused and len(ports) == 1)) and s.chance(0.4):  # it behaves at first
        manners = s.repeat(flows[: len(src)], s.whole(1, 60 if refused else 8), s.spread(1, 100))
        behaved = s.ask(manners, s.spread(8, 200), s.spread(4, 200))
        flows = flows.after(behaved.clock.max() + s.pick(0, s.spread(0.01, 5)))
    s.tag, flags = DOS, ECHO_REQUEST * (protocol == ICMP)
    if s.chance(0.08):
        s.send(flows, 1472, flags, fragment=FIRST_FRAGMENT)
        s.send(flows.after(1e-5), s.spread(8, 1472), fragment=LATER_FRAGMENT, sport=0, dport=0)
    else:
        craft(s, flows, flags)
    if refused:
        s.reject(flows)


def stray_fragments(s: Scene) -> None:
    """Later fragments of datagrams that never had a first."""
    s.place()
    count, protocol = s.whole(200, 1000), s.pick(UDP, UDP, UDP, ICMP, TCP)
    src = s.pick(bots(s), bots(s), s.strangers(count))
    flows = s.flows(protocol, src, SERVER, s.arrivals(count, pace(s, 15)), 0, 0)
    s.tag = DOS
    s.send(flows, s.sizes(count, 8, FULL), fragment=LATER_FRAGMENT)


def reflection(s: Scene) -> None:
    """Answers that nobody asked for, from many mirrors."""
    s.place(Way.INBOUND)
    s.tag, count = DOS, s.whole(200, 900)
    protocol, flags = s.pick((UDP, 0), (UDP, 0), (TCP, SYN | ACK), (TCP, SYN | ACK), (ICMP, 0))
    mirrors = s.strangers(s.pick(count, s.whole(50, 900)))
    sport = s.rng.choice([123, 80, 443][: s.whole(1, 3)], count)
    dport = s.pick(s.ports(count), s.rng.choice(s.ports(s.whole(1, 4)), count))
    starts = s.arrivals(count, s.spread(NEW_FLOWS if protocol == UDP else 100, 400_000))
    flows = s.flows(protocol, s.rng.choice(mirrors, count), SERVER, starts, sport, dport)
    errors, flows = s.some(flows, s.pick(0, 0.05, 0.3))
    if protocol == TCP:
        s.send(errors, flags=RST | ACK)
    else:
        s.send(s.flows(ICMP, errors.src, SERVER, errors.clock), 56, UNREACHABLE)
    payload = 0 if protocol == TCP else s.sizes(len(flows), 20, FULL)
    s.send(flows, payload, flags)
    if protocol != ICMP and s.chance(0.4):
        s.reject(flows)
    if protocol == UDP and s.chance(0.4):
        piece = {"fragment": LATER_FRAGMENT, "sport": 0, "dport": 0} if s.chance(0.5) else {}
        for step in range(1, s.whole(2, 6)):
            s.send(flows.after(step * 2e-5), payload, **piece)  # type: ignore[arg-type]


def false_answers(s: Scene) -> None:
    """One host's echo replies or ICMP errors, more than any questions could draw."""
    s.place()
    src, count, flags = bots(s), s.whole(300, 1500), s.pick(ECHO_REPLY, UNREACHABLE)
    s.tag, s.may_shape = DOS, False
    rate = pace(s, 2 * ERRORS_A_SECOND if flags == UNREACHABLE else 300)
    payload = s.pick(28, 56, junk(s, count, ICMP))
    s.send(s.flows(ICMP, src, SERVER, s.arrivals(count, rate)), payload, flags)


def slow_exhaustion(s: Scene) -> None:
    """Connections that are held open with requests that never end."""
    s.place()
    count, src, rate = s.whole(60, 600), bots(s, s.pick(1, 1, 1, 3)), s.spread(4, 2000)
    s.tag, s.may_shape = DOS, False
    s.client_s, s.server_s = min(s.client_s, 8 / rate), min(s.server_s, 8 / rate)
    flows = s.flows(TCP, src, SERVER, s.arrivals(count, rate))
    admitted = s.pick(count, count, count // 2)
    s.retry(flows[admitted:], 4)
    flows = s.ask(s.connect(flows[:admitted]), s.sizes(admitted, 16, 500))
    drips = s.repeat(flows.after(gap_s := s.spread(1, 16)), s.whole(2, 6), 1 / gap_s)
    s.ask(drips, s.sizes(len(drips), 1, 64 if gap_s > 3 else 20))


def scan(s: Scene) -> None:
    """A sweep of ports or of hosts that finds almost nobody."""
    s.place()
    src, count = bots(s), s.whole(100, 800)
    s.tag = SCAN
    protocol, flags = s.pick(*SYNS, *PROBES, (TCP, FIN), (TCP, FIN | ACK))
    hosts, ports = SERVER + np.arange(count), s.rng.permutation(count) + 1
    dst, dport = s.pick(
        (SERVER, ports), (SERVER, ports), (hosts, None), (hosts[: s.whole(2, 50)], ports)
    )
    if dport is None and s.chance(0.3):
        protocol, flags = ICMP, ECHO_REQUEST
    starts = s.arrivals(count, s.pick(s.spread(1, 300), s.spread(100, 50_000)))
    found, flows = s.some(
        s.flows(protocol, src, dst, starts, s.pick(None, 40_000), dport), s.pick(0, 0.01, 0.08)
    )
    payload = 0 if protocol == TCP else s.pick(0, s.spread(1, 100))
    for attempt in range(s.pick(1, 1, 1, 2, 2, 3)):
        s.send(flows.after(attempt * s.spread(0.1, 1.1)), payload, flags)
    if protocol != ICMP:
        s.reject(s.some(flows, s.pick(0, 0.2, 1))[0])
    s.close(s.connect(found)) if protocol == TCP else s.ask(found, payload, 40)


def dns_tunnel(s: Scene) -> None:
    """Data in DNS names: queries far longer than names are, mixed with polls for the answers."""
    s.place(Way.LOCAL, Way.OUTBOUND)
    src, count = bots(s), s.whole(200, 800)
    s.tag, s.may_pad = THEFT, False
    starts = s.arrivals(count, s.spread(1, 200))
    flows = s.flows(UDP, src, SERVER, starts, s.pick(None, s.ports(1), s.ports(1)), DNS)
    busy = s.rng.random(count) < s.rng.uniform(0.3, 1.2)
    queries = np.where(busy, s.sizes(count, 110, 290), s.spread(35, 90))
    s.ask(flows, queries, queries + s.sizes(count, 16, s.pick(100, 1000)))


SCENES: dict[Callable[[Scene], None], int] = {
    forged_flood: 10,
    syn_flood: 8,
    stray_segments: 4,
    unacknowledged: 2,
    datagram_flood: 2,
    unwanted_stream: 7,
    stray_fragments: 1,
    reflection: 3,
    false_answers: 2,
    slow_exhaustion: 3,
    scan: 5,
    dns_tunnel: 2,
}
"""Each with how often it is drawn."""
