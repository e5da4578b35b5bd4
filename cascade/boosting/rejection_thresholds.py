"""Stage order and rejection thresholds of a soft cascade (Bourdev and Brandt, 2005).

Arrays of stage scores have the shape (stages, samples), and hold the output of each tree.
"""

from dataclasses import dataclass, replace

import numpy as np

from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.core.jit import kernel, kernel_helper


@dataclass(frozen=True)
class RejectionConfig:
    """Tuned values of the rejection thresholds."""

    window_detection_rate: float = 0.96  # a scan covers each object with several windows
    rejection_alpha: float = -12.0  # Bourdev and Brandt's alpha; a negative value rejects early
    margin_deviations: float = 0.1  # a small held-out set does not contain the worst case
    min_deviation_factor: float = 8  # times the standard deviation of the score with random leaves
    # The maximum false positive rate after n comparisons is `false_positive_factor * (n / 2) ** -1.5`.
    false_positive_factor: float = 3.0
    min_false_positive_count: int = 4


REJECTION = RejectionConfig()


def calibrate_ensemble(
    ensemble: TreeEnsemble,
    positive_stage_scores: np.ndarray,
    negative_stage_scores: np.ndarray,
    detection_rate: float = REJECTION.window_detection_rate,
    margin: float = REJECTION.margin_deviations,
) -> TreeEnsemble:
    """Apply `order_stages` to `ensemble`, and lower the thresholds by `margin` standard deviations of the score."""
    order, rejection_thresholds = order_stages(positive_stage_scores, negative_stage_scores, detection_rate)
    # The held-out positives may all have the same score, and a new one must still survive a few negative stages.
    min_deviations = REJECTION.min_deviation_factor * np.sqrt(np.cumsum(ensemble.leaves[order].var(axis=1)))
    deviations = np.maximum(np.cumsum(positive_stage_scores[order], axis=0).std(axis=1), min_deviations)
    rejection_thresholds -= margin * deviations
    return replace(ensemble[order], rejection_thresholds=rejection_thresholds)


def order_stages(
    positive_stage_scores: np.ndarray, negative_stage_scores: np.ndarray, detection_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (stages,) int64 stage order and the float32 rejection thresholds, for float32 stage scores.

    Stage t of T may reject a fraction of the positives proportional to exp(alpha t / T), and the fractions sum to
    1 - `detection_rate`. The next stage is always the one that best separates the class means of the survivors.
    """
    stage_count, positive_count = positive_stage_scores.shape
    fractions = np.exp(REJECTION.rejection_alpha * np.arange(stage_count) / stage_count)
    max_rejected_counts = (1 - detection_rate) * positive_count * np.cumsum(fractions) / fractions.sum()
    return _order_stages(
        np.ascontiguousarray(positive_stage_scores.T),
        np.ascontiguousarray(negative_stage_scores.T),
        np.floor(max_rejected_counts + 1e-9).astype(np.int64),
    )


def cap_false_positive_rate(cascade: TreeEnsemble, background_stage_scores: np.ndarray) -> TreeEnsemble:
    """Raise the thresholds of `cascade` where too many background patches survive, which bounds the cost of a scan."""
    thresholds = cascade.rejection_thresholds.copy()
    cumulative_scores = np.cumsum(background_stage_scores, axis=0)
    patch_count = cumulative_scores.shape[1]
    survivors = np.arange(patch_count)
    for stage, scores in enumerate(cumulative_scores):
        comparison_count = cascade.depth * (stage + 1)
        max_count = int(patch_count * REJECTION.false_positive_factor * (comparison_count / 2) ** -1.5)
        max_count = max(max_count, REJECTION.min_false_positive_count)
        if len(survivors) > max_count:
            thresholds[stage] = max(thresholds[stage], np.partition(scores[survivors], -max_count)[-max_count])
        survivors = survivors[scores[survivors] >= thresholds[stage]]
    return replace(cascade, rejection_thresholds=thresholds)


@kernel
def _order_stages(
    positives: np.ndarray, negatives: np.ndarray, max_rejected_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`positives` and `negatives` have the shape (samples, stages); `max_rejected_counts` is cumulative."""
    stage_count = len(max_rejected_counts)
    order = np.empty(stage_count, np.int64)
    thresholds = np.empty(stage_count, np.float32)
    positive_scores = np.zeros(len(positives), np.float32)
    negative_scores = np.zeros(len(negatives), np.float32)
    positive_sums = _sum_stage_scores(positives)
    negative_sums = _sum_stage_scores(negatives)
    positive_count = len(positives)
    negative_count = len(negatives)
    for position in range(stage_count):
        best_stage = 0
        best_separation = -np.inf
        for stage in range(stage_count):
            separation = positive_sums[stage] / positive_count - negative_sums[stage] / max(negative_count, 1)
            if separation > best_separation:
                best_stage = stage
                best_separation = separation
        order[position] = best_stage
        positive_sums[best_stage] = -np.inf  # excludes the stage from later positions
        for i in range(len(positives)):
            positive_scores[i] += positives[i, best_stage]
        for i in range(len(negatives)):
            negative_scores[i] += negatives[i, best_stage]
        rejected_count = len(positives) - positive_count
        thresholds[position] = _find_threshold(positive_scores, max_rejected_counts[position] - rejected_count)
        positive_count -= _reject_samples(positives, positive_scores, positive_sums, thresholds[position])
        negative_count -= _reject_samples(negatives, negative_scores, negative_sums, thresholds[position])
    return order, thresholds


@kernel_helper
def _sum_stage_scores(stage_scores: np.ndarray) -> np.ndarray:
    sums = np.zeros(stage_scores.shape[1])
    for i in range(len(stage_scores)):
        for stage in range(stage_scores.shape[1]):
            sums[stage] += stage_scores[i, stage]
    return sums


@kernel_helper
def _find_threshold(scores: np.ndarray, max_rejected_count: int) -> float:
    """Return the highest score with at most `max_rejected_count` scores below it. Tied scores are never split."""
    threshold = -np.inf
    while max_rejected_count >= 0:
        next_score = np.inf
        tie_count = 0
        for score in scores:
            if threshold < score <= next_score:
                tie_count = tie_count + 1 if score == next_score else 1
                next_score = score
        if next_score == np.inf:
            break
        threshold = next_score
        max_rejected_count -= tie_count
    return threshold


@kernel_helper
def _reject_samples(stage_scores: np.ndarray, scores: np.ndarray, sums: np.ndarray, threshold: float) -> int:
    """Subtract the samples below `threshold` from `sums`, mark them with an infinite score, and return their count."""
    rejected_count = 0
    for i in range(len(scores)):
        if scores[i] < threshold:
            scores[i] = np.inf
            rejected_count += 1
            for stage in range(len(sums)):
                sums[stage] -= stage_scores[i, stage]
    return rejected_count
