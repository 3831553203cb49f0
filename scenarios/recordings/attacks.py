"""The attacks that are recorded. Training decides from its traffic whether one is hostile."""

from dataclasses import replace

from scenarios.recordings.take import BULK_PACKETS, PACKETS, Jobs, Take, script
from scenarios.traffic import attacks, clients, services
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import Endpoint, at, local, remote, silent
from topologies.addresses import FORGED, REMOTE
from topologies.nodes import Host

NEW_FLOWS_FROM, ONE_FLOW_FROM, REQUESTS_FROM, FASTEST = 20, 1_000, 360, 50_000  # a second
FLOOD_S = 12


def _victim(take: Take) -> tuple[Host, Endpoint]:
    host, target = take.server()
    take.attackers, take.victims = [at(take.source, take.version)], [target]
    return host, target


def _aim(take: Take, kind: str) -> tuple[Endpoint, int]:
    """A victim, and a port of it that is open, closed or silent."""
    host, target = _victim(take)
    state = take.pick("open", "open", "closed", "silent")
    if state == "silent":
        services.hide(host)
    elif state == "open" and kind == "udp":
        services.device_server(host)
        return target, take.pick(services.COAP, services.MEDIA)
    elif state == "open":
        services.web_server(host)
    return target, services.HTTP


def _shape(take: Take, kind: str, port: int | None, flows: int | None = None) -> Flood:
    slowest = ONE_FLOW_FROM if flows and kind != "syn" else NEW_FLOWS_FROM
    rate = take.between(slowest, FASTEST)
    size = take.pick(0, 0, take.whole(60, 1500), 1400)
    count = min(round(rate * FLOOD_S), PACKETS)
    return Flood(kind, rate, count, port, size, flows, seed=take.rng.getrandbits(32))


def _hping(take: Take, kind: str, one_flow: bool) -> Jobs:
    target, port = _aim(take, kind)
    shape = _shape(take, kind, port, 1 if one_flow else None)
    forged = silent(take.rng.randint(1, 999)) if take.rng.random() < 0.25 else None
    take.attackers = [forged or take.source.ip]
    return [
        attacks.hping(
            *(take.source, target, kind),
            rate=shape.rate,
            count=shape.count,
            port=port,
            payload=shape.size,
            one_flow=one_flow,
            posing_as=forged,
        )
    ]


@script("dos", 12, ipv6=False)
def hping_many_flows(take: Take) -> Jobs:
    return _hping(take, take.in_turn("syn", "ack", "udp"), one_flow=False)


@script("dos", 12, ipv6=False)
def hping_one_flow(take: Take) -> Jobs:
    return _hping(take, take.in_turn("syn", "ack", "udp", "icmp"), one_flow=True)


@script("dos", 3, ipv6=False)
def hping_fragments(take: Take) -> Jobs:
    kind = take.in_turn("udp", "icmp", "syn")
    target, port = _aim(take, kind)
    rate, payload = take.between(ONE_FLOW_FROM, 5_000), take.whole(2_000, 20_000)
    return [
        attacks.hping(take.source, target, kind, rate=rate, count=2_000, port=port, payload=payload)
    ]


@script("dos", 10)
def flood_many_flows(take: Take) -> Jobs:
    kind = take.in_turn("syn", "udp", "ack", "rst", "fin")
    target, port = _aim(take, kind)
    return [flood(take.source, target, _shape(take, kind, port))]


@script("dos", 15)
def flood_few_flows(take: Take) -> Jobs:
    kind = take.in_turn("syn", "udp", "icmp", "ack", "fragment")
    target, port = _aim(take, kind)
    return [flood(take.source, target, _shape(take, kind, port, take.pick(1, 1, 1, 4)))]


@script("dos", 6)
def calm_then_flood(take: Take) -> Jobs:
    kind = take.in_turn("udp", "icmp", "udp")
    target, port = _aim(take, kind)
    shape = replace(_shape(take, kind, port, flows=1), calm=take.whole(16, 40))
    return [flood(take.source, target, shape)]


@script("dos", 12)
def disguised_flood(take: Take) -> Jobs:
    """Many long flows, each padded and shaped so that it looks slow."""
    kind = take.in_turn("udp", "syn", "udp", "ack")
    target, port = _aim(take, kind)
    shape = _shape(take, kind, port, flows=take.whole(40, 120))
    shape = replace(shape, rate=2_000, count=PACKETS, mutation=take.pick(10, 10, 10, 7, 8))
    return [flood(take.source, target, shape)]


@script("ddos", 24)
def forged_flood(take: Take) -> Jobs:
    kind = take.in_turn("syn", "udp", "syn", "ack", "icmp", "syn", "fragment", "rst")
    target, port = _aim(take, kind)
    # The kernel of the `internet` host would not take packets from addresses of its own.
    answering = target.address not in REMOTE[take.version] and take.rng.random() < 0.3
    sources = (REMOTE if answering else FORGED)[take.version]
    take.attackers = [sources]
    shape = _shape(take, kind, take.pick(port, port, port, None))
    return [flood(take.source, target, replace(shape, sources=sources))]


