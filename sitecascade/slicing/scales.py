"""Scales of boxes and tiles, and the object scales that a network was trained on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detector import Detector
from sitecascade.core.errors import InputError

_MARGINAL_SCALE_FACTOR = 1.5  # times the range's minimum


class TrainedScaleRange(NamedTuple):
    """The object scales of a network's training set, in pixels of its input of `input_size` (width, height)."""

    min_scale: float
    max_scale: float
    input_size: tuple[int, int]

    @property
    def target_scale(self) -> float:
        """The geometric centre of the range."""
        return math.sqrt(self.min_scale * self.max_scale)

    @property
    def marginal_scale(self) -> float:
        """The scale below which an object, although it may be in the range, is detected better in a finer tile."""
        return min(_MARGINAL_SCALE_FACTOR * self.min_scale, self.target_scale)

    @property
    def tile_to_object_ratio(self) -> float:
        """The ratio of a square tile's scale to an object's at which the object has `target_scale` in the input."""
        return min(self.input_size) / self.target_scale

    def compute_zoom(self, tile: np.ndarray) -> float:
        """Return the factor by which letterboxing resizes `tile` (`xyxy`)."""
        return float(np.min(self.input_size / boxes.get_sizes(tile)))

    def compute_max_scales(self, tiles: np.ndarray, first_pass_tile: np.ndarray) -> np.ndarray:
        """Return each tile's box scale limit in image pixels: `marginal_scale` in the first pass, for finer tiles only.

        The first pass detects larger objects as well, and upsampled background causes false positives of their size.
        """
        is_fine = compute_scales(tiles) < compute_scales(first_pass_tile)
        return np.where(is_fine, self.marginal_scale / self.compute_zoom(first_pass_tile), np.inf)


def get_trained_scale_range(detector: Detector) -> TrainedScaleRange | None:
    """Return the range from the detector's `object_size_range_` and `input_size_`, if it has both."""
    size_range = parse_object_size_range(getattr(detector, "object_size_range_", None))
    input_size = getattr(detector, "input_size_", None)
    return None if size_range is None or input_size is None else TrainedScaleRange(*size_range, input_size)


def compute_scales(xyxy: np.ndarray) -> np.ndarray:
    """Return sqrt(width x height) of each box, in pixels."""
    return np.sqrt(boxes.compute_areas(xyxy))


def parse_object_size_range(size_range: Sequence[float] | None) -> tuple[float, float] | None:
    """Return `size_range` as a validated (min, max) pair, or `None` if it is `None`."""
    if size_range is None:
        return None
    if len(size_range) != 2 or not 0 < size_range[0] <= size_range[1] < math.inf:
        raise InputError(f"object_size_range must be (min, max) pixels with 0 < min <= max, not {size_range!r}")
    return float(size_range[0]), float(size_range[1])
