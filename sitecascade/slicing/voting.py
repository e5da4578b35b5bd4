"""Confidence voting among the tiles that contain a box at a detectable scale."""

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.jit import kernel
from sitecascade.slicing.scales import compute_scales

# A tile's vote weight rises linearly from 0 to 1 between these ratios of box scale to tile scale.
_ZERO_WEIGHT_SCALE_RATIO = 0.03
_FULL_WEIGHT_SCALE_RATIO = 0.1
_MIN_VOTE_WEIGHT = 1e-3
_VOTE_FRACTION = 0.5  # the remainder is the kept box's own confidence


def compute_voted_confidence(
    detections: Detections,
    suppressor: np.ndarray,
    tile_index: np.ndarray,
    tiles: np.ndarray,
    interiors: np.ndarray,
    min_confidence: np.ndarray,
    max_scales: np.ndarray,
) -> np.ndarray:
    """Lower the confidence of each box that NMS keeps towards the weighted mean of the tiles' votes.

    A tile votes with the confidence of its box that the kept box suppressed. A tile that has no such box, although its
    interior contains the kept box, votes with `min_confidence`. No confidence therefore falls below that value.

    Parameters
    ----------
    detections : Detections
        In image coordinates.
    suppressor, tile_index : ndarray of shape (n_boxes,), int
        For each box, the box that suppresses it (itself if it is kept) and its tile.
    tiles, interiors : ndarray of shape (n_tiles, 4)
        `xyxy` in pixels.
    min_confidence : ndarray of shape (n_boxes,) or ()
        The detector's operating point.
    max_scales : ndarray of shape (n_tiles,)
        A tile without a matching box does not vote on boxes of this scale or more, in pixels.

    Returns
    -------
    ndarray of shape (n_boxes,)
    """
    deficit = _compute_vote_deficit(
        np.array(detections.xyxy, order="C"),
        detections.confidence.copy(),
        np.full(len(detections), min_confidence, np.float64),
        suppressor,
        tile_index,
        compute_scales(tiles),
        interiors,
        max_scales,
    )
    return detections.confidence - _VOTE_FRACTION * deficit


@kernel
def _compute_vote_deficit(
    xyxy: np.ndarray,
    confidence: np.ndarray,
    min_confidence: np.ndarray,
    suppressor: np.ndarray,
    tile_index: np.ndarray,
    tile_scale: np.ndarray,
    interiors: np.ndarray,
    max_scales: np.ndarray,
) -> np.ndarray:
    """Return each kept box's confidence minus the weighted mean of its votes."""
    deficit = np.zeros(len(xyxy))
    detection_weight = np.zeros(len(xyxy))  # of the tiles that detected the object
    no_detection_weight = np.zeros(len(xyxy))  # of the tiles that contain it and did not
    for i in range(len(xyxy)):
        kept = suppressor[i]
        left, top, right, bottom = xyxy[kept, 0], xyxy[kept, 1], xyxy[kept, 2], xyxy[kept, 3]
        scale = np.sqrt(max((right - left) * (bottom - top), 0.0))
        start, stop = (0, len(interiors)) if i == kept else (tile_index[i], tile_index[i] + 1)
        for tile in range(start, stop):
            is_contained = (
                (left > interiors[tile, 0])
                & (top > interiors[tile, 1])
                & (right < interiors[tile, 2])
                & (bottom < interiors[tile, 3])
                & (scale < max_scales[tile])
            )
            if not is_contained and tile != tile_index[i]:
                continue
            excess_ratio = scale / tile_scale[tile] - _ZERO_WEIGHT_SCALE_RATIO
            weight = min(
                max(excess_ratio / (_FULL_WEIGHT_SCALE_RATIO - _ZERO_WEIGHT_SCALE_RATIO), _MIN_VOTE_WEIGHT), 1.0
            )
            if tile == tile_index[i]:
                deficit[kept] += weight * (confidence[kept] - confidence[i])
                detection_weight[kept] += weight
            if is_contained and i == kept and tile != tile_index[i]:
                no_detection_weight[kept] += weight
            elif is_contained and i != kept:
                no_detection_weight[kept] -= weight  # cancels this tile's term in the iteration of the kept box
    for i in range(len(xyxy)):
        if suppressor[i] == i:
            weight = max(no_detection_weight[i], 0.0)
            deficit[i] += weight * max(confidence[i] - min_confidence[i], 0.0)
            deficit[i] /= detection_weight[i] + weight
    return deficit
