"""Worker processes that judge snapshots. Nothing here waits: the caller waits on `sockets()`."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections import Counter, deque
from pathlib import Path

import numpy as np

from detector.bundle import FLOW_VERDICT, WINDOW_VERDICT
from detector.packets import Rows, join
from detector.verdicts import Snapshots, Verdicts
from detector.worker import COUNTS, DONE

log = logging.getLogger(__name__)

JOB_WINDOWS, JOB_HEADS = 192, 768  # a whole job fits in the socket's buffer
SOCKET_BYTES = 1 << 20
QUEUED_WINDOWS, QUEUED_HEADS = 4096, 32768
HEADS_EVERY_S = 0.025
"""Flow images wait this long for others: a batch costs a millisecond, however small it is."""
HUNG_S = 3.0
START_S = 60.0


class Backlog:
    """Rows that wait for a worker. When it is full the oldest go, being the least use."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: deque[Rows] = deque()
        self._none: Rows = np.empty(0)
        self.size = 0

    def put(self, rows: Rows) -> int:
        """Returns how many rows were shed."""
        self._none = np.empty(0, rows.dtype)
        if len(rows):
            self._parts.append(rows)
            self.size += len(rows)
        return len(self.take(self.size - self._limit)) if self.size > self._limit else 0

    def take(self, most: int) -> Rows:
        taken = []
        while self._parts and most:
            rows = self._parts.popleft()
            if len(rows) > most:
                self._parts.appendleft(rows[most:])
            taken.append(rows[:most])
            most -= len(taken[-1])
            self.size -= len(taken[-1])
        return join(taken) if taken else self._none


class Worker:
    def __init__(self, bundle: Path) -> None:
        self.channel, theirs = socket.socketpair()
        with theirs:
            for end in (self.channel, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
            # A fresh process, never a fork; -P because our top-level names are common ones.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "detector.worker", str(theirs.fileno()), str(bundle)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        self.channel.setblocking(False)
        self.job: Snapshots | None = None
        self.ready = self.broken = False
        self.deadline = time.monotonic() + START_S
        self._answer = bytearray()

    def give(self, job: Snapshots) -> None:
        self.job, self.deadline = job, time.monotonic() + HUNG_S
        message = COUNTS.pack(*map(len, job)) + b"".join(part.tobytes() for part in job.inputs())
        try:
            self.broken = self.channel.send(message) < len(message)
        except OSError:
            self.broken = True

    def answer(self) -> tuple[Snapshots, Verdicts] | None:
        try:
            while received := self.channel.recv(SOCKET_BYTES // 4):
                self._answer += received
            self.broken = True
        except BlockingIOError:
            pass
        except OSError:
            self.broken = True
        job = self.job
        windows, heads = map(len, job) if job else (0, 0)
        heads_start = len(DONE) + windows * WINDOW_VERDICT.itemsize
        if len(self._answer) < heads_start + heads * FLOW_VERDICT.itemsize:
            return None
        answer, self._answer = self._answer, bytearray()
        self.job, self.ready, self.deadline = None, True, np.inf
        if job is None:
            return None
        return job, Verdicts(
            np.frombuffer(answer[len(DONE) : heads_start], WINDOW_VERDICT),
            np.frombuffer(answer[heads_start:], FLOW_VERDICT),
        )

    def stop(self) -> None:
        self.channel.close()
        self.process.kill()
        self.process.wait()


class Pool:
    def __init__(self, bundle: Path, workers: int) -> None:
        self._bundle = bundle
        self._workers = [Worker(bundle) for _ in range(workers)]
        self._windows, self._heads = Backlog(QUEUED_WINDOWS), Backlog(QUEUED_HEADS)
        self._heads_at = 0.0
        self.counts = Counter(
            judged_windows=0, judged_flows=0, shed_windows=0, shed_flows=0, replaced_workers=0
        )

    @property
    def ready(self) -> bool:
        return all(worker.ready for worker in self._workers)

    @property
    def backlog(self) -> int:
        """Images that are queued or with a worker."""
        given = sum(len(rows) for worker in self._workers for rows in worker.job or ())
        return self._windows.size + self._heads.size + given

    @property
    def patience_s(self) -> float:
        """How long the caller may wait on `sockets()` before it calls `collect` anyway."""
        holding = self._heads.size or time.monotonic() < self._heads_at
        return HEADS_EVERY_S if holding else np.inf

    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def sockets(self) -> list[socket.socket]:
        """Call `collect` when one is readable. The list changes as workers are replaced."""
        return [worker.channel for worker in self._workers if not worker.broken]

    def submit(self, snapshots: Snapshots) -> None:
        if snapshots:
            self.counts["shed_windows"] += self._windows.put(snapshots.windows)
            self.counts["shed_flows"] += self._heads.put(snapshots.heads)
            self._dispatch()

    def collect(self) -> list[tuple[Snapshots, Verdicts]]:
        answers = [answer for worker in self._workers if (answer := worker.answer())]
        for job, _ in answers:
            self.counts.update(judged_windows=len(job.windows), judged_flows=len(job.heads))
        self._dispatch()
        return answers

    def maintain(self) -> None:
        """Replace the workers that died or hang. Call it about once a second, after `collect`."""
        for index, worker in enumerate(self._workers):
            if worker.broken or time.monotonic() > worker.deadline:
                fate = "died" if worker.broken else "hangs"
                log.warning("Worker %d %s; replacing it", worker.process.pid, fate)
                worker.stop()
                # Not queued again: it may be this very job that ends workers.
                windows, heads = map(len, worker.job) if worker.job else (0, 0)
                self.counts.update(replaced_workers=1, shed_windows=windows, shed_flows=heads)
                self._workers[index] = Worker(self._bundle)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _dispatch(self) -> None:
        for worker in self._workers:
            if not worker.ready or worker.broken or worker.job is not None:
                continue
            now = time.monotonic()
            heads_due = now >= self._heads_at or self._heads.size >= JOB_HEADS
            heads = self._heads.take(JOB_HEADS if heads_due else 0)
            if len(heads) and not self._heads.size:
                self._heads_at = now + HEADS_EVERY_S
            if job := Snapshots(self._windows.take(JOB_WINDOWS), heads):
                worker.give(job)
