"""Small made-up networks for the tests of the engine and the policy."""

from ipaddress import ip_address

import numpy as np

from controller.respond.settings import PolicySettings
from controller.rules import Ingress
from controller.simulation.runner import Simulation
from detector.bundle import FLOW_VERDICT, WINDOW_VERDICT, Bundle
from detector.engine import Capacity
from detector.packets import SYN, TCP
from detector.verdicts import Verdicts
from models.synthetic.scene import CLIENT, SERVER, STRANGERS, Scene

DOS, SCAN, THEFT = 1, 2, 3
EDGE = Ingress(0, 1)  # where a scene's clients are
BOT, SENSOR = CLIENT, CLIENT + 1
BOT_IP, SENSOR_IP, SERVER_IP = map(ip_address, ("10.1.0.1", "10.1.0.2", "10.2.0.1"))
BROKER = 1883
DISTANT = STRANGERS + (1 << 17)
"""A fast stream that this target never answers is hostile. At the server it is only heavy."""
BY_LOOKS = PolicySettings(responses={"heavy": {"when": "always"}})


def scene(seed=0):
    made = Scene(np.random.default_rng(seed))
    made.client_s = made.server_s = 2e-4
    return made


def times(start, seconds, rate):
    return start + np.arange(round(seconds * rate)) / rate


def sensor_reports(s, start=0, seconds=10, src=SENSOR):
    s.tag = 0
    s.close(
        s.ask(s.connect(s.flows(TCP, src, SERVER, times(start, seconds, 2), dport=BROKER)), 40, 4)
    )


def syn_flood(s, start=3, seconds=3, rate=1000, src=None, dport=BROKER, dst=SERVER, **fields):
    s.tag, starts = DOS, times(start, seconds, rate)
    flows = s.flows(TCP, s.strangers(len(starts)) if src is None else src, dst, starts, dport=dport)
    s.send(flows, flags=SYN, **fields)
    s.tag = 0
    return flows


def oracle(confidence=1.0):
    """A judge that reads the truth off the tags, so that a test sees the policy alone."""

    def judge(due, engine):
        records, present = engine.records(due.windows["serials"])
        tags = records["tag"] * present
        label = np.where((tags > 0).sum(1) > 1, tags.max(1, initial=0), 0)
        verdicts = np.zeros(len(tags), WINDOW_VERDICT)
        verdicts["classes"] = np.eye(5)[label] * confidence + np.eye(5)[0] * (1 - confidence)
        verdicts["records"] = tags > 0
        return Verdicts(verdicts, np.zeros(len(due.heads), FLOW_VERDICT))

    return judge


class Run:
    def __init__(self, s, own_port=False, settings=None, judge=None, before=None):
        self.packets = s.packets()
        self.simulation = Simulation(
            Bundle.load(), settings, capacity=Capacity(flows=100_000), judge_with=judge or oracle()
        )
        if own_port:
            self.simulation.defence.stations(EDGE, 1)
        if before:
            before(self.simulation.defence)
        self.passed = self.simulation.feed(self.packets)
        self.simulation.finish()
        self.incidents = self.simulation.incidents
        self.ruled = [each for each in self.incidents if each.action != "alert"]
        attack = self.packets["tag"] > 0
        self.stopped = 1 - self.passed[attack].mean() if attack.any() else None
        self.lost = int((~self.passed[~attack]).sum())
