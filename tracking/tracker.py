"""Tracks from the detections of any detector."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.tracking import association, kalman, lifecycle
from sitecascade.tracking.appearance import compute_descriptors
from sitecascade.tracking.assignment import solve_assignment
from sitecascade.tracking.config import PLAIN_PARAMETERS, TrackerConfig, to_record_array
from sitecascade.tracking.detection_table import build_table
from sitecascade.tracking.state import DESCRIPTOR_LENGTH, SOURCE_INDEX, TRACK_DTYPE, create_scene_statistics

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"process_noise": 1.0, "measurement_noise": 50.0, "max_coast": 1.0, "plain": True},
}
MIN_CONFIDENCE_FRACTION = 0.28  # of `start_confidence`; below it a detector's boxes are mostly background
_NO_DESCRIPTORS = np.empty((0, DESCRIPTOR_LENGTH), np.float32)


class KalmanTracker:
    """A constant-velocity Kalman tracker with gated optimal assignment and optional appearance. Use one per camera.

    Parameters
    ----------
    fps : float
        Frames per second; gives the time of an update that comes without one.
    start_confidence : float
        Detections from this confidence start tracks. Weaker ones, down to `min_usable_confidence`, only continue them.
    frame_size : (width, height), optional
        In pixels. With it, objects that enter the frame are confirmed sooner, and those that leave it do not coast.
    max_coast : float
        Seconds without a detection after which a track is no longer predicted.
    max_occlusion : float
        Seconds without a detection within which a track's id can be restored. Beyond `max_coast` this needs images.
    box_size : (width, height), optional
        Report every box at this size in pixels, not as measured.
    process_noise, measurement_noise : float, optional
        The diagonals of Q and R, in pixels and frames. By default both adapt to the footage and the detector.
    plain : bool
        As in the worker paper: no weak detections, no appearance, equal weights, and a track is reported for as long
        as it coasts.

    Examples
    --------
    >>> tracker = KalmanTracker(fps=25)
    >>> for x in range(0, 20, 2):
    ...     tracks = tracker.update(Detections([[x, 0, x + 40, 40]], confidence=[0.9]))
    >>> tracks.tracker_id.tolist()
    [1]
    """

    def __init__(
        self,
        fps: float = 25,
        *,
        start_confidence: float = 0.5,
        frame_size: tuple[float, float] | None = None,
        max_coast: float = 3.0,
        max_occlusion: float = 10.0,
        box_size: tuple[float, float] | None = None,
        process_noise: float | None = None,
        measurement_noise: float | None = None,
        plain: bool = False,
    ) -> None:
        if not 0 <= start_confidence <= 1:
            raise InputError(f"start_confidence must lie between 0 and 1, not {start_confidence}")
        if not 0 <= max_occlusion < math.inf:
            raise InputError(f"max_occlusion must be 0 or a positive number of seconds, not {max_occlusion}")
        if (process_noise is None) != (measurement_noise is None):
            raise InputError("give process_noise and measurement_noise together")
        self.fps = _check_positive("fps", fps)
        self.start_confidence = start_confidence
        self.max_coast = _check_positive("max_coast", max_coast)
        self.max_occlusion = max_occlusion
        self.box_size = _check_size("box_size", box_size)
        self.process_noise = process_noise
        self.measurement_noise = measurement_noise
        self.plain = plain
        self._config = to_record_array(self._build_config())
        self.frame_size = frame_size
        self._tracks = np.zeros(0, TRACK_DTYPE)
        self._scene = create_scene_statistics()
        self._time: float | None = None
        self._detection_time = -math.inf

    @classmethod
    def from_preset(cls, name: str, fps: float = 25, **parameters: Any) -> Self:
        """Create the tracker of a preset, "default" or "paper" (Q = I, R = 50 I, one second of coasting)."""
        if name not in PRESETS:
            raise InputError(f"no preset is named {name!r}; choose from {', '.join(PRESETS)}")
        return cls(fps, **(PRESETS[name] | parameters))

    @property
    def frame_size(self) -> tuple[float, float] | None:
        """Width and height of the frame in pixels. It can be set once the first frame is known."""
        width, height = self._config[["frame_width", "frame_height"]].item()
        return (width, height) if width else None

    @frame_size.setter
    def frame_size(self, size: tuple[float, float] | None) -> None:
        self._config[["frame_width", "frame_height"]] = _check_size("frame_size", size) or (0, 0)

    @property
    def min_usable_confidence(self) -> float:
        """The confidence below which `update` ignores a detection, so a detector need not report it."""
        return self.start_confidence * (1 if self.plain else MIN_CONFIDENCE_FRACTION)

    def update(
        self,
        detections: Detections | None,
        time: float | None = None,
        image: np.ndarray | None = None,
        *,
        image_boxes: ArrayLike | None = None,
    ) -> Detections:
        """Process the next frame.

        Parameters
        ----------
        detections : Detections or None
            `None` means that the detector did not run, which counts against no track.
        time : float, optional
            In seconds, never decreasing. By default `1 / fps` after the last update.
        image : (height, width, 3) uint8 array, optional
            The frame, in BGR or grey. With it, appearance resolves crossings and restores ids after occlusions.
        image_boxes : (n, 4) array, optional
            The `xyxy` of `detections` in the pixels of `image`, if they are tracked in other coordinates.

        Returns
        -------
        Detections
            The confirmed tracks, with `tracker_id` from 1 and `velocity` in pixels per second.
        """
        time, seconds = self._get_next_time(time)
        measurements = None if detections is None else self._measure_detections(detections, image, image_boxes)
        self._advance_time(time, seconds)
        if measurements is not None:
            self._update_tracks(*measurements, time - self._detection_time)
            self._detection_time = time
        return self._apply_box_size(Detections(*lifecycle.get_columns(self._tracks, True)))

    def predict(self, time: float | None = None) -> Detections:
        """Return the predicted box of every live track at `time`, unconfirmed ones with id -1. Changes no state."""
        tracks = np.frombuffer(bytearray(self._tracks.tobytes()), TRACK_DTYPE)  # many times faster than `copy`
        tracks = predict_tracks(tracks, self._get_next_time(time)[1], self._config)
        return self._apply_box_size(Detections(*lifecycle.get_columns(tracks, False)))

    def _get_next_time(self, time: float | None) -> tuple[float, float]:
        """Return the time of the next update and the seconds since the last."""
        if time is None:
            time = 0.0 if self._time is None else self._time + 1 / self.fps
        seconds = 0.0 if self._time is None else float(time) - self._time
        if not math.isfinite(time) or seconds < 0:
            raise InputError(f"time must be finite and never go back, but {time} follows {self._time}")
        return float(time), seconds

    def _measure_detections(
        self, detections: Detections, image: np.ndarray | None, image_boxes: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Validate the input of `update`, and return the detection table and its descriptors."""
        if not isinstance(detections, Detections):
            raise InputError(f"the tracker takes Detections or None, not {type(detections).__name__}")
        # Copies: another memory layout would compile the kernel again.
        xyxy = np.array(detections.xyxy, np.float64, order="C")
        confidence = np.array(detections.confidence, np.float64)
        class_id = np.array(detections.class_id, np.int64)
        if image is not None:
            image = as_bgr(image)
        image_xyxy = xyxy if image_boxes is None else _check_image_boxes(image_boxes, len(xyxy))
        table, is_finite = build_table(xyxy, confidence, class_id, self._scene, self._config)
        if not is_finite:
            raise InputError("a detection has a box or confidence that is not a finite number")
        if image is None or self.plain:
            return table, _NO_DESCRIPTORS
        return table, compute_descriptors(image, image_xyxy[table[:, SOURCE_INDEX].astype(np.int64)])

    def _advance_time(self, time: float, seconds: float) -> None:
        self._time = time
        self._tracks = predict_tracks(self._tracks, seconds, self._config)

    def _update_tracks(self, table: np.ndarray, descriptors: np.ndarray, seconds: float) -> None:
        tracks = update_tracks(self._tracks, table, descriptors, seconds, self._scene, self._config)
        # A kernel that allocates returns a copy of the dtype, which Numba would compare field by field in every call.
        self._tracks = tracks if tracks.dtype is TRACK_DTYPE else np.frombuffer(tracks.view(np.uint8), TRACK_DTYPE)

    def _apply_box_size(self, tracks: Detections) -> Detections:
        if self.box_size is not None:
            tracks.xyxy = boxes.from_centres(boxes.get_centres(tracks.xyxy), np.array(self.box_size))
        return tracks

    def _build_config(self) -> TrackerConfig:
        config = TrackerConfig(
            frame_period_seconds=1 / self.fps,
            start_confidence=self.start_confidence,
            min_confidence=self.min_usable_confidence,
            max_coast_seconds=self.max_coast,
            max_occlusion_seconds=self.max_occlusion,
        )
        if self.process_noise is not None and self.measurement_noise is not None:
            config = config._replace(
                fixed_process_noise=_check_positive("process_noise", self.process_noise),
                fixed_measurement_noise=_check_positive("measurement_noise", self.measurement_noise),
                adaptation_rate=0.0,
            )
        return config._replace(**PLAIN_PARAMETERS) if self.plain else config


