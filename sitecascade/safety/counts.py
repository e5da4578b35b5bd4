"""Crossings, occupancy, dwell time and speed, aggregated over fixed intervals."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.safety.append_log import AppendLog, WallClock
from sitecascade.safety.config import MONITOR_CONFIG as CONFIG
from sitecascade.safety.events import Event
from sitecascade.safety.monitor import Occupant, SafetyMonitor
from sitecascade.safety.visits import Visit

MIN_INTERVAL_SECONDS = 0.1
MAX_INTERVALS_PER_STEP = 100_000
_MAX_LISTED_CLASS_COUNT = 10  # with more, a class gets rows only once it has been seen
_EPSILON_SECONDS = 1e-6

type RegionKind = Literal["frame", "zone", "line"]
type _Key = tuple[RegionKind, str, str]


class CountRow(NamedTuple):
    """The counts of one class in the whole frame, a zone or a line, from `start` to `end` seconds.

    A value that does not apply, or that was not observed, is `None`. docs/counting.md defines the columns.

    Examples
    --------
    >>> CountRow(0.0, 60.0, "line", "gate", "worker", observed_fraction=1.0, count_in=3, count_out=1).count_in
    3
    """

    start: float
    end: float
    kind: RegionKind
    name: str
    class_name: str
    observed_fraction: float
    count_in: int | None = None
    count_out: int | None = None
    mean_occupancy: float | None = None
    peak_occupancy: int | None = None
    total_dwell: float | None = None
    mean_dwell: float | None = None
    mean_speed: float | None = None
    speed_unit: str | None = None


@dataclass(slots=True)
class _Totals:
    count_in: int = 0
    count_out: int = 0
    object_seconds: float = 0.0
    peak_occupancy: int = 0
    visit_seconds: float = 0.0
    speed_sum: float = 0.0
    speed_weight: float = 0.0

    def add_speed(self, speed: float | None, weight: float) -> None:
        if speed is not None and math.isfinite(speed):
            self.speed_sum += speed * weight
            self.speed_weight += weight


class IntervalCounter:
    """Aggregate the events and the occupancy of a monitor into rows, in constant memory.

    An interval's rows are returned 3 s after its end, when a camera fault that began in it has been confirmed.

    Parameters
    ----------
    monitor : SafetyMonitor
    interval : float, optional
        In seconds: by default 60, or 3600 on time-lapse.
    clock : callable, optional
        Maps stream time to POSIX time. With it, intervals end on multiples of `interval` in UTC.

    Examples
    --------
    >>> from sitecascade import Detections
    >>> monitor = SafetyMonitor()
    >>> counter = IntervalCounter(monitor, interval=10)
    >>> tracks = Detections([[40, 40, 60, 60]], tracker_id=[7], velocity=[[0, 0]])
    >>> for frame in range(10):
    ...     rows = counter.update(monitor.update(tracks, frame + 1, time=frame))
    >>> [(row.kind, row.mean_occupancy, row.total_dwell) for row in counter.finish()]
    [('frame', 1.0, 10.0)]
    """

    def __init__(self, monitor: SafetyMonitor, interval: float | None = None, clock: WallClock | None = None) -> None:
        if interval is not None and not MIN_INTERVAL_SECONDS <= interval < math.inf:
            raise InputError(f"the interval must be {MIN_INTERVAL_SECONDS} seconds or more, not {interval}")
        self.monitor = monitor
        self.interval = interval
        self._clock = clock
        self._pending: deque[tuple[float, list[Occupant], Sequence[Event]]] = deque()
        self._unobserved_spans: deque[list[float]] = deque()
        self._occupants: list[Occupant] = []
        self._totals: defaultdict[_Key, _Totals] = defaultdict(_Totals)
        self._observed_seconds = 0.0
        self._start = self._end = self._time = math.nan
        names = monitor.classes or monitor.class_names or ("object",)
        self._class_names = dict.fromkeys(names if len(names) <= _MAX_LISTED_CLASS_COUNT else names[:1])

    def update(self, events: Sequence[Event]) -> list[CountRow]:
        """Add the monitor's latest state, with the `events` that it has just returned. Return the completed rows."""
        for event in events:
            is_unobserved = bool(self._unobserved_spans) and self._unobserved_spans[-1][1] == math.inf
            if event.type == "camera_fault" and not is_unobserved:
                previous_end = self._unobserved_spans[-1][1] if self._unobserved_spans else -math.inf
                self._unobserved_spans.append([max(event.start_time or 0.0, previous_end), math.inf])
            elif event.type == "camera_recovered" and is_unobserved:
                self._unobserved_spans[-1][1] = event.time
        self._pending.append((self.monitor.time, self.monitor.occupants, events))
        return self._process_until(self.monitor.time - CONFIG.count_delay_seconds)

    def finish(self, events: Sequence[Event] = ()) -> list[CountRow]:
        """Add the `events` of `monitor.finish()`, and return the remaining rows. The last interval may be shorter."""
        if not self._pending:
            return []
        self._pending.append((self.monitor.time, self.monitor.occupants, events))
        rows = self._process_until(self.monitor.time + (self.monitor.frame_interval or 2 * _EPSILON_SECONDS))
        return rows + self._close_interval() if self._time - self._start > _EPSILON_SECONDS else rows

    def _process_until(self, time: float) -> list[CountRow]:
        if math.isnan(self._time):
            if time < self._pending[0][0]:
                return []
            self._begin(self._pending[0][0])
        rows = []
        while self._pending and self._pending[0][0] <= time:
            frame_time, occupants, events = self._pending.popleft()
            rows += self._integrate_until(frame_time)
            self._occupants = occupants
            for event in events:
                self._add_event(event)
        return rows + self._integrate_until(time)

    def _begin(self, time: float) -> None:
        default = (
            CONFIG.time_lapse_count_interval_seconds if self.monitor.is_time_lapse else CONFIG.count_interval_seconds
        )
        self.interval = self.interval or default
        self._start = self._time = time
        self._end = self._find_interval_end(time, _EPSILON_SECONDS)

    def _find_interval_end(self, start: float, min_seconds: float) -> float:
        assert self.interval
        offset = self._clock(start) - start if self._clock else 0.0
        return math.ceil((start + offset + min_seconds) / self.interval) * self.interval - offset

    def _integrate_until(self, time: float) -> list[CountRow]:
        assert self.interval
        if time - self._time > MAX_INTERVALS_PER_STEP * self.interval:
            raise InputError(
                f"the step from {self._time:g} s to {time:g} s spans over {MAX_INTERVALS_PER_STEP:,} intervals "
                f"of {self.interval:g} s; choose a longer interval"
            )
        rows = []
        while time >= self._end - _EPSILON_SECONDS:
            self._add_occupancy(self._end)
            rows += self._close_interval()
            self._start = self._end
            self._end = self._find_interval_end(self._start, self.interval / 2)  # the clock may have drifted
        self._add_occupancy(max(time, self._time))
        return rows

    def _add_occupancy(self, time: float) -> None:
        """Hold the latest occupancy until `time`, except while the camera has a fault."""
        while self._unobserved_spans and self._unobserved_spans[0][1] <= self._time:
            self._unobserved_spans.popleft()
        unobserved = sum(max(min(end, time) - max(start, self._time), 0) for start, end in self._unobserved_spans)
        seconds = time - self._time - unobserved
        self._time = time
        if seconds <= _EPSILON_SECONDS:
            return
        self._observed_seconds += seconds
        counts: Counter[_Key] = Counter()
        for zone, class_name, speed in self._occupants:
            key: _Key = ("frame", "", class_name) if zone is None else ("zone", zone, class_name)
            counts[key] += 1
            self._totals[key].add_speed(speed, seconds)
        for key, count in counts.items():
            totals = self._totals[key]
            totals.object_seconds += count * seconds
            totals.peak_occupancy = max(totals.peak_occupancy, count)

    def _add_event(self, event: Event) -> None:
        if event.type == "cross":
            totals = self._totals["line", event.line or "", event.class_name or ""]
            totals.count_in += event.direction == "in"
            totals.count_out += event.direction == "out"
            totals.add_speed(event.speed, 1)
        elif event.type in ("enter", "leave"):
            totals = self._totals["zone", event.zone or "", event.class_name or ""]
            totals.count_in += event.type == "enter"
            totals.count_out += event.type == "leave"
            totals.visit_seconds += event.duration or 0

    def _close_interval(self) -> list[CountRow]:
        self._class_names |= dict.fromkeys(key[2] for key in self._totals)
        regions: list[tuple[RegionKind, str]] = [("frame", "")]
        regions += [("zone", zone.name) for zone in self.monitor.zones]
        regions += [("line", line.name) for line in self.monitor.lines]
        rows = [self._create_row(kind, name, class_name) for kind, name in regions for class_name in self._class_names]
        self._totals.clear()
        self._observed_seconds = 0.0
        return rows

    def _create_row(self, kind: RegionKind, name: str, class_name: str) -> CountRow:
        totals = self._totals[kind, name, class_name]
        observed = self._observed_seconds
        row = CountRow(self._start, self._time, kind, name, class_name, min(observed / (self._time - self._start), 1.0))
        if kind != "line" and observed:
            row = row._replace(
                mean_occupancy=totals.object_seconds / observed,
                peak_occupancy=totals.peak_occupancy,
                total_dwell=totals.object_seconds,
            )
        if self.monitor.is_time_lapse:
            return row
        if kind != "frame" and (observed or totals.count_in or totals.count_out):
            row = row._replace(count_in=totals.count_in, count_out=totals.count_out)
        if kind == "zone" and totals.count_out:
            row = row._replace(mean_dwell=totals.visit_seconds / totals.count_out)
        if totals.speed_weight:
            unit = "px/s" if self.monitor.ground is None else "m/s"
            row = row._replace(mean_speed=totals.speed_sum / totals.speed_weight, speed_unit=unit)
        return row


