"""Detection of a frozen stream, as distinct from a quiet scene whose encoder repeats frames."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.tracking.camera.appearance import split_blocks
from sitecascade.tracking.camera.health_config import HEALTH_CONFIG as CONFIG

_HISTORY_LENGTH = 6
_SETTLING_CHECK_COUNT = 3  # the check in which a freeze begins, and those in which a re-encoder converges
_MIN_NOISY_CHECK_COUNT = 3


class _Check(NamedTuple):
    time: float
    tracks: Detections
    is_noisy: bool


class FreezeDetector:
    """Decide whether a static image is a frozen one.

    At a low bit rate an empty scene decodes to identical frames, so a static image counts as frozen only if

    - the stream had sensor noise everywhere until then, and never repeated a frame; or
    - several moving tracks halted at once, in frames that are identical; or
    - the frames stay identical for longer than any key frame interval.
    """

    def __init__(self) -> None:
        self.static_since: float | None = None
        self.has_sensor_noise = False
        self._thumbnail: np.ndarray | None = None
        self._history: deque[_Check] = deque(maxlen=_HISTORY_LENGTH)
        self._had_noise = False
        self._last_repeat_time = -math.inf
        self._identical_since: float | None = None
        self._moving_ids: set[int] = set()

    def update(self, thumbnail: np.ndarray, time: float, tracks: Detections, is_reported: bool) -> bool:
        """Return whether the stream appears frozen. `is_reported` is whether it has a confirmed fault."""
        previous_thumbnail, self._thumbnail = self._thumbnail, thumbnail
        if previous_thumbnail is None:
            self._history.append(_Check(time, tracks, False))
            return False
        changed_fractions = split_blocks(thumbnail != previous_thumbnail).mean(axis=1).tolist()
        if any(changed_fractions):
            self._identical_since = None
        elif self._identical_since is None:
            self._identical_since = self._history[-1].time
            self._moving_ids = self._find_moving_ids()
        is_static = sum(changed_fractions) / len(changed_fractions) < CONFIG.max_static_changed_fraction
        if is_static and self.static_since is None:
            self.static_since = self._history[-1].time
            self._had_noise = (self._had_noise and is_reported) or self._has_noise_history(time)
        elif not is_static and self.static_since is not None:
            self.static_since = None
            if not is_reported:
                self._last_repeat_time = time
        is_frozen = is_static and self._has_freeze_evidence(time, tracks)
        noisy_count = sum(fraction > CONFIG.max_static_changed_fraction for fraction in changed_fractions)
        is_noisy = noisy_count >= CONFIG.min_noisy_block_fraction * len(changed_fractions)
        self._history.append(_Check(time, tracks, is_noisy))
        self.has_sensor_noise = is_noisy and len(self._history) > _MIN_NOISY_CHECK_COUNT
        return is_frozen

    def _has_freeze_evidence(self, time: float, tracks: Detections) -> bool:
        if self._identical_since is None:
            displacements = _measure_displacements(self._history[-1].tracks, tracks)
            return self._had_noise and max(displacements.values(), default=0) < CONFIG.max_static_displacement
        halted_ids = self._moving_ids.intersection(tracks.column("tracker_id").tolist())
        return (
            self._had_noise
            or len(halted_ids) >= CONFIG.min_halted_track_count
            or time - self._identical_since >= CONFIG.freeze_timeout_seconds
        )

    def _has_noise_history(self, time: float) -> bool:
        if time - self._last_repeat_time < CONFIG.noise_memory_seconds:
            return False
        flags = [check.is_noisy for check in self._history]
        for _ in range(_SETTLING_CHECK_COUNT):
            if flags and not flags[-1]:
                flags.pop()
        return flags[-_MIN_NOISY_CHECK_COUNT:] == [True] * _MIN_NOISY_CHECK_COUNT

    def _find_moving_ids(self) -> set[int]:
        """Return the tracks that moved in the last whole interval before the frames became identical."""
        if len(self._history) < 3:
            return set()
        earlier, later = self._history[-3], self._history[-2]
        min_displacement = CONFIG.min_moving_speed * (later.time - earlier.time)
        displacements = _measure_displacements(earlier.tracks, later.tracks)
        return {track_id for track_id, displacement in displacements.items() if displacement > min_displacement}


def _measure_displacements(earlier: Detections, later: Detections) -> dict[int, float]:
    """Return, by id, how far each track's centre has moved, in box scales."""
    earlier_boxes = dict(zip(earlier.column("tracker_id").tolist(), earlier.xyxy, strict=True))
    return {
        track_id: math.dist(box[:2] + box[2:], earlier_boxes[track_id][:2] + earlier_boxes[track_id][2:])
        / (2 * math.sqrt(max((box[2] - box[0]) * (box[3] - box[1]), 1)))
        for track_id, box in zip(later.column("tracker_id").tolist(), later.xyxy, strict=True)
        if track_id in earlier_boxes
    }
