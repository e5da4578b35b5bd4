"""Camera health: whether the frames of a stream show the reference view, and show it as it is now."""

import math
from typing import Literal, NamedTuple

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.tracking.camera.appearance import sample_thumbnail
from sitecascade.tracking.camera.frame_clock import FrameClock
from sitecascade.tracking.camera.freeze_detection import FreezeDetector
from sitecascade.tracking.camera.health_config import HEALTH_CONFIG as CONFIG
from sitecascade.tracking.camera.reference_view import ReferenceView

type Cause = Literal["frozen", "dark", "covered", "view_changed", "gap"]


class CameraFault(NamedTuple):
    """A period in which the camera does not observe the scene.

    Attributes
    ----------
    cause : {"frozen", "dark", "covered", "view_changed", "gap"}
    start_time : float
        Seconds of stream time. It precedes the first report by the time taken to confirm the fault.
    end_time : float or None
        `None` while the fault lasts. The first frame after a gap has a fault that ends at its own time.

    Examples
    --------
    >>> CameraFault("dark", start_time=12.0).is_active
    True
    """

    cause: Cause
    start_time: float
    end_time: float | None = None

    @property
    def is_active(self) -> bool:
        """Whether the fault has not ended."""
        return self.end_time is None


class CameraHealth:
    """Check a thumbnail of the stream once or twice a second, and debounce the results into faults."""

    def __init__(self, fps: float, view: ReferenceView) -> None:
        self.view = view
        self._nominal_interval = 1 / fps
        self._clock = FrameClock()
        self._freeze_detector = FreezeDetector()
        self._fault: CameraFault | None = None
        self._check_time = -math.inf
        self._max_scene_level = 0
        self._cause: Cause | None = None
        self._cause_since = 0.0
        self._abnormal_since = 0.0
        self._abnormal_count = 0

    def update(
        self, image: np.ndarray, time: float, motion: np.ndarray | None, tracks: Detections
    ) -> CameraFault | None:
        """Update `view` for a BGR frame, and return the frame's fault.

        `motion` is the result of `SwayEstimator` for this frame, and `tracks` are those of the previous frame.
        """
        gap = None if self._clock.interval is None else self.check_stall(time)
        self._clock.update(time)
        is_resized = self.view.update_transform((image.shape[1], image.shape[0]), motion)
        if gap or is_resized:
            self._freeze_detector = FreezeDetector() if self._fault is None else self._freeze_detector
            self._cause_since = self._abnormal_since = time
        is_healthy = self._cause is None and self._fault is None and self._freeze_detector.has_sensor_noise
        interval = CONFIG.healthy_check_interval_seconds if is_healthy else CONFIG.check_interval_seconds
        if is_resized or time - self._check_time >= interval:
            self._debounce(self._classify(image, time, tracks), time)
            self._check_time = time
        return gap._replace(end_time=time) if gap and self._fault is None else self._fault

    def check_stall(self, time: float) -> CameraFault | None:
        """Return a `gap` fault if no frame has arrived for too long at `time`."""
        start_time = self._clock.find_gap_start(time, self._nominal_interval)
        return None if start_time is None else CameraFault("gap", start_time)

    def _classify(self, image: np.ndarray, time: float, tracks: Detections) -> Cause | None:
        thumbnail = sample_thumbnail(image)
        is_frozen = self._freeze_detector.update(thumbnail, time, tracks, self._fault is not None)
        quantiles = np.multiply((CONFIG.scene_quantile, CONFIG.highlight_quantile), thumbnail.size)
        scene_level, highlight_level = np.bincount(thumbnail.ravel()).cumsum().searchsorted(quantiles).tolist()
        min_scene_level = min(CONFIG.min_scene_level, CONFIG.min_scene_level_ratio * self._max_scene_level)
        if highlight_level < CONFIG.min_highlight_level or scene_level < min_scene_level:
            return "dark"
        if cause := self.view.verify(image, thumbnail, time, time - self._check_time, len(tracks) > 0):
            return cause
        self._max_scene_level = max(self._max_scene_level, scene_level)
        return "frozen" if is_frozen else None

    def _debounce(self, cause: Cause | None, time: float) -> None:
        if cause != self._cause:
            if self._cause is None:
                static_since = self._freeze_detector.static_since if cause == "frozen" else None
                self._abnormal_since = time if static_since is None else static_since
                self._abnormal_count = 0
            elif cause is None and self._fault and self._fault.cause != "frozen":
                self.view.request_registration()
            self._cause = cause
            self._cause_since = time
        self._abnormal_count += cause is not None
        # A frame stands for the interval after it, so that one frame of a time-lapse confirms a state.
        end_time = time + (self._clock.interval or self._nominal_interval)
        if cause is None:
            if end_time - self._cause_since >= CONFIG.recovery_confirmation_seconds:
                self._fault = None
        elif cause == "view_changed" and self._abnormal_count < CONFIG.min_view_mismatch_count:
            return
        elif self._fault is None:
            if end_time - self._abnormal_since >= CONFIG.fault_confirmation_seconds:
                self._fault = CameraFault(cause, self._abnormal_since)
        elif cause != self._fault.cause and end_time - self._cause_since >= CONFIG.fault_confirmation_seconds:
            self._fault = self._fault._replace(cause=cause)
