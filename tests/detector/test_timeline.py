import numpy as np
import pytest

from detector.timeline import Timeline

GAP_S = 0.002
TRUE = 1_700_000_000 + np.arange(3000) * GAP_S


def stepped(times, step_s, at=1000):
    return times - step_s * (np.arange(len(times)) >= at)


def jittered(spread_s):
    return TRUE + np.random.default_rng(0).uniform(0, spread_s, len(TRUE))


def in_blocks(times, interfaces, block_s):
    """The order in which dumpcap writes packets that take turns among its interfaces."""
    return times[np.lexsort((np.arange(len(times)) % interfaces, (times - times[0]) // block_s))]


@pytest.mark.parametrize("step_s", [0.02, 0.2, 0.999, 1.001, 1.5, 60, 1e8])
def test_a_step_of_any_size_is_taken_out_and_maps_back(step_s):
    timeline, captured = Timeline(), stepped(stepped(TRUE, step_s), step_s, at=2000)
    steady = timeline.steady(captured)
    assert np.count_nonzero(abs(steady - TRUE) > 1e-5) <= 6
    assert abs(steady - TRUE).max() < 4 * GAP_S
    for index in (999, 1010, 2999):
        assert timeline.captured(steady[index]) == pytest.approx(captured[index], abs=1e-5)


@pytest.mark.parametrize("spread_s", [0.005, 0.05, 0.5])
def test_reordering_does_not_stretch_time(spread_s):
    steady = Timeline().steady(jittered(spread_s))
    assert (np.diff(steady) >= 0).all()
    assert abs(steady - TRUE).max() < 2 * spread_s


def test_a_step_among_reordered_packets_is_found():
    assert abs(Timeline().steady(stepped(jittered(0.02), 0.5)) - TRUE).max() < 0.06


@pytest.mark.parametrize(("count", "late_s"), [(1, 0.5), (20, 0.5), (1, 3600), (20, 3600)])
def test_delayed_packets_leave_no_pause(count, late_s):
    captured = TRUE.copy()
    captured[1000 : 1000 + count] -= late_s
    assert abs(Timeline().steady(captured) - TRUE).max() < 4 * GAP_S


@pytest.mark.parametrize("rate", [100, 2000])
@pytest.mark.parametrize(("interfaces", "block_s"), [(2, 0.25), (4, 0.01), (4, 0.5), (16, 0.5)])
def test_interfaces_written_in_blocks_do_not_stretch_time(rate, interfaces, block_s):
    true = TRUE[0] + np.arange(60 * rate) / rate
    steady = Timeline().steady(in_blocks(true, interfaces, block_s))
    assert np.ptp(steady) == pytest.approx(60, abs=3 * block_s)


def test_a_large_step_among_blocks_is_found():
    steady = Timeline().steady(stepped(in_blocks(TRUE, 4, 0.1), 60))
    assert abs(steady - TRUE).max() < 0.4


def test_small_steps_that_are_far_apart_are_all_taken_out():
    true = TRUE[0] + np.arange(30_000) / 100
    captured = true - 0.5 * (np.arange(len(true)) // 3000)
    assert np.ptp(Timeline().steady(captured)) == pytest.approx(np.ptp(true), abs=0.01)


@pytest.mark.parametrize("size", [1, 3, 1001])
@pytest.mark.parametrize("times", [jittered(0.01), in_blocks(TRUE, 4, 0.25)])
def test_batches_make_no_difference(times, size):
    captured = stepped(stepped(times, 0.3), 50, at=2002)
    timeline = Timeline()
    parts = [timeline.steady(captured[start : start + size]) for start in range(0, 3000, size)]
    assert np.array_equal(np.concatenate(parts), Timeline().steady(captured))
