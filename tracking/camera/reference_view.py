"""The coordinate system of zones, lines, exclusions, calibration and tracks, and its transform to each frame."""

import math
from typing import Literal

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.tracking.camera.appearance import (
    THUMBNAIL_SIZE,
    ViewTemplates,
    compute_descriptor,
    is_uniform,
    sample_thumbnail,
)
from sitecascade.tracking.camera.health_config import HEALTH_CONFIG as CONFIG
from sitecascade.tracking.camera.registration import Snapshot

_IDENTITY = np.eye(3)


def map_to_frame(detections: Detections, camera: np.ndarray | None) -> Detections:
    """Map boxes and velocities from the reference view to a frame whose 2x3 affine is `camera`."""
    if camera is None:
        return detections
    linear = camera[:, :2].T
    centres = boxes.get_centres(detections.xyxy) @ linear + camera[:, 2]
    xyxy = boxes.from_centres(centres, boxes.get_sizes(detections.xyxy) * np.hypot(*linear))
    return detections.replace(xyxy=xyxy, velocity=None if detections.velocity is None else detections.velocity @ linear)


def map_to_reference(detections: Detections, camera: np.ndarray | None) -> Detections:
    """Apply the inverse of `map_to_frame`."""
    if camera is None:
        return detections
    linear = np.linalg.inv(camera[:, :2].T)
    centres = (boxes.get_centres(detections.xyxy) - camera[:, 2]) @ linear
    xyxy = boxes.from_centres(centres, boxes.get_sizes(detections.xyxy) / np.hypot(*camera[:, :2].T))
    return detections.replace(xyxy=xyxy, velocity=None if detections.velocity is None else detections.velocity @ linear)


