"""The harmless look-alikes that are recorded: benign, or honest and heavy."""

from scenarios.recordings.take import BULK_PACKETS, Jobs, Take, script
from scenarios.traffic import clients, crowds, everyday, services
from scenarios.traffic.recipe import at, local, remote
from topologies.lab.isolation import Job

FASTEST_POLL, FASTEST_PING = 200, 80  # requests a second on one flow


@script("benign", 1, devices=47, packets=BULK_PACKETS, ipv6=False)
def ping_all(take: Take) -> Jobs:
    return [Job(take.lab.ping_all)]


@script("benign", 8, packets=BULK_PACKETS)
def iperf_tcp(take: Take) -> Jobs:
    host, target = take.server()
    services.iperf_server(host, target)
    streams, reverse = take.in_turn(1, 32, 8, 32), take.pick(False, False, True)
    return [everyday.iperf(take.source, target, seconds=3, streams=streams, reverse=reverse)]


@script("heavy", 6, packets=BULK_PACKETS)
def iperf_udp(take: Take) -> Jobs:
    host, target = take.server()
    services.iperf_server(host, target)
    rate, reverse = take.in_turn(20, take.whole(12, 100)), take.pick(False, False, True)
    return [everyday.iperf(take.source, target, seconds=6, udp_megabits_s=rate, reverse=reverse)]


@script("benign", 6, devices=10, packets=BULK_PACKETS)
def mqtt_reconnect(take: Take) -> Jobs:
    hosts = take.in_turn([take.lab["internet"]], take.lab.named("device"), [take.source])
    count = take.pick(200, take.whole(60, 300))
    return [Job(lambda: crowds.reconnect(hosts, take.lab["server"], count, take.version))]


@script("benign", 3, devices=40, packets=BULK_PACKETS, ipv6=False)
def reboot(take: Take) -> Jobs:
    devices, spread_s = take.lab.named("device"), take.in_turn(0.1, 0.5, 2.0)
    return [Job(lambda: crowds.power_cut(devices, take.lab["server"], spread_s))]


@script("benign", 8)
def ping_polling(take: Take) -> Jobs:
    host, target = take.server()
    if take.index % 4 == 3:
        services.hide(host)
    rate, payload = take.in_turn(FASTEST_PING, take.between(5, 50), 50), take.pick(56, 56, 1400)
    return [everyday.ping(take.source, target, rate=rate, seconds=8, payload=payload)]


@script("benign", 10, devices=6)
def modbus_polling(take: Take) -> Jobs:
    """One master and its devices, or several masters and one device."""
    pairs = [(take.source, device) for device in take.lab.named("device")][: take.pick(1, 1, 3, 6)]
    if take.rng.random() < 0.3:
        pairs = [(device, master) for master, device in pairs]
    for device in {device for _, device in pairs}:
        services.device_server(device)
    rate = take.in_turn(FASTEST_POLL, take.between(5, 150), 100)
    reconnect = rate < 15 and take.pick(False, True)
    return [
        clients.ask(
            *(master, at(device, take.version), clients.MODBUS_READ),
            rate=rate,
            seconds=8,
            reconnect=reconnect,
        )
        for master, device in pairs
    ]


@script("benign", 8, devices=4, packets=BULK_PACKETS)
def camera_upload(take: Take) -> Jobs:
    """Over UDP only to a local recorder, since a distant one would have to answer."""
    udp, recorder = take.in_turn(False, True), take.lab["server"]
    host, target = (recorder, at(recorder, take.version)) if udp else take.server()
    services.device_server(host)
    rate = take.between(0.5, 2) if udp else take.between(1, 6)
    return [
        everyday.stream_video(camera, target, megabits_s=rate, seconds=8, udp=udp)
        for camera in take.lab.named("device")[: take.pick(1, 2, 4)]
    ]


@script("benign", 3, packets=BULK_PACKETS)
def download(take: Take) -> Jobs:
    host, target = take.server()
    services.web_server(host)
    return [everyday.download(take.source, target, megabits_s=take.whole(10, 300), seconds=8)]


@script("benign", 6, natted=3, packets=BULK_PACKETS)
def browsers_behind_nat(take: Take) -> Jobs:
    guests, browsers = take.lab.named("guest"), take.whole(3, 12)
    sites = [remote(number, take.version) for number in range(1, take.in_turn(30, 1, 5) + 1)]
    return crowds.browsers(guests, take.lab["internet"], sites, browsers, seconds=8)


@script("benign", 9, devices=20)
def server_down(take: Take) -> Jobs:
    host, target = take.server()
    state = take.in_turn("closed", "silent", "closed", "silent", "absent")
    if state == "silent":
        services.hide(host)
    elif state == "absent":
        target = local(999, take.version)
    request = take.pick(clients.MQTT_PUBLISH, clients.MQTT_PUBLISH, clients.COAP_REPORT)
    rate, timeout_s = take.between(0.5, 2), take.pick(1.0, 3.0, 8.0)
    return [
        clients.ask(device, target, request, rate=rate, seconds=12, jitter=0.2, timeout_s=timeout_s)
        for device in take.lab.named("device")[: take.pick(5, 20, 20)]
    ]


@script("benign", 8, devices=3)
def padded_sensor(take: Take) -> Jobs:
    host, target = take.server()
    services.device_server(host)
    request = take.in_turn(clients.COAP_REPORT, clients.MODBUS_WRITE)
    request = request.padded(take.pick(1400, 1400, 1000, 484))
    rate, flows = take.pick(10, 20, 50, 100), take.pick(1, 1, 4)
    return [
        clients.ask(sensor, target, request, rate=rate, seconds=8, clients=flows)
        for sensor in take.lab.named("device")[: take.pick(1, 1, 3)]
    ]


@script("benign", 6)
def flash_crowd(take: Take) -> Jobs:
    server, visitors = take.lab["server"], take.whole(100, 400)
    services.web_server(server)
    rate = take.between(30, 200)
    target = at(server, take.version)
    return [crowds.visitors(take.lab["internet"], target, visitors, rate=rate, seconds=6)]


@script("benign", 8, devices=12)
def sensor_reports(take: Take) -> Jobs:
    host, target = take.server()
    request = take.in_turn(
        clients.MQTT_PUBLISH, clients.COAP_REPORT, clients.WEB_PAGE, clients.DNS_QUERY
    )
    services.serve(host, request.port)
    rate, reconnect = take.between(1, 12), take.index < 4 or take.pick(False, True)
    return [
        clients.ask(sensor, target, request, rate=rate, seconds=8, reconnect=reconnect, jitter=0.3)
        for sensor in take.lab.named("device")[: take.pick(1, 4, 12)]
    ]
