"""Camera motion, camera health, detection and tracking for one camera."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.cascade.detector import PRESETS, CascadeDetector
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_min_confidence, with_min_confidence
from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.pipeline.exclusions import Exclusions
from sitecascade.pipeline.video_detector import MASK_CELL_PIXELS, CascadeVideoDetector
from sitecascade.tracking.camera.estimator import SwayEstimator
from sitecascade.tracking.camera.health import CameraFault, CameraHealth
from sitecascade.tracking.camera.reference_view import ReferenceView, map_to_frame, map_to_reference
from sitecascade.tracking.tracker import KalmanTracker

DEFAULT_START_CONFIDENCE = 0.5  # for a detector without an operating point
_STRUCTURAL_PARAMETERS = "channels", "boosting", "depth", "refine"


class FrameResult(NamedTuple):
    """The result for one frame, in its own pixels.

    Attributes
    ----------
    detections, tracks : Detections
    time : float
        In seconds.
    camera : (2, 3) array or None
        The affine from the reference view to this frame; `None` while it is the identity.
    camera_fault : CameraFault or None
        Why the camera does not observe the scene. Detection and tracking continue regardless.
    """

    detections: Detections
    tracks: Detections
    time: float
    camera: np.ndarray | None
    camera_fault: CameraFault | None = None


class Pipeline:
    """Motion, detection and tracking for one camera. Any number of pipelines can share a detector.

    Parameters
    ----------
    detector : callable
        A `CascadeDetector` scans mainly motion regions and predicted boxes; any other detector gets whole frames.
    fps : float
        Gives the time of a frame that comes without one.
    tracker : KalmanTracker, optional
        By default one that starts tracks at the detector's operating point, with the preset of a cascade.
    every : int
        Detect on every Nth frame. On the others `detections` is empty and the tracks are predicted.
    min_confidence : float, optional
        Report detections from this confidence, not from the operating point. A higher one applies to new tracks too.
    exclusions : sequence of (n, 2) arrays
        Polygons in the reference view. A box whose centre lies in one is neither reported nor tracked, and
        a cascade does not scan there.
    reference_image : (height, width, 3) uint8 array, optional
        The reference view, to which the frames are registered. By default it is the first frame.
    reference_size : (width, height), optional
        The size of the reference view in pixels, if it is not that of the image.

    Examples
    --------
    >>> pipeline = Pipeline(lambda image: Detections([[10, 10, 30, 50]], confidence=[0.9]), fps=25)
    >>> for _ in range(5):
    ...     result = pipeline.update(np.zeros((120, 160, 3), np.uint8))
    >>> result.tracks.tracker_id.tolist()
    [1]
    """

    def __init__(
        self,
        detector: Detector,
        fps: float = 25,
        *,
        tracker: KalmanTracker | None = None,
        every: int = 1,
        min_confidence: float | None = None,
        exclusions: Iterable[ArrayLike] = (),
        reference_image: np.ndarray | None = None,
        reference_size: tuple[int, int] | None = None,
    ) -> None:
        _validate_arguments(detector, fps, every, min_confidence)
        operating_point = get_min_confidence(detector)
        self.fps = fps
        self.every = every
        self.min_confidence = (operating_point or 0.0) if min_confidence is None else min_confidence
        self.tracker = tracker or KalmanTracker.from_preset(
            get_tracker_preset(detector), fps, start_confidence=get_start_confidence(detector, min_confidence)
        )
        self._video_detector = None
        if isinstance(detector, CascadeDetector):
            self._video_detector = CascadeVideoDetector(detector.model_)
        else:
            if operating_point is not None:
                detector = with_min_confidence(detector, min(self.min_confidence, self.tracker.min_usable_confidence))
            detector = detector.for_video() if hasattr(detector, "for_video") else detector
        self._detector = detector
        self._exclusions = Exclusions(exclusions)
        self._camera_motion_estimator = SwayEstimator()
        self._health = CameraHealth(fps, ReferenceView(reference_image, reference_size))
        self._tracks = Detections()
        self._frame_count = 0
        self._time = -1 / fps

    def update(self, image: np.ndarray, time: float | None = None) -> FrameResult:
        """Process the next frame.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            BGR; grey and BGRA are converted. Its size may differ from that of the previous frame.
        time : float, optional
            In seconds, never decreasing. By default `1 / fps` after the previous frame.

        Returns
        -------
        FrameResult
        """
        image = as_bgr(image)
        time = self._time + 1 / self.fps if time is None else time
        predicted = self.tracker.predict(time)
        motion = self._camera_motion_estimator.update(image)
        fault = self._health.update(image, time, motion, self._tracks)
        camera = self._health.view.camera
        if self.tracker.frame_size is None:
            self.tracker.frame_size = self._health.view.size
        if self._frame_count % self.every:
            reported = Detections()
            tracks = self.tracker.update(None, time)
        else:
            raw, reported = self._detect(image, time, map_to_frame(predicted, camera), motion, camera)
            image_boxes = None if camera is None else raw.xyxy
            tracks = self.tracker.update(map_to_reference(raw, camera), time, image, image_boxes=image_boxes)
        self._tracks = tracks
        self._frame_count += 1
        self._time = time
        reported = reported[reported.confidence >= self.min_confidence]
        return FrameResult(reported, map_to_frame(tracks, camera), time, camera, fault)

    def check_stall(self, time: float) -> CameraFault | None:
        """Return a `gap` fault if the next frame is overdue at `time` seconds. Call it from `LiveVideo.on_stall`."""
        return self._health.check_stall(time)

    def _detect(
        self,
        image: np.ndarray,
        time: float,
        predicted: Detections,
        motion: np.ndarray | None,
        camera: np.ndarray | None,
    ) -> tuple[Detections, Detections]:
        """Return the boxes for the tracker, and those to report."""
        if self._video_detector is None:
            detections = self._exclusions.filter_detections(self._detector(image), camera)
            return detections, detections
        mask = None
        if self._exclusions:
            mask_shape = image.shape[0] // MASK_CELL_PIXELS + 1, image.shape[1] // MASK_CELL_PIXELS + 1
            mask = self._exclusions.get_mask(mask_shape, 1 / MASK_CELL_PIXELS, camera)
        detections = self._video_detector.update(image, time, predicted, motion, mask)
        detections = self._exclusions.filter_detections(detections, camera)
        return detections, self._video_detector.smooth(detections)


def get_tracker_preset(detector: Detector) -> str:
    """Return `paper` for a cascade with the structure of that preset: one stage of discrete stumps on HSV."""
    if not isinstance(detector, CascadeDetector):
        return "default"
    parameters = detector.get_params()
    return "paper" if all(parameters[name] == PRESETS["paper"][name] for name in _STRUCTURAL_PARAMETERS) else "default"


def get_start_confidence(detector: Detector, min_confidence: float | None) -> float:
    """Return the confidence from which a detection starts a track."""
    operating_point = get_min_confidence(detector)
    return max(min_confidence or 0.0, DEFAULT_START_CONFIDENCE if operating_point is None else operating_point)


def _validate_arguments(detector: Detector, fps: float, every: int, min_confidence: float | None) -> None:
    if not callable(detector):
        raise InputError(
            f"a detector is a callable, not {type(detector).__name__}; load_detector reads one from a file"
        )
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence must lie between 0 and 1, not {min_confidence}")
    if every < 1:
        raise InputError(f"every must be 1 or more, not {every}")
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}")
