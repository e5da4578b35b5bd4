"""Motion regions from MOG2, and a background image that is updated outside them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.core.boxes import from_xywh
from sitecascade.core.downsampling import downsample_2x
from sitecascade.tracking.motion import background

_DILATION_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class MotionConfig:
    """Tuned values of the background model."""

    min_object_pixels: float = 3.0  # the scale of the smallest object in the input of MOG2
    update_interval_seconds: float = 0.095  # between updates of the models and the regions
    mog2_memory_seconds: float = 40.0  # a static object becomes background after a tenth of it
    mog2_initial_memory_seconds: float = 1.0  # short, so that the objects of the first frame are soon forgotten
    mog2_memory_growth: float = 8.0  # seconds of memory for each second of video
    mog2_component_count: int = 3
    mog2_min_variance: float = 8.0  # downsampling removes noise, so the default would make flicker foreground
    background_memory_seconds: float = 2.0
    max_gain_deviation: float = 0.035  # from 1; a larger illumination gain rescales the background
    max_foreground_fraction: float = 0.7  # of the image; more foreground restarts the model
    # The half-extents, as fractions of a box's size, that are added to the regions and excluded from updates.
    predicted_radius_fraction: float = 0.25
    protected_radius_fraction: float = 0.6


MOTION_MODEL = MotionConfig()


class Motion(NamedTuple):
    """The (n, 4) xyxy regions of the foreground and the predicted boxes, and each pixel's background difference."""

    regions: np.ndarray
    difference: np.ndarray


class MotionModel:
    """The background model of one camera.

    MOG2 (Zivkovic, 2004) detects the foreground on a downsampled image. A background image at the input resolution is
    updated outside the foreground and the tracked objects, so an object that stops does not become part of it.

    Parameters
    ----------
    min_scale : float
        The scale of the smallest object, in pixels of the images given to `update`.
    """

    def __init__(self, min_scale: float) -> None:
        self._mog2_octave = int(np.log2(max(min_scale / MOTION_MODEL.min_object_pixels, 1)))
        self.background = np.empty((0, 0, 3), np.uint8)
        self._regions = np.empty((0, 4))
        self._start_time = 0.0
        self._frame_time = 0.0
        self._update_time = 0.0

    @property
    def age(self) -> float:
        """Seconds since the background was initialised from a single frame."""
        return self._frame_time - self._start_time

    def update(
        self, image: np.ndarray, time: float, predicted_boxes: np.ndarray, protected_boxes: np.ndarray | None = None
    ) -> Motion:
        """Process the BGR frame at `time` seconds. The (n, 4) `predicted_boxes` of tracks are added to the regions.

        The background is not updated inside `protected_boxes`, which default to the predicted boxes.
        """
        if image.shape != self.background.shape:
            self._restart_model(image, time)
        else:
            self._compensate_illumination(image)
        self._frame_time = time
        interval = MOTION_MODEL.update_interval_seconds
        if time - self._update_time >= interval or self.age < interval:
            scale = 2**self._mog2_octave
            protected_boxes = predicted_boxes if protected_boxes is None else protected_boxes
            mask = self._update_models(image, time, protected_boxes / scale)
            _fill_boxes(mask, predicted_boxes / scale, MOTION_MODEL.predicted_radius_fraction)
            self._regions = find_bounding_boxes(mask) * scale
        return Motion(self._regions, background.compute_difference(image, self.background))

    def _compensate_illumination(self, image: np.ndarray) -> None:
        gain = background.estimate_illumination_gain(image, self.background)
        if abs(gain - 1) > MOTION_MODEL.max_gain_deviation:
            self._reset_background(cv2.convertScaleAbs(self.background, alpha=gain))

    def _update_models(self, image: np.ndarray, time: float, protected_boxes: np.ndarray) -> np.ndarray:
        """Update MOG2 and the background image, and return the foreground mask."""
        config = MOTION_MODEL
        elapsed = time - self._update_time
        self._update_time = time
        memory_seconds = config.mog2_memory_growth * self.age + config.mog2_initial_memory_seconds
        learning_rate = min(elapsed / min(config.mog2_memory_seconds, memory_seconds), 1)
        mask = self._mog2.apply(self._downsample_image(image), learningRate=learning_rate)
        if cv2.countNonZero(mask) > config.max_foreground_fraction * mask.size:
            self._restart_model(image, time)
            mask[:] = 0
        elif self.age >= config.update_interval_seconds:
            exclusion_mask = cv2.dilate(mask, _DILATION_KERNEL)
            _fill_boxes(exclusion_mask, protected_boxes, config.protected_radius_fraction)
            blend_fraction = elapsed / min(config.background_memory_seconds, self.age / 2)
            background.update_background(self.background, image, exclusion_mask, self._mog2_octave, blend_fraction)
        return mask

    def _restart_model(self, image: np.ndarray, time: float) -> None:
        self._start_time = time
        self._frame_time = time
        self._update_time = time
        self._reset_background(image.copy())

    def _reset_background(self, image: np.ndarray) -> None:
        self.background = image
        # Shadow detection would remove objects that are a darker shade of the background.
        self._mog2 = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
        self._mog2.setNMixtures(MOTION_MODEL.mog2_component_count)
        self._mog2.setVarMin(MOTION_MODEL.mog2_min_variance)
        self._mog2.apply(self._downsample_image(image), learningRate=1)

    def _downsample_image(self, image: np.ndarray) -> np.ndarray:
        for _ in range(self._mog2_octave):
            image = downsample_2x(image)
        return image


def find_bounding_boxes(mask: np.ndarray) -> np.ndarray:
    """Return the (n, 4) xyxy bounding boxes of the connected components of a uint8 `mask`."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return from_xywh(np.array([cv2.boundingRect(contour) for contour in contours], np.float64).reshape(-1, 4))


def _fill_boxes(mask: np.ndarray, xyxy: np.ndarray, radius_fraction: float) -> None:
    """Set `mask` to 255 within `radius_fraction` of each box's size from its centre."""
    for left, top, right, bottom in xyxy.tolist():
        x, y = (left + right) / 2, (top + bottom) / 2
        radius_x, radius_y = radius_fraction * (right - left), radius_fraction * (bottom - top)
        rows = slice(max(int(y - radius_y), 0), max(int(y + radius_y) + 1, 0))
        columns = slice(max(int(x - radius_x), 0), max(int(x + radius_x) + 1, 0))
        mask[rows, columns] = 255
