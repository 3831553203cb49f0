"""Benign scenes that look most like attacks. Their ranges are what Floodwall learns to allow."""

from collections.abc import Callable

import numpy as np

from detector.packets import ACK, DNS, FIRST_FRAGMENT, ICMP, LATER_FRAGMENT, RST, SYN, TCP, UDP
from models.synthetic.scene import BUDGET, FULL, MULTICAST, SERVER, UNREACHABLE, Flows, Scene

IN_FLIGHT = 20
"""A sender starts slowly, so no long run of its first packets goes unanswered."""


def polling(s: Scene) -> None:
    """Modbus, ping, CoAP or telemetry on a few flows, at up to 250 requests a second in all."""
    protocol, count = s.pick(TCP, TCP, TCP, UDP, ICMP), s.pick(1, 1, s.whole(1, 8))
    rate = s.pick(s.spread(0.5, 250), s.spread(50, 250)) / count
    flows = s.flows(protocol, s.clients(1), SERVER, np.zeros(count))
    if s.chance(0.3):
        s.acquaint(flows.src)
    s.may_shape = count < 4
    polls = s.repeat(s.connect(flows) if s.chance(0.6) else flows, s.whole(100, 600) // count, rate)
    requests = s.sizes(len(polls), *s.pick((8, 64), (8, 300), (8, FULL)))
    answers = requests if protocol == ICMP else s.sizes(len(polls), 4, s.pick(64, FULL))
    s.ask(polls, requests, answers if s.chance(0.75) else None, acks=s.chance(0.4))


def pipelining(s: Scene) -> None:
    """Bursts of small requests that do not wait for answers: HTTP/2 pages, a flushed backlog."""
    flows = s.flows(TCP, s.clients(1), SERVER, np.zeros(s.whole(1, 6)))
    flows = s.ask(s.connect(flows), 500, FULL) if s.chance(0.6) else flows
    answer, acks = s.pick(None, 60, FULL, FULL), s.chance(0.5)
    for _ in range(s.whole(2, 6)):
        flows = flows.after(s.spread(2, 30))
        burst = s.repeat(flows, 1 + s.whole(10, 250) // len(flows), s.spread(50, 5000))
        requests = s.sizes(len(burst), 30, 300)
        s.ask(burst, requests, answer and s.sizes(len(burst), 4, answer), acks)


def reopening(s: Scene) -> None:
    """A poller that opens a connection for each request, one after the other."""
    rate, count = s.pick(s.spread(1, 200), s.spread(40, 200)), s.whole(100, 700)
    s.client_s, s.server_s = (min(each, 1 / rate) for each in (s.client_s, s.server_s))
    flows = s.flows(TCP, s.clients(1), SERVER, s.rng.normal(1, 0.2, count).cumsum() / rate)
    s.close(s.ask(s.connect(flows), s.spread(8, 300), s.spread(4, FULL), s.chance(0.5)))


def fleet(s: Scene) -> None:
    """Many long flows: sensors to one broker, perhaps behind NAT, or one master to many slaves."""
    count, protocol = s.whole(8, 300), s.pick(TCP, TCP, TCP, UDP, ICMP)
    shape = s.pick("sensors", "sensors", "nat", "master")
    protocol = TCP if protocol == ICMP and shape == "nat" else protocol
    answered = s.chance(0.6) or protocol == ICMP or (shape == "nat" and protocol == UDP)
    src = s.clients(count if shape == "sensors" else 1, known=0.7 if answered else 1)
    s.may_shape = shape != "nat"
    dst = SERVER + np.arange(count if shape == "master" else 1)
    rate = s.spread(0.05, 250 / count if shape == "nat" else 100)
    flows = s.flows(protocol, src, dst, s.arrivals(count, s.spread(2, 5000)))
    if s.chance(0.7):
        flows = s.ask(s.connect(flows), s.sizes(count, 12, 300), s.sizes(count, 4, 100))
    reports = s.repeat(flows, max(3, BUDGET // 3 // count), rate)
    answers = s.sizes(len(reports), 2, 200) if answered else None
    s.ask(reports, s.sizes(len(reports), 2, 400), answers, acks=s.chance(0.5))


def stream(s: Scene) -> None:
    """Voice, video and iperf over UDP. Only a fast stream needs an exchange beside it."""
    flows = s.flows(UDP, s.clients(1), SERVER, np.zeros(s.pick(1, 1, 1, 2, 4)))
    style = s.pick(
        "voice", "voice", "video", "negotiated", "negotiated", "negotiated", "tunnel", "cyclic"
    )
    rate, low, high = {
        "voice": (s.spread(10, 100) * len(flows), 20, 400),
        "video": (s.spread(30, 600), 400, FULL),
        "negotiated": (s.spread(100, 20_000), s.pick(500, 1200, 1400), 1472),
        "cyclic": (s.spread(100, 1100), 6, 500),  # industrial I/O
        "tunnel": (s.spread(100, 20_000), 40, FULL),
    }[style]
    if style in ("negotiated", "cyclic") or s.chance(0.3):
        s.acquaint(flows.src)
    if s.chance(0.6):
        flows = s.ask(flows, s.spread(4, 200), s.spread(4, 200))
    sent = s.repeat(flows, s.whole(300, BUDGET) // len(flows), rate / len(flows))
    if style == "tunnel":  # QUIC or a VPN: full packets one way, small ones the other
        big, small, upload = s.spread(1100, FULL), s.spread(20, 120), s.chance(0.5)
        answers, s.server_s = sent[:: s.whole(1, 16)], min(s.server_s, IN_FLIGHT / rate)
        s.send(sent if upload else answers, big if upload else small)
        s.reply(answers if upload else sent, small if upload else big)
    elif style != "voice" and s.chance(0.15):
        s.send(sent, 1472, fragment=FIRST_FRAGMENT)
        for piece in range(1, s.whole(2, 6)):
            s.send(sent.after(piece * 1e-5), 1472, fragment=LATER_FRAGMENT, sport=0, dport=0)
    else:
        s.send(sent, s.sizes(len(sent), low, high))
        if s.chance(0.3):
            back = sent[:: s.pick(1, s.whole(2, 100))]
            s.reply(back, s.sizes(len(back), low, high) if s.chance(0.5) else 40)
        elif style == "voice" and s.chance(0.2):
            s.refuse(sent)


def transfer(s: Scene) -> None:
    """Uploads and downloads over TCP, on up to 64 connections and at any speed."""
    count = s.pick(1, 1, s.whole(2, 8), s.whole(8, 64))
    src = s.clients(s.pick(1, 1, count))
    flows = s.flows(TCP, src, SERVER, s.arrivals(count, s.spread(100, 10_000)))
    if s.chance(0.5):
        s.acquaint(src)
    if s.chance(0.75):
        flows = s.ask(s.connect(flows), s.spread(30, 600), s.pick(None, s.spread(30, FULL)))
    flows = flows.after(flows.clock.max() - flows.clock)
    rate = s.spread(30, 80_000) if count < 8 else s.spread(500, 80_000)
    s.client_s, s.server_s = (
        min(each, count * IN_FLIGHT / rate) for each in (s.client_s, s.server_s)
    )
    data = s.repeat(flows, s.pick(BUDGET, 2 * BUDGET) // count, rate / count)
    acks = data[:: s.pick(1, 2, 2, 2, s.whole(3, 45))]
    sizes = np.where(
        s.rng.random(len(data)) < s.pick(0, 0.05, 0.3), s.spread(30, FULL, len(data)), FULL
    )
    sizes = np.minimum(sizes * s.pick(1, 1, 1, 4), s.pick(s.spread(500, FULL), FULL, FULL, 9000))
    if s.chance(0.6):
        s.send(data, sizes, ACK)
        if count > 2 or rate > 1000 or s.chance(0.9):  # else a capture of one direction
            s.reply(acks, 0, ACK)
    else:
        s.send(data, sizes, ACK, back=True)
        s.send(acks.after(s.client_s), 0, ACK)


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
    count = s.pick(s.whole(20, 400), s.whole(150, 400))
    src = s.clients(s.pick(1, 1, count, s.whole(2, 20)), known=1 if s.client_s > 0.003 else 0.6)
    starts = s.arrivals(count, s.spread(100, 30_000))
    s.may_shape = len(src) == count
    if len(src) == count and s.client_s + s.server_s > 0.003:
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
    count = s.whole(60, 700)
    dst = SERVER + s.rng.integers(s.pick(1, 1, 5, 200), size=count)
    starts = s.arrivals(count, s.pick(s.spread(1, 150), s.spread(40, 150)))
    dport = s.ports(count) if s.chance(0.1) else None  # passive FTP
    flows = s.flows(TCP, s.clients(1), dst, starts, dport=dport)
    s.close(visits(s, flows, s.pick(0, 0, 0.05, 0.2)).after(s.pick(0, 0, s.spread(0.1, 30))))


def crowd(s: Scene) -> None:
    """A popular server: strangers arrive ever faster, and complete what they begin."""
    count, rate = s.whole(200, 900), s.spread(5, 3000)
    ramp_s = max(4 * (s.client_s + s.server_s), 0.01) * max(
        1, rate * (s.client_s + s.server_s) / 40
    )
    even = s.arrivals(count, rate)
    starts = np.where(even < ramp_s / 2, np.sqrt(2 * even * ramp_s), even + ramp_s / 2)
    src = s.strangers(s.pick(count, count // 6))
    if s.chance(0.75):
        s.close(visits(s, s.flows(TCP, src, SERVER, starts), s.pick(0, 0.03)))
    else:
        slow = s.flows(UDP, src, SERVER, starts * max(1, rate / 100), dport=s.pick(DNS, None))
        s.ask(slow, s.sizes(count, 25, 70), s.sizes(count, 40, 500))


def lookups(s: Scene) -> None:
    """A busy DNS client or forwarder, on one socket or a new one for each query."""
    burst = s.chance(0.3)
    count, rate = (
        (s.whole(20, 150), s.spread(200, 5000)) if burst else (s.whole(60, 600), s.spread(0.3, 150))
    )
    dst = SERVER + s.rng.integers(s.pick(1, 1, 2, 100), size=count)
    sport = s.pick(None, None, s.ports(1))
    queries = s.flows(UDP, s.clients(1), dst, s.arrivals(count, rate), sport, DNS)
    lost, queries = s.some(queries, s.pick(0, 0.02, 0.1))
    s.send(lost, 40)
    names = s.rng.integers(22, s.pick(45, 60, 85), s.pick(3, 20, 200))
    asked = s.rng.choice(names, len(queries))
    s.ask(queries, asked, asked + s.spread(16, s.pick(60, 400), len(queries)))


def retrying(s: Scene) -> None:
    """Devices that keep trying a server that is down, or send to one that never answers."""
    count, protocol = s.pick(1, s.whole(2, 40), s.whole(20, 120)), s.pick(TCP, TCP, TCP, UDP)
    src = s.clients(count, known=0.8 if count <= 40 else 1)
    sockets = s.pick(1, 1, s.whole(1, 48)) if count == 1 else 1
    rate = s.pick(s.spread(0.1, 15), s.spread(4, 15)) / sockets if count == 1 else s.spread(0.1, 10)
    if s.chance(0.4):
        s.acquaint(src)
    devices = s.flows(protocol, src, SERVER, np.zeros(count * sockets))
    tries = s.repeat(devices, max(4, 500 // len(devices)), rate)
    tries = s.flows(protocol, tries.src, SERVER, tries.clock, dport=s.pick(DNS, None, None))
    payload, flags = (0, SYN) if protocol == TCP else (s.sizes(len(tries), 20, 300), 0)
    s.send(tries, payload, flags)
    if s.chance(0.5):
        s.refuse(tries)
    elif protocol == TCP:
        for delay_s in (1, 3, 7, 15)[: s.pick(0, 1, 2, 4)]:
            s.send(tries.after(delay_s), flags=SYN)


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
        for delay_s in (0,) if refused else (0, 1, 3, 7)[: s.pick(2, 3, 4)]:
            s.send(flows.after(delay_s), flags=SYN)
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
    style = s.pick("pingall", "pingall", "multicast", "responses", "offers", "traceroute", "peers")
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
    elif style == "traceroute":
        probes = s.flows(UDP, s.clients(1), SERVER, starts[:90], dport=s.ports(90))
        s.send(probes, s.pick(12, 32))
    else:
        peers = s.flows(
            UDP,
            s.clients(1),
            s.strangers(300),
            s.arrivals(300, s.spread(1, 40)),
            6881,
            s.ports(300),
        )
        reached, gone = s.some(peers, s.rng.uniform(0.4, 0.9))
        s.ask(reached, s.sizes(len(reached), 20, 150), s.sizes(len(reached), 20, 400))
        s.ask(gone, s.sizes(len(gone), 20, 150))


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
    answers = s.flows(
        protocol, s.clients(1), dst, s.arrivals(count, s.spread(10, 20_000)), sport, dport
    )
    if s.chance(0.3):
        s.acquaint(answers.src)
    s.send(answers, s.pick(0, s.spread(28, 600)) if protocol == ICMP else 0, flags)
    if flags == SYN | ACK:
        s.refuse(s.some(answers, s.pick(0, 0, 1))[0])
        s.send(answers[: s.pick(0, count)].after(1.0), 0, flags)


SCENES: dict[Callable[[Scene], None], int] = {
    polling: 5,
    pipelining: 3,
    reopening: 2,
    fleet: 4,
    stream: 5,
    transfer: 5,
    reconnection: 5,
    browsing: 3,
    crowd: 2,
    lookups: 2,
    retrying: 5,
    routed: 2,
    health_checks: 1,
    discovery: 4,
    backscatter: 2,
}
"""Each with how often it is drawn."""
