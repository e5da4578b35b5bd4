"""Contrast normalisation of patches, so that features respond alike in shadow and in sunlight."""

import numpy as np

from sitecascade.core.jit import kernel
from sitecascade.features.simd import LANES

_GREY = 0
_MAGNITUDE = 3
_LAST_ORIENTATION = 9
_TARGET_MAGNITUDE = 90.0  # mean gradient magnitude, on the 0 to 255 scale
_MAGNITUDE_FLOOR = 15.0  # added to the measured mean, which limits the gain on the noise of flat patches
_GREY_CONTRAST_RATIO = 0.7


def normalise_contrast(patches: np.ndarray) -> np.ndarray:
    """Normalise uint8 `patches` of gradient channels, shape (n, rows, columns, 16), in place, and return them."""
    _normalise_patches(patches.reshape(len(patches), patches.shape[1] * patches.shape[2] * LANES))
    return patches


@kernel
def _normalise_patches(patches: np.ndarray) -> None:
    length = patches.shape[1]
    gradient_mask = np.zeros(length, np.float32)
    grey_mask = np.zeros(length, np.float32)
    for i in range(length):
        gradient_mask[i] = _MAGNITUDE <= i % LANES <= _LAST_ORIENTATION
        grey_mask[i] = i % LANES == _GREY
    for p in range(len(patches)):
        values = patches[p]
        brightness = 0
        magnitude = 0
        for i in range(0, length, LANES):
            brightness += values[np.uint64(i + _GREY)]
            magnitude += values[np.uint64(i + _MAGNITUDE)]
        gain = _TARGET_MAGNITUDE / (magnitude * LANES / length + _MAGNITUDE_FLOOR)
        gradient_gain = np.float32(gain - 1)
        grey_gain = np.float32(gain * gain * _GREY_CONTRAST_RATIO - 1)  # magnitudes are square roots
        shift = np.float32(128 - (grey_gain + 1) * brightness * LANES / length)
        for i in range(length):
            value = (
                np.float32(values[i]) * (np.float32(1) + gradient_mask[i] * gradient_gain + grey_mask[i] * grey_gain)
                + grey_mask[i] * shift
            )
            values[i] = min(max(np.int32(value), 0), 255)
