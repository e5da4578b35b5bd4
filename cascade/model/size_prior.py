"""The scales and aspect ratios of a class, and the scale expected at each image position.

The scale of a box is the square root of its area, in pixels.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.features.resampling import select_octave

CELLS_PER_SIDE = 8
MIN_SCALE_PIXELS = 8.0  # no scan reaches smaller objects
MAX_ASPECT = 12.0
MAP_CELLS = 16


@dataclass(frozen=True)
class SizePriorConfig:
    """Tuned values of the size prior. Factors extend the range of labelled scales."""

    min_scale_quantile: float = 0.02
    aspect_quantile: float = 0.05
    log_aspect_step: float = 0.7  # a box between two scanned shapes has an IoU of at least 0.72 with each
    scan_below_factor: float = 1.15
    scan_above_factor: float = 2.5  # large scales cost almost nothing to scan
    unpenalised_factor: float = 1.3  # in an unknown view
    constant_map_factor: float = 1.12
    extrapolation_factor: float = 1.6  # of the perspective fit
    min_map_box_count: int = 12
    boxes_per_object: int = 30  # the same objects recur in many frames
    min_object_count: int = 4
    min_log_deviation: float = 0.04
    band_log_margin: float = 0.08
    band_deviations: float = 2.5
    min_border_distance_fraction: float = 0.3  # from the box centre, so a fifth of the box may lie outside the image


SIZE_PRIOR = SizePriorConfig()


class Scales(NamedTuple):
    """The box shapes to scan in an image.

    Attributes
    ----------
    shapes : (n, 2) float64
        Width and height in pixels.
    centre_bounds : (n, 4) float64
        For each shape, the xyxy rectangle in which the box centre may lie.
    size_map : (cells, cells, 2) float32, optional
        By position, the expected log scale and the half-width of the plausible band around it.
    """

    shapes: np.ndarray
    centre_bounds: np.ndarray
    size_map: np.ndarray | None = None


def compute_scales(xyxy: np.ndarray) -> np.ndarray:
    """Return the geometric mean of width and height for (n, 4) boxes."""
    return np.sqrt(boxes.compute_areas(xyxy))


def compute_log_aspects(xyxy: np.ndarray) -> np.ndarray:
    """Return log(width / height) for (n, 4) boxes."""
    sizes = boxes.get_sizes(xyxy)
    return np.log(sizes[:, 0] / sizes[:, 1])


def compute_shapes(scale: np.ndarray, log_aspect: np.ndarray) -> np.ndarray:
    """Return width and height along a new last axis."""
    return np.stack([scale * np.exp(log_aspect / 2), scale * np.exp(-log_aspect / 2)], axis=-1)


def select_finest_octave(min_scale: float) -> int:
    """Return how often an image can be halved before objects of `min_scale` pixels lose detail that a window uses."""
    return select_octave(0.8 * min_scale / CELLS_PER_SIDE)


@dataclass(frozen=True, eq=False)
class SizePrior:
    """The box shapes that a scan evaluates.

    Attributes
    ----------
    min_scale, max_scale : float
        The range of labelled scales, in pixels.
    scales_per_octave : int
    log_aspects : (n,) float64
        log(width / height) of each scanned shape.
    maps : (views, 2, 16, 16) float64
        For each camera view, the minimum and maximum scale of a box centred in each map cell.
    """

    min_scale: float
    max_scale: float
    scales_per_octave: int
    log_aspects: np.ndarray
    maps: np.ndarray

    @classmethod
    def fit(
        cls,
        xyxy: np.ndarray,
        scales_per_octave: int,
        include_rotated: bool,
        scale_quantile: float = SIZE_PRIOR.min_scale_quantile,
        aspect_quantile: float = SIZE_PRIOR.aspect_quantile,
    ) -> SizePrior:
        """Fit to labelled boxes and, with `include_rotated`, to their 90° rotations. The result has no maps."""
        labelled = compute_log_aspects(xyxy)
        low, median, high = np.quantile(
            np.r_[labelled, -labelled] if include_rotated else labelled, [aspect_quantile, 0.5, 1 - aspect_quantile]
        )
        first, last = np.rint((np.array([low, high]) - median) / SIZE_PRIOR.log_aspect_step).astype(int)
        scanned = median + SIZE_PRIOR.log_aspect_step * np.arange(first, last + 1)
        min_scale, max_scale = np.quantile(compute_scales(xyxy), [scale_quantile, 1.0]).tolist()
        return cls(min_scale, max_scale, scales_per_octave, scanned, np.empty((0, 2, MAP_CELLS, MAP_CELLS)))

    def rescale(self, factor: float) -> SizePrior:
        """Return the prior for images that are `factor` times as large."""
        return replace(
            self, min_scale=self.min_scale * factor, max_scale=self.max_scale * factor, maps=self.maps * factor
        )

    def snap_aspects(self, xyxy: np.ndarray) -> np.ndarray:
        """Return boxes with the same centre and area, and the nearest scanned aspect ratio."""
        nearest = self.log_aspects[np.abs(compute_log_aspects(xyxy)[:, None] - self.log_aspects).argmin(axis=1)]
        return boxes.from_centres(boxes.get_centres(xyxy), compute_shapes(compute_scales(xyxy), nearest))

    def compute_scan_range(self, zoom: float = 1.0) -> tuple[float, float]:
        """Return the scale range for an unknown view, whose objects may or may not be enlarged by `zoom`."""
        low = max(self.min_scale * min(zoom, 1) / SIZE_PRIOR.scan_below_factor, MIN_SCALE_PIXELS)
        return low, self.max_scale * max(zoom, 1) * SIZE_PRIOR.scan_above_factor

    def create_constant_map(self) -> np.ndarray:
        """Return a (2, 1, 1) map that allows the labelled scales at every position."""
        factor = SIZE_PRIOR.constant_map_factor
        return np.array([self.min_scale / factor, self.max_scale * factor])[:, None, None]

    def fit_perspective_map(self, xyxy: np.ndarray, width: int, height: int) -> np.ndarray:
        """Return a (2, 16, 16) map: scale as a plane over the image, in a band that widens away from the labels."""
        config = SIZE_PRIOR
        limits = np.array([self.min_scale / config.extrapolation_factor, self.max_scale * config.extrapolation_factor])
        if len(xyxy) < config.min_map_box_count:
            return np.broadcast_to(limits[:, None, None], (2, MAP_CELLS, MAP_CELLS))
        positions = np.c_[boxes.get_centres(xyxy) / (width, height), np.ones(len(xyxy))]
        scales = compute_scales(xyxy)
        inverse = np.linalg.inv(positions.T @ positions + 1e-6 * np.eye(3))
        plane = inverse @ positions.T @ scales
        deviation = max(np.log(scales / np.clip(positions @ plane, *limits)).std(), config.min_log_deviation)
        y, x = (np.indices((MAP_CELLS, MAP_CELLS)) + 0.5) / MAP_CELLS
        grid = np.stack([x, y, np.ones_like(x)], axis=-1)
        correlation_factor = max(len(xyxy) / config.boxes_per_object, config.min_object_count)
        leverage = ((grid @ inverse) * grid).sum(axis=-1) * correlation_factor
        log_band = config.band_log_margin + config.band_deviations * deviation * np.sqrt(1 + leverage)
        band = np.exp(np.minimum(log_band, 5))
        expected = np.clip(grid @ plane, *limits)
        return np.clip([expected / band, expected * band], *limits).round(3)

    @lru_cache(maxsize=256)  # noqa: B019  # a `SizePrior` is small
    def plan_scales(self, width: int, height: int, view: int | None = None, zoom: float = 1.0) -> Scales:
        """Select the shapes to scan: from the map of `view` enlarged by `zoom`, or at every position."""
        if view is None:
            low, high = np.broadcast_to(np.array(self.compute_scan_range(zoom))[:, None, None], (2, 1, 1))
        else:
            low, high = np.maximum(self.maps[view] * zoom, MIN_SCALE_PIXELS)
        anchor = self.min_scale * zoom
        half_step = 2 ** (0.5 / self.scales_per_octave)
        first, last = np.rint(self.scales_per_octave * np.log2(np.array([low.min(), high.max()]) / anchor))
        scales = anchor * 2 ** (np.arange(first, last + 1) / self.scales_per_octave)
        shapes = compute_shapes(scales[:, None], self.log_aspects).reshape(-1, 2)

        allowed = (scales[:, None, None] * half_step >= low) & (scales[:, None, None] <= high * half_step)
        columns, rows = allowed.any(axis=1), allowed.any(axis=2)
        edges = [columns.argmax(1), rows.argmax(1), len(low) - columns[:, ::-1].argmax(1)]
        edges.append(len(low) - rows[:, ::-1].argmax(1))
        aspect_count = len(self.log_aspects)
        bounds = np.repeat(np.column_stack(edges) / len(low) * (width, height, width, height), aspect_count, axis=0)
        border = SIZE_PRIOR.min_border_distance_fraction * shapes
        bounds[:, :2] = np.maximum(bounds[:, :2], border)
        bounds[:, 2:] = np.minimum(bounds[:, 2:], (width, height) - border)
        usable = (bounds[:, :2] <= bounds[:, 2:]).all(axis=1) & np.repeat(rows.any(axis=1), aspect_count)

        if view is None:  # the labelled scales remain the most probable ones
            low = np.full((1, 1), self.min_scale * min(zoom, 1) / SIZE_PRIOR.unpenalised_factor)
            high = np.full((1, 1), self.max_scale * max(zoom, 1) * SIZE_PRIOR.unpenalised_factor)
        size_map = np.log(np.dstack([low * high, 1.04 * high / low])).astype(np.float32, order="C") / 2
        return Scales(shapes[usable], bounds[usable], size_map)
