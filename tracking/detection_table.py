"""Detections as the table that the other kernels read; `state` lists its columns."""

import math

import numpy as np

from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.tracking.state import (
    CLASS_ID,
    COLUMN_COUNT,
    CONFIDENCE,
    COUNT,
    DUPLICATION,
    EVIDENCE,
    HEIGHT,
    MEAN,
    SOURCE_INDEX,
    WIDTH,
    X,
    Y,
)

_MAX_LENGTH_PIXELS = 1e9
_MAX_LOGIT_COUNT = 2000  # detections in the running mean
_MIN_MEAN_LOGIT = 0.8
_MIN_EVIDENCE = -1.0
_MAX_EVIDENCE = 1.5
_SAME_OBJECT_IOU = 0.8  # from here two boxes are one object, whatever their classes


@kernel_with_gil
def build_table(
    xyxy: np.ndarray,
    confidence: np.ndarray,
    class_id: np.ndarray,
    scenes: np.ndarray,
    configs: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Return the table of the usable detections, and whether all were finite.

    Detectors scale their confidences differently, so the evidence is a logit relative to that of `start_confidence`,
    in units of its running mean.
    """
    config = configs[0]
    table = np.empty((len(xyxy), COLUMN_COUNT))
    row_count = 0
    start_logit = _compute_logit(config.start_confidence)
    for i in _sort_by_centre(xyxy):
        width, height = xyxy[i, 2] - xyxy[i, 0], xyxy[i, 3] - xyxy[i, 1]
        if not abs(xyxy[i, 0]) + abs(xyxy[i, 1]) + abs(width) + abs(height) + abs(confidence[i]) < _MAX_LENGTH_PIXELS:
            return table, False
        if min(width, height) > 1 / _MAX_LENGTH_PIXELS and confidence[i] >= config.min_confidence:
            row = table[row_count]
            for column in range(COLUMN_COUNT):
                row[column] = 0.0
            row[X], row[Y] = xyxy[i, 0] + width / 2, xyxy[i, 1] + height / 2
            row[WIDTH], row[HEIGHT] = width, height
            row[CONFIDENCE] = min(confidence[i], 1.0)
            row[CLASS_ID] = class_id[i]
            row[SOURCE_INDEX] = i
            row[EVIDENCE] = 1.0 if config.is_plain else _compute_logit(row[CONFIDENCE]) - start_logit
            row_count += 1
    if not config.is_plain:
        _normalise_evidence(table[:row_count], scenes[0].logit)
        row_count = _suppress_duplicates(table[:row_count])
    return table[:row_count], True


@kernel_helper
def _sort_by_centre(xyxy: np.ndarray) -> np.ndarray:
    """Return the stable order by centre x. A Shell sort: calling NumPy's costs more, and Numba's compiles slowly."""
    order = np.empty(len(xyxy), np.int64)
    keys = np.empty(len(xyxy))
    for i in range(len(xyxy)):
        order[i], keys[i] = i, xyxy[i, 0] + xyxy[i, 2]
    gap = len(xyxy)
    while gap > 1:
        gap = gap * 2 // 5 | 1
        for i in range(gap, len(xyxy)):
            index, key = order[i], keys[i]
            j = i
            while j >= gap and (keys[j - gap] > key or (keys[j - gap] == key and order[j - gap] > index)):
                order[j], keys[j] = order[j - gap], keys[j - gap]
                j -= gap
            order[j], keys[j] = index, key
    return order


@kernel_helper
def _compute_logit(confidence: float) -> float:
    return math.log((confidence + 0.01) / (1.01 - confidence))


@kernel_helper
def _normalise_evidence(table: np.ndarray, logit: np.ndarray) -> None:
    for j in range(len(table)):
        if table[j, EVIDENCE] >= 0:
            logit[COUNT] = min(logit[COUNT] + 1, _MAX_LOGIT_COUNT)
            logit[MEAN] += (table[j, EVIDENCE] - logit[MEAN]) / logit[COUNT]
    unit = max(logit[MEAN], _MIN_MEAN_LOGIT)
    for j in range(len(table)):
        table[j, EVIDENCE] = min(max(table[j, EVIDENCE] / unit, _MIN_EVIDENCE), _MAX_EVIDENCE)


@kernel_helper
def _suppress_duplicates(table: np.ndarray) -> int:
    """Fill in `DUPLICATION`, remove the weaker of two boxes on one object, and return the new row count."""
    max_width = 0.0
    for j in range(len(table)):
        max_width = max(max_width, table[j, WIDTH])
    for j in range(len(table)):
        for k in range(j + 1, len(table)):
            if table[k, X] - table[j, X] >= (table[j, WIDTH] + max_width) / 2:
                break
            intersection = 1.0
            for axis in range(2):
                first, second = table[j, WIDTH + axis], table[k, WIDTH + axis]
                length = (first + second) / 2 - abs(table[j, axis] - table[k, axis])
                intersection *= max(min(length, min(first, second)), 0.0)
            if intersection == 0 or table[j, CONFIDENCE] == table[k, CONFIDENCE]:
                continue
            first, second = table[j, WIDTH] * table[j, HEIGHT], table[k, WIDTH] * table[k, HEIGHT]
            weaker = j if table[j, CONFIDENCE] < table[k, CONFIDENCE] else k
            if intersection > _SAME_OBJECT_IOU * (first + second - intersection):
                table[weaker, DUPLICATION] = np.inf
            elif table[j, CLASS_ID] == table[k, CLASS_ID]:
                duplication = intersection / min(first, second) * abs(table[j, EVIDENCE] - table[k, EVIDENCE])
                table[weaker, DUPLICATION] = max(table[weaker, DUPLICATION], duplication)
    row_count = 0
    for j in range(len(table)):
        if table[j, DUPLICATION] < np.inf:
            for column in range(COLUMN_COUNT):
                table[row_count, column] = table[j, column]
            row_count += 1
    return row_count
