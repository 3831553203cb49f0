"""The whole loop between the defence and mock switches, with a judge that knows the truth."""

import numpy as np

from controller.defence import Defence
from controller.network.core import Network
from controller.network.settings import NetworkSettings
from detector.bundle import Bundle
from detector.engine import Capacity, Engine
from detector.packets import blank
from tests.controller.network.rig import Rig
from tests.traffic import DOS, oracle

ATTACK_PORTS = 50_000
"""A packet from this source port or a higher one is an attack."""


class Loop(Rig):
    """A restart knows nothing but what the switch holds, as a standby does."""

    def restart(self):
        self.defence = Defence(Bundle.load(), engine=Engine(Capacity(*[8192] * 4)))
        self.network = Network(NetworkSettings(), self.defence)
        self.connect(1)

    def turn(self):
        self.arrive(1, blank(0), [])
        self.network.apply(changes := self.defence.changes(), self.now)
        return super().turn() or bool(changes or self.defence._ledger.changes)

    def arrive(self, dpid, packets, diverted):
        packets["tag"] = DOS * (packets["sport"] >= ATTACK_PORTS)
        rule_ids = np.array([each.rule_id for each in diverted], np.int64)
        due, _, admitted = self.defence.step(packets, self.now, rule_ids)
        for index in np.flatnonzero(admitted):
            self.network.pass_on(dpid, diverted[index])
        if due:
            self.defence.conclude(due, oracle()(due, self.defence.engine), self.now)
