"""Dwell times of detections, which distinguish objects from clutter such as branches in the wind."""

import math

import numpy as np

from sitecascade.cascade.inference.scoring import DEFAULT_SCORING_CONFIG, ScoringConfig, apply_clutter_penalty
from sitecascade.core.detections import Detections
from sitecascade.core.jit import kernel_with_gil

_MIN_CONFIDENCE = 0.3  # for a box to add dwell time
_MAX_INCREMENT_SECONDS = 2.0
_MAX_DWELL_SECONDS = 12.0
_DECAY_SECONDS = 60.0


class ClutterMap:
    """The dwell time of detections without a moving track, on a grid over a frame of `size` (width, height).

    A track that has moved by its own size is exempt, so a worker who stops keeps the box.
    """

    def __init__(self, size: tuple[int, int], min_scale: float, config: ScoringConfig = DEFAULT_SCORING_CONFIG) -> None:
        self._config = config
        self._cell_pixels = max(min_scale / 2, 1.0)
        column_count, row_count = (int(length / self._cell_pixels) + 1 for length in size)
        self._dwell_seconds = np.zeros((row_count, column_count), np.float32)
        self._origins: dict[int, tuple[float, float] | None] = {}

    def penalise_detections(self, detections: Detections, tracks: Detections, elapsed_seconds: float) -> Detections:
        """Update the map, and return `detections` with the clutter penalty, by descending confidence."""
        self._dwell_seconds *= math.exp(-elapsed_seconds / _DECAY_SECONDS)
        dwell = _update_dwell_times(
            detections.xyxy,
            detections.confidence,
            self._find_moving_tracks(tracks),
            self._dwell_seconds,
            self._cell_pixels,
            elapsed_seconds,
        )
        confidence = apply_clutter_penalty(detections.confidence, dwell, self._config)
        order = (-confidence).argsort(kind="stable")
        return Detections(detections.xyxy[order], confidence[order], detections.class_id[order])

    def _find_moving_tracks(self, tracks: Detections) -> np.ndarray:
        """Return the boxes of the tracks that have moved by their own scale; their origin is stored as None."""
        previous_origins = self._origins
        self._origins = {}
        moving = []
        for box, track_id in zip(tracks.xyxy.tolist(), tracks.column("tracker_id").tolist(), strict=True):
            if track_id < 0:
                continue
            left, top, right, bottom = box
            centre = (left + right) / 2, (top + bottom) / 2
            origin = previous_origins.get(track_id, centre)
            if origin is None or math.dist(origin, centre) ** 2 > (right - left) * (bottom - top):
                origin = None
                moving.append(box)
            self._origins[track_id] = origin
        return np.array(moving, np.float64).reshape(-1, 4)


@kernel_with_gil
def _update_dwell_times(
    xyxy: np.ndarray,
    confidence: np.ndarray,
    moving_tracks: np.ndarray,
    dwell_map: np.ndarray,
    cell_pixels: float,
    elapsed_seconds: float,
) -> np.ndarray:
    """Return the dwell time at each box centre, -1 on a moving track, and add the boxes to `dwell_map`."""
    result = np.empty(len(xyxy))
    increment = min(elapsed_seconds, _MAX_INCREMENT_SECONDS)
    for i in range(len(xyxy)):
        x, y = (xyxy[i, 0] + xyxy[i, 2]) / 2, (xyxy[i, 1] + xyxy[i, 3]) / 2
        radius_x, radius_y = (xyxy[i, 2] - xyxy[i, 0]) / 4, (xyxy[i, 3] - xyxy[i, 1]) / 4
        is_tracked = False
        for k in range(len(moving_tracks)):
            track = moving_tracks[k]
            is_tracked |= track[0] < x < track[2] and track[1] < y < track[3]
        result[i] = -1.0 if is_tracked else dwell_map[int(y / cell_pixels), int(x / cell_pixels)]
        if not is_tracked and confidence[i] > _MIN_CONFIDENCE:
            for row in range(int((y - radius_y) / cell_pixels), int((y + radius_y) / cell_pixels) + 1):
                for column in range(int((x - radius_x) / cell_pixels), int((x + radius_x) / cell_pixels) + 1):
                    dwell_map[row, column] = min(dwell_map[row, column] + increment, _MAX_DWELL_SECONDS)
    return result
