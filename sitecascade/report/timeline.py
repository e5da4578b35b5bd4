"""Occupancy and crossings over any length of time, in a bounded number of bins."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sitecascade.report.page import escape_math_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BIN_COUNT = 400
MAX_SERIES_COUNT = 10
_INITIAL_BIN_SECONDS = 0.5
_FRAMES = "frames"
_TIME_UNITS = [("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)]


class Timeline:
    """Counters by time bin. When the bins would exceed `MAX_BIN_COUNT`, their width doubles."""

    def __init__(self) -> None:
        self._bins: defaultdict[int, Counter[Hashable]] = defaultdict(Counter)
        self._bin_seconds = _INITIAL_BIN_SECONDS
        self._start: float | None = None

    def add_frame(self, time: float, keys: Iterable[Hashable]) -> None:
        """Add an observed frame, with the key of a series for each object that counts towards it."""
        self.add_counts(time, [_FRAMES, *keys])

    def add_counts(self, time: float, keys: Iterable[Hashable]) -> None:
        """Add one to the series of each key."""
        self._start = time if self._start is None else self._start
        while (index := int((time - self._start) / self._bin_seconds)) >= MAX_BIN_COUNT:
            bins, self._bins = self._bins, defaultdict(Counter)
            for old_index, counts in bins.items():
                self._bins[old_index // 2].update(counts)
            self._bin_seconds *= 2
        self._bins[index].update(keys)

    def plot_means(self, axis: Axes, labels: Mapping[Hashable, str], unobserved: Sequence[Sequence[float]]) -> None:
        """Plot the mean of each series over the frames of a bin."""
        frame_counts = self._get_series(_FRAMES)
        # A bin between two time-lapse frames repeats the earlier one.
        latest = np.maximum.accumulate(np.where(frame_counts > 0, np.arange(len(frame_counts)), 0))
        series = {label: (self._get_series(key) / np.maximum(frame_counts, 1))[latest] for key, label in labels.items()}
        self._plot(axis, series, unobserved, hides_unobserved=True)

    def plot_totals(self, axis: Axes, labels: Mapping[Hashable, str], unobserved: Sequence[Sequence[float]]) -> None:
        """Plot the cumulative sum of each series."""
        self._plot(axis, {label: self._get_series(key).cumsum() for key, label in labels.items()}, unobserved)

    def _get_series(self, key: Hashable) -> np.ndarray:
        return np.array([self._bins[index][key] for index in range(max(self._bins, default=0) + 1)], float)

    def _plot(
        self,
        axis: Axes,
        series: Mapping[str, np.ndarray],
        unobserved: Sequence[Sequence[float]],
        hides_unobserved: bool = False,
    ) -> None:
        from matplotlib.ticker import MaxNLocator

        edges = (self._start or 0) + self._bin_seconds * np.arange(max(self._bins, default=0) + 2)
        last_time = max([edges[-1], *(end for _, end in unobserved)])
        unit, unit_seconds = next((unit for unit in _TIME_UNITS if last_time >= 3 * unit[1]), _TIME_UNITS[-1])
        is_hidden = np.zeros(len(edges) - 1, bool)
        for start, end in unobserved if hides_unobserved else ():
            is_hidden |= (edges[1:] > start) & (edges[1:] <= end)
        for label in sorted(series, key=lambda label: -series[label].sum())[:MAX_SERIES_COUNT]:
            values = np.where(is_hidden, np.nan, series[label])
            axis.stairs(values, edges / unit_seconds, baseline=None, linewidth=1.6, label=escape_math_text(label))
        if unobserved:
            spans = [(start / unit_seconds, (end - start) / unit_seconds) for start, end in unobserved]
            axis.broken_barh(spans, (0, 1), transform=axis.get_xaxis_transform(), color="0.85", label="unobserved")
        axis.set(xlabel=unit, xlim=(edges[0] / unit_seconds, last_time / unit_seconds), ylim=(0, None))
        axis.yaxis.set_major_locator(MaxNLocator(integer=True))
        axis.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
