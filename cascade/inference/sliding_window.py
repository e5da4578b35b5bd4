"""Multi-scale sliding-window scan of a whole image or of given regions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.model.size_prior import Scales
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.features.integral_images import ATLAS_ROW, ATLAS_STRIDES, MAX_COLUMNS, WindowBlocks, integrate_grids
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.resampling import COLUMNS, LEFT, ROWS, STEP_X, STEP_Y, TOP
from sitecascade.features.simd import LANES, count_bits
from sitecascade.features.window import Window

_MAX_ROWS = 96
_BATCH_CELLS = 8000  # the integral images of a batch, with the grid that exceeds this, fit in the L2 cache
_MIN_REGION_AREA_FRACTION = 0.1  # of a window; a smaller region is noise or a limb, and is skipped at that scale
_INITIAL_GRID_CAPACITY = 256
_UNBOUNDED_REGION = -1e9, -1e9, 1e9, 1e9


class AcceptedWindows(NamedTuple):
    """The (n, 4) boxes and (n,) scores that a cascade accepts, and the cost of the scan."""

    xyxy: np.ndarray
    scores: np.ndarray
    window_count: int
    tree_evaluation_count: int

    def concatenate(self, other: AcceptedWindows) -> AcceptedWindows:
        return AcceptedWindows(
            np.concatenate([self.xyxy, other.xyxy]),
            np.concatenate([self.scores, other.scores]),
            self.window_count + other.window_count,
            self.tree_evaluation_count + other.tree_evaluation_count,
        )


def scan_grids(
    pyramid: Pyramid, window: Window, planned: np.ndarray, cascades: Sequence[TreeEnsemble]
) -> list[AcceptedWindows]:
    """Run each cascade on every window of the grids from `plan_grids`."""
    box_parts = [[np.empty((0, 4))] for _ in cascades]
    score_parts = [[np.empty(0)] for _ in cascades]
    window_count = 0
    evaluation_counts = [0] * len(cascades)
    geometry = window.columns, window.rows, window.margin
    for grids in _split_batches(planned):
        shapes = grids[:, COLUMNS : ROWS + 1].astype(np.int64, order="C")
        atlas, origins = integrate_grids(pyramid.sample(grids), shapes)
        starts, lane_masks, grid_indices, count = _build_blocks(
            shapes, origins, window.width, window.height, window.stride
        )
        window_count += count
        for k, cascade in enumerate(cascades):
            accepted = cascade.evaluate_blocks(WindowBlocks(atlas, ATLAS_STRIDES, starts, lane_masks))
            box_parts[k].append(_decode_boxes(grids, origins, starts, grid_indices, accepted.windows, *geometry))
            score_parts[k].append(accepted.scores)
            evaluation_counts[k] += accepted.tree_evaluation_count
    return [
        AcceptedWindows(np.concatenate(xyxy), np.concatenate(scores), window_count, evaluation_count)
        for xyxy, scores, evaluation_count in zip(box_parts, score_parts, evaluation_counts, strict=True)
    ]


def plan_grids(window: Window, scales: Scales, regions: np.ndarray | None = None) -> np.ndarray:
    """Return (n, 7) sampling grids for all windows centred in the xyxy `regions` (default: the whole image)."""
    regions = np.array([_UNBOUNDED_REGION]) if regions is None else np.require(regions, np.float64, ["C", "W"])
    geometry = window.columns, window.rows, window.margin, window.stride
    grids = np.empty((_INITIAL_GRID_CAPACITY, 7))
    count = _fill_grids(scales.shapes, scales.centre_bounds, regions, *geometry, grids)
    if count > len(grids):
        grids = np.empty((count, 7))
        _fill_grids(scales.shapes, scales.centre_bounds, regions, *geometry, grids)
    return grids[:count]


def count_cells(grids: np.ndarray) -> float:
    """Return the number of cells in `grids`, an estimate of the cost of scanning them."""
    return float((grids[:, COLUMNS] * grids[:, ROWS]).sum())


def _split_batches(grids: np.ndarray) -> Iterator[np.ndarray]:
    start = 0
    batch_cells = 0.0
    for stop, cell_count in enumerate((grids[:, COLUMNS] * grids[:, ROWS]).tolist(), 1):
        batch_cells += cell_count
        if batch_cells >= _BATCH_CELLS or stop == len(grids):
            yield grids[start:stop]
            start = stop
            batch_cells = 0


@kernel_with_gil
def _fill_grids(
    shapes: np.ndarray,
    centre_bounds: np.ndarray,
    regions: np.ndarray,
    columns: int,
    rows: int,
    margin: int,
    stride: int,
    grids: np.ndarray,
) -> int:
    """Fill `grids` up to its capacity, and return the number of grids required.

    The windows of a scale lie on one lattice, independent of the regions. The scales of a region are consecutive, so
    scanning every nth grid spreads each region over n frames.
    """
    width, height = columns + 2 * margin, rows + 2 * margin
    max_x_count = (MAX_COLUMNS - width) // stride + 1
    max_y_count = (_MAX_ROWS - height) // stride + 1
    count = 0
    for r in range(len(regions)):
        region_width, region_height = regions[r, 2] - regions[r, 0], regions[r, 3] - regions[r, 1]
        for s in range(len(shapes)):
            step_x, step_y = shapes[s, 0] / columns, shapes[s, 1] / rows
            min_area = _MIN_REGION_AREA_FRACTION * shapes[s, 0] * shapes[s, 1]
            if region_width * region_height < min_area and region_width < shapes[s, 0]:
                continue
            left, top = max(regions[r, 0], centre_bounds[s, 0]), max(regions[r, 1], centre_bounds[s, 1])
            right, bottom = min(regions[r, 2], centre_bounds[s, 2]), min(regions[r, 3], centre_bounds[s, 3])
            if left > right or top > bottom:
                continue
            first_x, last_x = _find_lattice_range(left, right, shapes[s, 0], step_x * stride)
            first_y, last_y = _find_lattice_range(top, bottom, shapes[s, 1], step_y * stride)
            for y in range(first_y, last_y + 1, max_y_count):
                for x in range(first_x, last_x + 1, max_x_count):
                    if count < len(grids):
                        grid = grids[count]
                        grid[LEFT], grid[TOP] = (x * stride - margin) * step_x, (y * stride - margin) * step_y
                        grid[STEP_X], grid[STEP_Y] = step_x, step_y
                        grid[COLUMNS] = min(last_x - x, max_x_count - 1) * stride + width
                        grid[ROWS] = min(last_y - y, max_y_count - 1) * stride + height
                    count += 1
    return count


@kernel_helper
def _find_lattice_range(low: float, high: float, size: float, step: float) -> tuple[int, int]:
    """Return the starts, in multiples of `step`, of the boxes of `size` centred nearest to `low` and to `high`."""
    return int(np.floor((low - size / 2) / step + 0.5)), int(np.floor((high - size / 2) / step + 0.5))


@kernel_with_gil
def _build_blocks(
    shapes: np.ndarray, origins: np.ndarray, width: int, height: int, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return each SIMD block's offset in the atlas, lane mask and grid index, and the total number of windows."""
    capacity = 0
    for g in range(len(shapes)):
        capacity += (shapes[g, 0] // LANES + 1) * shapes[g, 1]
    stride_mask = 0
    for lane in range(0, LANES, stride):
        stride_mask |= 1 << lane
    starts = np.empty(capacity, np.int64)
    lane_masks = np.empty(capacity, np.int64)
    grid_indices = np.empty(capacity, np.int64)
    block_count = 0
    window_count = 0
    for g in range(len(shapes)):
        x_count = shapes[g, 0] - width + 1
        for x in range(0, x_count, (LANES + stride - 1) // stride * stride):
            lane_mask = stride_mask & (1 << min(x_count - x, LANES)) - 1
            for y in range(0, shapes[g, 1] - height + 1, stride):
                starts[block_count] = origins[g] + y * ATLAS_ROW + x
                lane_masks[block_count] = lane_mask
                grid_indices[block_count] = g
                block_count += 1
                window_count += count_bits(lane_mask)
    return starts[:block_count], lane_masks[:block_count], grid_indices[:block_count], window_count


@kernel_with_gil
def _decode_boxes(
    grids: np.ndarray,
    origins: np.ndarray,
    starts: np.ndarray,
    grid_indices: np.ndarray,
    indices: np.ndarray,
    columns: int,
    rows: int,
    margin: int,
) -> np.ndarray:
    """Convert window `indices`, each block index * LANES + lane, to xyxy boxes in image pixels."""
    xyxy = np.empty((len(indices), 4))
    for i in range(len(indices)):
        block = indices[i] // LANES
        grid = grids[grid_indices[block]]
        offset = starts[block] + indices[i] % LANES - origins[grid_indices[block]]
        xyxy[i, 0] = grid[LEFT] + (offset % ATLAS_ROW + margin) * grid[STEP_X]
        xyxy[i, 1] = grid[TOP] + (offset // ATLAS_ROW + margin) * grid[STEP_Y]
        xyxy[i, 2] = xyxy[i, 0] + columns * grid[STEP_X]
        xyxy[i, 3] = xyxy[i, 1] + rows * grid[STEP_Y]
    return xyxy
