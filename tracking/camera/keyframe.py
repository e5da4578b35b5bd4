"""A keyframe's keypoints, and the camera transform that their positions in a later frame imply."""

import math

import cv2
import numpy as np

from sitecascade.tracking.camera import optical_flow
from sitecascade.tracking.camera.config import CAMERA_MOTION as CONFIG


class KeyFrame:
    """The keypoints of the BGR `image`. A transform is a 3x3 similarity from the reference frame, in pixels."""

    def __init__(self, image: np.ndarray, transform: np.ndarray) -> None:
        height, width = image.shape[:2]
        self._downsampling_factor = math.ceil(math.sqrt(height * width / CONFIG.coarse_image_pixels) - 0.2) or 1
        self._stride = float(math.ceil(CONFIG.patch_stride_ratio * self._downsampling_factor))
        self._tolerance_pixels = max(CONFIG.min_tolerance_pixels, CONFIG.tolerance_ratio * self._downsampling_factor)
        self._transform = transform
        self._to_reference = np.linalg.inv(transform)
        self._frame_corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
        self._area = width * height
        self._grey = self._downsample_green(image)
        self._coarse_points = _detect_keypoints(self._grey)
        self._points = (self._coarse_points.astype(np.float64) + 0.5) * self._downsampling_factor - 0.5
        self._templates = optical_flow.compute_templates(image, self._points, self._stride)
        subset_count = CONFIG.keypoint_subset_count
        self._keypoint_subsets = [
            (self._points[i::subset_count].copy(), self._templates[i::subset_count].copy()) for i in range(subset_count)
        ]
        self.is_usable = self._is_widespread(self._points)

    def transforms_differ(self, transform: np.ndarray, other: np.ndarray) -> bool:
        """Return whether two transforms differ by more than the measurement noise at a frame corner."""
        return bool(
            np.abs((transform - other) @ self._frame_corners).max() > CONFIG.min_motion_ratio * self._tolerance_pixels
        )

    def is_stationary(self, image: np.ndarray, transform: np.ndarray, frame_index: int) -> bool:
        """Check whether a subset of the keypoints, chosen by `frame_index`, still matches `transform`."""
        shifts = optical_flow.track_points(
            image,
            *self._keypoint_subsets[frame_index % len(self._keypoint_subsets)],
            self._stride,
            transform @ self._to_reference,
            1,
        )
        lengths = [math.hypot(*shift) for shift in shifts.tolist()]  # faster than NumPy on so few
        static_count = sum(length < self._tolerance_pixels for length in lengths)
        return static_count > max(sum(length >= self._tolerance_pixels for length in lengths), len(lengths) / 5)

    def estimate_transform(
        self, image: np.ndarray, initial_transform: np.ndarray, at_rest: bool
    ) -> tuple[np.ndarray | None, float]:
        """Return the transform of `image`, or `None` on failure, and the inlier ratio of the keypoints."""
        if not self.is_usable:
            return None, 0.0
        initial_motion = initial_transform @ self._to_reference
        motion, inlier_ratio = self._refine_motion(image, initial_motion, at_rest)
        if inlier_ratio < CONFIG.coarse_search_inlier_ratio:
            coarse_motion = self._search_coarsely(image, initial_motion)
            if coarse_motion is not None:
                refined_motion, refined_ratio = self._refine_motion(image, coarse_motion, at_rest=False)
                if refined_ratio > inlier_ratio:
                    motion = refined_motion
                    inlier_ratio = refined_ratio
        return None if motion is None else motion @ self._transform, inlier_ratio

    def _refine_motion(self, image: np.ndarray, motion: np.ndarray, at_rest: bool) -> tuple[np.ndarray | None, float]:
        shifts = optical_flow.track_points(
            image, self._points, self._templates, self._stride, motion, CONFIG.flow_iterations
        )
        if at_rest:  # static keypoints are background, even if a large vehicle covers more keypoints
            static = np.hypot(*shifts.T) < self._tolerance_pixels / 2
            if static.mean() > CONFIG.min_static_fraction and self._is_widespread(self._points[static]):
                return motion, float(static.mean())
        tracked = ~np.isnan(shifts[:, 0])
        points = self._points[tracked]
        return self._fit_similarity(points, _transform_points(points, motion) + shifts[tracked], self._tolerance_pixels)

    def _search_coarsely(self, image: np.ndarray, motion: np.ndarray) -> np.ndarray | None:
        """Estimate the motion with pyramidal optical flow, for when the initial `motion` is too far off."""
        grey = self._downsample_green(image)
        grey = cv2.convertScaleAbs(grey, alpha=cv2.mean(self._grey)[0] / max(cv2.mean(grey)[0], 1))
        expected = ((_transform_points(self._points, motion) + 0.5) / self._downsampling_factor - 0.5).astype(
            np.float32
        )
        positions, status, _ = cv2.calcOpticalFlowPyrLK(
            self._grey, grey, self._coarse_points, expected, winSize=(16, 16), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        tracked = status.ravel() > 0
        return self._fit_similarity(
            self._points[tracked],
            (positions[tracked] + 0.5) * self._downsampling_factor - 0.5,
            self._downsampling_factor,
        )[0]

    def _fit_similarity(
        self, points: np.ndarray, positions: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray | None, float]:
        if len(points) < CONFIG.min_keypoints:
            return None, 0.0
        affine, inliers = cv2.estimateAffinePartial2D(
            points, positions, ransacReprojThreshold=tolerance, maxIters=100, refineIters=2
        )
        if affine is None or not self._is_widespread(points[inliers.ravel() > 0]):
            return None, 0.0
        return np.vstack([affine, (0, 0, 1)]), np.count_nonzero(inliers) / len(self._points)

    def _downsample_green(self, image: np.ndarray) -> np.ndarray:
        if min(image.shape[:2]) >= self._downsampling_factor:
            scale = 1 / self._downsampling_factor
            image = cv2.resize(image, None, fx=scale, fy=scale)  # aliases, but reads few pixels
        return cv2.GaussianBlur(cv2.extractChannel(image, 1), (3, 3), 0)

    def _is_widespread(self, points: np.ndarray) -> bool:
        """Return whether `points` are too many and too far apart to lie on one object."""
        if len(points) < CONFIG.min_keypoints:
            return False
        return cv2.contourArea(cv2.convexHull(points.astype(np.float32))) > CONFIG.min_hull_area_fraction * self._area


def _detect_keypoints(grey: np.ndarray) -> np.ndarray:
    """Return the (n, 2) x and y of the strongest corner in each grid cell that has one."""
    margin = CONFIG.border_pixels
    rows, columns = CONFIG.keypoint_grid
    height, width = (grey.shape[0] - 2 * margin) // rows, (grey.shape[1] - 2 * margin) // columns
    if min(height, width) < 2:
        return np.empty((0, 2), np.float32)
    strength = cv2.cornerMinEigenVal(grey, 5)[margin : margin + rows * height, margin : margin + columns * width]
    cells = strength.reshape(rows, height, columns, width).transpose(0, 2, 1, 3).reshape(rows * columns, -1)
    row, column = np.divmod(np.arange(len(cells)), columns)
    y, x = np.divmod(cells.argmax(axis=1), width)
    points = np.column_stack([column * width + x, row * height + y]) + margin
    return points[cells.max(axis=1) > CONFIG.min_corner_eigenvalue].astype(np.float32)


def _transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]
