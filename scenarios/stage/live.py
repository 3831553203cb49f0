"""A lab with the real controller, in which a script plays and everything is measured."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mininet.topo import Topo
from numpy.typing import NDArray

from controller.service.client import Client
from controller.service.state import STATE_VARIABLE
from detector.packets import Mask, Packets, is_ip, to_halves
from scenarios.replay import player
from scenarios.replay.casting import Cast
from scenarios.replay.player import Drift
from scenarios.stage.outcome import Outcome, Passage, SeenRule
from scenarios.traffic import clients, services
from scenarios.traffic.clients import Attempt
from scenarios.traffic.frames import load_kernels
from scenarios.traffic.monitor import ENTERED, MOST_PACKETS, Monitor
from scenarios.traffic.recipe import Endpoint, at, finish
from topologies.lab.isolation import Job, LabError, isolated
from topologies.lab.manager import Manager
from topologies.lab.network import Lab
from topologies.nodes import Host

REPORTS_S = 4
POLL_S = 0.25
COUNTER_LAG_S = 0.6  # Open vSwitch adds to a rule's counters every 500 ms
MOST_INCIDENTS = 200


class Stage:
    """A script starts traffic, tells the stage which of it is the attack, and waits."""

    def __init__(self, lab: Lab, *, watch: bool = True) -> None:
        self.lab = lab
        self._monitor = Monitor(lab, MOST_PACKETS if watch else 0)
        self._began = time.time()
        self._attacks: list[Callable[[Packets], Mask]] = []
        self._clients: list[Job[list[Attempt]]] = []
        self._replay: Job[Drift] | None = None
        self._rules: list[SeenRule] = []
        self._marks: list[float] = []

    def attack(self, source: Host, *targets: Endpoint) -> None:
        """Count as the attack whatever `source` sends to these addresses."""
        mac = source.mac_number
        victims = np.array([to_halves(target.address)[1] for target in targets], np.uint64)
        self._attacks.append(lambda p: (p["src_mac"] == mac) & np.isin(p["dst_lo"], victims))

    def attack_where(self, picks: Callable[[Packets], Mask]) -> None:
        """Count as the attack the packets that a function picks."""
        self._attacks.append(picks)

    def clients(self, *jobs: Job[list[Attempt]]) -> None:
        """Count these clients' requests."""
        self._clients += jobs

    def sensors_report(self, sensors: Sequence[Host], server: Host, *, seconds: float) -> None:
        """Each sensor connects to the server's Modbus port for every report."""
        services.device_server(server)
        for sensor in sensors:
            self.clients(
                clients.ask(
                    *(sensor, at(server), clients.MODBUS_WRITE),
                    rate=REPORTS_S,
                    seconds=seconds,
                    reconnect=True,
                    jitter=0.3,
                )
            )

    def replay(self, cast: Cast) -> None:
        """What passes between the ends of a packet tagged as an attack counts as the attack."""
        pairs = np.unique(_pairs(cast.packets[cast.packets["tag"] == 1]))
        self._attacks.append(lambda packets: np.isin(_pairs(packets), pairs))
        self._replay = player.play(self.lab, cast)

    def mark(self) -> None:
        """Note this moment in the outcome."""
        self._marks.append(time.time() - self._began)

    def pause(self, seconds: float) -> None:
        self.wait(Job(lambda: time.sleep(seconds)))

    def wait(self, *jobs: Job[Any]) -> list[Any]:
        """Wait for jobs and return their results, reading the switches' rules meanwhile."""
        self._watch_rules(jobs)
        return finish(jobs)

    def outcome(self) -> Outcome:
        """Wait for the clients and the replay, and measure the whole run."""
        requests = [each for attempts in self.wait(*self._clients) for each in attempts]
        drift = self.wait(self._replay)[0] if self._replay else None
        self.pause(COUNTER_LAG_S)
        packets = self._monitor.stop()
        crosses = (packets["dst_mac"] >> 40 & 1 == 0) & (packets["dst_mac"] != packets["src_mac"])
        packets = packets[is_ip(packets) & crosses]
        packets["time"] -= self._began
        attack = self._is_attack(packets)
        benign = ~attack & ~np.isin(_pairs(packets, "dst", "src"), _pairs(packets[attack]))
        entered = packets["tag"] == ENTERED
        ports = set(np.unique(_ports(packets[attack & entered])).tolist())
        arrived = ~entered & self._at_its_host(packets)
        times = packets["time"]
        return Outcome(
            seconds=time.time() - self._began,
            attack=Passage(times[attack & entered], times[attack & arrived]),
            benign=Passage(times[benign & entered], times[benign & arrived]),
            rules=[
                replace(rule, on_attackers_port=self._port(rule.switch, rule.port) in ports)
                for rule in self._rules
            ],
            requests=[each._replace(time=each.time - self._began) for each in sorted(requests)],
            incidents=self.incidents(),
            drift=drift,
            marks=self._marks,
            stopped_by_host=self._stopped(packets[attack & entered], packets[attack & arrived]),
        )

    def _stopped(self, sent: Packets, delivered: Packets) -> dict[str, float]:
        shares = {}
        for host in self.lab.hosts:
            mac = host.mac_number
            if count := int((sent["src_mac"] == mac).sum()):
                shares[host.name] = round(1 - int((delivered["src_mac"] == mac).sum()) / count, 4)
        return shares

    def incidents(self) -> list[dict[str, object]]:
        os.environ[STATE_VARIABLE] = str(self.lab.manager.state)
        return list(reversed(Client().get("incidents", limit=MOST_INCIDENTS)["incidents"]))

    def _watch_rules(self, jobs: Sequence[Job[Any]]) -> None:
        while True:
            done = all(job.done() for job in jobs)
            self._read_rules()
            if done:
                return
            time.sleep(POLL_S)

    def _read_rules(self) -> None:
        entries, now = self.lab.rules(), time.time() - self._began
        for entry in entries:
            installed_at = now - entry.age_s
            # A renewed rule has its age reset, so it is known by its text.
            known = (
                rule
                for rule in self._rules
                if (rule.switch, rule.text) == (entry.switch, str(entry))
                and installed_at < rule.last_seen_at + 2 * POLL_S
            )
            if not (rule := next(known, None)):
                meter = self.lab.meters(entry.switch).get(entry.meter) if entry.meter else None
                port, rate = int(entry.match["in_port"]), meter.rate if meter else None
                rule = SeenRule(entry.switch, port, str(entry), installed_at, now, rate)
                self._rules.append(rule)
            rule.last_seen_at, rule.packets = now, max(rule.packets, entry.packets)

    def _is_attack(self, packets: Packets) -> Mask:
        masks = [is_attack(packets) for is_attack in self._attacks]
        return np.asarray(np.any([np.zeros(len(packets), np.bool_), *masks], axis=0))

    def _port(self, switch: str, port: int) -> int:
        return int(self.lab.net[switch].dpid, 16) << 32 | port

    def _at_its_host(self, packets: Packets) -> Mask:
        """A frame for an unknown MAC leaves by every port, and only one of them counts."""
        mask, ports = np.zeros(len(packets), np.bool_), _ports(packets)
        for host in self.lab.hosts:
            to_host = packets["dst_mac"] == host.mac_number
            mask |= to_host & (ports == self._port(*self.lab.ingress(host)))
        return mask


def _ports(packets: Packets) -> NDArray[np.uint64]:
    return np.asarray(packets["dpid"] << 32 | packets["port"])


def _pairs(packets: Packets, first: str = "src", second: str = "dst") -> NDArray[np.uint64]:
    # In the lab, the last 32 bits tell any two addresses of one version apart.
    return np.asarray(packets[f"{first}_lo"] << 32 | packets[f"{second}_lo"] & 0xFFFF_FFFF)


@isolated
def perform(
    topology: Topo,
    script: Callable[[Stage], object],
    manager: Manager | None = None,
    *,
    watch: bool = True,
) -> Outcome:
    """Run a script in a lab of its own. Without `watch`, packets are not counted."""
    load_kernels()
    with Lab(topology, manager or Manager()) as lab:
        stage = Stage(lab, watch=watch)
        script(stage)
        outcome = stage.outcome()
        # The controller survives its own faults, so a run could pass in spite of one.
        if "Traceback" in lab.manager.log:
            raise LabError("the controller logged an unexpected error")
        return outcome
