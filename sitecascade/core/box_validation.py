"""Validation of boxes that a caller passes in."""

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError


def validate_boxes(xyxy: ArrayLike | Detections) -> np.ndarray:
    """Return `xyxy` as (n, 4) float64. Raise `InputError` for a non-finite coordinate or a negative size."""
    boxes = xyxy.xyxy if isinstance(xyxy, Detections) else Detections(xyxy).xyxy
    is_valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if not is_valid.all():
        index = is_valid.argmin()
        raise InputError(
            f"box {index} must be finite with left <= right and top <= bottom, not {boxes[index].tolist()}"
        )
    return boxes
