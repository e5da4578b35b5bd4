"""Channels of patches that are already cropped."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.window import Window

type Patches = np.ndarray | Sequence[np.ndarray]

_BATCH_SIZE = 256
_PADDING_PIXELS = 4  # keeps the gradients and the resampling of adjacent patches independent


def iterate_patch_cells(patches: Patches, window: Window, channels: str) -> Iterator[np.ndarray]:
    """Resize each patch to `window`, which has no margin, and yield batches of uint8 (n, height, width, 16) cells."""
    if isinstance(patches, np.ndarray) and patches.ndim == 3 and patches.shape[2] == 3:
        raise InputError(f"X must hold several patches, but its shape {patches.shape} is that of one; pass [patch]")
    width, height = 2 * window.width, 2 * window.height
    padding = (_PADDING_PIXELS,) * 4
    first_box = np.array([0.0, 0.0, width, height]) + _PADDING_PIXELS
    for start in range(0, len(patches), _BATCH_SIZE):
        resized = [_resize_patch(as_bgr(patch), width, height) for patch in patches[start : start + _BATCH_SIZE]]
        mosaic = np.vstack([cv2.copyMakeBorder(patch, *padding, cv2.BORDER_REPLICATE) for patch in resized])
        offsets = np.arange(len(resized)) * (height + 2 * _PADDING_PIXELS)
        yield window.patches(Pyramid(mosaic, channels), first_box + np.outer(offsets, (0, 1, 0, 1)))


def _resize_patch(image: np.ndarray, width: int, height: int) -> np.ndarray:
    is_larger = image.shape[0] * image.shape[1] > width * height
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_larger else cv2.INTER_LINEAR)
