"""The video front end that detection, training and validation share. All boxes are in pixels of the full frame."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.downsampling import downsample_2x
from sitecascade.core.images import as_bgr
from sitecascade.tracking.camera.estimator import SwayEstimator
from sitecascade.tracking.motion.stabilised_model import StabilisedMotionModel

_WARM_UP_SECONDS = 20.0  # of video before a labelled frame, from which its background is estimated
_REPLAY_STEP_SECONDS = 0.12  # between the frames of the warm-up


class FrameMotion(NamedTuple):
    """The motion in one frame.

    Attributes
    ----------
    regions : (n, 4) float64
        Boxes around the foreground and the predicted boxes.
    difference : uint8 array
        The distance from the background, with one value for each cell.
    has_background : bool
        False while the background is a copy of this frame, so that `difference` carries no information.
    """

    regions: np.ndarray
    difference: np.ndarray
    has_background: bool


class MotionFrontEnd:
    """Background subtraction for one camera, at the resolution of a detector's finest cells.

    Parameters
    ----------
    min_scale : float
        The scale of the smallest object, in pixels.
    octave : int
        The detector's finest octave; a cell is `2 ** (octave + 1)` pixels wide.
    """

    def __init__(self, min_scale: float, octave: int) -> None:
        self._octave = octave
        self._cell_pixels = 2 << octave
        self._model = StabilisedMotionModel(min_scale / self._cell_pixels)

    def update(
        self,
        frame: np.ndarray | Callable[[int], np.ndarray],
        time: float,
        camera: np.ndarray | None,
        predicted_boxes: np.ndarray,
        protected_boxes: np.ndarray | None = None,
    ) -> FrameMotion:
        """Process the frame at `time` seconds, whose 2x3 transform from the reference frame is `camera`.

        `frame` is an image or, to reuse a pyramid, a function from an octave to the image halved that many times.
        The background is not updated inside `protected_boxes`, which default to the tracks' `predicted_boxes`.
        """
        if callable(frame):
            image = frame(self._octave + 1)
        else:
            image = as_bgr(frame)
            for _ in range(self._octave + 1):
                image = downsample_2x(image)
        cell_pixels = self._cell_pixels
        camera = None if camera is None else camera / (1, 1, cell_pixels)
        protected = None if protected_boxes is None else protected_boxes / cell_pixels
        motion = self._model.update_stabilised(image, time, predicted_boxes / cell_pixels, camera, protected)
        return FrameMotion(motion.regions * cell_pixels, motion.difference, self._model.age > 0)

    def warp_background(self) -> np.ndarray:
        """Return the BGR background, aligned with the last frame, with one pixel for each cell."""
        return self._model.warp_background()

    def replay_video(
        self, dataset: Dataset, predict_boxes: Callable[[int, int], np.ndarray]
    ) -> Iterator[tuple[Sample, np.ndarray, FrameMotion]]:
        """Yield each sample of a video data set with its frame and motion, after a warm-up on the preceding frames.

        `predict_boxes(frame_number, next_sample_index)` replaces the tracker, and returns (n, 4) boxes.
        """
        assert dataset.video is not None
        camera_estimator = SwayEstimator()
        next_index = 0
        update_time = -np.inf
        for sample, frame in dataset.frames():
            is_warm_up = ((dataset[next_index].frame or 0) - frame.number) / dataset.video.fps < _WARM_UP_SECONDS
            if sample is None and not (is_warm_up and frame.time - update_time >= _REPLAY_STEP_SECONDS):
                continue
            camera = camera_estimator.update(frame.image)
            motion = self.update(frame.image, frame.time, camera, predict_boxes(frame.number, next_index))
            update_time = frame.time
            if sample is not None:
                next_index += 1
                yield sample, frame.image, motion
