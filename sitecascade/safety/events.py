"""The events of the monitor, and the log that records them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, Literal

from sitecascade.core.files import PathLike
from sitecascade.safety.append_log import AppendLog, WallClock

type EventType = Literal[
    "approach", "enter", "leave", "loiter", "cross", "near_miss", "camera_fault", "camera_recovered"
]

_REQUIRED_KEYS = "track_id", "zone", "class_name"


@dataclass(frozen=True)
class Event:
    """Something that a track did or is about to do, or a change in the camera's health.

    Times are in seconds and lengths in `unit`. A field that does not apply to the `type` is `None`.

    Examples
    --------
    >>> Event("cross", frame=26, time=1.0, track_id=7, line="gate", direction="in").to_dict()["direction"]
    'in'
    """

    type: EventType
    frame: int
    time: float
    track_id: int | None = None
    zone: str | None = None
    class_name: str | None = None
    position: tuple[float, float] | None = None  # unknown above the horizon
    speed: float | None = None
    unit: Literal["px", "m"] | None = None
    time_to_entry: float | None = None  # into the zone, or into the safe distance of the machine
    duration: float | None = None  # of the visit or the fault
    lost: bool | None = None  # leave: the track ended inside
    machine_id: int | None = None
    distance: float | None = None  # near_miss: between the boxes at their closest
    time_to_closest: float | None = None
    start_time: float | None = None  # of the visit or the fault
    current_track_id: int | None = None  # leave, loiter: the object's id, if it has changed since `enter`
    line: str | None = None
    direction: Literal["in", "out"] | None = None
    cause: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that apply, rounded to three decimals. `track_id`, `zone` and `class_name` always do."""
        return {
            name: _round(value) for name, value in vars(self).items() if value is not None or name in _REQUIRED_KEYS
        }


def _round(value: Any) -> Any:
    if isinstance(value, tuple):
        return [round(part, 3) for part in value]
    return round(value, 3) if isinstance(value, float) else value


@contextmanager
def open_events(path: PathLike, clock: WallClock | None = None) -> Iterator[Callable[[Iterable[Event]], None]]:
    """Open an event log for appending, and yield a function that writes events to it at once.

    Parameters
    ----------
    path : path
        CSV if it ends in `.csv`, otherwise one JSON object a line. Earlier events are kept; `run` numbers the runs.
    clock : callable, optional
        Maps stream time to POSIX time, which adds a UTC `timestamp` to each event.

    Examples
    --------
    >>> with open_events("events.jsonl") as write:
    ...     write([Event("camera_fault", frame=26, time=1.0, cause="dark")])
    """
    columns = [
        column for field in fields(Event) for column in (("x", "y") if field.name == "position" else [field.name])
    ]
    with AppendLog(path, columns, "time", clock) as log:
        to_record = _to_csv_record if log.path.suffix.lower() == ".csv" else Event.to_dict
        yield lambda events: log.write(map(to_record, events))


def _to_csv_record(event: Event) -> dict[str, Any]:
    return event.to_dict() | dict(zip("xy", event.position or (), strict=False))
