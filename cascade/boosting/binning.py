"""Feature responses quantised once, so that boosting only accumulates histograms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sitecascade.core.jit import kernel
from sitecascade.core.parallel import resolve_job_count, thread_map_eager
from sitecascade.features.responses import compute_patch_corners, compute_responses

N_BINS = 32
_BLOCK_SIZE = 128  # patches
_RANGE_DEVIATIONS = 2.5  # standard deviations from the mean that the bins cover


@dataclass(frozen=True, eq=False)
class BinnedResponses:
    """The quantised responses of a feature pool.

    Attributes
    ----------
    features : (feature_count, 6) int16
    bins : (feature_count, sample_count) uint8
        `(response - low) // width`, clipped to the range of `N_BINS` bins.
    low, width : (feature_count,) int32
    """

    features: np.ndarray
    bins: np.ndarray
    low: np.ndarray
    width: np.ndarray

    def compute_thresholds(self, feature_indices: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Return the minimum response of each bin."""
        return (self.low[feature_indices] + bins * self.width[feature_indices]).astype(np.int32)


def bin_patches(
    features: np.ndarray, patches: np.ndarray, n_jobs: int | None = 1, count: int | None = None
) -> BinnedResponses:
    """Bin every feature on the first `count` patches (default: all), which are in random order.

    The first 128 patches set the ranges, so a longer list of patches or features only adds columns or rows.
    """
    return _bin_parts(features, patches[:_BLOCK_SIZE], [patches[:count]], n_jobs)


def bin_parts(features: np.ndarray, parts: Sequence[np.ndarray], n_jobs: int | None) -> BinnedResponses:
    """Bin every feature on patches that are split into `parts`, in any order, without concatenating them."""
    step = sum(map(len, parts)) // _BLOCK_SIZE + 1
    starts = accumulate(map(len, parts), initial=0)
    reference_patches = np.concatenate(
        [part[-start % step :: step] for start, part in zip(starts, parts, strict=False)]
    )
    return _bin_parts(features, reference_patches, parts, n_jobs)


def _bin_parts(
    features: np.ndarray, reference_patches: np.ndarray, parts: Sequence[np.ndarray], n_jobs: int | None
) -> BinnedResponses:
    corners = compute_patch_corners(features, reference_patches)
    binned = _find_binning_thresholds(features, compute_responses(corners, reference_patches), sum(map(len, parts)))
    blocks = [part[start : start + _BLOCK_SIZE] for part in parts for start in range(0, len(part), _BLOCK_SIZE)]
    starts = list(accumulate(map(len, blocks), initial=0))

    def fill_blocks(block_indices: np.ndarray) -> None:
        for index in block_indices:
            _fill_bins(compute_responses(corners, blocks[index]), binned.low, binned.width, binned.bins, starts[index])

    # Adjacent blocks share cache lines, so each thread gets a contiguous range of them.
    thread_map_eager(fill_blocks, np.array_split(np.arange(len(blocks)), resolve_job_count(n_jobs)), n_jobs)
    return binned


def bin_responses(features: np.ndarray, responses: np.ndarray) -> BinnedResponses:
    """Bin int32 (feature_count, sample_count) `responses`, whose samples are in random order."""
    binned = _find_binning_thresholds(features, responses[:, :_BLOCK_SIZE], responses.shape[1])
    _fill_bins(responses, binned.low, binned.width, binned.bins, 0)
    return binned


def _find_binning_thresholds(features: np.ndarray, responses: np.ndarray, sample_count: int) -> BinnedResponses:
    """Return the bin ranges for `responses`, with uninitialised bins for `sample_count` samples."""
    mean = responses.mean(axis=1)
    radius = _RANGE_DEVIATIONS * responses.std(axis=1)
    low = np.maximum(mean - radius, responses.min(axis=1))
    high = np.minimum(mean + radius, responses.max(axis=1))
    width = np.ceil((high - low + 1) / N_BINS)
    bins = np.empty((len(responses), sample_count), np.uint8)
    return BinnedResponses(features, bins, low.astype(np.int32), width.astype(np.int32))


@kernel
def _fill_bins(responses: np.ndarray, low: np.ndarray, width: np.ndarray, bins: np.ndarray, start: int) -> None:
    for feature in range(len(responses)):
        response_row = responses[feature]
        bin_row = bins[feature, start:]
        offset = np.float32(0.5 - low[feature])  # with 0.5, no rounding error crosses a bin edge
        scale = np.float32(1 / width[feature])
        for i in range(len(response_row)):
            bin_row[i] = min(max(np.int32((np.float32(response_row[i]) + offset) * scale), 0), N_BINS - 1)
