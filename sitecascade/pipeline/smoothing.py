"""Temporal smoothing of the confidence and size of detections."""

import numpy as np

from sitecascade.cascade.inference.scoring import (
    CONFIDENCE_EPSILON,
    DEFAULT_SCORING_CONFIG,
    ScoringConfig,
    smooth_confidences,
)
from sitecascade.core.detections import Detections
from sitecascade.core.jit import kernel_with_gil
from sitecascade.core.nms import find_suppressors

_MATCH_IOU = 0.46  # with a box of the previous frame; boxes within one frame overlap less
_SIZE_TIME_CONSTANT_SECONDS = 0.12


def smooth_detections(
    detections: Detections, previous: Detections, elapsed_seconds: float, config: ScoringConfig = DEFAULT_SCORING_CONFIG
) -> Detections:
    """Blend confidence and size with those of the same objects in `previous`; sort by descending confidence."""
    previous_count = len(previous)
    xyxy = np.concatenate([previous.xyxy, detections.xyxy])
    confidence = np.concatenate([previous.confidence, detections.confidence])
    ranks = np.concatenate([previous.confidence + 2, detections.confidence])  # previous boxes rank first
    matches = find_suppressors(xyxy, ranks, _MATCH_IOU, np.concatenate([previous.class_id, detections.class_id]))
    matched = np.flatnonzero(_smooth_sizes(xyxy, confidence, matches, previous_count, float(elapsed_seconds)))
    confidence[matched] = smooth_confidences(confidence[matched], confidence[matches[matched]], elapsed_seconds, config)
    order = (-confidence[previous_count:]).argsort(kind="stable")
    return Detections(xyxy[previous_count:][order], confidence[previous_count:][order], detections.class_id[order])


@kernel_with_gil
def _smooth_sizes(
    xyxy: np.ndarray, confidence: np.ndarray, matches: np.ndarray, previous_count: int, elapsed_seconds: float
) -> np.ndarray:
    """Resize, in place, the first current box that matches each previous box; return a mask of those resized."""
    is_matched = np.zeros(len(xyxy), np.bool_)
    for i in range(previous_count, len(xyxy)):
        previous = matches[i]
        if previous >= previous_count or matches[previous] < 0:
            continue
        matches[previous] = -1
        is_matched[i] = True
        ratio = min(confidence[previous] / (confidence[i] + CONFIDENCE_EPSILON), 1)
        weight = ratio * _SIZE_TIME_CONSTANT_SECONDS / (_SIZE_TIME_CONSTANT_SECONDS + elapsed_seconds)
        for axis in range(2):
            size = xyxy[i, axis + 2] - xyxy[i, axis]
            size_change = size * (((xyxy[previous, axis + 2] - xyxy[previous, axis]) / size) ** weight - 1)
            xyxy[i, axis] -= size_change / 2
            xyxy[i, axis + 2] += size_change / 2
    return is_matched
