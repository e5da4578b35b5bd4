"""The motion regions of the video front end, as proposals for any detector."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.box_validation import validate_boxes
from sitecascade.core.boxes import clip_boxes, compute_areas
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.tracking.camera.estimator import SwayEstimator
from sitecascade.tracking.motion.front_end import MotionFrontEnd

_MIN_OBJECT_CELLS = 4  # along the side of the smallest object, in the background image
_MIN_OBJECT_PIXELS = 2


class MotionProposer:
    """Propose the foreground regions of one fixed camera, with MOG2.

    Camera motion and illumination steps are compensated. The regions are renewed about ten times a second, and
    repeated in between. The first frame initialises the background, so it has no foreground.

    Parameters
    ----------
    fps : float
        Gives the time of a frame that comes without one.
    min_object_size : float
        The square root of the area of the smallest object, in pixels. A larger value selects a lower resolution, which
        is faster and less sensitive to noise. Smaller regions are not removed.

    Examples
    --------
    >>> proposer = MotionProposer(fps=10)
    >>> image = np.full((120, 160, 3), 100, np.uint8)
    >>> len(proposer.update(image))
    0
    >>> image[40:72, 64:96] = 250
    >>> proposer.update(image).xyxy.tolist()
    [[64.0, 40.0, 96.0, 72.0]]
    """

    def __init__(self, fps: float = 25, *, min_object_size: float = 24) -> None:
        if not 0 < fps < math.inf:
            raise InputError(f"fps must be a positive number, not {fps}")
        if not _MIN_OBJECT_PIXELS <= min_object_size < math.inf:
            raise InputError(f"min_object_size must be at least {_MIN_OBJECT_PIXELS} pixels, not {min_object_size}")
        self.fps = fps
        self.min_object_size = min_object_size
        octave = max(int(math.log2(min_object_size / _MIN_OBJECT_CELLS)) - 1, 0)
        self._front_end = MotionFrontEnd(min_object_size, octave)
        self._camera_estimator = SwayEstimator()
        self._time: float | None = None

    def update(self, image: np.ndarray, time: float | None = None, tracks: ArrayLike | Detections = ()) -> Detections:
        """Process the next frame.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            BGR; grey and BGRA are converted. A new size restarts the background model.
        time : float, optional
            In seconds, never decreasing. By default `1 / fps` after the previous frame.
        tracks : Detections or (n, 4) array
            The boxes of known objects. The central half of each stays in a region, even if the object stops.

        Returns
        -------
        Detections
            The regions in pixels of `image`, with confidence 1. Objects that touch share a region.
        """
        image = as_bgr(image)
        height, width = image.shape[:2]
        if min(width, height) < self.min_object_size:
            raise InputError(f"min_object_size {self.min_object_size} exceeds the image size {width}x{height}")
        if time is None:
            time = 0.0 if self._time is None else self._time + 1 / self.fps
        if not math.isfinite(time) or (self._time is not None and time < self._time):
            raise InputError(f"time must be finite and never decrease, but {time} follows {self._time}")
        track_boxes = validate_boxes(tracks)
        self._time = time
        motion = self._front_end.update(image, time, self._camera_estimator.update(image), track_boxes)
        regions = clip_boxes(motion.regions, width, height)
        return Detections(regions[compute_areas(regions) > 0])
