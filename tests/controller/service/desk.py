"""The service over the real defence and network, with a mock switch and staged verdicts."""

from collections import Counter
from types import SimpleNamespace

import numpy as np

from controller import clock
from controller.config import Config
from controller.defence import Defence
from controller.network.core import Network
from controller.rules import Ingress
from controller.service.api import create_app
from controller.service.core import Service
from controller.service.history import History
from detector.bundle import CLASSES, WINDOW_VERDICT, Bundle
from detector.packets import IPV4, SYN, TCP, blank, to_halves
from detector.verdicts import Verdicts
from tests.controller.network.mock_switch import MockSwitch
from tests.controller.network.rig import Rig, frame, ip, mac

TOKEN = "the-token"
BOT, CLIENT, SERVER = 1, 2, 3  # each is on the port of its number


class Desk(Rig):
    """Also stands where the runtime does."""

    pool = SimpleNamespace(backlog=0, counts=Counter(shed_windows=7))

    def __init__(self, history, /, **config):
        self.history, self.config = history, Config(**config)
        self.switch = MockSwitch()
        super().__init__(self.switch)
        for host in (BOT, CLIENT, SERVER):
            self.network.hosts.adopt(mac(host), 0, Ingress(1, host), int(ip(host)))
        self.settle()

    def restart(self):
        """Nothing of the old controller is closed, as after a kill."""
        self.now, self.tapped = max(self.now, clock.now() - 1), 0
        self.defence = Defence(Bundle.load(), self.config.policy)
        self.network = Network(self.config.network, self.defence)
        self.service = Service(self.config, self, History(self.history))
        self.http = create_app(self.service, TOKEN).test_client()
        self.connect(1)

    def push(self):
        self.network.apply(self.defence.changes(), self.now)
        self.settle()

    def counters(self):
        return {**self.network.context.totals, **self.defence.counters(), **self.pool.counts}

    def reload(self, config):
        self.defence.reconfigure(Bundle.load(config.bundle), config.policy, self.now)
        self.push()

    def flood(self, source=BOT, target=SERVER, flags=SYN):
        """A TCP flood whose every window is judged to be one."""
        packets = blank(400)
        packets["time"] = self.now + np.arange(400) / 2000
        packets["src_hi"], packets["src_lo"] = to_halves(ip(source))
        packets["dst_hi"], packets["dst_lo"] = to_halves(ip(target))
        packets["src_mac"], packets["dst_mac"] = mac(source), mac(target)
        packets["sport"] = 2000 + self.defence.counters()["flows"] + np.arange(400)
        shape = {"dpid": 1, "port": source, "ethertype": IPV4, "protocol": TCP, "flags": flags}
        for field, value in (shape | {"dport": 80, "size": 40, "header": 40}).items():
            packets[field] = value
        due = self.defence.step(packets, self.now).snapshots
        windows = due.windows
        verdicts = np.zeros(len(windows), WINDOW_VERDICT)
        verdicts["classes"][:, CLASSES.index("dos")] = verdicts["records"] = 1
        self.now += 0.2
        self.defence.conclude(due._replace(heads=due.heads[:0]), Verdicts(verdicts, None), self.now)
        self.push()
        self.service.recorder.record()

    def reaches(self, source=BOT, target=SERVER):
        return (1, target) in self.send((1, source), frame(source, target, flags=SYN))

    def get(self, path, **query):
        response = self.http.get(f"/api/{path}", query_string=query)
        assert response.status_code == 200, response.text
        return response.json

    def incidents(self, **query):
        return self.get("incidents", **query)["incidents"]

    def block(self, **rule):
        return self.http.post("/api/rules", json=rule, headers={"Authorization": f"Bearer {TOKEN}"})

    def release(self, number):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return self.http.delete(f"/api/rules/{number}", headers=headers)
