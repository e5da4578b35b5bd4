"""Geometry of `xyxy` boxes: arrays of shape (..., 4) that hold left, top, right and bottom in pixels.

Examples
--------
>>> xyxy = from_xywh(np.array([[0.0, 0.0, 10.0, 10.0], [5.0, 0.0, 5.0, 10.0]]))
>>> compute_iou(xyxy[:1], xyxy).tolist()
[[1.0, 0.5]]
"""

import numpy as np


def get_sizes(xyxy: np.ndarray) -> np.ndarray:
    """Return the width and height of each box, shape (..., 2)."""
    return xyxy[..., 2:] - xyxy[..., :2]


def get_centres(xyxy: np.ndarray) -> np.ndarray:
    """Return the x and y of each box's centre, shape (..., 2)."""
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def compute_areas(xyxy: np.ndarray) -> np.ndarray:
    """Return the area of each box, shape (...); zero for an empty or inverted box."""
    extent = np.maximum(get_sizes(xyxy), 0)
    return extent[..., 0] * extent[..., 1]


def from_centres(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Build boxes from centres and sizes, both of shape (..., 2)."""
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def from_xywh(xywh: np.ndarray) -> np.ndarray:
    """Convert left, top, width and height to `xyxy`."""
    return np.concatenate([xywh[..., :2], xywh[..., :2] + xywh[..., 2:]], axis=-1)


def to_xywh(xyxy: np.ndarray) -> np.ndarray:
    """Convert `xyxy` to left, top, width and height."""
    return np.concatenate([xyxy[..., :2], get_sizes(xyxy)], axis=-1)


def clip_boxes(xyxy: np.ndarray, width: float, height: float) -> np.ndarray:
    """Clip boxes to an image of `width` by `height` pixels."""
    return np.minimum(np.maximum(xyxy, 0), (width, height, width, height))


def compute_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, m) intersection areas of the (n, 4) boxes `first` and the (m, 4) boxes `second`."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, m) intersection over union of (n, 4) `first` and (m, 4) `second`; zero for empty boxes."""
    intersections = compute_intersections(first, second)
    return intersections / np.maximum(compute_areas(first)[:, None] + compute_areas(second) - intersections, 1e-12)
