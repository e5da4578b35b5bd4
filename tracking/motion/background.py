"""Kernels for the background image: illumination gain, difference and update."""

import numpy as np

from sitecascade.core.jit import kernel, kernel_helper, kernel_with_gil

_GAIN_BIN_COUNT = 400  # the histogram of brightness ratios has bins of 1%
_GAIN_SAMPLE_COUNT = 500
_MIN_GAIN_SAMPLE_COUNT = 30
_GAIN_TOLERANCE_PERCENT = 6  # a ratio this close to the median is an inlier
# Darker pixels have noisy ratios, and brighter ones may be saturated.
_MIN_BACKGROUND_LEVEL = 20
_MAX_BACKGROUND_LEVEL = 245
_MAX_IMAGE_LEVEL = 250


def estimate_illumination_gain(image: np.ndarray, background: np.ndarray) -> float:
    """Return the median brightness ratio of `image` to `background`, or 1 unless most pixels are close to it."""
    return _estimate_gain(_flatten_bytes(image), _flatten_bytes(background))


def compute_difference(image: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return the uint8 (height, width) maximum of the absolute differences in blue, green and red."""
    out = np.empty(image.shape[:2], np.uint8)
    _fill_difference(_flatten_bytes(image), _flatten_bytes(background), out.reshape(-1))
    return out


def update_background(
    background: np.ndarray, image: np.ndarray, exclusion_mask: np.ndarray, mask_octave: int, learning_rate: float
) -> None:
    """Blend `image` into `background` in place, except in `exclusion_mask`, which is halved `mask_octave` times."""
    rate_128ths = min(int(learning_rate * 128) + 1, 128)
    rows = background.reshape(len(image), -1)
    _blend_background(rows, _flatten_bytes(image), exclusion_mask, mask_octave, rate_128ths)


def _flatten_bytes(image: np.ndarray) -> np.ndarray:
    flat = image.reshape(-1)
    flat.flags.writeable = False  # one compiled kernel then serves read-only images too
    return flat


@kernel_with_gil
def _estimate_gain(image: np.ndarray, background: np.ndarray) -> float:
    histogram = np.zeros(_GAIN_BIN_COUNT, np.int64)
    sample_count = 0
    for i in range(1, len(image), 3 * (len(image) // (3 * _GAIN_SAMPLE_COUNT) | 1)):  # the green channel
        if _MIN_BACKGROUND_LEVEL <= background[i] <= _MAX_BACKGROUND_LEVEL and image[i] <= _MAX_IMAGE_LEVEL:
            histogram[min(int(100 * image[i] / background[i] + 0.5), _GAIN_BIN_COUNT - 1)] += 1
            sample_count += 1
    median = 0
    cumulative_count = 0
    while median < _GAIN_BIN_COUNT - 1 and 2 * (cumulative_count + histogram[median]) < sample_count:
        cumulative_count += histogram[median]
        median += 1
    first_inlier = median * (100 - _GAIN_TOLERANCE_PERCENT) // 100
    last_inlier = min(median * (100 + _GAIN_TOLERANCE_PERCENT) // 100, _GAIN_BIN_COUNT - 1)
    inlier_count = 0
    for percent in range(first_inlier, last_inlier + 1):
        inlier_count += histogram[percent]
    is_reliable = sample_count >= _MIN_GAIN_SAMPLE_COUNT and median > 0 and 2 * inlier_count > sample_count
    return median / 100 if is_reliable else 1.0


@kernel_helper
def _subtract_absolute(image: np.ndarray, background: np.ndarray, i: int) -> np.uint8:
    a, b = image[np.uint64(i)], background[np.uint64(i)]
    return np.uint8(max(a, b) - min(a, b))


@kernel
def _fill_difference(image: np.ndarray, background: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        blue = _subtract_absolute(image, background, 3 * i)
        green = _subtract_absolute(image, background, 3 * i + 1)
        red = _subtract_absolute(image, background, 3 * i + 2)
        out[i] = max(blue, green, red)


@kernel
def _blend_background(
    background: np.ndarray, image: np.ndarray, exclusion_mask: np.ndarray, mask_octave: int, rate_128ths: int
) -> None:
    length = background.shape[1]
    rates = np.empty(length, np.int16)
    for y in range(len(background)):
        if y % (1 << mask_octave) == 0:
            mask = exclusion_mask[min(y >> mask_octave, len(exclusion_mask) - 1)]
            rates.fill(rate_128ths)
            for x in range(len(mask)):
                if mask[x]:
                    for i in range(3 * (x << mask_octave), min(3 * (x + 1 << mask_octave), length)):
                        rates[i] = 0
        row = background[y]
        image_row = image[y * length :]
        for i in range(length):
            step = np.int16((np.int16(image_row[i]) - np.int16(row[i])) * rates[i])
            row[i] += np.int16(step + (127 if step > 0 else 0)) >> 7  # rounded away from zero, so that it converges
