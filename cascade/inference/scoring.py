"""Every step that changes a score between the trees and the reported confidence, in order of application.

1. `add_window_support` (single stage)
2. `apply_platt_scaling`
3. `combine_head_logits` (two stages), or `penalise_static_scores` (single stage, before step 1), on video
4. `apply_size_prior`
5. `compute_containment_penalty`
6. `compute_sigmoid`
7. `apply_clutter_penalty`, on video
8. `smooth_confidences` (two stages), on video

To ablate a step, set its weight, penalty or time constants in `ScoringConfig` to zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.core.nms import find_suppressors

CONFIDENCE_EPSILON = 1e-6  # keeps the logits of 0 and 1 finite


@dataclass(frozen=True)
class ScoringConfig:
    """Tuned values of the scoring chain."""

    support_weight: float = 1.0
    appearance_weight: float = 0.4  # for a moving box; ghosts and swaying trees mislead the motion head
    static_penalty_logit: float = 2.0  # where appearance alone is weak: a single stage, or loose annotations
    max_size_penalty_logit: float = 2.5
    # Pairs of an intersection over the smaller box and the logit penalty added from there on.
    containment_penalties: tuple[tuple[float, float], ...] = ((0.12, 0.5), (0.45, 0.6), (0.75, 2.0))
    contact_penalty: tuple[float, float] = (0.02, 2.0)  # for a non-overlapping class
    clutter_penalty_logit: float = 1.0
    clutter_onset_seconds: float = 2.0  # the dwell time at which the penalty starts
    clutter_saturation_seconds: float = 6.0  # the dwell time at which it is complete
    clutter_exempt_confidence: float = 0.85
    # Elapsed times at which the previous and the current confidence have equal weight.
    confidence_rise_seconds: float = 0.07
    confidence_fall_seconds: float = 0.15


DEFAULT_SCORING_CONFIG = ScoringConfig()


def add_window_support(
    scores: np.ndarray, support: np.ndarray, temperature: float, config: ScoringConfig
) -> np.ndarray:
    """Raise each score by the logarithm of `support`, the total weight of the windows merged into its box."""
    return scores + config.support_weight * temperature * np.log(support)


def apply_platt_scaling(scores: np.ndarray, platt_parameters: np.ndarray) -> np.ndarray:
    """Convert ensemble scores to logits with a slope and an offset."""
    return scores * platt_parameters[0] + platt_parameters[1]


def combine_head_logits(
    appearance_logits: np.ndarray,
    motion_logits: np.ndarray,
    is_moving: np.ndarray,
    penalise_static: bool,
    config: ScoringConfig,
) -> np.ndarray:
    """Blend both heads for moving boxes. A static box has its appearance logit, with or without the penalty."""
    blended = motion_logits + config.appearance_weight * (appearance_logits - motion_logits)
    return np.where(is_moving, blended, appearance_logits - penalise_static * config.static_penalty_logit)


def penalise_static_scores(scores: np.ndarray, platt_parameters: np.ndarray, config: ScoringConfig) -> np.ndarray:
    """Subtract the static penalty, converted to score units, from the float32 scores of windows in static regions."""
    return scores - np.float32(config.static_penalty_logit / platt_parameters[0])


def apply_size_prior(
    xyxy: np.ndarray, size_map: np.ndarray, image_size: tuple[int, int], log_scale_error: float, config: ScoringConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink the scales of (n, 4) boxes towards `Scales.size_map`; return the boxes and their logit penalties.

    `log_scale_error` is the standard deviation of the boxes' own log scales: the larger, the more they change.
    """
    return _apply_size_prior(xyxy, size_map, *image_size, log_scale_error, float(config.max_size_penalty_logit))


