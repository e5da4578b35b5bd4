"""Soft-cascade calibration for any additive ensemble, with a detection rate that holds on unseen samples."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.cascade.boosting.rejection_thresholds import order_stages
from sitecascade.core.errors import InputError

_FOLD_COUNT = 5
_MAX_ORDERING_SAMPLE_COUNT = 10_000  # of each class; the cost of ordering is quadratic in it
_ROUNDING_TOLERANCE = 1e-5  # relative; a score that equals its threshold must pass in float32 and in float64


class CascadeResult(NamedTuple):
    """For each sample: whether it passed every stage, its cumulative score at exit, and the stages evaluated."""

    is_accepted: np.ndarray
    scores: np.ndarray
    stage_counts: np.ndarray


@dataclass(frozen=True, eq=False)
class SoftCascadeCalibration:
    """The result of `calibrate_soft_cascade`.

    Attributes
    ----------
    order : (stage_count,) int64
        The indices of the stages, in the order of evaluation.
    rejection_thresholds : (stage_count,) float64
        A sample is rejected as soon as the sum of its stages `order[: t + 1]` is below `rejection_thresholds[t]`.
    """

    order: np.ndarray
    rejection_thresholds: np.ndarray

    def evaluate(self, stage_scores: ArrayLike) -> CascadeResult:
        """Simulate the cascade on (sample_count, stage_count) `stage_scores`, in the ensemble's original order."""
        scores = _validate_stage_scores(stage_scores)
        if scores.shape[1] != len(self.order):
            raise InputError(f"stage_scores must have {len(self.order)} columns, not {scores.shape[1]}")
        cumulative_scores = np.cumsum(scores[:, self.order], axis=1)
        is_below = cumulative_scores < self.rejection_thresholds
        is_accepted = ~is_below.any(axis=1)
        exit_stages = np.where(is_accepted, len(self.order) - 1, is_below.argmax(axis=1))
        return CascadeResult(is_accepted, cumulative_scores[np.arange(len(scores)), exit_stages], exit_stages + 1)


def calibrate_soft_cascade(
    stage_scores: ArrayLike, y: ArrayLike, detection_rate: float = 0.98
) -> SoftCascadeCalibration:
    """Order the stages of a boosted ensemble and set their rejection thresholds (Bourdev and Brandt, 2005).

    Thresholds that are fitted to samples reject more of unseen ones. They are therefore lowered by a margin, which is
    cross-validated over contiguous folds of the positives.

    Parameters
    ----------
    stage_scores : (sample_count, stage_count) array
        The output of each stage, not the cumulative sum, on samples that the ensemble was not trained on.
    y : (sample_count,) array
        Two labels, of which the greater is the positive class and has the higher scores.
    detection_rate : float
        The fraction of unseen positives that should pass every stage.

    Returns
    -------
    SoftCascadeCalibration

    Examples
    --------
    >>> y = np.arange(2000) % 2
    >>> stage_scores = np.random.default_rng(0).normal(y[:, None] - 0.5, 1, (2000, 50))
    >>> result = calibrate_soft_cascade(stage_scores, y, detection_rate=0.95).evaluate(stage_scores)
    >>> bool(result.is_accepted[y == 1].mean() >= 0.95), bool(result.stage_counts[y == 0].mean() < 10)
    (True, True)
    """
    validate_detection_rate(detection_rate)
    scores = _validate_stage_scores(stage_scores)
    _, is_positive = encode_binary_labels(y, len(scores))
    positives, negatives = scores[is_positive].T, scores[~is_positive].T
    if positives.shape[1] < _FOLD_COUNT:
        raise InputError(f"calibration needs at least {_FOLD_COUNT} positives, not {positives.shape[1]}")
    stage_variances = scores.var(axis=0) + np.finfo(np.float32).tiny

    def fit_thresholds(fitted_positives: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the order, the thresholds, and the unit of the margin at each stage."""
        order, thresholds = order_stages(_subsample(fitted_positives), _subsample(negatives), detection_rate)
        return order, thresholds.astype(np.float64), np.sqrt(np.cumsum(stage_variances[order]))

    held_out_margins = []
    for fold in np.array_split(np.arange(positives.shape[1]), _FOLD_COUNT):
        order, thresholds, units = fit_thresholds(np.delete(positives, fold, axis=1))
        held_out_margins.append(compute_required_margins(positives[:, fold][order].cumsum(axis=0), thresholds, units))
    order, thresholds, units = fit_thresholds(positives)
    fitted_margins = compute_required_margins(positives[order].cumsum(axis=0), thresholds, units)
    margin = max(select_margin(part, detection_rate) for part in (np.concatenate(held_out_margins), fitted_margins))
    return SoftCascadeCalibration(order, apply_margin(thresholds, margin, units))


def compute_required_margins(cumulative_scores: np.ndarray, thresholds: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return for each column of (stages, samples) scores the lowest margin with which it passes `apply_margin`."""
    return ((thresholds[:, None] - cumulative_scores) / units[:, None]).max(axis=0)


def select_margin(required_margins: np.ndarray, detection_rate: float) -> float:
    """Return the conformal quantile: a new sample passes with a probability of at least `detection_rate`.

    With fewer than `1 / (1 - detection_rate)` samples, it is the maximum.
    """
    rank = min(math.ceil((len(required_margins) + 1) * detection_rate), len(required_margins))
    return float(np.sort(required_margins)[rank - 1])


def apply_margin(thresholds: np.ndarray, margin: float, units: np.ndarray) -> np.ndarray:
    """Lower `thresholds` by `margin` times the positive `units` of each stage. A negative margin raises them."""
    lowered = thresholds - margin * units
    return lowered - _ROUNDING_TOLERANCE * (np.abs(lowered) + units)


def validate_detection_rate(detection_rate: float) -> None:
    if not isinstance(detection_rate, Real) or not 0 < detection_rate <= 1:
        raise InputError(f"detection_rate must be above 0 and at most 1, not {detection_rate!r}")


def validate_labels(y: ArrayLike, sample_count: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape != (sample_count,):
        raise InputError(f"y must have one label for each of the {sample_count} samples, not the shape {labels.shape}")
    return labels


def encode_binary_labels(y: ArrayLike, sample_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two sorted classes, and a mask of the samples that have the greater one."""
    classes, class_indices = np.unique(validate_labels(y, sample_count), return_inverse=True)
    if len(classes) != 2:
        raise InputError(f"y must hold two different labels, not {len(classes)}")
    return classes, class_indices == 1


def _subsample(stage_scores: np.ndarray) -> np.ndarray:
    return stage_scores[:, :: math.ceil(stage_scores.shape[1] / _MAX_ORDERING_SAMPLE_COUNT)].astype(np.float32)


def _validate_stage_scores(stage_scores: ArrayLike) -> np.ndarray:
    scores = np.asarray(stage_scores, np.float64)
    if scores.ndim != 2 or not scores.shape[1]:
        raise InputError(f"stage_scores must have the shape (samples, stages), not {scores.shape}")
    if not np.abs(scores).max(initial=0) * scores.shape[1] < np.finfo(np.float32).max:
        raise InputError("stage_scores must be finite, and their sums within the range of float32")
    return scores
