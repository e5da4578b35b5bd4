"""Intervals from a paired bootstrap over blocks of consecutive images, and over training runs.

AP and the tracking metrics are not means over images. Each is therefore linearised once, by leaving out one block at a
time, and the bootstrap resamples the resulting influence values. All candidates are resampled with the same weights,
so that a block that is hard for all of them cancels in their difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from sitecascade.search.config import SEARCH

_UPPER_QUANTILE = (1 + SEARCH.confidence_level) / 2


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value with its bootstrap replicates, which are NaN if there are too few blocks."""

    value: float
    replicates: np.ndarray

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.replicates - other.replicates)

    @property
    def low(self) -> float:
        return float(np.quantile(self.replicates, 1 - _UPPER_QUANTILE))

    @property
    def high(self) -> float:
        return float(np.quantile(self.replicates, _UPPER_QUANTILE))


def compute_block_influences(compute_metric: Callable[[np.ndarray], np.ndarray], image_count: int) -> np.ndarray:
    """Return the (blocks, ...) centred jackknife pseudo-values of `compute_metric`, which takes a mask of images."""
    block_count = min(SEARCH.block_count, image_count)
    if block_count < 2:
        return np.full_like([compute_metric(np.ones(image_count, bool))], np.nan)
    blocks = np.arange(image_count) * block_count // image_count
    values = np.array([compute_metric(blocks != block) for block in range(block_count)])
    return (block_count - 1) * (values.mean(axis=0) - values)


def estimate_score(scores: np.ndarray, influences: Sequence[np.ndarray]) -> Estimate:
    """Estimate the mean of the (splits, seeds) `scores`, from the (seeds, blocks) `influences` of each split."""
    block_errors = [_resample_mean(part.mean(axis=0), split + 1) for split, part in enumerate(influences)]
    value = float(scores.mean())
    return Estimate(value, value + np.mean(block_errors, axis=0) + _resample_mean(scores.ravel(), 0))


def _resample_mean(values: np.ndarray, stream: int) -> np.ndarray:
    """Return the deviation of each replicate's mean from the mean of `values`."""
    return _draw_weights(len(values), stream) @ (values - values.mean())


@cache
def _draw_weights(count: int, stream: int) -> np.ndarray:
    weights = (
        np.random.default_rng(stream).multinomial(count, np.full(count, 1 / count), SEARCH.replicate_count) / count
    )
    if count == 1:
        return weights
    # A percentile interval of few values is too narrow; this widens it to Student's t (Hesterberg, 2015).
    expansion = special.stdtrit(count - 1, _UPPER_QUANTILE) / special.ndtri(_UPPER_QUANTILE)
    return weights * expansion * np.sqrt(count / (count - 1))
