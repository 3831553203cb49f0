"""Traffic that an honest program could send at any rate, and so could a bot.

Each scene is benign at an ordinary load and heavy beyond it. None is ever hostile, so these are the
attack scenes' twins: the same rates and sizes, without the cause.
"""

from collections.abc import Callable

import numpy as np

from detector.packets import ACK, DNS, FIRST_FRAGMENT, ICMP, LATER_FRAGMENT, PSH, TCP, UDP
from models.synthetic.benign import visits
from models.synthetic.scene import (
    BUDGET,
    ECHO_REQUEST,
    ESP,
    FULL,
    GRE,
    MULTICAST,
    SCTP,
    SERVER,
    VXLAN,
    Flows,
    Scene,
    Way,
)

IN_FLIGHT = 20
"""A sender starts slowly, so no long run of its first packets goes unanswered."""
REQUESTS, CONNECTIONS, PINGS, DATAGRAMS, SEGMENTS = 300, 200, 110, 250, 900
"""About how many of each a second are ordinary; `SEGMENTS` for any large packets."""
HELD = 150
"""And how many idle connections from one host."""


def hasten(s: Scene, rate: float, in_flight: float = IN_FLIGHT) -> None:
    """Shorten the round trips, so that no more than so many packets wait for an answer."""
    s.client_s, s.server_s = (min(each, in_flight / rate) for each in (s.client_s, s.server_s))


