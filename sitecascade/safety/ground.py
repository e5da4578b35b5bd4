"""Pixels to metres on flat ground."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.safety.validation import get_entries, prefix_errors, read_json_document, validate_points

MIN_SINGULAR_VALUE_RATIO = 0.01  # below it, an error of one pixel in a point moves others by metres
MAX_RESIDUAL_FRACTION = 0.1  # of the points' mean distance from their centroid


class GroundPlane:
    """The least-squares homography from the reference view to the ground.

    Parameters
    ----------
    image_points : (n, 2) array
        Four or more points in pixels of the reference view.
    ground_points : (n, 2) array
        Their positions on the ground, in metres.

    Examples
    --------
    >>> ground = GroundPlane([[0, 0], [100, 0], [100, 100], [0, 100]], [[0, 0], [2, 0], [2, 2], [0, 2]])
    >>> ground.to_metres([[50, 25]]).round(3).tolist()
    [[1.0, 0.5]]
    """

    def __init__(self, image_points: ArrayLike, ground_points: ArrayLike) -> None:
        pixels = validate_points(image_points, "the image points")
        metres = validate_points(ground_points, "the ground points")
        if len(pixels) != len(metres) or len(pixels) < 4:
            raise InputError(f"a calibration needs 4 or more pairs of points, not {len(pixels)} and {len(metres)}")
        # Not cv2.findHomography: it works in float32, too coarse for survey coordinates, and hides the rank.
        source, from_pixels = _normalise_points(pixels)
        target, from_metres = _normalise_points(metres)
        zeros = np.zeros_like(source)
        equations = np.block([[source, zeros, -target[:, :1] * source], [zeros, source, -target[:, 1:2] * source]])
        _, singular_values, solutions = np.linalg.svd(np.vstack([equations, np.zeros(9)]), full_matrices=False)
        matrix = solutions[-1].reshape(3, 3) * np.sign(solutions[-1, 8])
        if min(singular_values[7] / singular_values[0], 1 / np.linalg.cond(matrix)) < MIN_SINGULAR_VALUE_RATIO:
            raise InputError("the calibration is degenerate: it needs four points of which no three are collinear")
        mapped = source @ matrix.T
        if (mapped[:, 2] <= 0).any():
            raise InputError("the calibration is impossible: the image and ground points are not in the same order")
        residuals = np.hypot(*(mapped[:, :2] / mapped[:, 2:] - target[:, :2]).T)
        if residuals.max() > MAX_RESIDUAL_FRACTION:
            error_metres = residuals.max() / from_metres[0, 0]
            raise InputError(f"the calibration points fit no plane: one is {error_metres:.2f} m off the best fit")
        self.matrix: np.ndarray = np.linalg.solve(from_metres, matrix @ from_pixels)

    def to_metres(self, points: ArrayLike) -> np.ndarray:
        """Return the (n, 2) ground positions of (n, 2) pixels; NaN above the horizon."""
        mapped = np.asarray(points, np.float64) @ self.matrix[:, :2].T + self.matrix[:, 2]
        return mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan)

    def transform_velocity(self, points: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """Convert (n, 2) velocities at (n, 2) `points` from pixels per second to metres per second."""
        derivative = velocity @ self.matrix[:, :2].T
        depth = points @ self.matrix[2, :2] + self.matrix[2, 2]
        return (derivative[:, :2] - self.to_metres(points) * derivative[:, 2:]) / depth[:, None]


def load_calibration(path: PathLike) -> GroundPlane:
    """Read a calibration file, `{"points": [{"image": [x, y], "ground": [x, y]}, ...]}`, in pixels and metres.

    Examples
    --------
    >>> ground = load_calibration("calibration.json")  # doctest: +SKIP
    """
    document = read_json_document(Path(path))
    with prefix_errors(str(path)):
        if not (pairs := get_entries(document, "points", ("image", "ground"))):
            raise InputError('expected {"points": [...]} with 4 or more entries')
        return GroundPlane([pair["image"] for pair in pairs], [pair["ground"] for pair in pairs])


def _normalise_points(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return homogeneous points at a mean distance of 1 from the origin (Hartley), and the normalising matrix."""
    centroid = points.mean(axis=0)
    scale = 1 / max(np.hypot(*(points - centroid).T).mean(), 1e-9)
    matrix = np.array([[scale, 0, -scale * centroid[0]], [0, scale, -scale * centroid[1]], [0, 0, 1]])
    return np.column_stack([(points - centroid) * scale, np.ones(len(points))]), matrix
