"""The tracker's own kernels over a whole clip in one compiled loop, so that a search can afford thousands of runs."""

from typing import NamedTuple

import numba
import numpy as np

import sitecascade as sc
from benchmarks.tracking.clips import Clip
from sitecascade.tracking import tracker
from sitecascade.tracking.config import OfflineConfig
from sitecascade.tracking.detection_table import build_table
from sitecascade.tracking.lifecycle import get_columns
from sitecascade.tracking.refinement import Recording, refine_recording
from sitecascade.tracking.state import (
    COLUMN_COUNT,
    DESCRIPTOR_LENGTH,
    SOURCE_INDEX,
    TRACK_DTYPE,
    create_scene_statistics,
)

# Not cached: Numba's cache would not notice a change in the kernels that these call.
_predict_tracks = numba.njit(tracker.predict_tracks)
_update_tracks = numba.njit(tracker.update_tracks)


class Boxes(NamedTuple):
    """The boxes of all frames; those of frame `i` are the rows from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    xyxy: np.ndarray
    ids: np.ndarray

    @classmethod
    def from_frames(cls, frames: list[sc.Detections]) -> Boxes:
        merged = sc.Detections.merge(frames)
        return cls(np.cumsum([0, *map(len, frames)]), merged.xyxy, merged.column("tracker_id"))

    def to_frames(self) -> list[sc.Detections]:
        parts = zip(np.split(self.xyxy, self.starts[1:-1]), np.split(self.ids, self.starts[1:-1]), strict=True)
        return [sc.Detections(xyxy, tracker_id=ids) for xyxy, ids in parts]


class Replay:
    """Tracks one clip as `KalmanTracker` and `OfflineTracker` would, with any parameters."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        online = sc.KalmanTracker(clip.fps, start_confidence=clip.start_confidence, frame_size=clip.frame_size)
        self._config = online._config
        self._times = np.array(clip.times, np.float64)
        self._starts = np.cumsum([0, *map(len, clip.detections)])
        self._detections = sc.Detections.merge(clip.detections)
        self._descriptors = np.concatenate(clip.descriptors or [np.empty((0, DESCRIPTOR_LENGTH), np.float32)])

    def track_online(self, **parameters: float) -> Boxes:
        """Return the tracks with `parameters` of `TrackerConfig` replaced."""
        return Boxes(*self._run(parameters)[0][:3])

    def record(self, **parameters: float) -> Recording:
        """Return the input of `track_offline`."""
        (*_, table), scene, config = self._run(parameters)
        source = table[:, SOURCE_INDEX].astype(np.int64)
        descriptors = np.zeros((len(table), DESCRIPTOR_LENGTH), np.uint8)
        if len(self._descriptors):
            descriptors[:] = 255 * self._descriptors[source] + 0.5
        intervals = np.diff(self._times, prepend=self._times[0] - 1 / self.clip.fps)
        frame_index = np.searchsorted(self._starts, source, side="right") - 1
        return Recording(self._times, intervals, frame_index, table, descriptors, scene, config)

    def _run(self, parameters: dict[str, float]) -> tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]:
        config = self._config.copy()
        for name, value in parameters.items():
            config[name] = value
        scene = create_scene_statistics()
        columns = self._detections.xyxy, self._detections.confidence, self._detections.class_id
        tracks = np.zeros(0, TRACK_DTYPE)
        return (
            _track_frames(tracks, self._times, self._starts, *columns, self._descriptors, scene, config),
            scene,
            config,
        )


def track_offline(recording: Recording, **parameters: float) -> Boxes:
    """Return the refined tracks with `parameters` of `OfflineConfig` replaced."""
    frame_index, tracks = refine_recording(recording, OfflineConfig(**parameters))
    return Boxes(np.searchsorted(frame_index, np.arange(len(recording.times) + 1)), tracks.xyxy, tracks.tracker_id)


@numba.njit
def _track_frames(tracks, times, starts, xyxy, confidence, class_id, descriptors, scene, config):
    output_starts = np.zeros(len(times) + 1, np.int64)
    output_xyxy = np.empty((4 * len(xyxy) + 1000, 4))
    output_ids = np.empty(len(output_xyxy), np.int64)
    tables = np.empty((len(xyxy), COLUMN_COUNT))
    row_count = 0
    for frame in range(len(times)):
        rows = slice(starts[frame], starts[frame + 1])
        table = build_table(xyxy[rows], confidence[rows], class_id[rows], scene, config)[0]
        for j in range(len(table)):
            table[j, SOURCE_INDEX] += starts[frame]
        selected = np.empty((min(len(table), len(descriptors)), DESCRIPTOR_LENGTH), np.float32)
        for j in range(len(selected)):
            for k in range(DESCRIPTOR_LENGTH):
                selected[j, k] = descriptors[int(table[j, SOURCE_INDEX]), k]
        seconds = times[frame] - times[max(frame - 1, 0)]
        tracks = _predict_tracks(tracks, seconds, config)
        tracks = _update_tracks(tracks, table, selected, seconds if frame else np.inf, scene, config)
        for j in range(len(table)):
            for k in range(COLUMN_COUNT):
                tables[row_count + j, k] = table[j, k]
        row_count += len(table)
        track_xyxy, _, _, track_ids, _ = get_columns(tracks, True)
        row = output_starts[frame]
        for i in range(min(len(track_ids), len(output_ids) - row)):
            output_ids[row] = track_ids[i]
            for k in range(4):
                output_xyxy[row, k] = track_xyxy[i, k]
            row += 1
        output_starts[frame + 1] = row
    return output_starts, output_xyxy[: output_starts[-1]], output_ids[: output_starts[-1]], tables[:row_count]
