"""Integral images, laid out so that one load reads the same corner of 16 windows."""

from typing import NamedTuple

import numpy as np

from sitecascade.core.jit import kernel
from sitecascade.features.simd import LANES, broadcast, load, store, transpose

MAX_COLUMNS = 128
ATLAS_WIDTH = MAX_COLUMNS + LANES
ATLAS_ROW = ATLAS_WIDTH * LANES


class Strides(NamedTuple):
    """Distances, in array elements, between adjacent entries of an integral image."""

    x: int
    y: int
    channel: int


class WindowBlocks(NamedTuple):
    """Windows in blocks of 16, with the integral images of one block interleaved.

    Attributes
    ----------
    sums : flat int32 array
        The integral images.
    steps : Strides
    starts : (block_count,) int64 array
        Each block's offset into `sums`.
    present : (block_count,) int64 array
        Each block's lane mask: one bit for each lane that holds a window.
    """

    sums: np.ndarray
    steps: Strides
    starts: np.ndarray
    present: np.ndarray


ATLAS_STRIDES = Strides(1, ATLAS_ROW, ATLAS_WIDTH)


@kernel
def integrate_grids(cells: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pack the integral images of grids into one flat int32 atlas, and return it with each grid's offset.

    `cells` is the output of `resample_cells`, and `shapes` holds each grid's (columns, rows). The atlas has the fixed
    `ATLAS_STRIDES`, so a feature has the same offsets in every window. A grid is too small to overflow 32 bits.
    """
    origins = np.empty(len(shapes), np.int64)
    x = 0
    top = 0
    bottom = 0
    for g in range(len(shapes)):
        if x + shapes[g, 0] > MAX_COLUMNS:
            x = 0
            top = bottom
        origins[g] = top * ATLAS_ROW + x
        x = x + shapes[g, 0] + 1
        bottom = max(bottom, top + shapes[g, 1] + 1)
    atlas = np.empty(bottom * ATLAS_ROW, np.int32)
    line = np.empty(ATLAS_ROW, np.int32)
    input_offset = 0
    for g in range(len(shapes)):
        columns = shapes[g, 0]
        for x in range(columns + 1):
            store(line, x * LANES, broadcast(0))
        for row in range(shapes[g, 1] + 1):
            row_sum = broadcast(0)
            for x in range(1, columns + 1 if row else 0):
                row_sum = row_sum + load(cells, input_offset)
                store(line, x * LANES, load(line, x * LANES) + row_sum)
                input_offset += LANES
            for x in range(0, columns + 1, LANES):  # the next grid overwrites any excess columns
                transpose(line, x * LANES, atlas, origins[g] + row * ATLAS_ROW + x, ATLAS_WIDTH)
    return atlas, origins


def get_patch_strides(patches: np.ndarray) -> Strides:
    """Return the strides of the integral images that `integrate_patches` computes."""
    return Strides(LANES * LANES, (patches.shape[2] + 1) * LANES * LANES, LANES)


def integrate_patches(patches: np.ndarray) -> WindowBlocks:
    """Compute the integral images of uint8 `patches` of shape (n, rows, columns, 16), in order."""
    sums, starts, lane_masks = _integrate_patches(np.require(patches, np.uint8, ["C", "W"]))
    return WindowBlocks(sums, get_patch_strides(patches), starts, lane_masks)


@kernel
def _integrate_patches(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, rows, columns, _ = patches.shape
    block_count = (count + LANES - 1) // LANES
    entry_size = LANES * LANES
    sums = np.empty(block_count * (rows + 1) * (columns + 1) * entry_size + LANES, np.int32)
    starts = np.empty(block_count, np.int64)
    lane_masks = np.empty(block_count, np.int64)
    line = np.empty((columns + 1) * entry_size, np.int32)
    output_offset = -np.int64(sums.ctypes.data) // 4 % LANES  # each load then stays within one cache line
    for block in range(block_count):
        lane_count = min(count - block * LANES, LANES)
        starts[block] = output_offset
        lane_masks[block] = (1 << lane_count) - 1
        for offset in range(0, len(line), LANES):
            store(line, offset, broadcast(0))
        for row in range(rows + 1):
            for lane in range(lane_count if row else 0):
                row_sum = broadcast(0)
                input_offset = ((block * LANES + lane) * rows + row - 1) * columns * LANES
                for x in range(columns):
                    row_sum = row_sum + load(patches, input_offset + x * LANES)
                    offset = (x + 1) * entry_size + lane * LANES
                    store(line, offset, load(line, offset) + row_sum)
            for x in range(columns + 1):
                transpose(line, x * entry_size, sums, output_offset, LANES)
                output_offset += entry_size
    return sums, starts, lane_masks
