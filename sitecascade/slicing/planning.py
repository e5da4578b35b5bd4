"""Selection of second-pass tiles from the objects detected so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.slicing.grid import MAX_TILES, Overlap, choose_grid, compute_tile_grid
from sitecascade.slicing.scales import TrainedScaleRange, compute_scales


class _RefinementRule(NamedTuple):
    """An object needs the next level if this level's tile scale exceeds its target by the ratio."""

    max_scale_ratio: float
    min_confidence: float


# One rule for each level: the whole image, the first-pass grid, the grid fitted to the small objects. The last is
# the strictest, because the finest grid needs the most detector calls.
_REFINEMENT_RULES = (_RefinementRule(1.2, -np.inf), _RefinementRule(1.2, -np.inf), _RefinementRule(4.0, 0.5))
_FALLBACK_ZOOM_FACTOR = 2.5  # first-pass tile scale over fallback tile scale
_TILE_GROWTH_FACTOR = 1.1  # per iteration, while a fitted grid exceeds the remaining tile count
_MIN_OBJECT_PRIORITY = 1e-6  # so that an object with a confidence of 0 or less still selects its tiles


@dataclass
class TilePlan:
    """The tiles selected for one image, from grids of increasing resolution.

    Attributes
    ----------
    image_size : (width, height)
    overlap : float or (horizontal, vertical)
    tile_to_object_ratio : float
        The target ratio of tile scale to object scale.
    trained_range : TrainedScaleRange or None
        If it is known, only objects below this range add a level, and only those below its `marginal_scale` use one.
    min_tile_scale : float
        In pixels.
    grids : list of ndarray of shape (n_tiles, 4)
        One for each level, starting with the whole image and the first-pass grid.
    remaining_tile_count : int
        How many tiles may still be added.
    cover_whole_boxes : bool
        Select every tile that an object intersects, not only those that contain its centre.
    tiles : ndarray of shape (n_tiles, 4)
        The selected tiles, `xyxy` in pixels.
    """

    image_size: tuple[int, int]
    overlap: Overlap
    tile_to_object_ratio: float
    trained_range: TrainedScaleRange | None
    min_tile_scale: float
    grids: list[np.ndarray]
    remaining_tile_count: int
    cover_whole_boxes: bool
    tiles: np.ndarray = field(default_factory=lambda: np.empty((0, 4), int))

    def add_fallback_grid(self) -> np.ndarray:
        """Add a complete finer grid, for an image without detections, and return the new tiles."""
        tile_scale = max(self._get_tile_scale(-1) / _FALLBACK_ZOOM_FACTOR, self.min_tile_scale)
        is_added = self._add_level(self._build_grid(tile_scale, self.remaining_tile_count))
        return self._add_tiles(self.grids[-1] if is_added else self.tiles[:0])

    def add_object_tiles(self, xyxy: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Add the tiles that contain the objects `xyxy` at their target scale, and return the new tiles."""
        scales = compute_scales(xyxy)
        centres = boxes.get_centres(xyxy)
        regions = xyxy if self.cover_whole_boxes else np.hstack([centres, centres + 1])
        finest_level = len(self.grids) - 1
        if finest_level < len(_REFINEMENT_RULES):
            is_small = self._needs_refinement(scales, confidence, finest_level)
            if (is_small & self._is_below_trained_range(scales, finest_level)).any():
                self._add_fitted_level(
                    float(np.median(self._compute_target_scales(scales[is_small]))), regions[is_small]
                )
        object_levels = np.zeros(len(xyxy), int)
        for level in range(len(self.grids) - 1):
            object_levels[self._needs_refinement(scales, confidence, level)] = level + 1
        previous_count = len(self.tiles)
        for level, grid in enumerate(self.grids):
            priority = _compute_tile_priority(grid, regions[object_levels == level], confidence[object_levels == level])
            self._add_tiles(grid[np.argsort(-priority, kind="stable")[: np.count_nonzero(priority)]])
        return self.tiles[previous_count:]

    def _compute_target_scales(self, object_scales: np.ndarray) -> np.ndarray:
        return np.maximum(object_scales * self.tile_to_object_ratio, self.min_tile_scale)

    def _needs_refinement(self, object_scales: np.ndarray, confidence: np.ndarray, level: int) -> np.ndarray:
        rule = _REFINEMENT_RULES[level]
        is_small = self._compute_target_scales(object_scales) * rule.max_scale_ratio < self._get_tile_scale(level)
        if self.trained_range is not None:
            input_scales = object_scales * self.trained_range.compute_zoom(self.grids[level][0])
            is_small &= input_scales < self.trained_range.marginal_scale
        return is_small & (confidence >= rule.min_confidence)

    def _is_below_trained_range(self, object_scales: np.ndarray, level: int) -> np.ndarray | bool:
        if self.trained_range is None:
            return True
        return object_scales * self.trained_range.compute_zoom(self.grids[level][0]) < self.trained_range.min_scale

    def _get_tile_scale(self, level: int) -> float:
        return float(compute_scales(self.grids[level][0]))

    def _add_fitted_level(self, tile_scale: float, regions: np.ndarray) -> None:
        """Enlarge the tiles until all `regions` can be covered: that is more accurate than fine tiles on a subset."""
        while tile_scale < self._get_tile_scale(-1):
            grid = self._build_grid(tile_scale)
            tile_count = np.count_nonzero(_compute_tile_priority(grid, regions, np.ones(len(regions))))
            if tile_count <= self.remaining_tile_count:
                self._add_level(grid)
                return
            tile_scale *= _TILE_GROWTH_FACTOR

    def _build_grid(self, tile_scale: float, max_tiles: int = MAX_TILES) -> np.ndarray:
        grid = choose_grid(self.image_size, tile_scale, self.overlap, max_tiles)
        return compute_tile_grid(self.image_size, grid, self.overlap)

    def _add_level(self, grid: np.ndarray) -> bool:
        is_finer = len(grid) > len(self.grids[-1])
        if is_finer:
            self.grids = [*self.grids, grid]  # a new list, because copies of a plan have the same one
        return is_finer

    def _add_tiles(self, tiles: np.ndarray) -> np.ndarray:
        selected = set(map(tuple, self.tiles.tolist()))
        new_tiles = tiles[[tuple(tile) not in selected for tile in tiles.tolist()]][: self.remaining_tile_count]
        self.tiles = np.vstack([self.tiles, new_tiles])
        self.remaining_tile_count -= len(new_tiles)
        return new_tiles


def _compute_tile_priority(grid: np.ndarray, regions: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Sum the confidence of the regions that each tile intersects, by column and row to bound the memory."""
    columns, rows = np.unique(grid[:, ::2], axis=0), np.unique(grid[:, 1::2], axis=0)
    in_column = (regions[:, 0] < columns[:, 1:]) & (regions[:, 2] > columns[:, :1])
    in_row = (regions[:, 1] < rows[:, 1:]) & (regions[:, 3] > rows[:, :1])
    return ((in_row * np.maximum(confidence, _MIN_OBJECT_PRIORITY)) @ in_column.T).ravel()
