"""Camera motion estimation by sparse optical flow against a keyframe, which avoids drift."""

import numpy as np

from sitecascade.core.images import as_bgr
from sitecascade.tracking.camera.config import CAMERA_MOTION as CONFIG
from sitecascade.tracking.camera.keyframe import KeyFrame


class SwayEstimator:
    """Estimate the translation, rotation and zoom of one camera. At rest, only a few patches are read.

    Examples
    --------
    >>> SwayEstimator().update(np.zeros((480, 640, 3), np.uint8)) is None
    True
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()

    def update(self, image: np.ndarray) -> np.ndarray | None:
        """Estimate the camera transform of the next frame.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            BGR. The first frame, and any frame of a new size, becomes the reference frame.

        Returns
        -------
        (2, 3) array or None
            The affine transform from the reference frame to `image`, in pixels; `None` while it is the identity.
            A frame without texture keeps the previous estimate.
        """
        image = as_bgr(image)
        if image.shape != self._shape:
            self._reset(image)
        elif self._stationary_frame_count > CONFIG.min_stationary_frames:
            self._update_at_rest(image)
        else:
            self._update_in_motion(image)
        self._keyframe_age += 1
        return self._transform[:2].copy() if self._is_displaced else None

    def _reset(self, image: np.ndarray) -> None:
        self._shape = image.shape
        self._transform = self._rest_transform = self._frame_motion = np.eye(3)
        self._is_displaced = self._has_moved = False
        self._stationary_frame_count = CONFIG.min_stationary_frames + 1
        self._search_budget = CONFIG.max_search_budget_frames
        self._keyframe = KeyFrame(image, self._transform)
        self._keyframe_age = 0
        self._unmatched_frame_count = 0
        self._first_keyframe = self._keyframe

    def _update_at_rest(self, image: np.ndarray) -> None:
        self._search_budget = min(self._search_budget + 1, CONFIG.max_search_budget_frames)
        if self._keyframe_age % CONFIG.sparse_check_period_frames or self._search_budget < CONFIG.search_cost_frames:
            return
        if self._keyframe.is_stationary(image, self._transform, self._keyframe_age):
            return
        self._search_budget -= CONFIG.search_cost_frames
        transform, inlier_ratio = self._keyframe.estimate_transform(image, self._transform, at_rest=True)
        if transform is not None and self._keyframe.transforms_differ(transform, self._transform):
            self._transform = self._rest_transform = transform
            self._frame_motion = np.eye(3)
            self._stationary_frame_count = 0
            self._is_displaced = self._has_moved = True
            return
        self._unmatched_frame_count = (
            0 if transform is not None else self._unmatched_frame_count + CONFIG.search_cost_frames
        )
        # A moving camera's transform is unknown while unmatched; a keyframe taken then would shift every zone.
        if inlier_ratio < CONFIG.renewal_inlier_ratio_at_rest and (
            transform is not None or not self._has_moved or self._unmatched_frame_count > CONFIG.keyframe_timeout_frames
        ):
            self._renew_keyframe(image)

    def _update_in_motion(self, image: np.ndarray) -> None:
        transform, inlier_ratio = self._keyframe.estimate_transform(
            image, self._frame_motion @ self._transform, at_rest=False
        )
        if transform is None:
            self._frame_motion = np.eye(3)
        else:
            self._frame_motion = transform @ np.linalg.inv(self._transform)
            self._transform = transform
            self._unmatched_frame_count = 0
            if inlier_ratio < CONFIG.renewal_inlier_ratio_in_motion:
                self._renew_keyframe(image)
        if self._keyframe.transforms_differ(self._transform, self._rest_transform):
            self._rest_transform = self._transform
            self._stationary_frame_count = 0
        self._stationary_frame_count += 1
        if self._stationary_frame_count > CONFIG.min_stationary_frames and not self._keyframe.transforms_differ(
            self._transform, np.eye(3)
        ):
            self._transform = np.eye(3)
            self._is_displaced = False

    def _renew_keyframe(self, image: np.ndarray) -> None:
        """Replace a keyframe that has too few inliers, unless `image` has no texture."""
        if self._keyframe_age < CONFIG.min_keyframe_age_frames:
            return
        if self._is_displaced:  # matching the first keyframe removes the error accumulated by renewals
            transform, _ = self._first_keyframe.estimate_transform(image, self._transform, at_rest=False)
            self._transform = self._transform if transform is None else transform
        keyframe = KeyFrame(image, self._transform)
        self._keyframe_age = 0
        if keyframe.is_usable:
            self._keyframe = keyframe
            self._first_keyframe = self._first_keyframe if self._first_keyframe.is_usable else keyframe
