"""Validation and conversion of input images."""

import cv2
import numpy as np

from sitecascade.core.errors import InputError

MAX_PIXELS = 2**28


def as_bgr(image: np.ndarray) -> np.ndarray:
    """Return `image` as contiguous (height, width, 3) BGR uint8, copied only if needed. Converts grey and BGRA."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, not {type(image).__name__}")
    if image.dtype != np.uint8:
        raise InputError(f"an image must be uint8 with values from 0 to 255, not {image.dtype}")
    channel_count = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or channel_count not in (1, 3, 4) or image.size == 0:
        raise InputError(f"an image must have the shape (height, width) or (height, width, 3 or 4), not {image.shape}")
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise InputError(f"an image of {image.shape[1]}x{image.shape[0]} is over the limit of {MAX_PIXELS:,} pixels")
    image = np.ascontiguousarray(image)
    return (
        image
        if channel_count == 3
        else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channel_count == 1 else cv2.COLOR_BGRA2BGR)
    )