def warp_to_reference(image: np.ndarray, camera: np.ndarray | None, size: tuple[int, int]) -> np.ndarray:
    """Return a copy of a frame whose affine is `camera`, resampled to a reference view of `size`, (width, height)."""
    if camera is None:
        return image.copy()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, camera, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class ReferenceView:
    """Keep the transform from the reference view to the current frame, and verify it against the frame's content.

    The reference view is `image`, or else the first frame, scaled to `size` (width, height) if that is given. The
    transform is the product of the frame-to-frame camera motion and a base transform, which a change of resolution
    rescales and a registration corrects.
    """

    def __init__(self, image: np.ndarray | None = None, size: tuple[int, int] | None = None) -> None:
        if size is not None and not (np.shape(size) == (2,) and 0 < min(size) <= max(size) < math.inf):
            raise InputError(f"reference_size must be a positive width and height, not {size}")
        self.size = size
        self._frame_size: tuple[int, int] | None = None
        self._base = _IDENTITY
        self._transform = _IDENTITY
        self._templates = ViewTemplates()
        self._first_snapshot: Snapshot | None = None
        self._recent_snapshot: Snapshot | None = None
        self._snapshot_time = 0.0
        self._needs_registration = False
        self._next_registration_time = -math.inf
        self._backoff_seconds = CONFIG.registration_backoff_seconds[0]
        if image is not None:
            image = as_bgr(image)
            self.size = size or (image.shape[1], image.shape[0])
            self._first_snapshot = Snapshot(image, _get_scaling(self.size, image.shape[1::-1]))
            self._templates.add(compute_descriptor(sample_thumbnail(image)))

    @property
    def camera(self) -> np.ndarray | None:
        """The 2x3 affine from the reference view to the current frame, or `None` if it is the identity."""
        return None if self._transform is _IDENTITY else self._transform[:2].copy()

    def update_transform(self, frame_size: tuple[int, int], motion: np.ndarray | None) -> bool:
        """Compose the next frame's transform from the result of `SwayEstimator`. Return whether its size is new."""
        is_resized = frame_size != self._frame_size
        if is_resized:  # the motion estimator restarts as well
            self.size = self.size or frame_size
            self._base = _snap_to_identity(_get_scaling(self._frame_size or self.size, frame_size) @ self._transform)
            self._frame_size = frame_size
            self.request_registration()
        self._transform = self._base if motion is None else np.vstack([motion, (0, 0, 1)]) @ self._base
        return is_resized

    def request_registration(self) -> None:
        """Register the next verified frame, because the camera may have moved unnoticed."""
        self._needs_registration = self._first_snapshot is not None
        self._next_registration_time = -math.inf
        self._backoff_seconds = CONFIG.registration_backoff_seconds[0]

    def verify(
        self, image: np.ndarray, thumbnail: np.ndarray, time: float, elapsed_seconds: float, has_tracks: bool
    ) -> Literal["covered", "view_changed"] | None:
        """Return why `image` does not show the reference view, or `None` if it does. May correct the transform."""
        descriptor = self._describe(image, thumbnail)
        if not len(self._templates):  # the scene itself may be featureless
            if is_uniform(descriptor):
                return None if has_tracks else "covered"
            self._templates.add(descriptor)
        cause = self._templates.update(descriptor, elapsed_seconds) if len(self._templates) else None
        is_due = time >= self._next_registration_time and not is_uniform(descriptor)
        if (cause or self._needs_registration) and is_due and self._register(image, time):
            descriptor = self._describe(image, thumbnail)
            cause = self._templates.update(descriptor, 0) if len(self._templates) else None
            if cause == "view_changed" and self._is_visible():  # the same view in another light
                self._templates.add(descriptor)
                cause = None
        if not self._is_visible():
            return "view_changed"
        if cause is None and not self._needs_registration:
            self._store_snapshot(image, time)
        return cause

    def _describe(self, image: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
        if self._transform is not _IDENTITY and self.size:
            thumbnail = sample_thumbnail(image, (self._transform @ _get_scaling(THUMBNAIL_SIZE, self.size))[:2])
        return compute_descriptor(thumbnail)

    def _register(self, image: np.ndarray, time: float) -> bool:
        current = Snapshot(image, self._transform)
        results = (snapshot.register(current) for snapshot in (self._first_snapshot, self._recent_snapshot) if snapshot)
        transform = next((result for result in results if result is not None), None)
        self._next_registration_time = time + self._backoff_seconds
        self._backoff_seconds = min(2 * self._backoff_seconds, CONFIG.registration_backoff_seconds[1])
        if transform is None:
            return False
        if transform is not self._transform:
            self._base = _snap_to_identity(self._base @ np.linalg.inv(self._transform) @ transform)
            self._transform = _snap_to_identity(transform)
        self._needs_registration = False
        return True

    def _store_snapshot(self, image: np.ndarray, time: float) -> None:
        self._backoff_seconds = CONFIG.registration_backoff_seconds[0]
        if self._first_snapshot is None:
            self._first_snapshot = Snapshot(image, self._transform)
            self._snapshot_time = time
        elif time - self._snapshot_time >= CONFIG.snapshot_interval_seconds:
            self._recent_snapshot = Snapshot(image, self._transform)
            self._snapshot_time = time

    def _is_visible(self) -> bool:
        """Return whether enough of the reference view lies inside the frame."""
        if self._transform is _IDENTITY or not (self.size and self._frame_size):
            return True
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
        outline = cv2.transform((corners * self.size)[None], self._transform[:2]).astype(np.float32)
        visible_area = cv2.intersectConvexConvex(outline, (corners * self._frame_size).astype(np.float32))[0]
        return visible_area >= CONFIG.min_visible_fraction * cv2.contourArea(outline)


def _get_scaling(source_size: tuple[int, ...], target_size: tuple[int, ...]) -> np.ndarray:
    return np.diag([target_size[0] / source_size[0], target_size[1] / source_size[1], 1])


def _snap_to_identity(transform: np.ndarray) -> np.ndarray:
    return _IDENTITY if np.allclose(transform, _IDENTITY) else transform
