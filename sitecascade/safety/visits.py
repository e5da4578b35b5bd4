"""The time that an object spends in a zone."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from sitecascade.safety.config import MONITOR_CONFIG as CONFIG
from sitecascade.safety.events import Event


class Visit(NamedTuple):
    """One row of the table of visits, from the first to the last moment inside, in seconds.

    `status` is `left`, `lost` if the track ended inside, or `open` if the object has not left.

    Examples
    --------
    >>> Visit("pit", 7, "worker", start=2.0, end=5.0, duration=3.0, status="left").duration
    3.0
    """

    zone: str | None
    track_id: int | None
    class_name: str | None
    start: float
    end: float
    duration: float
    status: Literal["left", "lost", "open"]

    @classmethod
    def from_event(cls, event: Event) -> Visit:
        """Return the visit that a `leave` event ends."""
        start = event.start_time or 0.0
        duration = event.duration or 0.0
        status: Literal["left", "lost"] = "lost" if event.lost else "left"
        return cls(event.zone, event.track_id, event.class_name, start, start + duration, duration, status)


@dataclass(slots=True)
class ZoneVisit:
    """An open visit, with the hysteresis that keeps jitter at the border from ending it."""

    track_id: int  # at entry
    entry_time: float
    last_inside_time: float
    last_near_time: float
    last_not_far_time: float
    is_loitering: bool = False

    @property
    def duration(self) -> float:
        """Seconds from the first to the last moment inside."""
        return self.last_inside_time - self.entry_time

    def update(self, distance_widths: float, time: float) -> bool:
        """Record the distance from the zone, negative inside. Return whether the visit has ended."""
        if distance_widths <= 0:
            self.last_inside_time = time
        if distance_widths <= CONFIG.near_widths:
            self.last_near_time = time
        if distance_widths <= CONFIG.far_widths:
            self.last_not_far_time = time
        return time - self.last_not_far_time >= CONFIG.far_seconds or time - self.last_near_time >= CONFIG.near_seconds
