"""MODA, MOTA, IDF1 and HOTA in percent: those of `sitecascade.score`, and a compiled estimate for searches.

The estimate takes a fraction of a millisecond for a clip. It ignores classes, and treats ignored boxes as detection
metrics do.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

import sitecascade as sc
from benchmarks.tracking.clips import Clip
from benchmarks.tracking.replay import Boxes
from sitecascade.tracking.assignment import solve_assignment

_HOTA_LEVEL_COUNT = 19  # IoU 0.05 to 0.95


class Metrics(NamedTuple):
    """All but `moda` are NaN if the truth has no ids."""

    moda: float
    mota: float
    idf1: float
    hota: float


def compute_metrics(clip: Clip, frames: list[sc.Detections]) -> Metrics:
    """Score the boxes of each frame with `sitecascade.score`, all classes as one."""
    scored = [index for index, labels in enumerate(clip.truth) if labels is not None]
    truth, predictions = (
        sc.Dataset([sc.Sample(str(index), each[index].replace(class_id=None), index + 1) for index in scored])
        for each in (clip.truth, frames)
    )
    scores = sc.score(truth, predictions, clip.iou)
    moda = 100 * (scores.tp - scores.fp) / (scores.tp + scores.fn)
    if scores.tracking is None:
        has_ids = any((sample.labels.column("tracker_id") >= 0).any() for sample in truth)
        return Metrics(moda, *[0.0 if has_ids else math.nan] * 3)
    return Metrics(moda, 100 * scores.tracking.mota, 100 * scores.tracking.idf1, 100 * scores.tracking.hota)


class MetricEstimator:
    """Estimates the `Metrics` of any tracks on one clip."""

    def __init__(self, clip: Clip) -> None:
        frames = [sc.Detections() if labels is None else labels for labels in clip.truth]
        self._is_scored = np.array([labels is not None for labels in clip.truth])
        self._ignored = Boxes.from_frames([labels[labels.column("ignore")] for labels in frames])
        truth = Boxes.from_frames([labels[~labels.column("ignore")] for labels in frames])
        self._has_ids = truth.ids.min() >= 0
        self._truth = truth._replace(ids=np.unique(truth.ids, return_inverse=True)[1])
        self._iou = clip.iou

    def estimate(self, tracks: Boxes) -> Metrics:
        tracks = tracks._replace(ids=np.maximum(tracks.ids, 0))
        values = _estimate_metrics(*self._truth, *self._ignored[:2], *tracks, self._is_scored, self._iou)
        return Metrics(100 * values[0], *(100 * value if self._has_ids else math.nan for value in values[1:]))


@numba.njit(cache=True)
def _intersect(first, second):
    width = min(first[2], second[2]) - max(first[0], second[0])
    return max(width, 0.0) * max(min(first[3], second[3]) - max(first[1], second[1]), 0.0)


@numba.njit(cache=True)
def _find_pairs(truth_starts, truth_xyxy, ignored_starts, ignored_xyxy, starts, xyxy, is_scored, min_iou):
    """Return the overlapping pairs in CSR form with one row per predicted box, and which of those boxes count."""
    row_starts = np.zeros(len(xyxy) + 1, np.int64)
    columns = np.empty((np.diff(starts) * np.diff(truth_starts)).sum(), np.int64)
    ious = np.empty(len(columns))
    is_counted = np.zeros(len(xyxy), np.bool_)
    pair_count = 0
    for frame in range(len(is_scored)):
        for row in range(starts[frame], starts[frame + 1]):
            area = _intersect(xyxy[row], xyxy[row])
            max_iou = ignored_area = 0.0
            for column in range(truth_starts[frame], truth_starts[frame + 1]):
                shared = _intersect(xyxy[row], truth_xyxy[column])
                if shared > 0:
                    columns[pair_count] = column
                    ious[pair_count] = shared / (area + _intersect(truth_xyxy[column], truth_xyxy[column]) - shared)
                    max_iou = max(max_iou, ious[pair_count])
                    pair_count += 1
            for column in range(ignored_starts[frame], ignored_starts[frame + 1]):
                ignored_area = max(ignored_area, _intersect(xyxy[row], ignored_xyxy[column]))
            is_counted[row] = is_scored[frame] and (max_iou >= min_iou or ignored_area < min_iou * area)
            if not is_counted[row]:
                pair_count = row_starts[row]
            row_starts[row + 1] = pair_count
    return row_starts, columns[:pair_count], ious[:pair_count], is_counted


def _estimate_metrics(
    truth_starts, truth_xyxy, truth_ids, ignored_starts, ignored_xyxy, starts, xyxy, ids, is_scored, min_iou
):
    row_starts, columns, ious, is_counted = _find_pairs(
        truth_starts, truth_xyxy, ignored_starts, ignored_xyxy, starts, xyxy, is_scored, min_iou
    )
    rows = np.repeat(np.arange(len(ids)), np.diff(row_starts))
    lengths = np.bincount(ids[is_counted], minlength=ids.max(initial=0) + 1)
    total_lengths = (lengths[:, None] + np.bincount(truth_ids)).ravel()
    pair_indices = ids[rows] * (truth_ids.max() + 1) + truth_ids[columns]  # index of (predicted track, true track)
    box_count, truth_count = is_counted.sum(), len(truth_ids)

    def match_pairs(weights: np.ndarray) -> np.ndarray:
        return np.flatnonzero(solve_assignment(row_starts, columns, weights, truth_count)[rows] == columns)

    overlap_sums = np.bincount(rows, ious)[rows] + np.bincount(columns, ious)[columns] - ious
    shared = np.bincount(pair_indices, ious / overlap_sums, len(total_lengths))
    alignment = shared[pair_indices] / (total_lengths[pair_indices] - shared[pair_indices])
    matches = match_pairs(alignment * ious)
    matched_couples, couple_index = np.unique(pair_indices[matches], return_inverse=True)
    levels = np.minimum((20 * ious[matches]).astype(np.int64), _HOTA_LEVEL_COUNT)
    counts = np.bincount(couple_index * 20 + levels, minlength=20 * len(matched_couples)).reshape(-1, 20)
    counts = np.cumsum(counts[:, :0:-1], axis=1)
    association = (counts**2 / (total_lengths[matched_couples, None] - counts)).sum(axis=0)
    hota = np.sqrt(association / (box_count + truth_count - counts.sum(axis=0))).mean()

    is_close = ious >= min_iou
    matches = match_pairs(np.where(is_close, 1 + alignment + 0.01 * ious, -1))  # alignment stands in for continuity
    matches = matches[np.argsort(truth_ids[columns[matches]], kind="stable")]
    switch_count = np.sum((np.diff(truth_ids[columns[matches]]) == 0) & (np.diff(ids[rows[matches]]) != 0))
    moda = (2 * len(matches) - box_count) / truth_count

    match_counts = np.bincount(pair_indices[is_close], minlength=len(total_lengths)).reshape(len(lengths), -1)
    tracks, objects = np.nonzero(match_counts)
    track_starts = np.searchsorted(tracks, np.arange(len(match_counts) + 1))
    partners = solve_assignment(
        track_starts, objects.copy(), match_counts[tracks, objects].astype(float), match_counts.shape[1]
    )
    idf1 = 2 * match_counts[tracks, objects][partners[tracks] == objects].sum() / (box_count + truth_count)
    return moda, moda - switch_count / truth_count, idf1, hota
