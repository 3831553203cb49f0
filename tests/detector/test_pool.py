import os
import select
import signal
import time

import numpy as np
import pytest

from detector import pool as pools
from detector.bundle import SHIPPED, Bundle
from detector.engine import Capacity, Engine
from detector.verdicts import judge
from tests.traffic import scene, sensor_reports, syn_flood


@pytest.fixture(scope="module")
def snapshots():
    s = scene()
    sensor_reports(s)
    syn_flood(s, seconds=5)
    engine = Engine(Capacity(flows=20_000))
    return engine.feed(s.packets())._replace(heads=engine.expire(np.inf).heads)


@pytest.fixture
def pool():
    started = pools.Pool(SHIPPED, 1)
    yield started
    started.close()


def drain(pool):
    answers, deadline = [], time.monotonic() + 90
    while pool.backlog or not pool.ready:
        assert time.monotonic() < deadline
        select.select(pool.sockets(), [], [], 0.1)
        answers += pool.collect()
        pool.maintain()
    return answers


def test_workers_give_the_verdicts_of_the_bundle_in_bounded_jobs(pool, snapshots):
    pool.submit(snapshots)
    answers, expected = drain(pool), judge(Bundle.load(), *snapshots.inputs())
    windows, heads = (np.concatenate([v[part] for _, v in answers]) for part in (0, 1))
    assert np.allclose(windows["classes"], expected.windows["classes"], atol=1e-4)
    assert len(heads) == 20
    assert np.array_equal(heads["device"], expected.heads["device"])
    assert max(len(job.windows) for job, _ in answers) <= pools.JOB_WINDOWS


def test_a_full_queue_sheds_and_counts(pool, snapshots):
    for _ in range(30):
        pool.submit(snapshots)
    drain(pool)
    assert pool.counts["judged_windows"] == pools.QUEUED_WINDOWS
    assert pool.counts["shed_windows"] == 30 * len(snapshots.windows) - pools.QUEUED_WINDOWS


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_worker_is_replaced(pool, snapshots, fate):
    drain(pool)
    (before,) = pool.pids()
    os.kill(before, fate)
    pool.submit(snapshots)
    assert drain(pool)
    assert pool.pids() != [before]
    assert pool.counts["replaced_workers"] == 1
    assert pool.counts["judged_windows"] + pool.counts["shed_windows"] == len(snapshots.windows)
