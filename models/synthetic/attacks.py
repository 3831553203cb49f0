"""Attack scenes. Their ranges begin a little beyond those of the benign scenes."""

from collections.abc import Callable
from typing import Any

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
    BUDGET,
    ECHO_REQUEST,
    FULL,
    SERVER,
    UNREACHABLE,
    Array,
    Flows,
    Scene,
)

GRE = 47
SYNS = [(TCP, SYN)] * 6
PROBES = [(TCP, ACK), (TCP, FIN | PSH | URG), (TCP, 0), (UDP, 0), (UDP, 0), (UDP, 0)]


def bots(s: Scene, count: int = 1) -> Array:
    """Attackers at their real addresses, which may well be the victim's regular clients."""
    hosts = s.clients(count, known=0.5)
    if s.chance(0.3):
        s.acquaint(hosts)
    return hosts


def provoke(
    s: Scene, flows: Flows, payload: Any, flags: int, forged: bool, may_refuse: bool = True
) -> None:
    """Send the packets, and let the victim react as one of many stacks would."""
    s.send(flows, payload, flags)
    heard, _ = s.some(flows, s.pick(1, 1, s.spread(0.05, 1)))
    reaction = s.pick("silent", "refuses" if may_refuse else "silent", "answers", "answers")
    if reaction == "silent" or (flags == RST and flows.protocol == TCP):
        return
    if flows.protocol == ICMP:
        s.reply(heard, np.mean(payload))
    elif flows.protocol == TCP and flags == SYN and reaction == "answers":
        heard = s.reply(heard, flags=SYN | ACK)
        if s.chance(0.1 if forged else 0.6):
            s.send(heard, flags=RST)
        elif s.chance(0.5):
            s.reply(heard.after(1.0), flags=SYN | ACK)
    else:
        s.refuse(heard)


def junk(s: Scene, count: int, protocol: int) -> Array:
    empty = s.chance(0.6 if protocol == TCP else 0.2)
    return np.zeros(count) if empty else s.sizes(count, 1, FULL)


def forged_flood(s: Scene) -> None:
    s.tag, count = DOS, s.whole(200, 900)
    protocol, flags = s.pick(*SYNS, *PROBES, (TCP, RST), (ICMP, ECHO_REQUEST), (GRE, 0))
    # A trickle hurts only by holding connections half open, or unseen by us.
    slow = s.spread(150, 500) if protocol == UDP else s.spread(10, 150)
    rate = s.pick(slow, s.spread(150, 5000), s.spread(1000, 300_000))
    pool = s.strangers(s.pick(count, count, count, s.whole(64, 1000)) if rate > 300 else count)
    sport = s.pick(None, None, s.rng.integers(1024, 65536, count), 5000)
    dport = s.pick(None, None, None, None, DNS, s.ports(count))
    flows = s.flows(
        protocol, s.rng.permutation(pool), SERVER, s.arrivals(count, rate), sport, dport
    )
    provoke(s, flows, junk(s, count, protocol), flags, forged=True, may_refuse=rate > 90)


def trickle(s: Scene) -> None:
    """Forged SYNs at the pace of a routed fleet, but never sent again or followed up."""
    s.tag, count = DOS, s.whole(150, 600)
    rate = s.spread(10, 400)
    flows = s.flows(TCP, s.strangers(count), SERVER, s.arrivals(count, rate))
    if rate > 90 and s.chance(0.6):
        s.send(flows, junk(s, count, TCP), SYN)
        s.refuse(flows)
    else:
        provoke(s, flows, junk(s, count, TCP), SYN, forged=True, may_refuse=False)


def direct_flood(s: Scene) -> None:
    """A new flow for each packet, from one address or a few."""
    s.tag, count = DOS, s.whole(400, 1500)
    protocol, flags = s.pick(*SYNS, *PROBES)
    src = bots(s, s.pick(1, 1, 1, s.whole(2, 16)))
    starts = s.arrivals(count, s.spread(35 * len(src), 50_000))
    flows = s.flows(protocol, src, SERVER, starts, dport=s.pick(None, None, None, DNS))
    if protocol == UDP and s.chance(0.2) and starts[-1] < count / 600:
        s.ask(flows, s.sizes(count, 20, 80), s.sizes(count, 20, FULL))
    else:
        provoke(s, flows, junk(s, count, protocol), flags, forged=False)


def cycling_flood(s: Scene) -> None:
    """Source ports in turn, so that many flows each go on at a modest rate."""
    s.tag, count = DOS, s.whole(600, 2000)
    protocol, flags = s.pick((UDP, 0), (UDP, 0), (TCP, SYN), (TCP, ACK))
    starts = s.arrivals(count, s.pick(s.spread(80, 500), s.spread(80, 10_000)))
    ports = s.ports(s.whole(24, 300))
    if s.chance(0.5):  # the ports in use move on as it goes
        ports = (
            ports[0] + np.arange(count) // s.whole(3, 12) + s.rng.integers(len(ports), size=count)
        )
    flows = s.flows(protocol, bots(s), SERVER, starts, ports)
    provoke(s, flows, junk(s, count, protocol), flags, forged=False)


