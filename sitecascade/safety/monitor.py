"""Events and occupancy from tracks, frame by frame."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.safety.alarms import Alarms
from sitecascade.safety.config import MONITOR_CONFIG as CONFIG
from sitecascade.safety.crossings import Direction, LineCrossing
from sitecascade.safety.events import Event, EventType
from sitecascade.safety.geometry import find_closest_approaches, intersect_polygon, intersect_polyline
from sitecascade.safety.ground import GroundPlane
from sitecascade.safety.layout import SiteLayout
from sitecascade.safety.track_table import TrackState, TrackTable
from sitecascade.safety.visits import Visit, ZoneVisit
from sitecascade.safety.zones import Line, Zone
from sitecascade.tracking.camera.frame_clock import FrameClock
from sitecascade.tracking.camera.health import CameraFault
from sitecascade.tracking.camera.reference_view import map_to_reference


class Occupant(NamedTuple):
    """A visible object in a zone, or in the whole frame if `zone` is `None`. `speed` is NaN if it is unknown."""

    zone: str | None
    class_name: str
    speed: float


class _Paths(NamedTuple):
    """The last step of each of n tracks, as (n, 2) points inside the reference view."""

    states: list[TrackState]
    starts: np.ndarray
    ends: np.ndarray
    velocity: np.ndarray
    widths: np.ndarray


class SafetyMonitor:
    """Turn the tracks of one camera into zone, line, near-miss and camera events.

    Parameters
    ----------
    zones : sequence of Zone
    lines : sequence of Line
    class_names : sequence of str
        The names that `class_id` indexes.
    classes : sequence of str, optional
        The classes that zones, lines and counts apply to. By default all.
    machines : sequence of str
        The classes that are machines, whether or not they are among `classes`. The others count as workers.
    ground : GroundPlane, optional
        With it, positions, speeds and distances are in metres; without it, in pixels of the reference view.
    anchor : {"centre", "foot"}
        The point of a box that is tested: its centre in a top view, the middle of its lower edge in an oblique view.
    horizon : float
        How many seconds ahead paths are predicted.
    safe_distance : float, optional
        The minimum gap between a worker and a machine: 1 m, or without `ground` the scale of the worker's box.
    frame_size : (width, height), optional
        Of the reference view. With it, shapes outside the frame are rejected, and exits are told from occlusions.

    Attributes
    ----------
    camera_fault : CameraFault or None
        The active fault. While there is one, no visit ends because its track is missing.
    crossing_counts : Counter
        The crossings so far, by line name and direction.
    time : float
        The latest time in seconds.

    Examples
    --------
    >>> monitor = SafetyMonitor([Zone("pit", [[0, 0], [99, 0], [99, 99], [0, 99]])])
    >>> tracks = Detections([[40, 40, 60, 60]], tracker_id=[7], velocity=[[0, 0]])
    >>> [(event.type, event.track_id, event.zone) for event in monitor.update(tracks, frame=1, time=0.0)]
    [('enter', 7, 'pit')]
    """

    def __init__(
        self,
        zones: Sequence[Zone] = (),
        *,
        lines: Sequence[Line] = (),
        class_names: Sequence[str] = (),
        classes: Sequence[str] | None = None,
        machines: Sequence[str] = (),
        ground: GroundPlane | None = None,
        anchor: str = "centre",
        horizon: float = 2.0,
        safe_distance: float | None = None,
        frame_size: tuple[float, float] | None = None,
    ) -> None:
        self.zones = tuple(zones)
        self.lines = tuple(lines)
        self.class_names = tuple(class_names)
        self.classes = None if classes is None else _to_names(classes)
        self.machines = _to_names(machines)
        self.ground = ground
        self.anchor = anchor
        self.horizon = float(horizon)
        self.safe_distance = safe_distance
        self.frame_size = frame_size
        self._validate_settings()
        self.camera_fault: CameraFault | None = None
        self.crossing_counts: Counter[tuple[str, str]] = Counter()
        self.time = -math.inf
        self._frame = 0
        self._class_ids = [self.class_names.index(name) for name in self.classes or ()]
        self._machine_ids = [self.class_names.index(name) for name in self.machines]
        self._clock = FrameClock()
        self._table = TrackTable(frame_size)
        self._approaches: Alarms[tuple[int, str]] = Alarms()
        self._near_misses: Alarms[tuple[int, int]] = Alarms()
        self._occupancy_source = Detections()
        self._occupants: list[Occupant] | None = None

    @property
    def inside(self) -> dict[tuple[int, str], float]:
        """The duration in seconds of each open visit, by track id and zone."""
        states = self._table.states.values()
        return {(state.track_id, zone): visit.duration for state in states for zone, visit in state.visits.items()}

    @property
    def approaching(self) -> list[tuple[int, str]]:
        """The track id and zone of each active approach warning."""
        inside = self.inside
        return [key for key in self._approaches.active if key not in inside]

    @property
    def endangered(self) -> list[tuple[int, int]]:
        """The ids of the worker and the machine of each active near-miss warning."""
        return self._near_misses.active

    @property
    def open_visits(self) -> list[Visit]:
        """The visits that have had no `leave` event yet."""
        return [
            Visit(zone, visit.track_id, name, visit.entry_time, visit.last_inside_time, visit.duration, "open")
            for state in self._table.states.values()
            for name in [self._get_class_name(state.class_id)]
            for zone, visit in state.visits.items()
        ]

    @property
    def occupants(self) -> list[Occupant]:
        """The objects of the latest frame: each once for the whole frame, and once for each zone that it is in."""
        if self._occupants is None:
            self._occupants = self._find_occupants(self._select_classes(self._occupancy_source))
        return self._occupants

    @property
    def object_count(self) -> int:
        """The number of objects so far. A track that continues a lost one is not a new object."""
        return self._table.object_count

    @property
    def frame_interval(self) -> float | None:
        """The typical seconds between frames; `None` before the second frame."""
        return self._clock.interval

    @property
    def is_time_lapse(self) -> bool:
        """Whether frames are too far apart to tell the paths between them."""
        return (self._clock.interval or 0) > CONFIG.time_lapse_interval_seconds

    def update(
        self,
        tracks: Detections,
        frame: int,
        time: float,
        camera: np.ndarray | None = None,
        camera_fault: CameraFault | None = None,
        detections: Detections | None = None,
    ) -> list[Event]:
        """Process the next frame. Call it for every frame.

        Parameters
        ----------
        tracks : Detections
            With `tracker_id` and `velocity`, in the frame's pixels.
        frame : int
        time : float
            In seconds, never decreasing.
        camera, camera_fault, detections : optional
            As in the frame's `FrameResult`. On time-lapse, occupancy is taken from `detections`.

        Returns
        -------
        list of Event
        """
        if len(tracks) and (tracks.tracker_id is None or tracks.velocity is None):
            raise InputError("the monitor needs tracks with tracker_id and velocity, as KalmanTracker gives them")
        if not time >= (-math.inf if self._clock.time is None else self._clock.time):
            raise InputError(f"time must never decrease, but {time} follows {self._clock.time}")
        self._clock.update(float(time))
        self._frame = int(frame)
        events = self.update_camera_fault(camera_fault, time)
        if (tracks.column("tracker_id") < 0).any():
            tracks = tracks[tracks.column("tracker_id") >= 0]
        tracks = self._select_classes(map_to_reference(tracks, camera), self._machine_ids)
        self._set_occupancy_source(tracks, detections, camera)
        is_view_valid = self.camera_fault is None or self.camera_fault.cause != "view_changed"
        states = self._table.update(tracks, self.get_anchor_points(tracks), self.time, is_view_valid)
        for state in self._table.pop_expired(self.time):
            events += self._flush_crossings(state)
            events += [self._end_visit(state, zone, is_lost=True) for zone in list(state.visits)]
        if (self.zones or self.lines) and is_view_valid:
            paths = self._get_paths([s for s in states if self.classes is None or s.class_id in self._class_ids])
            events += self._update_zones(paths) + self._update_lines(paths)
        if self.machines:
            events += self._update_near_misses(states)
        return events

    def update_camera_fault(self, fault: CameraFault | None, time: float) -> list[Event]:
        """Return the events of a change in the camera's health. `update` calls it; call it while no frame arrives."""
        self.time = max(self.time, float(time))
        events = []
        if fault and (self.camera_fault is None or fault.cause != self.camera_fault.cause):
            start_time = (self.camera_fault or fault).start_time
            self.camera_fault = CameraFault(fault.cause, start_time)
            events.append(Event("camera_fault", self._frame, self.time, cause=fault.cause, start_time=start_time))
        if self.camera_fault is None:
            return events
        cause, start_time, _ = self.camera_fault
        self._table.suspend_timeouts(self.time, start_time)
        if fault is None or not fault.is_active:
            self.camera_fault = None
            details: dict[str, Any] = {"cause": cause, "start_time": start_time, "duration": self.time - start_time}
            events.append(Event("camera_recovered", self._frame, self.time, **details))
        return events

    def finish(self) -> list[Event]:
        """Return the `cross` events of objects that are still next to a line. Call it after the last frame."""
        return [event for state in self._table.states.values() for event in self._flush_crossings(state)]

    def get_anchor_points(self, tracks: Detections, camera: np.ndarray | None = None) -> np.ndarray:
        """Return the (n, 2) anchor points of the tracks, in the pixels of the reference view."""
        xyxy = map_to_reference(tracks, camera).xyxy
        points = np.ascontiguousarray(boxes.get_centres(xyxy))
        if self.anchor == "foot":
            points[:, 1] = xyxy[:, 3]
        return points

    def measure_tracks(self, tracks: Detections, camera: np.ndarray | None = None) -> np.ndarray:
        """Return the (n, 5) x, y, vx, vy and speed of the tracks, in metres if the ground is calibrated."""
        tracks = map_to_reference(tracks, camera)
        return self._measure_points(self.get_anchor_points(tracks), tracks.column("velocity"))

    def _measure_points(self, points: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        if self.ground is not None:
            points, velocity = self.ground.to_metres(points), self.ground.transform_velocity(points, velocity)
        return np.column_stack([points, velocity, np.hypot(*velocity.T)])

    def _select_classes(self, detections: Detections, extra_ids: Sequence[int] = ()) -> Detections:
        if self.classes is None:
            return detections
        return detections[np.isin(detections.class_id, [*self._class_ids, *extra_ids])]

    def _set_occupancy_source(
        self, tracks: Detections, detections: Detections | None, camera: np.ndarray | None
    ) -> None:
        self._occupants = None
        if detections is not None and (self.is_time_lapse or self._clock.interval is None):
            self._occupancy_source = map_to_reference(detections, camera).replace(tracker_id=None, velocity=None)
        elif not self.is_time_lapse or self._occupancy_source.tracker_id is not None:
            self._occupancy_source = tracks

    def _find_occupants(self, objects: Detections) -> list[Occupant]:
        names = [self._get_class_name(class_id) for class_id in objects.class_id.tolist()]
        has_speed = objects.velocity is not None and not self.is_time_lapse
        speeds = self.measure_tracks(objects)[:, 4].tolist() if has_speed else [math.nan] * len(objects)
        occupants = [Occupant(None, name, speed) for name, speed in zip(names, speeds, strict=True)]
        points = self._clip_points(self.get_anchor_points(objects))
        for zone in self.zones if names else ():
            distances = intersect_polygon(points, points, zone.polygon)[0].tolist()
            rows = (row for row, distance in enumerate(distances) if distance <= CONFIG.border_tolerance_pixels)
            occupants += [Occupant(zone.name, names[row], speeds[row]) for row in rows]
        return occupants

    def _clip_points(self, points: np.ndarray) -> np.ndarray:
        """Move points at or beyond the frame's edge to just inside it, since no shape can be drawn further out."""
        if self.frame_size is None:
            return points
        inset = np.multiply(self.frame_size, CONFIG.frame_inset_fraction)
        return np.minimum(np.maximum(points, inset), self.frame_size - inset)

    def _get_paths(self, states: list[TrackState]) -> _Paths:
        ends = self._clip_points(np.reshape([state.point for state in states], (-1, 2)))
        starts = self._clip_points(np.reshape([state.previous_point for state in states], (-1, 2)))
        widths = np.array([max(min(s.xyxy[2] - s.xyxy[0], s.xyxy[3] - s.xyxy[1]), 1) for s in states])
        return _Paths(states, ends if self.is_time_lapse else starts, ends, self._get_velocity(states), widths)

    def _get_velocity(self, states: list[TrackState]) -> np.ndarray:
        min_age = CONFIG.min_velocity_age_seconds
        return np.reshape([s.velocity if self.time - s.first_time >= min_age else (0.0, 0.0) for s in states], (-1, 2))

    def _update_zones(self, paths: _Paths) -> list[Event]:
        events = []
        triggered = {}
        held = {*self.inside, *(key for key in self._approaches.active if self._is_missing(key[0]))}
        is_moving = np.hypot(*paths.velocity.T) > CONFIG.min_approach_widths_per_second * paths.widths
        has_visit = np.array([bool(state.visits) for state in paths.states], bool)
        for zone in self.zones:
            distances, entry_seconds = intersect_polygon(paths.ends, paths.velocity, zone.polygon)
            distances = (distances - CONFIG.border_tolerance_pixels) / paths.widths
            has_touched = intersect_polygon(paths.starts, paths.ends - paths.starts, zone.polygon)[1] <= 1
            is_near = (distances < 2 * CONFIG.far_widths) | (entry_seconds < CONFIG.clear_factor * self.horizon)
            for row in np.flatnonzero(is_near | has_visit | has_touched).tolist():
                state = paths.states[row]
                if zone.name in state.visits:
                    events += self._update_visit(state, zone, float(distances[row]))
                elif distances[row] <= 0 or has_touched[row]:
                    state.visits[zone.name] = ZoneVisit(state.track_id, self.time, self.time, self.time, self.time)
                    events.append(self._create_event("enter", state, zone=zone.name))
                elif zone.hazard and entry_seconds[row] <= self.horizon and is_moving[row]:
                    triggered[state.track_id, zone.name] = float(entry_seconds[row])
                if is_near[row]:
                    held.add((state.track_id, zone.name))
        approaches = [
            self._create_event("approach", self._table.states[key[0]], zone=key[1], time_to_entry=triggered[key])
            for key in self._approaches.update(triggered, held, self.time)
        ]
        return approaches + events

    def _update_visit(self, state: TrackState, zone: Zone, distance_widths: float) -> list[Event]:
        visit = state.visits[zone.name]
        if visit.update(distance_widths, self.time):
            return [self._end_visit(state, zone.name, is_lost=False)]
        if zone.time_limit is not None and visit.duration >= zone.time_limit and not visit.is_loitering:
            visit.is_loitering = True
            return [self._create_visit_event("loiter", state, zone.name, visit)]
        return []

    def _end_visit(self, state: TrackState, zone: str, is_lost: bool) -> Event:
        return self._create_visit_event("leave", state, zone, state.visits.pop(zone), lost=is_lost)

    def _update_lines(self, paths: _Paths) -> list[Event]:
        events = []
        for line in self.lines:
            counts, distances = intersect_polyline(paths.starts, paths.ends, line.points)
            for state, count, distance in zip(paths.states, counts.tolist(), distances / paths.widths, strict=True):
                if count or line.name in state.crossings:
                    crossing = state.crossings.setdefault(line.name, LineCrossing())
                    if direction := crossing.update(count, distance, self.time):
                        events.append(self._count_crossing(state, line.name, direction))
        return events

    def _flush_crossings(self, state: TrackState) -> list[Event]:
        """Confirm the crossings of a track that ends next to a line, unless it only jittered there."""
        directions = {line: crossing.flush() for line, crossing in state.crossings.items() if state.has_moved}
        return [self._count_crossing(state, line, direction) for line, direction in directions.items() if direction]

    def _count_crossing(self, state: TrackState, line: str, direction: Direction) -> Event:
        self.crossing_counts[line, direction] += 1
        return self._create_event("cross", state, line=line, direction=direction)

    def _update_near_misses(self, states: list[TrackState]) -> list[Event]:
        xyxy = np.reshape([state.xyxy for state in states], (-1, 4))
        is_machine = np.array([state.class_id in self._machine_ids for state in states], bool)
        if self.safe_distance is None and self.ground is None:
            limits = np.sqrt(boxes.compute_areas(xyxy))
        else:
            limits = np.full(len(states), float(self.safe_distance or 1))
        if self.anchor == "foot":  # only a worker's feet count, but a machine's footprint is unknown
            xyxy[~is_machine, 1] = xyxy[~is_machine, 3]
        matrix = np.eye(3) if self.ground is None else self.ground.matrix
        velocity = self._get_velocity(states)
        rows = find_closest_approaches(xyxy, velocity, is_machine, limits, matrix, self.horizon, CONFIG.clear_factor)
        predictions = {
            (states[int(worker)].track_id, states[int(machine)].track_id): prediction
            for worker, machine, *prediction in rows.tolist()
        }
        triggered = [pair for pair, prediction in predictions.items() if prediction[0] < math.inf]
        urgent = {pair for pair in triggered if predictions[pair][0] == 0}
        held = {*predictions, *(pair for pair in self.endangered if any(map(self._is_missing, pair)))}
        events = []
        for worker_id, machine_id in self._near_misses.update(triggered, held, self.time, urgent):
            entry_seconds, distance, closest_seconds = predictions[worker_id, machine_id]
            details = {"time_to_entry": entry_seconds, "distance": distance, "time_to_closest": closest_seconds}
            events.append(
                self._create_event("near_miss", self._table.states[worker_id], machine_id=machine_id, **details)
            )
        return events

    def _is_missing(self, track_id: int) -> bool:
        """Return whether the track is briefly absent, which must not clear its alarms."""
        state = self._table.states.get(track_id)
        return state is not None and 0 < self.time - state.time <= CONFIG.exit_timeout_seconds

    def _get_class_name(self, class_id: int) -> str:
        return self.class_names[class_id] if 0 <= class_id < len(self.class_names) else "object"

    def _create_visit_event(
        self, kind: EventType, state: TrackState, zone: str, visit: ZoneVisit, **details: Any
    ) -> Event:
        details |= {
            "zone": zone,
            "track_id": visit.track_id,
            "start_time": visit.entry_time,
            "duration": visit.duration,
        }
        if state.track_id != visit.track_id:
            details["current_track_id"] = state.track_id
        return self._create_event(kind, state, **details)

    def _create_event(self, kind: EventType, state: TrackState, **details: Any) -> Event:
        x, y, _, _, speed = self._measure_points(np.array([state.point]), np.array([state.velocity]))[0].tolist()
        fields: dict[str, Any] = {"position": (x, y), "speed": speed} if math.isfinite(speed) else {}
        fields |= {"track_id": state.track_id, "class_name": self._get_class_name(state.class_id)}
        return Event(kind, self._frame, self.time, unit="px" if self.ground is None else "m", **(fields | details))

    def _validate_settings(self) -> None:
        SiteLayout(self.zones, self.lines).validate_inside(self.frame_size)
        if unknown := [name for name in (*self.machines, *(self.classes or ())) if name not in self.class_names]:
            raise InputError(f"no class is named {unknown[0]!r}; the classes are {', '.join(self.class_names)}")
        if self.machines and set(self.machines) >= set(self.classes or self.class_names):
            raise InputError("every selected class is a machine, so no class is left for the workers")
        if self.anchor not in ("centre", "foot"):
            raise InputError(f"anchor must be centre or foot, not {self.anchor!r}")
        for name, value in [("horizon", self.horizon), ("safe distance", self.safe_distance)]:
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"the {name} must be a positive number, not {value}")


def _to_names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
