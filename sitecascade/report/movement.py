"""Paths and a heat map of tracks over any length of time, from a bounded number of points."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINT_COUNT = 100_000
HEAT_MAP_CELL_COUNT = 160  # along the longer side
_INITIAL_INTERVAL_SECONDS = 0.1


class Movement:
    """Samples of track positions. At `MAX_POINT_COUNT`, every second sample is dropped and the rest count twice."""

    def __init__(self) -> None:
        self._samples: list[np.ndarray] = []  # rows of id, x, y and weight in seconds
        self._point_count = 0
        self._interval = _INITIAL_INTERVAL_SECONDS
        self._unsampled_seconds = 0.0

    def add(self, ids: np.ndarray, points: np.ndarray, seconds: float) -> None:
        """Add the (n,) ids and (n, 2) points of a frame that stands for `seconds`."""
        self._unsampled_seconds += seconds
        if self._unsampled_seconds < self._interval:
            return
        if len(ids):
            self._samples.append(np.column_stack([ids, points, np.full(len(ids), self._unsampled_seconds)]))
        self._point_count += len(ids)
        self._unsampled_seconds = 0.0
        if self._point_count > MAX_POINT_COUNT:
            self._samples = [sample * (1, 1, 1, 2) for sample in self._samples[::2]]
            self._point_count = sum(map(len, self._samples))
            self._interval = 2 * max(self._interval, seconds)

    def get_extent(self) -> np.ndarray:
        """Return the top left and bottom right corners of all points and the origin."""
        points = self._get_rows()[:, 1:3]
        return np.array([points.min(axis=0, initial=0), points.max(axis=0, initial=0)])

    def plot_paths(self, axis: Axes, get_colour: Callable[[int], np.ndarray]) -> None:
        """Plot each track's path in the RGB colour of its id."""
        from matplotlib.collections import LineCollection

        rows = self._get_rows()
        rows = rows[rows[:, 0].argsort(kind="stable")]
        ids, starts = np.unique(rows[:, 0], return_index=True)
        if len(ids):
            paths = np.split(rows[:, 1:3], starts[1:])
            colours = np.array([get_colour(int(track_id)) for track_id in ids])
            axis.add_collection(LineCollection(paths, colors=colours, linewidths=1.6, rasterized=True))
            ends = np.array([path[-1] for path in paths])
            axis.scatter(ends[:, 0], ends[:, 1], s=18, c=colours, rasterized=True)

    def compute_heat_map(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the seconds spent in each cell of a grid between the corners `low` and `high`."""
        rows = self._get_rows()
        cell_counts = np.ceil(HEAT_MAP_CELL_COUNT * (high - low) / (high - low).max()).astype(int)
        ranges = [(low[1], high[1]), (low[0], high[0])]
        return np.histogram2d(rows[:, 2], rows[:, 1], cell_counts[::-1], ranges, weights=rows[:, 3])[0]

    def plot_heat_map(self, axis: Axes, low: np.ndarray, high: np.ndarray) -> None:
        """Plot the seconds spent within about two cells of each position."""
        from matplotlib.colors import PowerNorm

        weights = cv2.getGaussianKernel(11, 1.6)
        seconds = cv2.sepFilter2D(
            self.compute_heat_map(low, high), -1, weights / weights.max(), weights / weights.max()
        )
        if seconds.any():  # the root keeps paths visible beside positions where people stand
            opacity = np.minimum((seconds / seconds.max()) ** 0.35 * 1.6, 0.9)
            extent = low[0], high[0], high[1], low[1]
            image = axis.imshow(
                seconds, "YlOrRd", PowerNorm(0.5), alpha=opacity, extent=extent, interpolation="bilinear"
            )
            axis.figure.colorbar(image, ax=axis, label="seconds", shrink=0.8)

    def _get_rows(self) -> np.ndarray:
        return np.concatenate([np.empty((0, 4)), *self._samples])