def polling(s: Scene) -> None:
    """Modbus, ping, CoAP, HTTP or MQTT requests on open flows from one host."""
    s.place()
    protocol = s.pick(TCP, TCP, TCP, UDP, ICMP)
    count = 1 if protocol == ICMP else s.pick(1, 1, s.whole(1, 8), s.whole(8, 200))
    rate = s.pick(s.spread(0.5, 300), s.spread(50, 2000), s.spread(300, 40_000))
    hasten(s, rate)
    flows = s.flows(protocol, s.clients(1), SERVER, s.arrivals(count, s.spread(20, 2000)))
    s.greet(flows.src)
    if s.chance(0.6):
        flows = s.connect(flows)
        flows = s.ask(flows, 40, 40) if count > 8 or s.chance(0.3) else flows
    s.weigh(rate, PINGS if protocol == ICMP else REQUESTS)
    s.may_shape = count < 4 and not s.tag
    most = s.pick(1500, 2 * BUDGET) if s.tag else 600  # as long as a transfer, which it resembles
    polls = s.repeat(flows, max(6, s.whole(most // 4, most) // count), rate / count)
    requests = s.sizes(len(polls), *s.pick((6, 64), (8, 300), (8, FULL), (500, 1250)))
    answers = requests if protocol == ICMP else s.sizes(len(polls), 2, s.pick(64, FULL))
    if protocol == TCP and s.chance(0.5):  # it does not wait, and the server answers what it can
        s.send(polls, requests, PSH | ACK)
        answer = s.pick(0, 0, s.spread(4, 600))
        s.may_pad = answer > 0  # or it is an upload
        s.reply(polls[:: s.pick(1, s.whole(1, 10 if s.tag else 2))], answer, ACK)
    else:
        s.ask(polls, requests, answers, acks=s.chance(0.4))
    if protocol == TCP and s.chance(0.08):
        s.lose_replies()


def reopening(s: Scene) -> None:
    """A client or a proxy that opens a connection for each request."""
    s.place()
    rate = s.pick(s.spread(1, 200), s.spread(40, 1000), s.spread(200, 10_000))
    s.weigh(rate, CONNECTIONS)
    count, s.may_shape = s.whole(900, 2000) if s.tag else s.whole(100, 700), not s.tag
    hasten(s, rate, s.pick(1, 8))
    flows = s.flows(TCP, s.clients(s.pick(1, 1, 2)), SERVER, s.arrivals(count, rate))
    s.greet(flows.src)
    answer = s.pick(None, s.spread(4, FULL), s.spread(4, FULL))
    s.close(s.ask(s.connect(flows), s.sizes(count, 8, 600), answer, s.chance(0.5)))


def waves(s: Scene) -> None:
    """Threads that each connect, ask and close, again and again. One wave is a reconnection."""
    s.place(Way.LOCAL)
    src, threads, request = s.clients(1), s.whole(40, 300), s.spread(8, 300)
    period_s, dport = s.spread(0.15, min(2, threads / 40)), s.rng.integers(80, 1024)
    answer, acks, s.may_shape = s.spread(4, FULL), s.chance(0.5), False
    hasten(s, rate := s.spread(2000, 50_000), 8)
    for wave in range(max(3, 600 // threads)):
        starts = wave * period_s + s.arrivals(round(threads * s.rng.uniform(0.7, 1.3)), rate)
        lost, flows = s.some(s.flows(TCP, src, SERVER, starts, dport=dport), s.pick(0, 0.1, 0.3))
        s.retry(lost, 1)
        for turn in (flows, lost.after(1.02)):
            turn = s.connect(turn).after(s.spread(1e-4, period_s / 4, len(turn)))
            s.close(s.ask(turn, request, answer, acks))
        s.weigh(np.inf, CONNECTIONS)


def fleet(s: Scene) -> None:
    """Many long flows: sensors or bots to one server, or one master to many slaves."""
    s.place()
    count, protocol = s.whole(8, 400), s.pick(TCP, TCP, UDP, ICMP)
    is_master, rate = s.chance(0.2), s.pick(s.spread(0.05, 100), s.spread(2, 50))
    src, dst = (
        (s.clients(1), SERVER + np.arange(count)) if is_master else (s.clients(count), SERVER)
    )
    hasten(s, opening := s.spread(2, 5000), 12)
    flows = s.flows(protocol, src, dst, s.arrivals(count, opening))
    if s.chance(0.7):
        flows = s.ask(s.connect(flows), s.sizes(count, 12, 300), s.sizes(count, 4, 100))
    s.weigh(0 if is_master else rate * count, REQUESTS if protocol == ICMP else 2 * REQUESTS)
    s.may_shape = False
    hasten(s, rate * count, 40)
    reports = s.repeat(flows, max(12 if s.tag else 3, BUDGET // 3 // count), rate)
    answers = s.sizes(len(reports), 2, 200) if protocol != TCP or s.chance(0.6) else None
    s.ask(reports, s.sizes(len(reports), 2, s.pick(400, FULL)), answers, acks=s.chance(0.5))


def sensors(s: Scene) -> None:
    """A fleet whose reports nobody answers, on fixed ports or on a new socket each time."""
    s.place()
    count, fixed, s.may_shape = s.whole(8, 600), s.chance(0.7), False
    src, announced = s.clients(count, known=0), s.way is not Way.INBOUND and s.chance(0.6)
    if announced:
        s.clients(count, known=1)
    fastest = 300 if s.way is Way.OUTBOUND else 5000 if fixed and announced else 700
    rate = s.spread(count / 30, min(fastest, 50 * count))
    first = s.arrivals(count, s.pick(rate, rate, s.spread(rate, 20_000)) if announced else rate)
    starts = np.concatenate([first + turn * count / rate for turn in range(3 + 600 // count)])
    s.weigh(rate, 2 * DATAGRAMS if fixed or announced else DATAGRAMS / 4)
    sport = s.pick(s.ports(count), 5683) if fixed else None
    dst = SERVER + np.arange(count) % s.pick(1, 1, 1, s.whole(2, 8))
    s.send(s.flows(UDP, src, dst, starts, sport), s.sizes(len(starts), 8, s.pick(300, FULL)))


def metrics(s: Scene) -> None:
    """One host's datagrams to a local collector, from many sockets or a new one for each."""
    s.place(Way.LOCAL, Way.LOCAL, Way.LOCAL, Way.INBOUND)
    count, src, s.may_shape = s.whole(300, 1500), s.clients(1), False
    sockets = s.pick(count, count, s.whole(8, 300))
    rate = s.spread(5, 700 if sockets > 100 else 10_000)
    s.greet(src)
    s.weigh(rate, 0.6 * DATAGRAMS)
    flows = s.flows(UDP, src, SERVER, s.arrivals(count, rate), s.ports(sockets))
    s.send(flows, s.sizes(count, 1, s.pick(200, FULL)))


def pool(s: Scene) -> None:
    """One host holds many connections: idle, or each with whole messages now and then."""
    s.place()
    count, style = s.whole(24, 600), s.pick("idle", "greeted", "served", "served", "acknowledged")
    opening = s.spread(4, 3000)
    if style == "acknowledged":  # hundreds that open at once and are never served are an attack
        count, opening = s.pick((s.whole(24, 80), opening), (count, s.spread(1, 15)))
    hasten(s, opening, 12)
    s.may_shape, s.may_pad = False, style != "idle"
    flows = s.flows(TCP, s.clients(1), SERVER, s.arrivals(count, opening))
    rate, size = (
        s.spread(0.4, 5) if style == "acknowledged" else s.spread(0.05, 3),
        s.spread(20, 600),
    )
    if style in ("idle", "acknowledged"):
        s.weigh(count, HELD if style == "idle" else HELD / 4)
    flows = s.connect(flows)
    if style == "greeted":  # the server speaks first
        s.send(flows := s.reply(flows, s.spread(20, 200), PSH | ACK), 0, ACK)
    if style in ("greeted", "served"):
        flows = s.ask(flows, s.spread(12, 500), s.spread(4, 500), acks=True)
        s.weigh(max(count / 2 / HELD, count * rate / REQUESTS), 1)
    messages = s.repeat(flows, 3 + 300 // count, rate)
    if style == "idle":  # keep-alives
        s.ask(messages.after(s.spread(1, 30)), s.pick(0, 0, 1))
    else:
        answer = None if style == "acknowledged" else s.pick(None, s.spread(2, 300))
        s.ask(messages, size * s.rng.uniform(1, s.pick(1, 1.3), len(messages)), answer)


def stream(s: Scene) -> None:
    """Voice, video, cyclic I/O, logs or pings, one way. A distant target answers any fast one."""
    s.place(Way.LOCAL, Way.LOCAL, Way.LOCAL, Way.OUTBOUND, Way.OUTBOUND, Way.INBOUND)
    protocol = s.pick(*[UDP] * 8, ICMP, s.pick(GRE, ESP))
    count = s.pick(1, 1, 1, 2, 4) if protocol == UDP else 1
    low, high = s.pick((20, 400), (1, 100), (6, FULL), (400, FULL), (1200, 1472), (0, 0))
    rate = s.pick(s.spread(5, 120), s.spread(50, 1500), s.spread(500, 50_000))
    answered = s.chance(0.35)
    if s.way is Way.OUTBOUND and not answered:
        rate = min(rate, s.spread(20, 200))
    dst = MULTICAST + (15 << 24) if s.way is Way.LOCAL and s.chance(0.1) else SERVER
    flows = s.flows(protocol, s.clients(s.pick(1, 1, count)), dst, np.zeros(count))
    s.greet(flows.src)
    if answered and dst == SERVER:
        manners = s.repeat(flows, s.pick(1, 1, s.whole(2, 60)), s.spread(1, 100))
        flows = flows.after(s.ask(manners, s.spread(4, 200), s.spread(4, 200)).clock.max())
    if protocol == ICMP:  # `ping` waits for its answers
        hasten(s, rate)
    sent = s.repeat(flows, s.whole(300, BUDGET) // count, rate / count)
    sizes = s.sizes(len(sent), low, high) if high else np.zeros(len(sent))
    is_video = protocol == UDP and sizes.mean() > 600
    s.weigh(rate, 0.7 * SEGMENTS if is_video else DATAGRAMS if high and protocol != ICMP else PINGS)
    s.may_shape, s.may_pad = count == 1 and not s.tag, not s.tag or rate > SEGMENTS
    flags = ECHO_REQUEST * (protocol == ICMP)
    if rate > 100 and s.chance(0.12):
        s.send(sent, 1472, flags, fragment=FIRST_FRAGMENT)
        for piece in range(1, s.whole(2, 12) if s.way is not Way.OUTBOUND or answered else 1):
            s.send(sent.after(piece * 1e-5), 1472, fragment=LATER_FRAGMENT, sport=0, dport=0)
    else:
        s.send(sent, sizes, flags)
    if answered and dst == SERVER and (protocol == ICMP or s.chance(0.6)):
        back = sent[:: s.pick(1, s.whole(2, 16 if protocol == ICMP else 200))]
        s.reply(back, s.pick(sizes.mean(), 40))
    elif rate < 105 and dst == SERVER and s.chance(0.3):  # a call whose other end has hung up
        s.reject(sent)
        s.may_shape = False


def tunnel(s: Scene) -> None:
    """QUIC, a VPN, ESP, GRE, SCTP or VXLAN: a transfer or requests, with answers on their way."""
    s.place()
    protocol, rate = s.pick(UDP, UDP, UDP, ESP, GRE, SCTP), s.spread(20, 30_000)
    hasten(s, rate, s.pick(IN_FLIGHT, 60))
    is_vxlan = protocol == UDP and s.chance(0.4)
    count, dport = (s.whole(1, 200), VXLAN) if is_vxlan else (1, None)
    starts = s.arrivals(s.whole(400, BUDGET), rate)
    sent = s.flows(protocol, s.clients(1), SERVER, starts, s.ports(count), dport)
    s.greet(sent.src)
    big, small = s.spread(1100, FULL), s.spread(20, 130)
    style, few = s.pick("up", "up", "down", "mixed"), sent[:: s.whole(1, 16)]
    s.weigh(rate * (style != "down"), SEGMENTS)
    s.may_shape = not s.tag and count == 1
    out, back = (few, sent) if style == "down" else (sent, few)
    mixed = s.spread(60, FULL, len(out))
    s.send(out, {"up": big, "down": small, "mixed": mixed}[style])
    if is_vxlan:  # each direction has source ports of its own, and both go to one port
        back = Flows(UDP, back.src, back.dst, back.dport, back.sport + 7, back.clock)
    s.reply(back, small if style == "up" else big)


def transfer(s: Scene) -> None:
    """Uploads and downloads over TCP, on up to 64 connections and at any speed."""
    s.place()
    count, upload = s.pick(1, 1, s.whole(2, 8), s.whole(8, 64)), s.chance(0.6)
    src, one_way = s.clients(s.pick(1, 1, count)), s.chance(0.25)
    rate = s.spread(30, 80_000) if count < 8 else s.spread(500, 80_000)
    hasten(s, opening := s.spread(100, 10_000), IN_FLIGHT)
    flows = s.flows(TCP, src, SERVER, s.arrivals(count, opening))
    s.greet(src)
    if s.chance(0.75):
        flows = s.ask(s.connect(flows), s.spread(30, 600), s.pick(None, s.spread(30, FULL)))
    flows = flows.after(flows.clock.max() - flows.clock)
    hasten(s, rate, count * IN_FLIGHT)
    # By its headers, theft in bulk is a backup, and a flood of ACKs half of a download.
    s.weigh(rate * (one_way or (upload and s.way is Way.OUTBOUND)), SEGMENTS)
    s.may_shape = not s.tag
    data = s.repeat(flows, s.pick(BUDGET, 2 * BUDGET) // count, rate / count)
    acks = data[:: s.pick(1, 2, 2, 2, 2 if one_way else s.whole(3, 45))]
    short = s.rng.random(len(data)) < s.pick(0, 0.05, 0.3)
    sizes = np.where(short, s.spread(30, FULL, len(data)), FULL)
    sizes = np.minimum(sizes * s.pick(1, 1, 1, 4), s.pick(s.spread(1300, FULL), FULL, FULL, 9000))
    if upload:
        s.send(data, sizes, ACK)
        s.reply(acks, 0, ACK)
    else:
        s.send(data, sizes, ACK, back=True)
        s.send(acks.after(s.client_s), 0, ACK)
    if one_way:
        s.lose_replies()


def crowd(s: Scene) -> None:
    """A popular server: strangers arrive ever faster, and complete what they begin."""
    s.place(Way.INBOUND)
    count, rate, round_trip_s = s.whole(200, 900), s.spread(5, 5000), s.client_s + s.server_s
    ramp_s = max(4 * round_trip_s, 0.01) * max(1, rate * round_trip_s / 40)
    even = s.arrivals(count, rate)
    starts = np.where(even < ramp_s / 2, np.sqrt(2 * even * ramp_s), even + ramp_s / 2)
    src, s.may_shape = s.strangers(s.pick(count, count // 6)), False
    s.weigh(rate, 2 * CONNECTIONS)
    if s.chance(0.7):
        s.close(visits(s, s.flows(TCP, src, SERVER, starts), s.pick(0, 0.03)))
    else:
        hasten(s, rate, 8)
        asking = s.flows(UDP, src, SERVER, starts, dport=s.pick(DNS, None))
        s.ask(asking, s.sizes(count, 25, 70), s.sizes(count, 40, 500))


def lookups(s: Scene) -> None:
    """A busy DNS client or forwarder, on one socket or a new one for each query."""
    s.place(Way.LOCAL, Way.OUTBOUND)
    if s.chance(0.25):  # a burst
        count, rate = s.whole(20, 150), s.spread(200, 5000)
        hasten(s, rate, 60)
    else:
        count, rate = s.whole(100, 1000), s.pick(s.spread(0.3, 150), s.spread(50, 10_000))
        hasten(s, rate)
        s.weigh(rate, REQUESTS)
    dst = SERVER + s.rng.integers(s.pick(1, 1, 2, 100), size=count)
    sport, dport = s.pick(None, None, s.ports(1)), s.pick(DNS, DNS, DNS, None)
    queries = s.flows(UDP, s.clients(1), dst, s.arrivals(count, rate), sport, dport)
    lost, queries = s.some(queries, s.pick(0, 0.02, 0.1))
    s.send(lost, 40)
    names = s.rng.integers(22, s.pick(45, 60, 85), s.pick(3, 20, 200))
    asked = s.rng.choice(names, len(queries))
    s.ask(queries, asked, asked + s.spread(16, s.pick(60, 400), len(queries)))


SCENES: dict[Callable[[Scene], None], int] = {
    polling: 10,
    reopening: 2,
    waves: 1,
    fleet: 6,
    sensors: 4,
    metrics: 3,
    pool: 4,
    stream: 10,
    tunnel: 4,
    transfer: 5,
    crowd: 2,
    lookups: 3,
}
"""Each with how often it is drawn."""