# The parameter search compiles the next two functions with Numba, so they contain only kernel calls.


def predict_tracks(tracks: np.ndarray, seconds: float, config: np.ndarray) -> np.ndarray:
    """Advance `tracks` in place, and return those that have not ended."""
    kalman.predict_states(tracks, seconds, config)
    track_count = lifecycle.remove_ended_tracks(tracks, config)
    return tracks if track_count == len(tracks) else tracks[:track_count]


def update_tracks(
    tracks: np.ndarray,
    table: np.ndarray,
    descriptors: np.ndarray,
    seconds: float,
    scene: np.ndarray,
    config: np.ndarray,
) -> np.ndarray:
    """Return the predicted `tracks` updated with one run of the detector, `seconds` after the last."""
    row_starts, columns, scores = association.score_pairs(tracks, table, descriptors, scene, config)
    match = solve_assignment(row_starts, columns, scores, len(table))
    association.compute_overlaps(tracks, table, match)
    tracks, match = lifecycle.append_new_tracks(tracks, table, match, scene)
    kalman.update_states(tracks, table, match, scene, config)
    if len(descriptors):
        association.update_descriptors(tracks, table, descriptors, match, scene)
    if lifecycle.update_track_states(tracks, table, match, seconds, scene, config):
        association.assign_ids(tracks, scene, config)
    return tracks


def _check_positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive number, not {value}")
    return float(value)


def _check_size(name: str, size: tuple[float, float] | None) -> tuple[float, float] | None:
    if size is None:
        return None
    if np.shape(size) != (2,):
        raise InputError(f"{name} must be a width and a height, not {size}")
    return _check_positive(name, size[0]), _check_positive(name, size[1])


def _check_image_boxes(image_boxes: ArrayLike, detection_count: int) -> np.ndarray:
    xyxy = Detections(image_boxes).xyxy
    if len(xyxy) != detection_count or not np.isfinite(xyxy).all():
        raise InputError(f"image_boxes must be {detection_count} finite boxes, one per detection; got {len(xyxy)} rows")
    return np.ascontiguousarray(xyxy)
