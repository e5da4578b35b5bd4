import numpy as np
import pytest

from sitecascade.io.stream_clocks import ArrivalClock, TimestampClock

PERIOD = 1 / 7


def assign_arrival_times(bursts, period):
    """Time `bursts`, each a list of true capture times that arrives up to 40 ms after its last one."""
    rng = np.random.default_rng(0)
    clock = ArrivalClock(period)
    times, pending = [], []
    for burst in bursts:
        pending.append((len(burst), 100 + burst[-1] + rng.uniform(0, 0.04)))
        clock.record_burst(*pending[-1])
        while clock.period and pending:
            times += clock.assign_times(*pending.pop(0))
    return np.array(times) - 100


@pytest.mark.parametrize("period", [None, PERIOD])
@pytest.mark.parametrize("burst_sizes", [[1], [5], [3, 4], [1, 1, 1, 30, 1, 1]])
def test_bursts_get_evenly_spaced_times(burst_sizes, period):
    capture_times = np.arange(sum(burst_sizes) * 20) * PERIOD
    times = assign_arrival_times(np.split(capture_times, np.cumsum(burst_sizes * 20)[:-1]), period)
    assert times == pytest.approx(capture_times, abs=0.06)
    assert np.percentile(np.abs(np.diff(times) / PERIOD - 1), 90) < 0.1


def test_lost_frames_leave_a_gap_between_arrival_times():
    capture_times = np.r_[0:30, 50:80] * PERIOD
    assert assign_arrival_times(np.split(capture_times, 12), None) == pytest.approx(capture_times, abs=0.06)


@pytest.mark.parametrize("periods", [(0.04, 0.2), (0.2, 0.04)])
def test_arrival_times_follow_a_change_of_frame_rate(periods):
    capture_times = np.cumsum(np.repeat(periods, 400))
    times = assign_arrival_times(capture_times[:, None], None)
    assert times[-100:] == pytest.approx(capture_times[-100:], abs=0.06)
    assert np.diff(times).min() > 0


@pytest.mark.parametrize(
    ("timestamps", "expected_first_time"),
    [([5.1], 103.0), ([0.0], 103.0), ([9000.0], 103.0), ([8.0], 103.0), (np.linspace(5.1, 8, 30), 100.1)],
    ids=["paused", "reset", "jumped", "lost", "delayed"],
)
def test_three_seconds_without_packets_are_a_gap_unless_the_packets_were_delayed(timestamps, expected_first_time):
    clock = TimestampClock(0.1)
    assert clock.assign_times([4.9, 5.0], 100.0) == pytest.approx([99.9, 100])
    assert clock.assign_times(list(timestamps), 103.0)[0] == pytest.approx(expected_first_time)
