"""Greedy non-maximum suppression, in memory that grows linearly with the number of boxes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.errors import InputError
from sitecascade.core.jit import kernel, kernel_helper

_LEAF_SIZE = 8  # boxes per R-tree leaf
_MAX_UNINDEXED_BOXES = 128  # up to this count, spatial sorting costs more than it saves


def apply_nms(
    xyxy: ArrayLike,
    scores: ArrayLike,
    max_overlap: ArrayLike = 0.5,
    groups: ArrayLike | None = None,
    *,
    use_ios: bool = False,
) -> np.ndarray:
    """Apply greedy non-maximum suppression.

    Parameters
    ----------
    xyxy : (n, 4) array
        Boxes in pixels.
    scores : (n,) array
        Of any sign. The lower index wins a tie.
    max_overlap : float or (n,) array
        Maximum overlap of two kept boxes. Where their thresholds differ, the higher one applies.
    groups : (n,) integer array, optional
        Only boxes of the same group, such as a class, suppress each other.
    use_ios : bool
        Measure overlap as intersection over the smaller area (IoS) instead of IoU.

    Returns
    -------
    (k,) integer array
        Indices of the kept boxes, by descending score.

    Examples
    --------
    >>> apply_nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], [-2.0, -1.0, -3.0]).tolist()
    [1, 2]
    """
    order, suppressors = _run_nms(xyxy, scores, max_overlap, groups, use_ios)
    return order[suppressors[order] == order]


def find_suppressors(
    xyxy: ArrayLike,
    scores: ArrayLike,
    max_overlap: ArrayLike = 0.5,
    groups: ArrayLike | None = None,
    *,
    use_ios: bool = False,
) -> np.ndarray:
    """Return the (n,) index of the box that suppresses each box in `apply_nms`; a kept box gets its own index."""
    return _run_nms(xyxy, scores, max_overlap, groups, use_ios)[1]


def _run_nms(
    xyxy: ArrayLike, scores: ArrayLike, max_overlap: ArrayLike, groups: ArrayLike | None, use_ios: bool
) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.array(xyxy, np.float64, order="C").reshape(-1, 4)
    scores = np.asarray(scores, np.float64)
    n = len(boxes)
    group = np.zeros(n, np.int64) if groups is None else np.array(groups, np.int64)
    if scores.shape != (n,) or group.shape != (n,):
        raise InputError(f"{n} boxes need as many scores and groups, not {scores.shape} and {group.shape}")
    order = (-scores).argsort(kind="stable")
    leaves_per_slab = math.isqrt(n // _LEAF_SIZE) + 1
    packed = order if n <= _MAX_UNINDEXED_BOXES else _compute_rtree_order(boxes, leaves_per_slab)
    thresholds = np.full(n, max_overlap, np.float64)
    return order, _suppress_boxes(boxes, order, packed, thresholds, group, leaves_per_slab, use_ios)


def _compute_rtree_order(boxes: np.ndarray, leaves_per_slab: int) -> np.ndarray:
    """Sort boxes into a two-level R-tree: vertical slabs of equal count, each split by y into leaves."""
    slabs = np.empty(len(boxes), np.uint16)
    slabs[np.argsort(boxes[:, 0])] = np.arange(len(boxes)) // (leaves_per_slab * _LEAF_SIZE)
    by_top = np.argsort(boxes[:, 1])
    return by_top[np.argsort(slabs[by_top], kind="stable")]


@kernel
def _suppress_boxes(
    xyxy: np.ndarray, order: np.ndarray, packed: np.ndarray, thresholds: np.ndarray, groups: np.ndarray,
    leaves_per_slab: int, use_ios: bool,
) -> np.ndarray:  # fmt: skip
    n = len(xyxy)
    boxes = np.empty((n, 4))
    packed_index = np.empty(n, np.int64)
    suppressors = np.empty(n, np.int64)
    is_active = np.empty(n, np.bool_)  # in packed order, like `boxes`, for memory locality
    for i in range(n):
        packed_index[packed[i]] = i
        suppressors[i] = -1
        is_active[i] = True
        for coordinate in range(4):
            boxes[i, coordinate] = xyxy[packed[i], coordinate] if np.isfinite(xyxy[packed[i], coordinate]) else 0
    leaves = _compute_bounding_boxes(boxes, _LEAF_SIZE)
    slabs = _compute_bounding_boxes(leaves, leaves_per_slab)
    for best in order:
        if suppressors[best] >= 0:
            continue
        index = packed_index[best]
        suppressors[best] = best
        is_active[index] = False
        left, top, right, bottom = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        area = (right - left) * (bottom - top)
        for slab in range(len(slabs)):
            if slabs[slab, 2] <= left or slabs[slab, 0] >= right:
                continue
            for leaf in range(slab * leaves_per_slab, min((slab + 1) * leaves_per_slab, len(leaves))):
                if leaves[leaf, 3] <= top or leaves[leaf, 1] >= bottom:
                    continue
                for i in range(leaf * _LEAF_SIZE, min((leaf + 1) * _LEAF_SIZE, len(boxes))):
                    width = max(min(right, boxes[i, 2]) - max(left, boxes[i, 0]), 0.0)
                    intersection = width * max(min(bottom, boxes[i, 3]) - max(top, boxes[i, 1]), 0.0)
                    other_area = (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1])
                    denominator = min(area, other_area) if use_ios else area + other_area - intersection
                    if (intersection > max(thresholds[best] * denominator, 0.0)) & is_active[i]:
                        candidate = packed[i]
                        if groups[candidate] == groups[best] and intersection > thresholds[candidate] * denominator:
                            suppressors[candidate] = best
                            is_active[i] = False
    return suppressors


@kernel_helper
def _compute_bounding_boxes(boxes: np.ndarray, group_size: int) -> np.ndarray:
    """Return the bounding box of every `group_size` consecutive boxes."""
    bounds = np.empty(((len(boxes) + group_size - 1) // group_size, 4))
    for i in range(len(boxes)):
        for coordinate in range(4):
            bound = bounds[i // group_size, coordinate]
            edge = boxes[i, coordinate]
            if i % group_size == 0 or (edge < bound if coordinate < 2 else edge > bound):
                bounds[i // group_size, coordinate] = edge
    return bounds
