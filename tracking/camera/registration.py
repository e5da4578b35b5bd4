"""Registration of two images of one scene by SIFT keypoints, for changes that optical flow cannot follow."""

from functools import cached_property

import cv2
import numpy as np

_MAX_SIDE_PIXELS = 640
_MAX_KEYPOINT_COUNT = 1500
_MAX_DISTANCE_RATIO = 0.8  # Lowe's ratio test
_INLIER_TOLERANCE_PIXELS = 2.0
_MIN_INLIER_COUNT = 12
_MIN_INLIER_AREA_FRACTION = 0.1  # inliers on a smaller area may all lie on one object
_MIN_INLIER_GRID_CELLS = 6  # of 4x4; overlay text in the corners spans the image but fills few cells
_MAX_NEGLIGIBLE_SHIFT_PIXELS = 1.0


class Snapshot:
    """A reduced grey copy of a BGR `image`, with the 3x3 `transform` from the reference view to that image."""

    def __init__(self, image: np.ndarray, transform: np.ndarray) -> None:
        height, width = image.shape[:2]
        scale = min(_MAX_SIDE_PIXELS / max(height, width), 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        while grey.shape[1] >= 2 * size[0] and len(grey) > 1:  # halving is much faster than one area resampling
            grey = cv2.resize(grey, (grey.shape[1] // 2, len(grey) // 2))
        self._grey = cv2.resize(grey, size)
        self._from_image = np.diag([size[0] / width, size[1] / height, 1])
        self._transform = transform

    def register(self, other: Snapshot) -> np.ndarray | None:
        """Return the 3x3 transform from the reference view to the image of `other`, or `None` if they do not match.

        The transform that `other` already has is returned unchanged if it is correct within the measurement noise.
        """
        points, other_points = self._match_keypoints(other)
        if len(points) < _MIN_INLIER_COUNT:
            return None
        # A stream of another aspect ratio is either cropped or stretched.
        stretch = np.diag([*np.divide(other._grey.shape, self._grey.shape)[::-1], 1])
        fits = [_fit_similarity(points, other_points, prior) for prior in (stretch, np.eye(3))]
        motion, inliers = max(fits, key=lambda fit: len(fit[1]))
        if not self._are_widespread(inliers):
            return None
        transform = np.linalg.inv(other._from_image) @ motion @ self._from_image @ self._transform
        expected_motion = other._from_image @ other._transform @ np.linalg.inv(self._from_image @ self._transform)
        shifts = np.column_stack([inliers, np.ones(len(inliers))]) @ (motion - expected_motion).T
        return other._transform if np.abs(shifts).max() < _MAX_NEGLIGIBLE_SHIFT_PIXELS else transform

    @cached_property
    def _features(self) -> tuple[np.ndarray, np.ndarray | None]:
        equalised = cv2.createCLAHE(3.0, (4, 4)).apply(self._grey)
        keypoints, descriptors = cv2.SIFT.create(_MAX_KEYPOINT_COUNT).detectAndCompute(equalised, None)
        return np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) + 0.5, descriptors

    def _match_keypoints(self, other: Snapshot) -> tuple[np.ndarray, np.ndarray]:
        points, descriptors = self._features
        other_points, other_descriptors = other._features
        if descriptors is None or other_descriptors is None or len(other_points) < 2:
            return points[:0], other_points[:0]
        neighbours = cv2.BFMatcher().knnMatch(descriptors, other_descriptors, 2)
        matches = [best for best, second in neighbours if best.distance < _MAX_DISTANCE_RATIO * second.distance]
        return points[[match.queryIdx for match in matches]], other_points[[match.trainIdx for match in matches]]

    def _are_widespread(self, points: np.ndarray) -> bool:
        if len(points) < _MIN_INLIER_COUNT:
            return False
        area = cv2.contourArea(cv2.convexHull(points.astype(np.float32)))
        cells = np.unique((4 * points / self._grey.shape[::-1]).astype(int), axis=0)
        return area >= _MIN_INLIER_AREA_FRACTION * self._grey.size and len(cells) >= _MIN_INLIER_GRID_CELLS


def _fit_similarity(points: np.ndarray, targets: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 3x3 similarity followed by `stretch` that maps most `points` to their `targets`, and those inliers."""
    affine, is_inlier = cv2.estimateAffinePartial2D(
        points, targets / stretch.diagonal()[:2], ransacReprojThreshold=_INLIER_TOLERANCE_PIXELS
    )
    if affine is None or not 0.25 < np.hypot(*affine[0, :2]) < 4:
        return np.eye(3), points[:0]
    return stretch @ np.vstack([affine, (0, 0, 1)]), points[is_inlier.ravel() > 0]
