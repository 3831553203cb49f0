"""Joins the switches to the defence and its workers, on the framework's green threads."""

import contextlib
import logging
import select
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from controller import clock
from controller.config import Config
from controller.defence import Defence
from controller.kernels import load_kernels
from controller.live.arrival import spread
from controller.live.connection import Connection, hub
from controller.live.guests import Guests
from controller.network.core import Network
from controller.network.openflow.framing import NOTHING, Diverted, Read
from controller.service.state import State
from controller.service.switch_memory import SwitchMemory
from detector.bundle import Bundle
from detector.errors import InputError
from detector.memory import trim
from detector.packets import Packets, join
from detector.pool import START_S, Pool

log = logging.getLogger(__name__)
TICK_S = 1.0
FULL_BATCH = 2048  # packets


class Runtime:
    """Green threads switch only where they wait, so any of them may call any method."""

    def __init__(self, config: Config) -> None:
        self.defence = Defence(Bundle.load(config.bundle), config.policy)
        self.pool = Pool(self.defence.bundle.path, config.workers)
        self.network = Network(config.network, self.defence)
        self._memory = SwitchMemory(State.own().switches)
        self.network.context.theirs.update(self._memory.kept)
        self._guests = Guests()
        self._datapaths: dict[int, Any] = {}
        self._arrived: list[Packets] = []
        self._diverted: list[tuple[int, Diverted]] = []  # by switch, in the order of `_arrived`
        self._wake = hub.Queue()
        self._tick_at = self._maintain_at = self._observed_at = 0.0
        self._retired: list[Pool] = []
        load_kernels()
        self.defence.engine.reserve()
        self._await_workers()

    def start(self) -> None:
        self._guests = Guests.find()
        if self._guests.want_packet_ins:
            self.network.context.controller_id = 0
        trim()
        for step in (self._serve_packets, self._serve_workers):
            hub.spawn(forever, step)

    def close(self) -> None:
        self.pool.close()

    def reload(self, config: Config) -> None:
        """Raises InputError, and changes nothing, if the bundle is bad. Listeners stay."""
        loaded = Bundle.load(config.bundle)
        loaded.check()
        pool = Pool(loaded.path, config.workers)
        pool.counts = self.pool.counts
        self._retired.append(self.pool)  # closed by the thread that waits on its sockets
        self.pool = pool
        self.defence.reconfigure(loaded, config.policy, clock.now())
        self.network.reconfigure(config.network)
        for dpid in self._datapaths.keys() - (config.network.datapaths or self._datapaths.keys()):
            self._datapaths[dpid].socket.hang_up()
        self.push()

    def push(self) -> None:
        """Send the defence's changes, and whatever else is due, to the switches."""
        now = clock.now()
        self.network.apply(self.defence.changes(), now)
        for dpid, data in self.network.flush(now).items():
            datapath = self._datapaths[dpid]
            datapath.socket.post(datapath, data)

    def counters(self) -> dict[str, int]:
        """Totals since the start, but for `live_flows` and `backlog`."""
        judging = {**self.pool.counts, "backlog": self.pool.backlog}
        return {**self.network.context.totals, **self.defence.counters(), **judging}

    def wrap(self, accepted: Any) -> Connection:
        return Connection(accepted, self._guests, self._add_auxiliary)

    def connected(self, datapath: Any) -> None:
        datapath.xid %= 1 << 30  # far below ours
        dpid, connection = datapath.id, datapath.socket
        host, port = datapath.address[:2]
        if not self.network.connect(dpid, f"{host}:{port}", clock.now()):
            connection.hang_up()
            return
        if earlier := self._datapaths.get(dpid):
            earlier.socket.hang_up()
        self._datapaths[dpid] = datapath
        connection.on_read = partial(self._read, dpid)
        self.push()

    def disconnected(self, datapath: Any) -> None:
        datapath.socket.hang_up()
        if datapath in self._datapaths.values():
            del self._datapaths[datapath.id]
            self.network.disconnect(datapath.id)

    def _add_auxiliary(self, dpid: int, connection: Connection) -> None:
        """Take the packet-ins of a switch's further connection, if it comes from the same host."""
        host = connection.getpeername()[0]

        def on_read(read: Read) -> None:
            if (main := self._datapaths.get(dpid)) and main.address[0] == host:
                self._read(dpid, read._replace(messages=[]))

        connection.on_read = on_read

    def _await_workers(self) -> None:
        workers = len(self.pool.pids())
        while not self.pool.ready:
            readable, _, _ = select.select(self.pool.sockets(), [], [], START_S)
            self.pool.collect()
            if not readable or len(self.pool.sockets()) < workers:
                self.pool.close()
                raise InputError("a worker did not start: the line above says why")

    def _read(self, dpid: int, read: Read) -> None:
        if len(packets := self.network.receive(dpid, read, clock.now())):
            self._arrived.append(packets)
            self._diverted += zip(repeat(dpid), read.diverted)
            if sum(map(len, self._arrived)) >= FULL_BATCH:
                # A round of many busy switches is long, and the workers must not idle through it.
                self._step()
                self._conclude()
        if self._wake.empty():
            self._wake.put(None)

    def _step(self) -> None:
        """Give the defence what has arrived, and pass on the diverted packets that it admits."""
        batches, diverted = self._arrived or [NOTHING], self._diverted
        self._arrived, self._diverted = [], []
        if len(packets := batches[0] if len(batches) == 1 else join(batches)):
            self._observed_at = spread(packets, self._observed_at)
        rule_ids = np.array([each.rule_id for _, each in diverted], np.int64)
        step = self.defence.step(packets, clock.now(), rule_ids)
        self.pool.submit(step.snapshots)
        for mac in self.defence.probes():
            self.network.hosts.probe(mac)
        for index in np.flatnonzero(step.admitted).tolist():
            self.network.pass_on(*diverted[index])

    def _conclude(self) -> None:
        for snapshots, verdicts in self.pool.collect():
            self.defence.conclude(snapshots, verdicts, clock.now())
        self.push()

    def _serve_packets(self) -> None:
        """One batch of what every switch has sent since the last."""
        wait_s = min(self._tick_at, self.network.due_at, self.defence.due_at) - clock.now()
        with contextlib.suppress(hub.QueueEmpty):
            self._wake.get(timeout=max(wait_s, 0.001))
        if clock.now() >= self._tick_at:
            self._tick_at = clock.now() + TICK_S
            self.network.tick(clock.now())
            self._memory.keep(self.network.context.theirs)
        self._step()
        self.push()

    def _serve_workers(self) -> None:
        select.select(self.pool.sockets(), [], [], min(TICK_S, self.pool.patience_s))
        self._conclude()
        while self._retired:
            self._retired.pop().close()
        if clock.now() >= self._maintain_at:
            self._maintain_at = clock.now() + TICK_S
            self.pool.maintain()


def forever(step: Callable[[], None]) -> None:
    """A green thread's loop, which no fault in one step may end."""
    while True:
        try:
            step()
        except Exception:
            log.exception("Unexpected error; carrying on")
            hub.sleep(0.1)
