"""The crossings of a line by one object."""

from dataclasses import dataclass
from typing import Literal

from sitecascade.safety.config import MONITOR_CONFIG as CONFIG

type Direction = Literal["in", "out"]


@dataclass(slots=True)
class LineCrossing:
    """The net intersections of a path with a line. They count once the object is clear of it, so jitter cancels."""

    net_count: int = 0
    last_near_time: float = 0.0

    def update(self, signed_count: int, distance_widths: float, time: float) -> Direction | None:
        """Add the intersections of one step of the path. Return the direction of a crossing that is now confirmed."""
        self.net_count += signed_count
        if signed_count or distance_widths <= CONFIG.near_widths:
            self.last_near_time = time
        if distance_widths > CONFIG.far_widths or time - self.last_near_time >= CONFIG.near_seconds:
            return self.flush()
        return None

    def flush(self) -> Direction | None:
        """Return the direction of the net intersections, if there are any, and reset them."""
        net_count, self.net_count = self.net_count, 0
        return None if net_count == 0 else "in" if net_count > 0 else "out"
