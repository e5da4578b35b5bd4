"""The typical interval between the frames of a stream, and the gaps in it."""

from collections import deque

from sitecascade.tracking.camera.health_config import HEALTH_CONFIG as CONFIG

_HISTORY_LENGTH = 5


class FrameClock:
    """Measure the frame interval as a running median, so that a wrong nominal frame rate does no harm."""

    def __init__(self) -> None:
        self.time: float | None = None
        self.interval: float | None = None
        self._steps: deque[float] = deque(maxlen=_HISTORY_LENGTH)

    def update(self, time: float) -> None:
        """Record the next frame's time in seconds."""
        if self.time is not None:
            self._steps.append(time - self.time)
            self.interval = sorted(self._steps)[(len(self._steps) - 1) // 2]
        self.time = time

    def find_gap_start(self, time: float, nominal_interval: float) -> float | None:
        """Return when the next frame was due, if its absence until `time` is a gap."""
        if self.time is None:
            return None
        interval = max(self.interval or 0, nominal_interval)
        is_gap = time - self.time > max(CONFIG.min_gap_seconds, CONFIG.min_gap_frame_intervals * interval)
        return self.time + interval if is_gap else None