@kernel_with_gil
def _apply_size_prior(
    xyxy: np.ndarray, size_map: np.ndarray, image_width: int, image_height: int, error: float, max_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    resized = np.empty((len(xyxy), 4))
    penalties = np.empty(len(xyxy))
    for i in range(len(xyxy)):
        x, y = (xyxy[i, 0] + xyxy[i, 2]) / 2, (xyxy[i, 1] + xyxy[i, 3]) / 2
        width, height = xyxy[i, 2] - xyxy[i, 0], xyxy[i, 3] - xyxy[i, 1]
        residual = 0.5 * np.log(width * height) - _interpolate_map(size_map, x / image_width, y / image_height, 0)
        band = _interpolate_map(size_map, x / image_width, y / image_height, 1)
        half_factor = np.exp(-residual * error**2 / (error**2 + (band / 3) ** 2)) / 2
        resized[i, 0], resized[i, 2] = x - half_factor * width, x + half_factor * width
        resized[i, 1], resized[i, 3] = y - half_factor * height, y + half_factor * height
        penalties[i] = min((residual / band) ** 2, max_penalty)
    return resized, penalties


@kernel_helper
def _interpolate_map(values: np.ndarray, x: float, y: float, layer: int) -> float:
    """Interpolate bilinearly between the cell centres of a square map; `x` and `y` run from 0 to 1."""
    last = len(values) - 1
    x, y = min(max(x * len(values) - 0.5, 0.0), last), min(max(y * len(values) - 0.5, 0.0), last)
    left, top = min(max(int(x), 0), last), min(max(int(y), 0), last)
    right, bottom = min(left + 1, last), min(top + 1, last)
    upper = values[top, left, layer] + (x - left) * (values[top, right, layer] - values[top, left, layer])
    lower = values[bottom, left, layer] + (x - left) * (values[bottom, right, layer] - values[bottom, left, layer])
    return upper + (y - top) * (lower - upper)


def compute_containment_penalty(
    xyxy: np.ndarray, logits: np.ndarray, penalise_contact: bool, config: ScoringConfig
) -> np.ndarray:
    """Return the logit penalty of each of (n, 4) boxes for intersecting a box with a higher logit.

    Such a box is usually an object part or a wrong scale, but may be an occluded object, so it is not removed.
    """
    penalties = np.zeros(len(xyxy))
    steps = (
        (config.contact_penalty, *config.containment_penalties) if penalise_contact else config.containment_penalties
    )
    for min_ios, penalty in steps if len(xyxy) > 1 else ():
        penalties[find_suppressors(xyxy, logits, min_ios, use_ios=True) != np.arange(len(xyxy))] += penalty
    return penalties


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Convert logits to probabilities without overflow."""
    return 1 / (1 + np.exp(np.minimum(-logits, 50)))


def compute_logit(confidences: Any) -> Any:
    """Convert probabilities to logits, which stay finite at 0 and 1."""
    return np.log((confidences + CONFIDENCE_EPSILON) / (1 + CONFIDENCE_EPSILON - confidences))


def apply_clutter_penalty(confidences: np.ndarray, dwell_seconds: np.ndarray, config: ScoringConfig) -> np.ndarray:
    """Lower the confidences of boxes at positions with a long dwell time. A negative dwell time exempts a box."""
    return _apply_clutter_penalty(
        confidences,
        dwell_seconds,
        config.clutter_exempt_confidence,
        config.clutter_onset_seconds,
        config.clutter_saturation_seconds,
        config.clutter_penalty_logit,
    )


@kernel_with_gil
def _apply_clutter_penalty(
    confidences: np.ndarray, dwell: np.ndarray, exempt: float, onset: float, saturation: float, penalty: float
) -> np.ndarray:
    result = np.empty(len(confidences))
    for i in range(len(confidences)):
        result[i] = confidences[i]
        if dwell[i] >= 0 and confidences[i] < exempt:
            fraction = min(max((dwell[i] - onset) / (saturation - onset), 0), 1)
            result[i] /= confidences[i] + (1 - confidences[i]) * np.exp(penalty * fraction)
    return result


def smooth_confidences(
    confidences: np.ndarray, previous_confidences: np.ndarray, elapsed_seconds: float, config: ScoringConfig
) -> np.ndarray:
    """Blend each logit with that of the same object `elapsed_seconds` earlier.

    Confidence falls more slowly than it rises, so a brief occlusion costs little and a flicker gains little.
    """
    rise, fall = config.confidence_rise_seconds, config.confidence_fall_seconds
    return _smooth_confidences(confidences, previous_confidences, float(elapsed_seconds), rise, fall)


@kernel_with_gil
def _smooth_confidences(
    confidences: np.ndarray, previous: np.ndarray, elapsed: float, rise: float, fall: float
) -> np.ndarray:
    result = np.empty(len(confidences))
    for i in range(len(confidences)):
        drop = _compute_logit(previous[i]) - _compute_logit(confidences[i])
        time_constant = fall if drop > 0 else rise
        correction = drop * time_constant / (time_constant + elapsed) if time_constant > 0 else 0.0
        result[i] = 1 / (1 + np.exp(-_compute_logit(confidences[i]) - correction))
    return result


@kernel_helper
def _compute_logit(confidence: float) -> float:
    return np.log((confidence + CONFIDENCE_EPSILON) / (1 + CONFIDENCE_EPSILON - confidence))
