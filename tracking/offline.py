"""Tracking of recorded video, with the whole video in view."""

from array import array
from itertools import pairwise
from typing import Any

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.tracking.config import OfflineConfig
from sitecascade.tracking.refinement import Recording, refine_recording
from sitecascade.tracking.state import COLUMN_COUNT, DESCRIPTOR_LENGTH
from sitecascade.tracking.tracker import KalmanTracker


class OfflineTracker(KalmanTracker):
    """A `KalmanTracker` that records its detections, and refines the tracks once the video has ended.

    It takes the same parameters, and `update` returns the same online tracks, so it can be the `tracker` of a
    `Pipeline`. It keeps about 190 bytes for each usable detection, and no pixels.

    Examples
    --------
    >>> tracker = OfflineTracker(fps=10)
    >>> for frame in range(30):
    ...     is_missed = 10 <= frame < 20
    ...     _ = tracker.update(Detections([] if is_missed else [[4 * frame, 0, 4 * frame + 40, 40]]), frame / 10)
    >>> tracks = tracker.refine_tracks()[1.5]
    >>> tracks.tracker_id.tolist(), round(tracks.xyxy[0, 0])
    ([1], 60)
    """

    def __init__(self, fps: float = 25, **parameters: Any) -> None:
        super().__init__(fps, **parameters)
        # Flat buffers: an array per frame would cost more than its boxes.
        self._times = array("d")
        self._intervals = array("d")
        self._frame_index = array("q")
        self._table_bytes = bytearray()
        self._descriptor_bytes = bytearray()

    def refine_tracks(self) -> dict[float, Detections]:
        """Return the refined tracks of every update so far, in order, keyed by its time in seconds.

        Fragments are linked by motion and appearance, false tracks are removed, tracks start at their first detection,
        gaps are filled, and boxes are smoothed. Ids count from 1 in order of appearance and differ from the online
        ones. Each track has one class. No state changes, so more updates may follow.
        """
        recording = Recording(
            np.array(self._times),
            np.array(self._intervals),
            np.array(self._frame_index),
            np.frombuffer(bytes(self._table_bytes)).reshape(-1, COLUMN_COUNT),
            np.frombuffer(bytes(self._descriptor_bytes), np.uint8).reshape(-1, DESCRIPTOR_LENGTH),
            self._scene,
            self._config,
        )
        frame_index, tracks = refine_recording(recording, OfflineConfig())
        tracks = self._apply_box_size(tracks)
        bounds = pairwise(np.searchsorted(frame_index, np.arange(len(self._times) + 1)).tolist())
        return {time: tracks[start:stop] for time, (start, stop) in zip(self._times, bounds, strict=True)}

    def _advance_time(self, time: float, seconds: float) -> None:
        super()._advance_time(time, seconds)
        self._times.append(time)
        self._intervals.append(1 / self.fps)

    def _update_tracks(self, table: np.ndarray, descriptors: np.ndarray, seconds: float) -> None:
        super()._update_tracks(table, descriptors, seconds)
        if seconds < np.inf:
            self._intervals[-1] = seconds
        self._frame_index.extend([len(self._times) - 1] * len(table))
        self._table_bytes += table.tobytes()
        if len(descriptors):
            self._descriptor_bytes += (255 * descriptors + 0.5).astype(np.uint8).tobytes()
        else:
            self._descriptor_bytes += bytes(len(table) * DESCRIPTOR_LENGTH)
