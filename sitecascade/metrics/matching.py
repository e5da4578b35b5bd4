"""Matching of overlapping boxes: greedy by confidence, as in COCO, and by linear assignment, as in MOTChallenge."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.metrics.alignment import AlignedBoxes, BoxPairs, compute_paired_intersections

FALSE_POSITIVE = -1
IGNORED = -2
_MAX_IOU_THRESHOLD = 1 - 1e-10  # as in pycocotools


class GreedyMatcher:
    """Matches predictions to ground-truth boxes of their class, in order of descending confidence."""

    def __init__(self, aligned: AlignedBoxes) -> None:
        pairs = aligned.select_matchable_pairs()
        is_ignored = aligned.truth.ignore[pairs.truth]
        self._pairs = sort_by_priority(pairs[~is_ignored])
        region_pairs = pairs[aligned.truth.is_ignore_region[pairs.truth]]
        predicted_xyxy = aligned.predictions.xyxy[region_pairs.prediction]
        intersections = compute_paired_intersections(aligned.truth.xyxy[region_pairs.truth], predicted_xyxy)
        self._ignored_fraction = np.zeros(len(aligned.predictions))
        fractions = intersections / boxes.compute_areas(predicted_xyxy)
        np.maximum.at(self._ignored_fraction, region_pairs.prediction, fractions)

    def match_predictions(self, iou: float) -> np.ndarray:
        """Return, for each prediction, its ground-truth row at the threshold `iou`, `FALSE_POSITIVE` or `IGNORED`."""
        iou = min(iou, _MAX_IOU_THRESHOLD)
        match = np.where(self._ignored_fraction >= iou, IGNORED, FALSE_POSITIVE)
        true_positives = match_greedily(self._pairs[self._pairs.iou >= iou])
        match[true_positives.prediction] = true_positives.truth
        return match


def sort_by_priority(pairs: BoxPairs) -> BoxPairs:
    """Sort by prediction row, then by descending IoU. As in COCO, the later ground-truth box wins a tie."""
    return pairs[np.lexsort((-pairs.truth, -pairs.iou, pairs.prediction))]


def match_greedily(pairs: BoxPairs) -> BoxPairs:
    """Select each pair in order, unless one of its boxes is already matched.

    A pair that is the first for both of its boxes is always selected, so each iteration selects all such pairs.
    """
    is_selected = np.zeros(len(pairs), bool)
    remaining = np.arange(len(pairs))
    while len(remaining):
        true_rows, predicted_rows = pairs.truth[remaining], pairs.prediction[remaining]
        is_first = _is_first_occurrence(true_rows) & _is_first_occurrence(predicted_rows)
        is_selected[remaining[is_first]] = True
        is_matched = np.isin(true_rows, true_rows[is_first], kind="table")
        is_matched |= np.isin(predicted_rows, predicted_rows[is_first], kind="table")
        remaining = remaining[~is_matched]
    return pairs[is_selected]


def _is_first_occurrence(rows: np.ndarray) -> np.ndarray:
    indices = np.arange(len(rows))
    first_indices = np.full(rows.max() + 1, len(rows))
    np.minimum.at(first_indices, rows, indices)
    return first_indices[rows] == indices


class AssignmentProblem(NamedTuple):
    """The indices of the competing pairs of one image, and the row and column of each in a score matrix."""

    pair_indices: np.ndarray
    row: np.ndarray
    column: np.ndarray

    def solve_assignment(self, scores: np.ndarray) -> np.ndarray:
        """Return the `pair_indices` of the assignment with the maximum sum of `scores`."""
        from scipy.optimize import linear_sum_assignment  # slow to import, and often not needed

        matrix = np.zeros((self.row.max() + 1, self.column.max() + 1))
        matrix[self.row, self.column] = scores
        rows, columns = linear_sum_assignment(matrix, maximize=True)
        assigned_column = np.full(len(matrix), -1)
        assigned_column[rows] = columns
        return self.pair_indices[assigned_column[self.row] == self.column]


def split_assignment_problems(pairs: BoxPairs, image: np.ndarray) -> tuple[np.ndarray, Iterator[AssignmentProblem]]:
    """Return a mask of the pairs without a competing pair, and the others by image. `image` is the truth's column."""
    is_unique = np.bincount(pairs.truth)[pairs.truth] == 1
    is_unique &= np.bincount(pairs.prediction)[pairs.prediction] == 1
    competing = np.flatnonzero(~is_unique)
    row, column = (np.unique(rows[competing], return_inverse=True)[1] for rows in (pairs.truth, pairs.prediction))
    edges = np.flatnonzero(np.diff(image[pairs.truth[competing]], prepend=-1, append=-1))
    for indices in (row, column):
        indices -= np.repeat(np.minimum.reduceat(indices, edges[:-1]), np.diff(edges))
    slices = (slice(start, stop) for start, stop in pairwise(edges.tolist()))
    return is_unique, (AssignmentProblem(competing[part], row[part], column[part]) for part in slices)


def match_optimally(pairs: BoxPairs, scores: np.ndarray, image: np.ndarray) -> BoxPairs:
    """Select, in each image, the one-to-one pairs with the maximum sum of `scores`."""
    is_selected, problems = split_assignment_problems(pairs, image)
    for problem in problems:
        is_selected[problem.solve_assignment(scores[problem.pair_indices])] = True
    return pairs[is_selected]
