"""Removal and joining of fragments: boxes that are truncated by a tile border.

Boxes of two tiles are compared only within the intersection of the tiles. There a fragment has a high IoU with the
complete box of its object and with the object's other fragments, while a small object in front of a large one does not.
"""

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.jit import kernel, kernel_helper

_BORDER_MARGIN_FRACTION = 0.02  # of the tile width and height: predicted boxes seldom reach the border exactly
_MIN_COMPLETE_BOX_IOU = 0.25  # between a fragment and a complete box of the same class
_MIN_OTHER_CLASS_IOU = 0.8  # between a fragment and a complete box of another class
_MIN_FRAGMENT_PAIR_IOU = 0.5
_MAX_SIMILAR_TILE_AREA_RATIO = 2  # a larger tile has too low a resolution to contradict a fragment

_COMPLETE = 0
_FRAGMENT = 1
_REMOVED = 2

type _Box = tuple[float, float, float, float]


def compute_tile_interiors(tiles: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the `xyxy` region of each tile in which a box is complete; it is unbounded at the image borders."""
    return np.where(tiles == (0, 0, *size), (-np.inf, -np.inf, np.inf, np.inf), tiles - _compute_margins(tiles))


def merge_border_fragments(
    detections: Detections, tile_index: np.ndarray, tiles: np.ndarray, interiors: np.ndarray
) -> tuple[Detections, np.ndarray]:
    """Remove or join the boxes that tile borders truncate.

    A fragment is removed if another tile has the complete box. Otherwise it is joined with the object's other
    fragments. An unmatched fragment is removed only if a tile of similar or higher resolution contains it entirely.

    Parameters
    ----------
    detections : Detections
        In image coordinates, sorted by tile.
    tile_index : ndarray of shape (n_boxes,), int
    tiles, interiors : ndarray of shape (n_tiles, 4)
        `xyxy` in pixels; `interiors` is from `compute_tile_interiors`.

    Returns
    -------
    detections, tile_index
        The remaining boxes, and the tile of each.
    """
    padded_tiles = tiles + _compute_margins(tiles)  # so that tiles without overlap still intersect
    limits = interiors.take(tile_index, axis=0)
    is_edge_truncated = np.hstack([detections.xyxy[:, :2] <= limits[:, :2], detections.xyxy[:, 2:] >= limits[:, 2:]])
    state = np.full(len(detections), _COMPLETE, np.int64)
    state[np.nonzero(is_edge_truncated)[0]] = _FRAGMENT
    extended = np.ascontiguousarray(np.where(is_edge_truncated, padded_tiles.take(tile_index, axis=0), detections.xyxy))
    tile_offsets = np.searchsorted(tile_index, np.arange(len(tiles) + 1))
    root = _match_fragments(extended, detections.class_id.copy(), state, tile_offsets, padded_tiles, interiors)

    xyxy = detections.xyxy.copy()
    confidence = detections.confidence.copy()
    joined = np.flatnonzero(root != np.arange(len(detections)))
    np.minimum.at(xyxy[:, :2], root[joined], detections.xyxy[joined, :2])
    np.maximum.at(xyxy[:, 2:], root[joined], detections.xyxy[joined, 2:])
    np.maximum.at(confidence, root[joined], detections.confidence[joined])
    state[joined] = _REMOVED
    is_kept = state != _REMOVED
    return detections.replace(xyxy=xyxy, confidence=confidence)[is_kept], tile_index[is_kept]


def _compute_margins(tiles: np.ndarray) -> np.ndarray:
    """Return the `xyxy` offsets that expand each tile by its border margin."""
    margin = np.maximum(_BORDER_MARGIN_FRACTION * boxes.get_sizes(tiles), 1)
    return np.hstack([-margin, margin])


@kernel
def _match_fragments(
    xyxy: np.ndarray,
    class_id: np.ndarray,
    state: np.ndarray,
    tile_offsets: np.ndarray,
    tiles: np.ndarray,
    interiors: np.ndarray,
) -> np.ndarray:
    """Mark removed fragments in `state`, and return each box's union-find root: the first fragment of its object."""
    parent = np.arange(len(xyxy))
    candidates = np.empty(len(xyxy), np.int64)
    is_joined = np.zeros(len(xyxy), np.bool_)
    is_contradicted = np.zeros(len(xyxy), np.bool_)
    for candidate_state in range(2):  # _COMPLETE, then _FRAGMENT
        min_iou = _MIN_COMPLETE_BOX_IOU if candidate_state == _COMPLETE else _MIN_FRAGMENT_PAIR_IOU
        for index in range(len(tiles)):
            tile = _get_box(tiles, index)
            for other_index in range(len(tiles)):
                other_tile = _get_box(tiles, other_index)
                if other_index == index or _compute_intersection(tile, other_tile) <= 0:
                    continue
                can_contradict = _compute_area(other_tile) <= _MAX_SIMILAR_TILE_AREA_RATIO * _compute_area(tile)
                candidate_count = 0
                for j in range(tile_offsets[other_index], tile_offsets[other_index + 1]):
                    if state[j] == candidate_state and _compute_intersection(_get_box(xyxy, j), tile) > 0:
                        candidates[candidate_count] = j
                        candidate_count += 1
                for i in range(tile_offsets[index], tile_offsets[index + 1]):
                    fragment = _get_box(xyxy, i)
                    visible_area = _compute_intersection(fragment, other_tile)
                    if state[i] != _FRAGMENT or visible_area <= 0:
                        continue
                    interior_area = _compute_intersection(fragment, _get_box(interiors, other_index))
                    is_contradicted[i] |= can_contradict and interior_area >= _compute_area(fragment)
                    best_index = -1
                    best_iou = min_iou
                    for k in range(candidate_count):
                        j = candidates[k]
                        candidate = _get_box(xyxy, j)
                        intersection = _compute_intersection(fragment, candidate)
                        if intersection <= 0:
                            continue
                        iou = intersection / (visible_area + _compute_intersection(candidate, tile) - intersection)
                        is_misclassified = candidate_state == _COMPLETE and iou > _MIN_OTHER_CLASS_IOU
                        if iou > best_iou and (class_id[i] == class_id[j] or is_misclassified):
                            best_index, best_iou = j, iou
                    if best_index >= 0 and candidate_state == _COMPLETE:
                        state[i] = _REMOVED
                    elif best_index >= 0:
                        is_joined[i] = True
                        is_joined[best_index] = True
                        root, other_root = _find_root(parent, i), _find_root(parent, best_index)
                        parent[max(root, other_root)] = min(root, other_root)
    for i in range(len(xyxy)):
        parent[i] = _find_root(parent, i)
        if is_contradicted[i] and not is_joined[i]:
            state[i] = _REMOVED
    return parent


@kernel_helper
def _get_box(xyxy: np.ndarray, i: int) -> _Box:
    return xyxy[i, 0], xyxy[i, 1], xyxy[i, 2], xyxy[i, 3]


@kernel_helper
def _compute_intersection(a: _Box, b: _Box) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0.0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)


@kernel_helper
def _compute_area(box: _Box) -> float:
    return _compute_intersection(box, box)


@kernel_helper
def _find_root(parent: np.ndarray, i: int) -> int:
    while parent[i] != i:
        i = parent[i]
    return i
