"""The site report: camera health, counts and occupancy over time, movement, visits, and events with thumbnails."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import cv2
import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.files import PathLike
from sitecascade.report.draw import WHITE, get_colour, pixels
from sitecascade.report.movement import Movement
from sitecascade.report.page import Page, escape_math_text
from sitecascade.report.safety_overlay import draw_safety, get_direction_arrow
from sitecascade.report.timeline import Timeline
from sitecascade.safety.events import Event
from sitecascade.safety.monitor import SafetyMonitor
from sitecascade.safety.visits import Visit
from sitecascade.tracking.camera.reference_view import warp_to_reference

MAX_LISTED_COUNT = 10_000  # of events, of visits and of camera faults
MAX_THUMBNAIL_COUNT = 500
THUMBNAIL_SIZE = (280, 210)
NOTICE = "This is an aid, not a certified safety device. It knows only what the camera saw and the detector found."
_THUMBNAIL_BACKGROUND = (225, 225, 225)
_THUMBNAIL_MARGIN_PIXELS = 160
_TIME_PLOT_INCHES = (10.5, 3.2)


class SafetyReport:
    """Collect the results of a monitor in bounded memory, and write them as one HTML page.

    Parameters
    ----------
    monitor : SafetyMonitor
    title : str, optional
    exclusions : sequence of (n, 2) arrays
        Polygons to shade in the maps.

    Examples
    --------
    >>> monitor = SafetyMonitor()
    >>> report = SafetyReport(monitor, "north camera")
    >>> report.add(Detections(), monitor.update(Detections(), frame=1, time=0.0), time=0.0)
    >>> report.save("report.html").name
    'report.html'
    """

    def __init__(self, monitor: SafetyMonitor, title: str = "", exclusions: Sequence[np.ndarray] = ()) -> None:
        self.monitor = monitor
        self.title = title
        self._exclusions = exclusions
        self._movement = Movement()
        self._timeline = Timeline()
        self._start_time: float | None = None
        self._background: np.ndarray | None = None
        self._is_background_final = False
        self._events: list[Event] = []
        self._thumbnails: list[np.ndarray] = []
        self._visits: list[Visit] = []
        self._faults: list[tuple[str | None, float, float]] = []
        self._unobserved_seconds = 0.0
        self._event_counts: Counter[tuple[str | None, str]] = Counter()
        self._visit_seconds: defaultdict[str | None, float] = defaultdict(float)
        self._max_visit_seconds: defaultdict[str | None, float] = defaultdict(float)

    def add(
        self,
        tracks: Detections,
        events: Sequence[Event],
        time: float,
        image: np.ndarray | None = None,
        camera: np.ndarray | None = None,
    ) -> None:
        """Add a frame after `monitor.update`: its tracks, its events, and optionally its image and `camera` affine."""
        self._start_time = time if self._start_time is None else self._start_time
        if self.monitor.camera_fault is None:
            if image is not None and not self._is_background_final:
                size = self.monitor.frame_size or image.shape[1::-1]
                self._background = warp_to_reference(image, camera, (round(size[0]), round(size[1])))
                self._is_background_final = True
            points = self.monitor.get_anchor_points(tracks, camera)
            self._movement.add(tracks.column("tracker_id"), points, self.monitor.frame_interval or 0)
            self._timeline.add_frame(time, (("occupancy", occupant.zone) for occupant in self.monitor.occupants))
        self.add_events(events, tracks, image, camera)

    def add_events(
        self,
        events: Sequence[Event],
        tracks: Detections | None = None,
        image: np.ndarray | None = None,
        camera: np.ndarray | None = None,
    ) -> None:
        """Add events that belong to no new frame: those of `monitor.update_camera_fault` and `monitor.finish`."""
        for event in events:
            self._event_counts[event.zone, event.type] += 1
            if event.type == "cross":
                self._timeline.add_counts(event.time, [(event.line, event.direction)])
            elif event.type == "enter":
                self._timeline.add_counts(event.time, [(event.zone, "enter")])
            elif event.type == "leave":
                self._add_visit(Visit.from_event(event))
            elif event.type == "camera_fault" and event.start_time == self._start_time and event.cause != "gap":
                self._is_background_final = False  # the first frame did not show the scene
            elif event.type == "camera_recovered":
                self._unobserved_seconds += event.duration or 0
                if len(self._faults) < MAX_LISTED_COUNT:
                    self._faults.append((event.cause, event.start_time or 0, event.time))
            if len(self._events) < MAX_LISTED_COUNT:
                self._events.append(event)
            if len(self._thumbnails) < MAX_THUMBNAIL_COUNT:
                self._thumbnails.append(self._create_thumbnail(event, tracks or Detections(), image, camera))

    def save(self, path: PathLike) -> Path:
        """Write the page, and return its path."""
        monitor = self.monitor
        faults = list(self._faults)
        unobserved_seconds = self._unobserved_seconds
        if monitor.camera_fault:
            faults.append((monitor.camera_fault.cause, monitor.camera_fault.start_time, monitor.time))
            unobserved_seconds += monitor.time - monitor.camera_fault.start_time
        page = Page("Site safety", self.title)
        page.note(NOTICE)
        page.facts(self._get_facts(unobserved_seconds))
        if faults:
            page.heading("Camera faults")
            rows = [
                (cause, _format_time(start), _format_time(end), f"{end - start:.1f}") for cause, start, end in faults
            ]
            page.table(["cause", "start", "end", "unobserved (s)"], rows)
        self._add_counts_section(page, [fault[1:] for fault in faults])
        self._add_movement_section(page)
        if monitor.zones:
            self._add_visits_section(page)
        self._add_events_section(page)
        return page.save(path)

    def _add_visit(self, visit: Visit) -> None:
        self._visit_seconds[visit.zone] += visit.duration
        self._max_visit_seconds[visit.zone] = max(self._max_visit_seconds[visit.zone], visit.duration)
        if len(self._visits) < MAX_LISTED_COUNT:
            self._visits.append(visit)

    def _get_facts(self, unobserved_seconds: float) -> dict[str, object]:
        monitor = self.monitor
        total_seconds = 0 if self._start_time is None else monitor.time - self._start_time
        facts: dict[str, object] = {
            "observed": _format_time(max(total_seconds - unobserved_seconds, 0)),
            "unobserved": _format_time(unobserved_seconds),
            "tracks": monitor.object_count,
        }
        totals = [("zone entries", "enter", monitor.zones), ("crossings", "cross", monitor.lines)]
        for label, event_type, is_configured in [*totals, ("near misses", "near_miss", monitor.machines)]:
            if is_configured:
                facts[label] = sum(count for key, count in self._event_counts.items() if key[1] == event_type)
        return facts

    def _add_counts_section(self, page: Page, unobserved: list[tuple[float, float]]) -> None:
        zones, lines = self.monitor.zones, self.monitor.lines
        page.heading("Occupancy and counts")
        labels: dict[Hashable, str] = {("occupancy", None): "whole frame"}
        labels |= {("occupancy", zone.name): zone.name for zone in zones}
        self._timeline.plot_means(page.plot("Occupancy: objects in view.", _TIME_PLOT_INCHES), labels, unobserved)
        labels = {(line.name, way): f"{line.name}, {way}" for line in lines for way in ("in", "out")}
        labels |= {(zone.name, "enter"): f"{zone.name}, entries" for zone in zones}
        if labels:
            self._timeline.plot_totals(page.plot("Cumulative counts.", _TIME_PLOT_INCHES), labels, unobserved)
        if lines:
            counts = self.monitor.crossing_counts
            rows = [(line.name, counts[line.name, "in"], counts[line.name, "out"]) for line in lines]
            page.table(["line", "in", "out"], rows)

    def _add_movement_section(self, page: Page) -> None:
        zones, lines = self.monitor.zones, self.monitor.lines
        vertices = np.vstack(
            [self._movement.get_extent(), *(z.polygon for z in zones), *(line.points for line in lines)]
        )
        low, high = np.minimum(vertices.min(axis=0), 0), np.maximum(vertices.max(axis=0) * 1.05, 1)
        if self._background is not None:
            low, high = np.zeros(2), np.array(self._background.shape[1::-1])
        size = 10.5, float(np.clip(10 * (high - low)[1] / (high - low)[0], 3, 9))
        page.heading("Movement")
        paths = page.plot("Paths, each with a dot at its end. Axes are in pixels.", size)
        heat_map = page.plot("Heat map: the seconds spent near each position.", size)
        for axis in (paths, heat_map):
            if self._background is not None:
                axis.imshow(self._background[..., ::-1], extent=(0, high[0], high[1], 0), alpha=0.55)
            for polygon in self._exclusions:
                axis.fill(*polygon.T, color="0.3", alpha=0.5, zorder=3)
            for zone in zones:
                axis.fill(*zone.polygon.T, fill=False, edgecolor="black", linewidth=1.5, zorder=3)
                corner = zone.polygon[zone.polygon.sum(axis=1).argmin()]
                axis.annotate(escape_math_text(zone.name), corner, (0, 4), textcoords="offset points", weight="bold")
            for line in lines:
                axis.plot(*line.points.T, color="black", linewidth=2, linestyle="--", zorder=3)
                axis.annotate(
                    escape_math_text(line.name), line.points[0], (0, 4), textcoords="offset points", weight="bold"
                )
                midpoint, direction = get_direction_arrow(line.points)
                tip = midpoint + 0.05 * (high - low).max() * direction
                axis.annotate(
                    "in", tuple(midpoint), tuple(tip), ha="center", va="center", arrowprops={"arrowstyle": "<-"}
                )
        self._movement.plot_paths(paths, lambda track_id: np.array(get_colour(track_id)[::-1]) / 300)
        self._movement.plot_heat_map(heat_map, low, high)
        for axis in (paths, heat_map):
            axis.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")

    def _add_visits_section(self, page: Page) -> None:
        open_visits = self.monitor.open_visits
        rows = []
        for name in (zone.name for zone in self.monitor.zones):
            open_seconds = [visit.duration for visit in open_visits if visit.zone == name]
            total_seconds = self._visit_seconds[name] + sum(open_seconds)
            max_seconds = max([self._max_visit_seconds[name], *open_seconds])
            counts = [self._event_counts[name, event_type] for event_type in ("approach", "enter", "loiter")]
            rows.append([name, *counts, f"{total_seconds:.1f}", f"{max_seconds:.1f}", len(open_seconds)])
        page.heading("Visits")
        header = ["zone", "approaches", "entries", "over the time limit", "total time (s)", "longest visit (s)"]
        page.table([*header, "inside at the end"], rows)
        if visits := sorted([*self._visits, *open_visits], key=lambda visit: visit.start):
            page.table(["zone", "object", "start", "end", "duration (s)", "status"], map(_format_visit, visits))

    def _add_events_section(self, page: Page) -> None:
        page.heading("Events")
        captions = (f"{_format_time(e.time)}, frame {e.frame}\n{describe_event(e)}" for e in self._events)
        page.gallery(zip(self._thumbnails, captions, strict=False))
        if later := self._events[len(self._thumbnails) :]:
            page.text(f"Only the first {MAX_THUMBNAIL_COUNT} events have a thumbnail.")
            page.table(["time", "frame", "event"], [(_format_time(e.time), e.frame, describe_event(e)) for e in later])
        if unlisted_count := self._event_counts.total() - len(self._events):
            page.note(f"{unlisted_count} later events are counted above, but not listed.")
        if not self._events:
            page.text("There were none.")

    def _create_thumbnail(
        self, event: Event, tracks: Detections, image: np.ndarray | None, camera: np.ndarray | None
    ) -> np.ndarray:
        """Return the surroundings of an event; without an image, a diagram of them."""
        ids = tracks.column("tracker_id")
        to_frame = np.eye(3) if camera is None else np.vstack([camera, (0, 0, 1)])
        points = tracks.xyxy[np.isin(ids, [event.current_track_id or event.track_id or 0, event.machine_id or 0])]
        if not len(points):  # the track is lost, or the event has none
            shapes = [zone.polygon for zone in self.monitor.zones if zone.name == event.zone]
            shapes += [line.points for line in self.monitor.lines if line.name == event.line]
            points = shapes[0] @ to_frame[:2, :2].T + to_frame[:2, 2] if shapes else np.zeros((1, 2))
        low, high = points.reshape(-1, 2).min(axis=0), points.reshape(-1, 2).max(axis=0)
        span = 1.3 * (high - low) + _THUMBNAIL_MARGIN_PIXELS
        if event.track_id is None:
            span = high = np.array((self.monitor.frame_size or THUMBNAIL_SIZE) if image is None else image.shape[1::-1])
        scale = float((THUMBNAIL_SIZE / span).min())
        view = np.column_stack([scale * np.eye(2), (THUMBNAIL_SIZE - scale * (low + high)) / 2])
        thumbnail: np.ndarray = np.full((*THUMBNAIL_SIZE[::-1], 3), _THUMBNAIL_BACKGROUND, np.uint8)
        if image is not None:
            thumbnail = cv2.warpAffine(image, view, THUMBNAIL_SIZE, borderValue=_THUMBNAIL_BACKGROUND)
        scaled_tracks = tracks.replace(xyxy=tracks.xyxy * scale + np.tile(view[:, 2], 2))
        for box in pixels(scaled_tracks.xyxy).tolist():
            cv2.rectangle(thumbnail, box[:2], box[2:], (60, 60, 60) if image is None else WHITE)
        draw_safety(thumbnail, self.monitor, scaled_tracks, view @ to_frame, captions=False)
        return thumbnail


def describe_event(event: Event) -> str:
    """Return an event as a sentence."""
    subject = _format_object(event.class_name, event.track_id)
    match event.type:
        case "approach":
            return f"{subject} approaches {event.zone}: entry in {event.time_to_entry:.1f} s"
        case "enter":
            return f"{subject} enters {event.zone}"
        case "leave":
            return f"{subject} {'is lost in' if event.lost else 'leaves'} {event.zone} after {event.duration:.1f} s"
        case "loiter":
            return f"{subject} has been in {event.zone} for {event.duration:.1f} s"
        case "cross":
            return f"{subject} crosses {event.line}: {event.direction}"
        case "near_miss":
            gap = f"{event.distance:.1f} {event.unit} in {event.time_to_closest:.1f} s"
            return f"near miss of {subject} and machine #{event.machine_id}: {gap}"
        case "camera_fault":
            return f"camera fault: {event.cause}"
        case "camera_recovered":
            return f"camera recovered after {event.duration:.1f} s"


def _format_object(class_name: str | None, track_id: int | None) -> str:
    return f"{'track' if (class_name or '').isdigit() else class_name} #{track_id}"


def _format_visit(visit: Visit) -> list[object]:
    times = _format_time(visit.start), _format_time(visit.end)
    return [visit.zone, _format_object(visit.class_name, visit.track_id), *times, f"{visit.duration:.1f}", visit.status]


def _format_time(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{f'{minutes // 60}:{minutes % 60:02}' if minutes >= 60 else minutes}:{tenths / 10:04.1f}"
