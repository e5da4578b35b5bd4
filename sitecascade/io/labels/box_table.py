"""All boxes of a data set as one float64 array of shape (n, COLUMN_COUNT), and the operations on it."""

from enum import IntEnum
from itertools import pairwise

import numpy as np

from sitecascade.core.detections import Detections

IMAGE = 0  # index into the builder's records
XYXY = slice(1, 5)  # pixels from 0
CONFIDENCE = 5
CLASS = 6
TRACK = 7  # -1 if there is none
KIND = 8  # a BoxKind
GROUP = 9  # shared by the parts of one object; -1 if there is none
COLUMN_COUNT = 10

_DUPLICATE_TOLERANCE_PIXELS = 1.0
_DUPLICATE_TOLERANCE_FRACTION = 0.05  # of the box's width or height


class BoxKind(IntEnum):
    """What a row stands for. The first two equal the value of an ignore flag."""

    OBJECT = 0
    IGNORE_REGION = 1
    UNKNOWN_EXTENT = 2  # a point, line or skeleton on an object whose box is not given


def merge_groups(table: np.ndarray) -> np.ndarray:
    """Replace the parts that share an image, a class and a group id by the box around them."""
    rows = np.flatnonzero((table[:, GROUP] >= 0) & (table[:, KIND] != BoxKind.UNKNOWN_EXTENT))
    if not len(rows):
        return table
    keys = table[rows][:, [IMAGE, CLASS, KIND, GROUP]]
    _, first_indices, group_indices = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    first_rows = rows[first_indices][group_indices]
    table = table.copy()
    xyxy = table[:, XYXY]
    np.minimum.at(xyxy[:, :2], first_rows, xyxy[rows, :2])
    np.maximum.at(xyxy[:, 2:], first_rows, xyxy[rows, 2:])
    return np.delete(table, rows[rows != first_rows], axis=0)


def find_duplicates(table: np.ndarray, across_tracks: bool) -> np.ndarray:
    """The indices of the rows that repeat another box of the same image and class.

    Boxes of one track, or of none, may differ by a pixel. With `across_tracks`, identical boxes of different tracks are
    duplicates too: a pasted shape gets a new id.
    """
    keys = table[:, [IMAGE, CLASS, KIND]]
    order = np.lexsort([*table[:, XYXY].T[::-1], *keys.T[::-1]])
    keys = keys[order]
    xyxy = table[order, XYXY]
    difference = np.abs(np.diff(xyxy, axis=0))
    sizes = np.tile(np.abs(xyxy[1:, 2:] - xyxy[1:, :2]), 2)
    tolerance = np.minimum(_DUPLICATE_TOLERANCE_PIXELS, _DUPLICATE_TOLERANCE_FRACTION * sizes)
    is_duplicate = (difference <= tolerance).all(axis=1) & (np.diff(table[order, TRACK]) == 0)
    if across_tracks:
        is_duplicate |= (difference == 0).all(axis=1)
    return order[1:][is_duplicate & (keys[1:] == keys[:-1]).all(axis=1)]


def split_by_image(table: np.ndarray, image_count: int) -> list[Detections]:
    """The boxes of each image. Track ids and ignore flags are columns only if some box has one."""
    table = table[np.argsort(table[:, IMAGE], kind="stable")]
    xyxy = table[:, XYXY].copy()
    confidence = table[:, CONFIDENCE].copy()
    class_ids = table[:, CLASS].astype(np.int64)
    track_ids = table[:, TRACK].astype(np.int64)
    ignore = table[:, KIND] != BoxKind.OBJECT
    has_tracks = (track_ids >= 0).any()
    has_ignore_regions = ignore.any()
    edges = np.searchsorted(table[:, IMAGE], np.arange(image_count + 1)).tolist()
    return [
        Detections(
            xyxy[start:stop],
            confidence[start:stop],
            class_ids[start:stop],
            track_ids[start:stop] if has_tracks else None,
            ignore=ignore[start:stop] if has_ignore_regions else None,
        )
        for start, stop in pairwise(edges)
    ]
