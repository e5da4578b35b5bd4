"""The monitor's state for each object, which outlives missed detections, camera faults and changes of track id."""

import math
from dataclasses import dataclass, field

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.safety.config import MONITOR_CONFIG as CONFIG
from sitecascade.safety.crossings import LineCrossing
from sitecascade.safety.visits import ZoneVisit


@dataclass(slots=True, eq=False)
class TrackState:
    """An object when it was last seen, in the pixels of the reference view."""

    track_id: int
    first_time: float  # of the current id
    point: list[float]
    previous_point: list[float]
    rest_point: list[float]
    rest_time: float
    class_id: int = 0
    time: float = 0.0
    xyxy: list[float] = field(default_factory=list)
    velocity: list[float] = field(default_factory=list)
    has_moved: bool = False
    missing_since: float | None = None
    unobserved_seconds: float = 0.0  # since it was last seen
    visits: dict[str, ZoneVisit] = field(default_factory=dict)
    crossings: dict[str, LineCrossing] = field(default_factory=dict)

    @property
    def scale(self) -> float:
        left, top, right, bottom = self.xyxy
        return math.sqrt(max((right - left) * (bottom - top), 1))

    @property
    def is_stationary(self) -> bool:
        return self.time - self.rest_time >= CONFIG.min_stationary_seconds


class TrackTable:
    """The states of the visible objects, and of those that are missing but have not timed out."""

    def __init__(self, frame_size: tuple[float, float] | None) -> None:
        self.states: dict[int, TrackState] = {}
        self.object_count = 0
        self._frame_size = frame_size

    def update(self, tracks: Detections, points: np.ndarray, time: float, may_relink: bool) -> list[TrackState]:
        """Record one frame's tracks and their (n, 2) anchor points. Return the state of each."""
        ids = tracks.column("tracker_id").tolist()
        if missing_ids := self.states.keys() - ids:
            for track_id in missing_ids:
                if self.states[track_id].missing_since is None:
                    self.states[track_id].missing_since = time
            new_rows = [row for row, track_id in enumerate(ids) if track_id not in self.states]
            if new_rows and may_relink:
                missing = [self.states[track_id] for track_id in sorted(missing_ids)]
                self._relink(tracks[new_rows], points[new_rows], missing, time)
        columns = tracks.class_id, tracks.xyxy, tracks.column("velocity"), points
        rows = zip(ids, *(column.tolist() for column in columns), strict=True)
        for track_id, class_id, xyxy, velocity, point in rows:
            if (state := self.states.get(track_id)) is None:
                state = self.states[track_id] = TrackState(track_id, time, point, point, point, time)
                self.object_count += 1
            state.previous_point, state.point = state.point, point
            state.class_id = class_id
            state.xyxy = xyxy
            state.velocity = velocity
            state.time = time
            state.missing_since = None
            state.unobserved_seconds = 0.0
            if math.dist(point, state.rest_point) > CONFIG.stationary_radius_scales * state.scale:
                state.rest_point, state.rest_time = point, time
                state.has_moved = True
        return [self.states[track_id] for track_id in ids]

    def suspend_timeouts(self, time: float, unobserved_since: float) -> None:
        """Restart the timeout of each object in a zone, since the camera has not observed it until `time`."""
        for state in self.states.values():
            if state.visits:
                state.missing_since = None
                state.unobserved_seconds = time - max(state.time, unobserved_since)

    def pop_expired(self, time: float) -> list[TrackState]:
        """Remove and return the objects that have been missing for longer than their timeout."""
        expired = [
            state
            for state in self.states.values()
            if state.missing_since is not None and time - state.missing_since >= self._get_timeout(state)
        ]
        for state in expired:
            del self.states[state.track_id]
        return expired

    def _get_timeout(self, state: TrackState) -> float:
        if state.is_stationary:
            return CONFIG.stationary_timeout_seconds
        is_occluded = self._frame_size is not None and not self._is_exiting(state)
        return CONFIG.occlusion_timeout_seconds if is_occluded else CONFIG.exit_timeout_seconds

    def _is_exiting(self, state: TrackState) -> bool:
        """Return whether the object was moving out of the frame, within one box scale of its edge."""
        if self._frame_size is None or state.is_stationary:
            return False
        return any(
            (speed < 0 and state.xyxy[axis] < state.scale)
            or (speed > 0 and state.xyxy[axis + 2] > self._frame_size[axis] - state.scale)
            for axis, speed in enumerate(state.velocity)
        )

    def _relink(self, new_tracks: Detections, points: np.ndarray, missing: list[TrackState], time: float) -> None:
        """Hand the state of a missing object to a new track at its expected position, nearest pairs first."""
        ids = new_tracks.column("tracker_id").tolist()
        centres = boxes.get_centres(new_tracks.xyxy).tolist()
        pairs = []
        for index, state in enumerate(missing):
            elapsed_seconds = 0 if state.is_stationary else time - state.time - state.unobserved_seconds
            if elapsed_seconds > CONFIG.exit_timeout_seconds or self._is_exiting(state):
                continue
            shift = np.multiply(state.velocity, min(elapsed_seconds, CONFIG.max_extrapolation_seconds))
            expected = boxes.get_centres(np.array(state.xyxy)) + shift
            radius = CONFIG.relink_radius_scales + CONFIG.relink_unobserved_scales_per_second * state.unobserved_seconds
            for track_id, class_id, centre in zip(ids, new_tracks.class_id.tolist(), centres, strict=True):
                distance = math.dist(centre, expected) / state.scale
                if class_id == state.class_id and distance <= radius:
                    pairs.append((distance, track_id, index))
        for _, track_id, index in sorted(pairs):
            state = missing[index]
            if track_id not in self.states and state.first_time < time:
                self.states[track_id] = self.states.pop(state.track_id)
                state.track_id = track_id
                state.first_time = time
                if state.unobserved_seconds:  # the match is too uncertain to infer a path through zones and lines
                    state.point = points[ids.index(track_id)].tolist()
