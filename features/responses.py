"""Feature responses, computed from integral images."""

from typing import NamedTuple

import numpy as np

from sitecascade.core.jit import kernel
from sitecascade.features.feature_pool import (
    CHANNEL,
    HEIGHT,
    KIND,
    PATTERN_SHAPES,
    PATTERNS,
    SURROUND_CELLS,
    WIDTH,
    X,
    Y,
)
from sitecascade.features.integral_images import Strides, get_patch_strides, integrate_patches
from sitecascade.features.simd import LANES, broadcast, load, store

MAX_CORNERS = 9


class Corners(NamedTuple):
    """Features as weighted sums of integral image entries.

    `offsets` (uint32, from the window's origin) and `weights` (int32) have the shape (feature_count, MAX_CORNERS).
    `lengths` holds the number of corners that each feature uses.
    """

    offsets: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray


def compute_corners(features: np.ndarray, strides: Strides) -> Corners:
    """Compute the corners of the (n, 6) `features` in integral images with these `strides`."""
    offsets, weights = np.zeros((2, len(features), MAX_CORNERS), np.int32)
    for kind, pattern in enumerate(PATTERNS.values()):
        signs = np.diff(np.diff(np.pad(pattern, 1), axis=0), axis=1)
        corner_rows, corner_columns = np.indices(signs.shape).reshape(2, -1)
        selected = features[:, KIND] == kind
        rows = features[selected].astype(np.int32).T[:, :, None]
        x = rows[X] + corner_columns * rows[WIDTH] // PATTERN_SHAPES[kind, 0]
        y = rows[Y] + corner_rows * rows[HEIGHT] // PATTERN_SHAPES[kind, 1]
        offsets[selected, : signs.size] = x * strides.x + y * strides.y + rows[CHANNEL] * strides.channel
        weights[selected, : signs.size] = signs.ravel()
    is_bottom, is_right = np.indices((2, 2)).reshape(2, -1)
    for kind, surround in SURROUND_CELLS.items():  # the centre's mean less the whole rectangle's, times both areas
        selected = features[:, KIND] == kind
        rows = features[selected].astype(np.int32).T[:, :, None]
        for first, inset, sign in (0, surround, 1), (4, 0, -1):
            x = rows[X] + inset + is_right * (rows[WIDTH] - 2 * inset)
            y = rows[Y] + inset + is_bottom * (rows[HEIGHT] - 2 * inset)
            other_area = (rows[WIDTH] - 2 * (surround - inset)) * (rows[HEIGHT] - 2 * (surround - inset))
            offsets[selected, first : first + 4] = x * strides.x + y * strides.y + rows[CHANNEL] * strides.channel
            weights[selected, first : first + 4] = sign * other_area * (1 - 2 * (is_right ^ is_bottom))
    return Corners(offsets.view(np.uint32), weights, np.count_nonzero(weights, axis=1))


def compute_patch_corners(features: np.ndarray, patches: np.ndarray) -> Corners:
    """Compute the corners of the (n, 6) `features` for `compute_responses` on patches shaped like `patches`."""
    return compute_corners(features, get_patch_strides(patches))


def compute_responses(features: Corners, patches: np.ndarray) -> np.ndarray:
    """Return the int32 (feature_count, patch_count) responses. Fastest on batches of about 128 patches."""
    blocks = integrate_patches(patches)
    return np.ascontiguousarray(_compute_responses(blocks.sums, blocks.starts, *features)[:, : len(patches)])


@kernel
def _compute_responses(
    sums: np.ndarray, starts: np.ndarray, offsets: np.ndarray, weights: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    out = np.empty((len(offsets), len(starts) * LANES), np.int32)
    for block in range(len(starts)):
        for f in range(len(offsets)):
            total = broadcast(0)
            for k in range(lengths[f]):
                total = total + load(sums, starts[block] + offsets[f, k]) * broadcast(weights[f, k])
            store(out, f * out.shape[1] + block * LANES, total)
    return out