@contextmanager
def open_counts(path: PathLike, clock: WallClock | None = None) -> Iterator[Callable[[Iterable[CountRow]], None]]:
    """Open a `.csv` file for appending, and yield a function that writes count rows to it. See `open_events`.

    Examples
    --------
    >>> with open_counts("counts.csv") as write:
    ...     write([CountRow(0.0, 60.0, "line", "gate", "worker", observed_fraction=1.0, count_in=3, count_out=1)])
    """
    with _open_table(path, CountRow._fields, clock) as log:
        yield lambda rows: log.write(row._asdict() for row in rows)


@contextmanager
def open_visits(path: PathLike, clock: WallClock | None = None) -> Iterator[Callable[[Iterable[Visit]], None]]:
    """Open a `.csv` file for appending, and yield a function that writes visits to it. See `open_events`.

    Examples
    --------
    >>> with open_visits("visits.csv") as write:
    ...     write(SafetyMonitor().open_visits)
    """
    with _open_table(path, Visit._fields, clock) as log:
        yield lambda visits: log.write(visit._asdict() for visit in visits)


def _open_table(path: PathLike, columns: Sequence[str], clock: WallClock | None) -> AppendLog:
    if Path(path).suffix.lower() != ".csv":
        raise InputError(f"cannot write {path}: the name of a table must end in .csv")
    return AppendLog(path, columns, "start", clock)
