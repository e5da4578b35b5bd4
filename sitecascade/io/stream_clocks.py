"""Capture times of a live stream's packets, in seconds of the receiver's monotonic clock.

A network delivers packets in bursts, so an arrival time is only an upper bound on a capture time. After a delay, the
whole burst shows whether the packets were delayed or lost: delayed ones arrive together and fill the interval.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence

import numpy as np

from sitecascade.io.decoding import MAX_TIMESTAMP_REORDER_SECONDS

MIN_OUTAGE_SECONDS = 0.75
_MAX_BURST_SECONDS = 0.5
_MIN_BURST_GAP_SECONDS = 0.01
_MAX_BURST_GAP_SECONDS = 0.1
_MAX_TIMESTAMP_JUMP_SECONDS = 5.0  # beyond the elapsed time; a larger jump is a clock reset
_RATE_WINDOW_SECONDS = 10.0
_MIN_RATE_WINDOW_SECONDS = 1.5
_MIN_RATE_BURST_COUNT = 3
_DELAY_CORRECTION_GAIN = 0.1


class TimestampClock:
    """Follows a stream's timestamps, and adds the duration of each outage that they omit."""

    def __init__(self, period: float) -> None:
        self.period = period
        self._timestamp: float | None = None
        self._time = 0.0
        self._arrival_time: float | None = None

    def get_burst_deadline(self, first_arrival_time: float, last_arrival_time: float) -> float:
        """Return the time until which an arriving packet belongs to the current burst."""
        if self._arrival_time is None:
            return min(last_arrival_time + _MIN_BURST_GAP_SECONDS, first_arrival_time + _MAX_BURST_SECONDS)
        follows_delay = first_arrival_time - self._arrival_time > self.period + MIN_OUTAGE_SECONDS
        return first_arrival_time + (_MAX_BURST_SECONDS if follows_delay else 0)

    def assign_times(self, timestamps: Sequence[float | None], arrival_time: float) -> list[float]:
        """Return the times of a burst that ended at `arrival_time`, given its decoding timestamps in seconds."""
        previous_arrival_time = self._arrival_time
        elapsed = 0.0 if previous_arrival_time is None else arrival_time - previous_arrival_time
        previous_latency = 0.0 if previous_arrival_time is None else previous_arrival_time - self._time
        max_step = elapsed + self.period + _MAX_TIMESTAMP_JUMP_SECONDS
        steps = []
        is_reset = False
        for timestamp in timestamps:
            step = self.period if timestamp is None or self._timestamp is None else timestamp - self._timestamp
            if not -MAX_TIMESTAMP_REORDER_SECONDS <= step <= max_step:
                step = self.period
                is_reset = True
            steps.append(step)
            self._timestamp = timestamp
        times = self._time + np.cumsum(steps)
        # A stream that is ahead of real time, such as HLS, is late only once it has used up that lead.
        added_latency = arrival_time - times[-1] - (previous_latency if is_reset else max(previous_latency, 0))
        if previous_arrival_time is None or added_latency > (0 if is_reset else MIN_OUTAGE_SECONDS):
            times += added_latency
        self._time = float(times[-1])
        self._arrival_time = arrival_time
        return times.tolist()


class ArrivalClock:
    """Recovers evenly spaced capture times for a stream without timestamps, such as MJPEG.

    `period` is the initial frame period in seconds, or `None` until `record_burst` has measured it.
    """

    def __init__(self, period: float | None) -> None:
        self.period = period
        self._burst_ends: deque[tuple[int, float]] = deque()  # frame count and arrival time
        self._time: float | None = None
        self._arrival_time = 0.0

    def get_burst_deadline(self, first_arrival_time: float, last_arrival_time: float) -> float:
        """Return the time until which an arriving packet belongs to the current burst."""
        max_gap = min(max((self.period or 0) / 2, _MIN_BURST_GAP_SECONDS), _MAX_BURST_GAP_SECONDS)
        return min(last_arrival_time + max_gap, first_arrival_time + _MAX_BURST_SECONDS)

    def record_burst(self, frame_count: int, arrival_time: float) -> None:
        """Update `period` with a burst of `frame_count` frames that ended at `arrival_time`."""
        ends = self._burst_ends
        if ends and self._is_outage(frame_count, arrival_time - ends[-1][1]):
            ends.clear()
        ends.append(((ends[-1][0] if ends else 0) + frame_count, arrival_time))
        while len(ends) > _MIN_RATE_BURST_COUNT and arrival_time - ends[0][1] > _RATE_WINDOW_SECONDS:
            ends.popleft()
        if len(ends) >= _MIN_RATE_BURST_COUNT and arrival_time - ends[0][1] >= _MIN_RATE_WINDOW_SECONDS:
            self.period = _fit_lower_envelope_slope(ends)

    def assign_times(self, frame_count: int, arrival_time: float) -> list[float]:
        """Return the times of a burst. Requires `period`."""
        assert self.period is not None
        duration = frame_count * self.period
        if self._time is None or self._is_outage(frame_count, arrival_time - self._arrival_time):
            start, end = arrival_time - duration, arrival_time
        else:
            # An early arrival proves the prediction wrong; a late one is mostly network delay.
            delay = arrival_time - (self._time + duration)
            start, end = self._time, self._time + duration + min(delay, _DELAY_CORRECTION_GAIN * delay)
        self._time = end
        self._arrival_time = arrival_time
        return np.linspace(start, end, frame_count + 1)[1:].tolist()

    def _is_outage(self, frame_count: int, elapsed: float) -> bool:
        return self.period is not None and elapsed - frame_count * self.period > MIN_OUTAGE_SECONDS


def _fit_lower_envelope_slope(points: Sequence[tuple[int, float]]) -> float:
    """The slope of the lower convex hull at the central x. Delays only raise points, so they do not bias it."""
    hull: list[tuple[int, float]] = []

    def compute_slope(first: tuple[int, float], second: tuple[int, float]) -> float:
        return (second[1] - first[1]) / (second[0] - first[0])

    for point in points:
        while len(hull) > 1 and compute_slope(hull[-2], hull[-1]) >= compute_slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    index = bisect_left(hull, (hull[0][0] + hull[-1][0]) / 2, key=lambda point: point[0])
    return compute_slope(hull[index - 1], hull[index])
