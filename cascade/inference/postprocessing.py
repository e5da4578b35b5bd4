"""Merging of overlapping boxes."""

import numpy as np

from sitecascade.core.jit import kernel_with_gil
from sitecascade.core.nms import find_suppressors


def apply_box_voting(
    xyxy: np.ndarray, scores: np.ndarray, nms_iou: float, temperature: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Apply NMS, and replace each kept box with the weighted mean of the boxes that it suppressed.

    A box that scores `temperature` less than its suppressor has the weight 1 / e. Returns the (n, 4) boxes by
    descending score, their scores, and the total weight of each.
    """
    suppressors = find_suppressors(xyxy, scores, nms_iou)
    means, totals = _average_boxes(np.ascontiguousarray(xyxy), scores.astype(np.float64), suppressors, temperature)
    kept = totals.nonzero()[0]
    kept = kept[(-scores[kept]).argsort(kind="stable")]
    return means[kept], scores[kept], totals[kept]


@kernel_with_gil
def _average_boxes(
    xyxy: np.ndarray, scores: np.ndarray, suppressors: np.ndarray, temperature: float
) -> tuple[np.ndarray, np.ndarray]:
    means = np.zeros((len(xyxy), 4))
    totals = np.zeros(len(xyxy))
    for i in range(len(xyxy)):
        kept = suppressors[i]
        weight = np.exp((scores[i] - scores[kept]) / temperature) + 1e-300
        totals[kept] += weight
        for edge in range(4):
            means[kept, edge] += (xyxy[i, edge] - means[kept, edge]) * (weight / totals[kept])
    return means, totals


def select_top_k(scores: np.ndarray, count: int) -> np.ndarray | slice:
    """Return an index to the `count` highest scores, in any order."""
    return np.argpartition(-scores, count)[:count] if len(scores) > count else slice(None)


def concatenate_scored_boxes(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate pairs of (n, 4) boxes and (n,) scores."""
    return np.concatenate([xyxy for xyxy, _ in parts]), np.concatenate([scores for _, scores in parts])
