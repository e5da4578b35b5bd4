"""Appearance descriptors: HSV histograms of the horizontal stripes of a box."""

import math

import numpy as np

from sitecascade.core.jit import kernel_with_gil
from sitecascade.features.channels import compute_hsv_bin_masks
from sitecascade.tracking.state import BINS_PER_STRIPE, DESCRIPTOR_LENGTH, STRIPE_COUNT

_COLUMN_COUNT = 8
_ROW_COUNT = 4 * STRIPE_COUNT
_SAMPLES_PER_STRIPE = _COLUMN_COUNT * _ROW_COUNT // STRIPE_COUNT
_WIDTH_FRACTION = 0.5  # the rest of a box is mostly background
_HEIGHT_FRACTION = 0.8
_COLOUR_BIN_COUNT = 10
_VALUE_BIN_COUNT = BINS_PER_STRIPE - _COLOUR_BIN_COUNT


def compute_descriptors(image: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Return the (n, DESCRIPTOR_LENGTH) float32 descriptors of (n, 4) finite boxes in a contiguous BGR image.

    Each is the square root of the histograms, so that cosine similarity is the Bhattacharyya coefficient. The pixels
    are a fixed grid of samples, so the cost does not depend on the size of the box or the image.
    """
    read_only = image.view()
    read_only.flags.writeable = False  # one compiled kernel then serves read-only images too
    pixels = _sample_pixels(read_only, xyxy)
    return _compute_histograms(pixels, compute_hsv_bin_masks(pixels))


@kernel_with_gil
def _sample_pixels(image: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Return BGR bytes, box by box and row by row. Samples outside the image repeat its border."""
    pixels = np.empty(len(xyxy) * _ROW_COUNT * _COLUMN_COUNT * 3, np.uint8)
    columns = np.empty(_COLUMN_COUNT, np.int64)
    index = 0
    for i in range(len(xyxy)):
        for k in range(_COLUMN_COUNT):
            fraction = 0.5 + _WIDTH_FRACTION * ((k + 0.5) / _COLUMN_COUNT - 0.5)
            columns[k] = min(max(int(xyxy[i, 0] + fraction * (xyxy[i, 2] - xyxy[i, 0])), 0), image.shape[1] - 1)
        for k in range(_ROW_COUNT):
            fraction = 0.5 + _HEIGHT_FRACTION * ((k + 0.5) / _ROW_COUNT - 0.5)
            row = min(max(int(xyxy[i, 1] + fraction * (xyxy[i, 3] - xyxy[i, 1])), 0), image.shape[0] - 1)
            for column in columns:
                for channel in range(3):
                    pixels[index + channel] = image[row, column, channel]
                index += 3
    return pixels


@kernel_with_gil
def _compute_histograms(pixels: np.ndarray, masks: np.ndarray) -> np.ndarray:
    histograms = np.empty((len(masks) // _SAMPLES_PER_STRIPE, BINS_PER_STRIPE), np.float32)
    for stripe in range(len(histograms)):
        histogram = histograms[stripe]
        first = stripe * _SAMPLES_PER_STRIPE
        for k in range(_COLOUR_BIN_COUNT):
            count = 0
            for i in range(first, first + _SAMPLES_PER_STRIPE):
                count += masks[np.uint64(i)] >> (3 * k) & 1
            histogram[k] = count
        for k in range(_COLOUR_BIN_COUNT, BINS_PER_STRIPE):
            histogram[k] = 0
        for i in range(first, first + _SAMPLES_PER_STRIPE):
            # Linear interpolation between bins, so that a small change of brightness is a small distance.
            position = max(pixels[3 * i], max(pixels[3 * i + 1], pixels[3 * i + 2])) * ((_VALUE_BIN_COUNT - 1) / 256)
            lower = int(position)
            histogram[_COLOUR_BIN_COUNT + lower] += lower + 1 - position
            histogram[_COLOUR_BIN_COUNT + lower + 1] += position - lower
        for k in range(BINS_PER_STRIPE):
            histogram[k] = math.sqrt(histogram[k] / _SAMPLES_PER_STRIPE)
    return histograms.reshape(len(histograms) // STRIPE_COUNT, DESCRIPTOR_LENGTH)
