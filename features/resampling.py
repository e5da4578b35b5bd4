"""Area resampling of channel cells onto sampling grids of any step.

A sampling grid is a float row of (left, top, step x, step y, columns, rows, octave), in image pixels. A training patch
is a grid the size of one window and a scan is a larger grid, so training and scanning read the same values.
"""

import numpy as np
from numba import uint64

from sitecascade.core.jit import kernel, kernel_helper, kernel_with_gil
from sitecascade.features.simd import LANES, broadcast, load, store

LEFT, TOP, STEP_X, STEP_Y, COLUMNS, ROWS, OCTAVE = range(7)
_MIN_STEP_PIXELS = 2 * 2**0.5  # a grid reads the coarsest octave where its cells are at least this large
_TAP_BATCH_SIZE = 4  # filter taps per pass; only the coarsest grids need a second pass


@kernel_helper
def _compute_footprint(grid: np.ndarray, axis: int) -> tuple[float, float, float]:
    """Return the start, step and extent of the grid's cells along `axis`, in cells of its octave."""
    cell_size = 2 << int(grid[OCTAVE])
    step = grid[STEP_X + axis] / cell_size
    extent = max(step, 1.0)  # a finer grid interpolates
    return grid[LEFT + axis] / cell_size + (step - extent) / 2, step, extent


@kernel_helper
def _compute_span(grid: np.ndarray, axis: int, size: int) -> tuple[int, int]:
    """Return the first and last source cell that the grid reads along `axis`."""
    start, step, extent = _compute_footprint(grid, axis)
    end = start + (grid[COLUMNS + axis] - 1) * step + extent
    return min(max(int(np.floor(start)), 0), size - 1), min(max(int(np.floor(end)), 0), size - 1)


@kernel_with_gil
def select_octave(step: float) -> int:
    """Return the octave that a grid with a step of `step` pixels reads."""
    return int(np.log2(max(step / _MIN_STEP_PIXELS, 1.0)))


@kernel_with_gil
def request_tiles(
    grids: np.ndarray, min_octave: int, octaves: np.ndarray, tiles: np.ndarray, tile_width: int, tile_height: int
) -> int:
    """Set each grid's octave in the (n, 7) `grids`, and change the `tiles` that it reads from 0 to 1.

    `tiles` is indexed by octave, row and column. Returns a bit mask of the octaves in which a tile changed.
    """
    octave_mask = 0
    for g in range(len(grids)):
        octave = min(max(select_octave(np.sqrt(grids[g, STEP_X] * grids[g, STEP_Y])), min_octave), len(octaves) - 1)
        grids[g, OCTAVE] = octave
        left, right = _compute_span(grids[g], 0, octaves[octave, 1])
        top, bottom = _compute_span(grids[g], 1, octaves[octave, 2])
        for row in range(top // tile_height, bottom // tile_height + 1):
            for column in range(left // tile_width, right // tile_width + 1):
                if not tiles[octave, row, column]:
                    tiles[octave, row, column] = 1
                    octave_mask |= 1 << octave
    return octave_mask


@kernel_helper
def _compute_taps(grid: np.ndarray, axis: int, size: int, sources: np.ndarray, weights: np.ndarray) -> int:
    """Fill in each grid cell's `sources` and their `weights`, which sum to 256. The border is replicated."""
    start, step, extent = _compute_footprint(grid, axis)
    first, last = _compute_span(grid, axis, size)
    count = (int(np.ceil(extent)) + _TAP_BATCH_SIZE) // _TAP_BATCH_SIZE * _TAP_BATCH_SIZE
    weight_scale = 256 / extent
    for i in range(int(grid[COLUMNS + axis])):
        low = start + i * step
        source = int(np.floor(low))
        previous_covered = 0
        for tap in range(count):
            covered = min(int((source + tap + 1 - low) * weight_scale + 0.5), 256)
            sources[i, tap] = min(max(source + tap, first), last) * LANES
            weights[i, tap] = covered - previous_covered
            previous_covered = covered
    return count


@kernel
def resample_cells(cells: np.ndarray, octaves: np.ndarray, grids: np.ndarray) -> np.ndarray:
    """Return the area-weighted mean of the uint8 (m, 16) `cells` in each cell of the (n, 7) `grids`.

    Each row of `octaves` holds an octave's first index into `cells`, its width and its height. The result is uint8 of
    shape (total grid cells, 16): the grids in order, each in row-major order.
    """
    cell_count = 0
    max_grid_length = 1
    max_tap_count = 2
    max_octave_width = 1
    for g in range(len(grids)):
        cell_count += int(grids[g, COLUMNS] * grids[g, ROWS])
        max_octave_width = max(max_octave_width, octaves[int(grids[g, OCTAVE]), 1])
        for axis in range(2):
            max_grid_length = max(max_grid_length, int(grids[g, COLUMNS + axis]))
            max_tap_count = max(max_tap_count, int(_compute_footprint(grids[g], axis)[2]) + 1 + _TAP_BATCH_SIZE)
    out = np.empty((cell_count, LANES), np.uint8)
    values = cells.reshape(cells.size)
    line = np.empty(max_octave_width * LANES, np.uint16)  # weights sum to 256, so 16 bits suffice
    taps = np.empty((4, max_grid_length, max_tap_count), np.uint32)
    xs = taps[0]
    x_weights = taps[1]
    ys = taps[2]
    y_weights = taps[3]
    output_offset = 0
    for g in range(len(grids)):
        grid = grids[g]
        octave = int(grid[OCTAVE])
        origin = octaves[octave, 0] * LANES
        width = octaves[octave, 1]
        height = octaves[octave, 2]
        x_count = _compute_taps(grid, 0, width, xs, x_weights)
        y_count = _compute_taps(grid, 1, height, ys, y_weights)
        first, last = _compute_span(grid, 0, width)
        for y in range(uint64(grid[ROWS])):
            for t in range(0, y_count, _TAP_BATCH_SIZE):
                row_0 = origin + ys[y, t] * width
                row_1 = origin + ys[y, t + 1] * width
                row_2 = origin + ys[y, t + 2] * width
                row_3 = origin + ys[y, t + 3] * width
                weight_0 = y_weights[y, t]
                weight_1 = y_weights[y, t + 1]
                weight_2 = y_weights[y, t + 2]
                weight_3 = y_weights[y, t + 3]
                for x in range(first * LANES, (last + 1) * LANES):
                    upper = values[uint64(row_0 + x)] * weight_0 + values[uint64(row_1 + x)] * weight_1
                    lower = values[uint64(row_2 + x)] * weight_2 + values[uint64(row_3 + x)] * weight_3
                    line[uint64(x)] = line[uint64(x)] * (t > 0) + upper + lower
            for x in range(uint64(grid[COLUMNS])):
                mean = broadcast(1 << 15)
                for t in range(0, x_count, _TAP_BATCH_SIZE):
                    for k in range(_TAP_BATCH_SIZE):
                        mean = mean + load(line, xs[x, uint64(t + k)]) * broadcast(x_weights[x, uint64(t + k)])
                store(out, output_offset, mean >> broadcast(16))
                output_offset += LANES
    return out