def narrow_flood(s: Scene) -> None:
    """One 5-tuple or a few, perhaps after behaving for a while."""
    protocol, flags = s.pick((TCP, SYN), (TCP, SYN), *PROBES, (UDP, 0), *[(ICMP, ECHO_REQUEST)] * 3)
    count, src = s.whole(300, 1500), s.clients(s.pick(1, 1, 1, s.whole(2, 8)), known=0.5)
    flows = s.flows(
        protocol,
        src,
        SERVER,
        np.zeros(len(src) * s.pick(1, 1, 1, 4)),
        dport=s.pick(None, None, DNS),
    )
    payload = junk(s, count // len(flows) * len(flows), protocol)
    # From a regular client, a fast stream of large datagrams is what iperf and cameras send.
    if acquainted := s.chance(0.3) and (protocol != UDP or payload.mean() < 300):
        s.acquaint(src)
    if protocol != TCP and s.chance(0.35):
        manners = s.repeat(flows, s.whole(8, 60), s.spread(1, 100))
        s.ask(manners, s.spread(8, 200), s.spread(4, 200))
        flows = flows.after(manners.clock.max())
    s.tag = DOS
    if protocol == TCP:
        least = 500 if flags == ACK else 20
    else:
        least = 500 if protocol == ICMP else 1800 if acquainted else 900
        least = 60 if payload.max() < 2 else least  # nothing sends a stream of empty packets
    rate = s.pick(s.spread(least, 5 * least), s.spread(least, 50_000))
    s.may_shape = False
    s.may_pad = flags == SYN or (rate > 900 and not acquainted)
    sent = s.repeat(flows, count // len(flows), rate)
    if protocol != TCP and rate > 900 and s.chance(0.1):
        s.send(sent, 1472, flags, fragment=FIRST_FRAGMENT)
        s.send(sent.after(1e-5), payload, fragment=LATER_FRAGMENT, sport=0, dport=0)
    elif protocol == UDP and payload.mean() < 300 and rate > 900 and s.chance(0.3):
        s.ask(sent, payload, s.spread(4, 200))
    else:
        provoke(s, sent, payload, flags, forged=False)


def reflection(s: Scene) -> None:
    s.tag, count = DOS, s.whole(200, 900)
    protocol, flags = s.pick((UDP, 0), (UDP, 0), (TCP, SYN | ACK), (TCP, SYN | ACK), (ICMP, 0))
    mirrors = s.strangers(s.pick(count, s.whole(50, 900)))
    sport = s.rng.choice([123, 80, 443][: s.whole(1, 3)], count)
    dport = s.pick(s.ports(count), s.rng.choice(s.ports(s.whole(1, 4)), count))
    starts = s.arrivals(count, s.spread(200, 400_000))
    flows = s.flows(protocol, s.rng.choice(mirrors, count), SERVER, starts, sport, dport)
    errors, flows = s.some(flows, s.pick(0, 0.05, 0.3))
    if protocol == TCP:
        s.send(errors, flags=RST | ACK)
    else:
        s.send(s.flows(ICMP, errors.src, SERVER, errors.clock), 56, UNREACHABLE)
    payload = 0 if protocol == TCP else s.sizes(len(flows), 20, FULL)
    provoke(s, flows, payload, flags, forged=True) if protocol != ICMP else s.send(flows, payload)
    if protocol == UDP and s.chance(0.4):
        piece = {"fragment": LATER_FRAGMENT, "sport": 0, "dport": 0} if s.chance(0.5) else {}
        for step in range(1, s.whole(2, 6)):
            s.send(flows.after(step * 2e-5), payload, **piece)  # type: ignore[arg-type]


def request_flood(s: Scene) -> None:
    """Complete requests, each on a new connection."""
    src, count = bots(s, s.pick(1, 1, 1, 2)), s.whole(1200, 2500)
    s.tag = DOS
    s.client_s, s.server_s = min(s.client_s, 0.03), min(s.server_s, 0.03)
    flows = s.flows(TCP, src, SERVER, s.arrivals(count, s.spread(300, 10_000) * len(src)))
    answer = s.pick(None, s.spread(4, FULL), s.spread(4, FULL))
    s.close(s.ask(s.connect(flows), s.sizes(count, 12, 600), answer, s.chance(0.5)))


def wave_flood(s: Scene) -> None:
    """Threads that each connect, ask and close, again and again. One wave is a reconnection."""
    src, threads, request, answer = bots(s), s.whole(40, 300), s.spread(8, 300), s.spread(4, FULL)
    s.client_s = min(s.client_s, 0.003)
    period_s, dport, acks = (
        s.spread(0.15, min(2, threads / 40)),
        s.rng.integers(80, 1024),
        s.chance(0.5),
    )
    for wave in range(max(3, 600 // threads)):
        count = round(threads * s.rng.uniform(0.7, 1.3))
        starts = wave * period_s + s.arrivals(count, s.spread(2000, 50_000))
        lost, flows = s.some(s.flows(TCP, src, SERVER, starts, dport=dport), s.pick(0, 0.1, 0.3))
        s.send(lost, flags=SYN)
        for turn in (flows, lost.after(1.0)):
            turn = s.connect(turn).after(s.spread(1e-4, period_s / 4, len(turn)))
            s.close(s.ask(turn, request, answer, acks))
        s.tag = DOS


def query_flood(s: Scene) -> None:
    """Small requests on open connections: HTTP keep-alive, Modbus queries, MQTT publishes."""
    count, src = s.pick(1, s.whole(1, 8), s.whole(8, 100), s.whole(16, 300)), bots(s)
    flows = s.flows(TCP, src, SERVER, s.arrivals(count, s.spread(100, 5000)))
    s.tag = DOS if count > 8 else 0
    if s.chance(0.7):
        flows = s.connect(flows)
    s.tag = DOS
    rate = s.pick(s.spread(400, 2000), s.spread(400, 30_000))
    sent = s.repeat(flows, max(s.whole(600, BUDGET) // count, 12), rate / count)
    requests = s.sizes(len(sent), 6, s.pick(64, 500))
    s.may_shape = count >= 24
    if s.chance(0.5):
        s.ask(sent, requests, s.sizes(len(sent), 4, s.pick(64, FULL)), s.chance(0.3))
    else:  # it does not wait for the server, which answers what it can
        s.send(sent, requests, PSH | ACK)
        answer = s.pick(0, s.spread(4, 600))
        s.may_pad = answer > 0  # or it is an upload
        s.reply(sent[:: s.whole(1, 10)], answer, ACK)


def slow_exhaustion(s: Scene) -> None:
    """Connections that are held open with requests that never end."""
    count, src = s.whole(60, 600), bots(s, s.pick(1, 1, 1, 3))
    s.tag, s.may_shape = DOS, False
    flows = s.flows(TCP, src, SERVER, s.arrivals(count, s.spread(4, 2000)))
    crowded_out, flows = flows[s.pick(count, count, count // 2) :], flows
    flows = s.connect(flows[: count - len(crowded_out)])
    for delay_s in (0, 1, 3, 7):
        s.send(crowded_out.after(delay_s), flags=SYN)
    if s.chance(0.85):
        flows = s.ask(flows, s.sizes(len(flows), 16, 500))
        drips = s.repeat(flows, s.whole(2, 6), s.spread(0.06, 2))
        s.ask(drips, s.sizes(len(drips), 1, 64))


def scan(s: Scene) -> None:
    src, count = bots(s), s.whole(200, 1000)
    s.tag = SCAN
    protocol, flags = s.pick(*SYNS, *PROBES, (TCP, FIN))
    hosts, ports = SERVER + np.arange(count), s.rng.permutation(count) + 1
    dst, dport = s.pick(
        (SERVER, ports), (SERVER, ports), (hosts, None), (hosts[: s.whole(2, 50)], ports)
    )
    if dport is None and s.chance(0.3):
        protocol, flags = ICMP, ECHO_REQUEST
    starts = s.arrivals(count, s.pick(s.spread(3, 300), s.spread(100, 50_000)))
    found, flows = s.some(
        s.flows(protocol, src, dst, starts, s.pick(None, 40_000), dport), s.pick(0, 0.01, 0.08)
    )
    payload = 0 if protocol == TCP else s.pick(0, s.spread(1, 100))
    for attempt in range(s.pick(1, 1, 2)):
        s.send(flows.after(attempt * s.spread(0.1, 1)), payload, flags)
    if protocol != ICMP:
        s.refuse(s.some(flows, s.pick(0, 0.2, 1))[0])
    s.close(s.connect(found)) if protocol == TCP else s.ask(found, payload, 40)


def tunnel(s: Scene) -> None:
    """Data in DNS names: queries far longer than names are, mixed with polls for the answers."""
    src, count = bots(s), s.whole(200, 800)
    s.tag, s.may_pad = THEFT, False
    starts = s.arrivals(count, s.spread(1, 200))
    flows = s.flows(UDP, src, SERVER, starts, s.pick(None, s.ports(1), s.ports(1)), DNS)
    busy = s.rng.random(count) < s.rng.uniform(0.3, 1.2)
    queries = np.where(busy, s.sizes(count, 110, 290), s.spread(35, 90))
    s.ask(flows, queries, queries + s.sizes(count, 16, s.pick(100, 1000)))


SCENES: dict[Callable[[Scene], None], int] = {
    forged_flood: 7,
    trickle: 5,
    direct_flood: 4,
    cycling_flood: 2,
    narrow_flood: 6,
    reflection: 3,
    request_flood: 1,
    wave_flood: 2,
    query_flood: 5,
    slow_exhaustion: 2,
    scan: 4,
    tunnel: 2,
}
"""Each with how often it is drawn."""
