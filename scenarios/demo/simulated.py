"""The demo on the simulated switch, for machines where Mininet cannot run."""

import numpy as np

from controller.rules import Divert, Ingress, Limit
from controller.service.incidents import IncidentView
from controller.simulation.runner import Simulation
from detector import packets as p
from detector.bundle import Bundle
from detector.packets import Packets
from scenarios.demo.story import FLOODS, SECONDS, scenario
from scenarios.stage.live import REPORTS_S
from scenarios.stage.outcome import Outcome, Passage, SeenRule
from scenarios.traffic.clients import MODBUS_WRITE, Attempt
from scenarios.traffic.frames import set_address
from scenarios.traffic.recipe import Endpoint, local
from topologies import addresses

DPID, UNREACHABLE = 1, 3
REPORT = len(MODBUS_WRITE.message)
EXCHANGE = [  # whether the sensor sends it, its flags, its payload
    (True, p.SYN, 0),
    (False, p.SYN | p.ACK, 0),
    (True, p.ACK, 0),
    (True, p.PSH | p.ACK, REPORT),
    (False, p.PSH | p.ACK, REPORT),
    (True, p.FIN | p.ACK, 0),
    (False, p.FIN | p.ACK, 0),
    (True, p.ACK, 0),
]


def simulate() -> Outcome:
    topology = scenario.topology()
    ends = {name: local(topology.nodeInfo(name)["number"]) for name in topology.hosts()}
    sensors = [end for name, end in ends.items() if name.startswith("sensor")]
    reports = np.concatenate([_reports(sensor, ends["server"]) for sensor in sensors])
    parts, refusals = [], []
    for name, (start, shape) in FLOODS.items():
        parts.append(shape.packets(ends[name], ends["server"]))
        parts[-1]["time"] += start
        if shape.kind == "udp":
            refusals.append(_refusals(parts[-1]))
    packets = np.concatenate([reports, *refusals, *parts])
    packets["dpid"], packets["port"] = DPID, packets["src_mac"] - addresses.mac(0)

    simulation = Simulation(Bundle.load())
    for port in np.unique(packets["port"]).tolist():
        simulation.defence.stations(Ingress(DPID, port), 1)
    order, passed = np.argsort(packets["time"], kind="stable"), np.empty(len(packets), np.bool_)
    passed[order] = simulation.feed(packets[order])
    simulation.finish()

    times, place = packets["time"], np.arange(len(packets))
    benign, attack = place < len(reports), place >= len(packets) - sum(map(len, parts))
    attackers_ports = set(packets["port"][attack].tolist())
    complete = np.asarray(passed[benign].reshape(-1, len(EXCHANGE)).all(axis=1))
    return Outcome(
        SECONDS,
        attack=Passage(np.sort(times[attack]), times[attack & passed]),
        benign=Passage(times[benign], times[benign & passed]),
        rules=[
            SeenRule(
                switch="simulated",
                port=(rule := entry.rule).scope.ingress.port,
                text=f"{rule.action} {rule.scope}",
                installed_at=entry.starts_at,
                last_seen_at=SECONDS,
                rate=rule.action.rate if isinstance(rule.action, Limit) else None,
                packets=entry.packets,
                on_attackers_port=rule.scope.ingress.port in attackers_ports,
            )
            for entry in simulation.switch.entries.values()
            if isinstance(entry.rule.action, Divert | Limit)
        ],
        requests=list(map(Attempt, reports["time"][:: len(EXCHANGE)].tolist(), complete.tolist())),
        incidents=[
            IncidentView.of(incident, number).model_dump()
            for number, incident in enumerate(simulation.incidents, 1)
        ],
    )


def _refusals(datagrams: Packets) -> Packets:
    """The ICMP errors with which a host answers datagrams at a closed port, one a second."""
    datagrams = datagrams[np.unique(datagrams["time"].astype(int), return_index=True)[1]]
    rows = p.blank(len(datagrams))
    for field in ("hi", "lo", "mac"):
        rows[f"src_{field}"], rows[f"dst_{field}"] = (
            datagrams[f"{e}_{field}"] for e in ("dst", "src")
        )
    rows["time"], rows["ethertype"], rows["protocol"] = datagrams["time"] + 1e-4, p.IPV4, p.ICMP
    rows["flags"], rows["header"], rows["size"] = UNREACHABLE, 28, 576
    return rows


def _reports(sensor: Endpoint, server: Endpoint) -> Packets:
    rng = np.random.default_rng(sensor.mac)
    starts = np.cumsum(rng.uniform(0.7, 1.3, round(SECONDS * REPORTS_S) - 2)) / REPORTS_S
    ports = rng.integers(32768, 61000, len(starts))
    rows = p.blank(len(starts) * len(EXCHANGE))
    next_byte = {True: 1000, False: 5000}
    for step, (outward, flags, payload) in enumerate(EXCHANGE):
        row = rows[step :: len(EXCHANGE)]
        near, far = ("s", "src"), ("d", "dst")
        for (port, side), end, number in zip(
            (near, far) if outward else (far, near),
            (sensor, server),
            (ports, MODBUS_WRITE.port),
            strict=True,
        ):
            set_address(row, side, end.address)
            row[f"{side}_mac"], row[f"{port}port"] = end.mac, number
        row["time"], row["protocol"], row["flags"] = starts + step * 0.0003, p.TCP, flags
        row["header"], row["size"] = 52, 52 + payload
        row["seq"], row["ack"] = next_byte[outward], next_byte[not outward] * (step > 0)
        next_byte[outward] += payload or bool(flags & (p.SYN | p.FIN))
    return rows
