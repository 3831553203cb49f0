"""Ordinary traffic that looks most like attacks: bursts, outages, and hosts that seek others."""

from collections.abc import Callable

import numpy as np

from detector.packets import ACK, DNS, ICMP, RST, SYN, TCP, UDP
from models.synthetic.scene import (
    ERRORS_A_SECOND,
    FULL,
    MULTICAST,
    SERVER,
    UNREACHABLE,
    Flows,
    Scene,
    Way,
)


def pipelining(s: Scene) -> None:
    """Bursts of small requests that do not wait for answers: HTTP/2 pages, a flushed backlog."""
    s.place()
    flows = s.flows(TCP, s.clients(1), SERVER, np.zeros(s.whole(1, 6)))
    flows = s.ask(s.connect(flows), 500, FULL) if s.chance(0.6) else flows
    answer, acks = s.pick(None, 60, FULL, FULL), s.chance(0.5)
    for _ in range(s.whole(2, 6)):
        flows = flows.after(s.spread(2, 30))
        burst = s.repeat(flows, 1 + s.whole(10, 250) // len(flows), s.spread(50, 5000))
        requests = s.sizes(len(burst), 30, 300)
        s.ask(burst, requests, answer and s.sizes(len(burst), 4, answer), acks)


def visits(s: Scene, flows: Flows, failing: float = 0.0) -> Flows:
    """Short connections, each with a few requests and perhaps a large answer."""
    failed, flows = s.some(flows, failing)
    s.send(failed, flags=SYN)
    s.refuse(s.some(failed, 0.5)[0])
    flows, acks = s.connect(flows), s.chance(0.7)
    going, think_s = flows, s.spread(1e-4, 0.3)
    for _ in range(s.whole(1, 4)):
        going = going.after(think_s * s.rng.random(len(going)))
        going = s.ask(going, s.sizes(len(going), 12, 900), s.sizes(len(going), 4, FULL), acks)
    loading, _ = s.some(going, s.pick(0, 0.1, 0.4))
    for step in range(s.whole(2, 16)):
        s.send(s.reply(loading.after(step * 2e-4), FULL, ACK)[:: 1 + step % 2], 0, ACK)
    return going.after(0.01)


def reconnection(s: Scene) -> None:
    """Up to 400 clients connect at once, from as many addresses or from one."""
    s.place(Way.LOCAL, Way.LOCAL, Way.LOCAL, Way.OUTBOUND, Way.INBOUND)
    count = s.pick(s.whole(20, 400), s.whole(150, 400))
    src = s.clients(s.pick(1, 1, count, s.whole(2, 20)), known=1 if s.client_s > 0.003 else 0.6)
    # Hosts that have announced themselves may all be in mid-handshake at once.
    announced = len(src) == count and s.way is not Way.INBOUND and s.chance(0.8)
    opening = s.whole(4, {Way.LOCAL: 16, Way.INBOUND: 48, Way.OUTBOUND: 150}[s.way])
    opening = count if announced else opening
    starts = s.arrivals(count, min(s.spread(100, 30_000), opening / (s.client_s + s.server_s)))
    s.may_shape = announced
    if announced:
        s.clients(count, known=1)
    flows = s.flows(TCP, src, SERVER, starts)
    # A full accept queue loses some first SYNs, and a busy server answers late.
    lost, flows = s.some(flows, s.pick(0, 0, 0, 0.2, 0.5))
    s.send(lost, flags=SYN)
    for wave in (flows, lost.after(1.0)):
        wave = s.connect(wave).after(s.pick(0, 0, s.spread(1e-3, 0.3)))
        s.ask(wave, s.spread(12, 300))
        wave = s.reply(wave.after(s.spread(1e-4, 0.5)), s.spread(4, 600), ACK)
        s.send(wave, 0, ACK)
        for _ in range(s.pick(0, s.whole(1, 4), s.whole(1, 4))):
            wave = s.ask(wave.after(s.spread(1e-3, 10)), s.spread(2, 100), s.pick(None, 4), True)
        if s.chance(0.5):
            s.close(wave)


def browsing(s: Scene) -> None:
    """Browsers behind one address: up to 150 connections a second, to one server or many."""
    s.place(Way.LOCAL, Way.OUTBOUND, Way.OUTBOUND, Way.INBOUND)
    count = s.whole(60, 700)
    dst = SERVER + s.rng.integers(s.pick(1, 1, 5, 200), size=count)
    starts = s.arrivals(count, s.pick(s.spread(1, 150), s.spread(40, 150)))
    dport = s.ports(count) if s.chance(0.1) else None  # passive FTP
    flows = s.flows(TCP, s.clients(1), dst, starts, dport=dport)
    s.close(visits(s, flows, s.pick(0, 0, 0.05, 0.2)).after(s.pick(0, 0, s.spread(0.1, 30))))
    if s.chance(0.15):
        s.lose_replies()


def retrying(s: Scene) -> None:
    """Devices that keep trying a server that is down, or send to one that never answers."""
    s.place(Way.LOCAL, Way.LOCAL, Way.OUTBOUND)
    count, protocol = s.pick(1, s.whole(2, 40), s.whole(20, 300)), s.pick(TCP, TCP, TCP, UDP, UDP)
    src = s.clients(count, known=0.8 if count <= 40 else 1)
    sockets = s.pick(1, 1, s.whole(1, 48)) if count == 1 else 1
    rate = s.pick(s.spread(0.1, 20), s.spread(4, 20)) / sockets if count == 1 else s.spread(0.1, 8)
    s.greet(src)
    s.may_shape = protocol == TCP or count < 3
    devices = s.flows(protocol, src, SERVER, np.zeros(count * sockets))
    tries = s.repeat(devices, max(4, 500 // len(devices)), rate)
    if protocol == TCP or s.chance(0.6):  # a new socket each time
        tries = s.flows(protocol, tries.src, SERVER, tries.clock, dport=s.pick(DNS, None, None))
    refused = s.chance(0.5)
    if protocol == UDP:
        s.send(tries, s.sizes(len(tries), 20, 300))
    elif refused and s.chance(0.2):  # Windows asks three times, even when refused
        tries = s.repeat(tries, 3, 2)
        s.send(tries, flags=SYN)
    else:
        s.retry(tries, 1 if refused else s.pick(1, 2, 3, 5))
    if refused:
        s.reject(tries)


def stalled(s: Scene) -> None:
    """Connections whose server goes silent: each fills its window, and then backs off."""
    s.place()
    count = s.pick(1, s.whole(1, 8), s.whole(8, 100))
    flows = s.flows(TCP, s.clients(s.pick(1, count)), SERVER, s.arrivals(count, s.spread(5, 500)))
    flows, size = s.connect(flows), s.pick(FULL, s.spread(20, FULL))
    rate = s.spread(1, 200 / count + 1)
    working = s.repeat(flows, s.whole(2, 4 + 200 // count), rate)
    s.ask(working, size, s.pick(None, 40) if count < 8 else 40)
    flows = flows.after(working.clock.max() - flows.clock + 0.3)
    window = s.repeat(flows, s.whole(1, 2 + 60 // count), s.spread(10, 20_000))
    s.send(window, size, ACK)
    for step in range(s.whole(3, 9)):
        s.send(flows.after(0.2 * 2**step), size, ACK, seq=1)


def supervision(s: Scene) -> None:
    """A poller goes round its devices again and again, and many of them are offline."""
    s.place(Way.LOCAL, Way.LOCAL, Way.LOCAL, Way.OUTBOUND)
    count, protocol = s.whole(12, 250), s.pick(UDP, UDP, TCP, ICMP)
    period_s, sport = s.spread(max(0.5, count / 200), 30), s.pick(None, 47_808)
    starts = s.arrivals(count, s.pick(count / period_s, s.spread(count / period_s, 2000)))
    s.server_s = min(s.server_s, 10 * starts[-1] / count)
    devices = s.flows(protocol, s.clients(1), SERVER + np.arange(count), starts, sport)
    online, offline = s.some(devices, s.rng.uniform(0.3, 0.9))
    s.may_shape = False
    reopens = sport is None and s.chance(0.5)
    request, answer, outage = s.spread(8, 200), s.spread(8, 400), s.pick(99, 99, 2)
    for turn in range(3 + 400 // count):
        up, down = (each.after(turn * period_s) for each in (online, offline))
        if reopens or protocol == TCP:
            down = s.flows(protocol, down.src, down.dst, down.clock, dport=down.dport[:1])
        if reopens:
            up = s.flows(protocol, up.src, up.dst, up.clock, dport=up.dport[:1])
        up = s.connect(up) if reopens or not turn else up
        s.ask(up, request, answer if reopens or turn < outage else None)
        s.retry(down, 2) if protocol == TCP else s.ask(down, request)


def peers(s: Scene) -> None:
    """Peer-to-peer: a host tries many others, of which a third or more answer."""
    s.place(Way.OUTBOUND, Way.OUTBOUND, Way.LOCAL)
    count, protocol, rate = s.whole(100, 700), s.pick(UDP, UDP, TCP), s.spread(1, 500)
    s.server_s, s.may_shape = min(s.server_s, 16 / rate), protocol == UDP
    ends = s.clients(1), SERVER + np.arange(count), s.arrivals(count, rate)
    sport = s.pick(6881, 6881, None) if protocol == UDP else None
    tried = s.flows(protocol, *ends, sport, s.pick(s.ports(count), s.ports(count), 6881))
    reached, gone = s.some(tried, s.rng.uniform(0.3, 0.9))
    s.ask(s.connect(reached), s.sizes(len(reached), 20, 150), s.sizes(len(reached), 20, 600))
    refusing, silent = s.some(gone, s.pick(0, 0.1, 0.4))
    if protocol == TCP:
        s.send(refusing, flags=SYN)
        s.retry(silent, s.pick(1, 2, 3))
    else:
        s.send(gone, s.sizes(len(gone), 20, 150))
    s.refuse(refusing)


def uplink(s: Scene) -> None:
    """Strangers reach many local servers through one port, amid the Internet's noise."""
    s.place(Way.INBOUND)
    count, rate, servers = s.whole(100, 700), s.spread(2, 3000), s.whole(4, 250)
    s.server_s, s.client_s = min(s.server_s, 8 / rate), min(s.client_s, 12 / rate)
    s.may_shape, protocol = False, s.pick(TCP, TCP, UDP)
    dst, starts = SERVER + s.rng.integers(servers, size=count), s.arrivals(count, rate)
    flows = s.flows(protocol, s.strangers(count), dst, starts, dport=s.pick(None, s.ports(count)))
    noise, flows = s.some(flows, min(s.spread(1, 30) / rate, 1))
    s.send(noise, 0 if protocol == TCP else 40, SYN * (protocol == TCP))
    s.refuse(s.some(noise, s.pick(0, 0.5))[0])
    s.close(s.ask(s.connect(flows), s.sizes(len(flows), 20, 600), s.sizes(len(flows), 20, FULL)))


def routed(s: Scene) -> None:
    """A fleet behind a router, never heard from before, at a few dozen new flows a second."""
    count, protocol, refused = s.whole(40, 400), s.pick(TCP, TCP, UDP), s.chance(0.5)
    period_s = count / s.spread(5, 80 if protocol == UDP else 45)
    starts = s.arrivals(count, count / period_s)
    tries = np.concatenate([starts + turn * period_s for turn in range(1 + 500 // count)])
    sport = s.pick(None, s.ports(count)) if protocol == UDP else None
    flows = s.flows(protocol, s.strangers(count), SERVER, tries, sport)
    if protocol == UDP:
        s.send(flows, s.sizes(len(flows), 10, 300))
    else:  # a real stack sends its SYN again, which a forger does not
        s.retry(flows, 1 if refused else s.pick(2, 3, 4))
    if refused:
        s.refuse(flows)


def health_checks(s: Scene) -> None:
    """A balancer that opens a connection to each of its servers and resets it at once."""
    count = s.whole(1, 100)
    servers = s.flows(TCP, s.clients(1), SERVER + np.arange(count), np.zeros(count))
    rounds = s.repeat(servers, 3 + 300 // count, s.spread(0.1, 2))
    checks = s.flows(TCP, rounds.src, rounds.dst, rounds.clock)
    s.send(checks, flags=SYN)
    s.send(s.reply(checks, flags=SYN | ACK), flags=s.pick(RST, RST | ACK))


def discovery(s: Scene) -> None:
    """Hosts that look for each other."""
    count = s.whole(16, 120)
    style = s.pick("pingall", "pingall", "multicast", "responses", "offers", "traceroute")
    starts, many = s.arrivals(count, s.spread(5, 3000)), SERVER + np.arange(count)
    if style == "pingall":
        s.server_s = min(s.server_s, 8 * starts[-1] / count)
        src, dst = s.pick((s.clients(1), many), (s.clients(count, 0.9), SERVER))
        pings = s.repeat(s.flows(ICMP, src, dst, starts), s.whole(1, 4), 1)
        lost, pings = s.some(pings, s.pick(0, 0.1))
        s.ask(lost, 56)
        s.ask(pings, 56, 56)
    elif style in ("multicast", "responses"):
        dst = MULTICAST if style == "multicast" else SERVER
        src = s.clients(count, known=0.5 if style == "multicast" or count < 32 else 1)
        flows = s.flows(UDP, src, dst, starts, s.pick(1900, None))
        sent = s.repeat(flows, s.whole(1, 12), s.spread(1, 500))
        s.send(sent, s.sizes(len(sent), 40, 500))
    elif style == "offers":
        s.send(s.repeat(s.flows(UDP, s.clients(1), many[:64], starts[:64], 67, 68), 2, 50), 300)
    else:
        s.place(Way.OUTBOUND)
        probes = s.flows(UDP, s.clients(1), SERVER, starts[:90], dport=s.ports(90))
        s.send(probes, s.pick(12, 32))


def backscatter(s: Scene) -> None:
    """A victim's answers, when the tap missed the packets that drew them."""
    count = s.whole(100, 800)
    dst = s.pick(s.strangers(count), s.strangers(count), SERVER + np.arange(1))
    protocol, flags = s.pick(
        (TCP, SYN | ACK), (TCP, RST | ACK), (TCP, RST), (ICMP, UNREACHABLE), (ICMP, 0)
    )
    sport, dport = s.pick(
        (80, s.ports(count)), (80, s.ports(count)), (80, 2000), (s.ports(count), 2000)
    )
    fastest = 20_000 if len(dst) > 1 else ERRORS_A_SECOND if flags == UNREACHABLE else 100
    starts = s.arrivals(count, s.spread(10, fastest))
    answers = s.flows(protocol, s.clients(1), dst, starts, sport, dport)
    if s.chance(0.3):
        s.acquaint(answers.src)
    s.send(answers, s.pick(0, s.spread(28, 600)) if protocol == ICMP else 0, flags)
    if flags == SYN | ACK:
        s.refuse(s.some(answers, s.pick(0, 0, 1))[0])
        s.send(answers[: s.pick(0, count)].after(1.0), 0, flags)


SCENES: dict[Callable[[Scene], None], int] = {
    pipelining: 2,
    reconnection: 5,
    browsing: 3,
    retrying: 9,
    stalled: 2,
    supervision: 3,
    peers: 3,
    uplink: 2,
    routed: 3,
    health_checks: 1,
    discovery: 3,
    backscatter: 2,
}
"""Each with how often it is drawn."""