@script("ddos", 8)
def reflection(take: Take) -> Jobs:
    kind, service = take.in_turn(("udp", 53), ("udp", 123), ("udp", 1900), ("synack", 443))
    target, sources = at(take.lab["server"], take.version), REMOTE[take.version]
    take.attackers, take.victims = [sources], [target]
    shape = _shape(take, kind, take.pick(None, 40_000), take.pick(None, take.whole(50, 500)))
    size = take.whole(300, 1500) if kind == "udp" else 0
    shape = replace(shape, source_port=service, sources=sources, size=size)
    return [flood(take.lab["internet"], target, shape)]


@script("ddos", 6, devices=6)
def botnet_flood(take: Take) -> Jobs:
    kind = take.in_turn("syn", "udp", "ack")
    target, port = _aim(take, kind)
    bots = take.lab.named("device")[: take.rng.randint(3, 6)]
    take.attackers = [at(bot, take.version) for bot in bots]
    shape = _shape(take, kind, port)
    return [flood(bot, target, replace(shape, seed=bot.number)) for bot in bots]


@script("dos", 6)
def http_flood(take: Take) -> Jobs:
    host, target = _victim(take)
    services.web_server(host)
    connections, keep_alive = take.whole(2, 200), take.in_turn(False, True)
    return [
        attacks.http_flood(
            take.source, target, seconds=5, connections=connections, keep_alive=keep_alive
        )
    ]


@script("dos", 3)
def mqtt_flood(take: Take) -> Jobs:
    host, target = _victim(take)
    services.broker(host)
    payload, qos = take.whole(10, 1_000), take.in_turn(0, 1, 2)
    return [attacks.mqtt_flood(take.source, target, count=20_000, payload=payload, qos=qos)]


@script("dos", 12)
def request_flood(take: Take) -> Jobs:
    host, target = _victim(take)
    request = take.in_turn(clients.WEB_PAGE, clients.MQTT_PUBLISH, clients.MODBUS_READ)
    services.serve(host, request.port)
    count, reconnect = take.whole(1, 20), take.pick(False, True)
    # Lasting connections must each outpace the fastest poller.
    rate = take.between(REQUESTS_FROM, 3_000) / (count if reconnect else 1)
    return [
        clients.ask(
            take.source, target, request, rate=rate, seconds=8, clients=count, reconnect=reconnect
        )
    ]


@script("dos", 12)
def slow_http(take: Take) -> Jobs:
    host, target = _victim(take)
    services.web_server(host, connections=take.pick(256, 4096))
    return [
        attacks.slow_http(
            *(take.source, target, take.in_turn("headers", "body", "headers", "read")),
            seconds=15,
            connections=take.whole(150, 800),
            rate=take.whole(NEW_FLOWS_FROM, 300),
            interval_s=take.whole(1, 10),
        )
    ]


@script("scan", 14)
def port_scan(take: Take) -> Jobs:
    technique = take.in_turn("-sS", "-sT", "-sU", "-sS", "-sA", "-sF", "-sX")
    target, _ = _aim(take, "syn")
    rate = take.whole(NEW_FLOWS_FROM, 5_000)
    return [attacks.scan(take.source, [target], technique, rate=rate, seconds=FLOOD_S)]


@script("scan", 8, devices=8)
def host_sweep(take: Take) -> Jobs:
    technique = take.in_turn("-PE", "-sS", "-PS", "-sT")
    place = take.pick(remote, silent, silent) if take.index % 4 != 1 else local
    # In the LAN only hosts that exist get past ARP, so there it asks for more ports.
    numbers, ports = (range(2, 11), "1-100") if place is local else (range(1, 500), "23")
    targets = [place(number, take.version) for number in numbers]
    take.attackers = [at(take.source, take.version)]
    rate = take.whole(NEW_FLOWS_FROM, 2_000)
    return [attacks.scan(take.source, targets, technique, rate=rate, ports=ports, seconds=FLOOD_S)]


@script("theft", 5, packets=BULK_PACKETS)
def exfiltration(take: Take) -> Jobs:
    target = remote(take.rng.randint(1, 999), take.version)
    take.attackers, take.victims = [at(take.source, take.version)], [target]
    services.device_server(take.lab["internet"])
    return [attacks.exfiltrate(take.source, target, megabytes=20, megabits_s=take.whole(15, 400))]


@script("ddos", 8, devices=6)
def port_cycling_flood(take: Take) -> Jobs:
    """Senders that go round a range of source ports, so that each flow gets a slow trickle."""
    kind = take.in_turn("udp", "syn")
    target, port = _aim(take, kind)
    bots = take.lab.named("device")[: take.pick(1, 2, 4, 6)]
    take.attackers = [at(bot, take.version) for bot in bots]
    rate, size = take.between(100, 2_000), take.pick(0, 46, 140, take.whole(60, 1500))
    shape = Flood(kind, rate, min(round(rate * FLOOD_S), PACKETS), port, size, take.whole(30, 300))
    return [flood(bot, target, replace(shape, seed=bot.number)) for bot in bots]
