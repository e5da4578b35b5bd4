"""Transforms of boxes between the current frame and the reference frame."""

import numpy as np

from sitecascade.core import boxes


def transform_boxes(xyxy: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Boxes whose centres follow a 2x3 `affine` of a shift, a small rotation and a zoom."""
    centres = boxes.get_centres(xyxy) @ affine[:, :2].T + affine[:, 2]
    return boxes.from_centres(centres, boxes.get_sizes(xyxy) * np.hypot(*affine[0, :2]))
