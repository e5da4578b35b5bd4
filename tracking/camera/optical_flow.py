"""Sparse Lucas-Kanade optical flow that reads only its patches, so its cost is independent of the resolution.

OpenCV's implementation needs whole greyscale images and their gradients, which cost more than the rest of a frame.
"""

import math

import numpy as np

from sitecascade.core.jit import kernel, kernel_helper

PATCH_SIZE = 10  # samples along each axis
MIN_CORRELATION = 0.8  # between a patch and its template
_CONVERGENCE_STEP_FRACTION = 0.1  # of the stride


def compute_templates(image: np.ndarray, points: np.ndarray, stride: float) -> np.ndarray:
    """Compute the templates of the (n, 2) `points` of a BGR `image`, with samples `stride` pixels apart.

    The result has the shape (n, 3, PATCH_SIZE**2). Its dot products with a normalised patch are the normalised
    cross-correlation and the patch's shift in x and y.
    """
    directions = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])
    offsets = np.concatenate([directions * stride, directions[1:] * stride / 4])
    patches = np.zeros((len(points), len(offsets), PATCH_SIZE * PATCH_SIZE))
    _sample_patches(
        _as_read_only(image),
        (points[:, None] + offsets).reshape(-1, 2),
        stride,
        patches.reshape(-1, PATCH_SIZE, PATCH_SIZE),
    )
    patches -= patches.mean(axis=2, keepdims=True)  # invariant to a brightness offset
    patches /= np.linalg.norm(patches, axis=2, keepdims=True) + 1e-9  # and to a gain
    centre = patches[:, :1]
    # Wide differences extend the convergence range. Narrow ones scale them, to avoid overshooting on fine texture.
    wide = patches[:, 1:3] - patches[:, 3:5]
    narrow = (patches[:, 5:7] - patches[:, 7:]) * 2 / stride
    wide -= wide @ centre.mT * centre
    return np.concatenate([centre, np.linalg.solve(wide @ narrow.mT + 1e-9 * np.eye(2), wide)], axis=1)


def track_points(
    image: np.ndarray,
    points: np.ndarray,
    templates: np.ndarray,
    stride: float,
    transform: np.ndarray,
    max_iterations: int,
) -> np.ndarray:
    """Return each point's (n, 2) offset in pixels from its position under the similarity `transform`; NaN if lost."""
    return _track_points(_as_read_only(image), points, templates, stride, transform, max_iterations)


def _as_read_only(image: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that the kernels need only one signature."""
    view = image.view()
    view.flags.writeable = False
    return view


@kernel
def _track_points(
    image: np.ndarray,
    points: np.ndarray,
    templates: np.ndarray,
    stride: float,
    transform: np.ndarray,
    max_iterations: int,
) -> np.ndarray:
    shifts = np.empty((len(points), 2))
    patch = np.empty((PATCH_SIZE, PATCH_SIZE))
    cos, sin = transform[0, 0], transform[1, 0]
    for i in range(len(points)):
        x = cos * points[i, 0] - sin * points[i, 1] + transform[0, 2]
        y = sin * points[i, 0] + cos * points[i, 1] + transform[1, 2]
        dx = dy = correlation = 0.0
        for _ in range(max_iterations):
            correlation = total = squares = step_x = step_y = 0.0
            if not _sample_patch(image, x + dx, y + dy, cos * stride, sin * stride, patch):
                break
            for row in range(PATCH_SIZE):
                for column in range(PATCH_SIZE):
                    value = patch[row, column]
                    k = row * PATCH_SIZE + column
                    total = total + value
                    squares = squares + value * value
                    correlation += value * templates[i, 0, k]
                    step_x = step_x + value * templates[i, 1, k]
                    step_y = step_y + value * templates[i, 2, k]
            norm = math.sqrt(max(squares - total * total / PATCH_SIZE**2, 1.0))
            correlation = correlation / norm
            step_x = step_x / norm
            step_y = step_y / norm
            dx, dy = dx - (cos * step_x - sin * step_y), dy - (sin * step_x + cos * step_y)
            if abs(step_x) + abs(step_y) < _CONVERGENCE_STEP_FRACTION * stride:
                break
        shifts[i, 0], shifts[i, 1] = (dx, dy) if correlation > MIN_CORRELATION else (np.nan, np.nan)
    return shifts


@kernel
def _sample_patches(image: np.ndarray, points: np.ndarray, stride: float, patches: np.ndarray) -> None:
    for i in range(len(points)):
        _sample_patch(image, points[i, 0], points[i, 1], stride, 0.0, patches[i])


@kernel_helper
def _sample_patch(image: np.ndarray, x: float, y: float, cos: float, sin: float, patch: np.ndarray) -> bool:
    """Fill `patch` from the green channel on a rotated grid around (x, y). Return false if it leaves the image."""
    half = (PATCH_SIZE - 1) / 2
    radius = half * (abs(cos) + abs(sin)) + 0.01
    if not (radius <= x < image.shape[1] - 1 - radius and radius <= y < image.shape[0] - 1 - radius):
        return False
    for row in range(PATCH_SIZE):
        for column in range(PATCH_SIZE):
            u, v = x + cos * (column - half) - sin * (row - half), y + sin * (column - half) + cos * (row - half)
            x_fraction = u - int(u)
            y_fraction = v - int(v)
            left, top = np.uint32(int(u)), np.uint32(int(v))  # unsigned: no check for negative indices
            right, bottom = np.uint32(int(u) + 1), np.uint32(int(v) + 1)
            upper = (1 - x_fraction) * image[top, left, 1] + x_fraction * image[top, right, 1]
            lower = (1 - x_fraction) * image[bottom, left, 1] + x_fraction * image[bottom, right, 1]
            patch[row, column] = upper + y_fraction * (lower - upper)
    return True
