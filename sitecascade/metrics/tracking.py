"""MOTA, IDF1 and HOTA as TrackEval computes them, and the overlap, centre error and length of each track."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.metrics.alignment import AlignedBoxes, BoxPairs, BoxTable
from sitecascade.metrics.detection import divide_or_nan
from sitecascade.metrics.matching import match_optimally, split_assignment_problems

HOTA_IOUS = np.arange(0.05, 0.99, 0.05)
_EPSILON = np.finfo(float).eps
_CONTINUATION_SCORE = 1000  # TrackEval's bonus for a match of the previous frame


@dataclass(frozen=True)
class TrackScores:
    """The metrics of one ground-truth track.

    Attributes
    ----------
    frames, tracked : int
        The number of frames that contain the object, and the number in which it is matched.
    aos : float
        Average overlap score: the mean IoU in the matched frames.
    cer : float
        Centre error rate: the mean distance between the centres over the true box's area, in 1/pixels.
    tl : float
        Track length: `tracked / frames`.
    tracker_ids : tuple of int
        The predicted ids that it was matched to, in order of appearance.
    """

    id: int
    class_name: str
    frames: int
    tracked: int
    aos: float
    cer: float
    tl: float
    tracker_ids: tuple[int, ...]


@dataclass(frozen=True)
class TrackingScores:
    """Tracking metrics.

    Attributes
    ----------
    mota, motp, idf1, hota, deta, assa, id_switches
        As TrackEval defines them.
    false_tracks : int
        The number of predicted tracks that overlap no ground-truth box in most of their frames.
    aos, cer, tl : float
        Unweighted means over `tracks`; `aos` and `cer` omit the tracks that are never matched.
    tracks : tuple of TrackScores
    """

    mota: float
    motp: float
    idf1: float
    hota: float
    deta: float
    assa: float
    id_switches: int
    false_tracks: int
    aos: float
    cer: float
    tl: float
    tracks: tuple[TrackScores, ...]


class TrackIndex(NamedTuple):
    """The track index of each row of a `BoxTable` (-1 if it is not scored), and the row count of each track."""

    by_row: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_table(cls, table: BoxTable, is_scored: np.ndarray) -> TrackIndex:
        """Index the rows in the mask `is_scored`. As in TrackEval, each class has its own ids."""
        ids = np.unique(table.tracker_id[is_scored], return_inverse=True)[1]
        keys = ids * (table.class_id.max(initial=0) + 1) + table.class_id[is_scored]
        by_row = np.full(len(table), -1)
        _, by_row[is_scored], lengths = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(by_row, lengths)

    def find_duplicate_rows(self, table: BoxTable) -> np.ndarray:
        """Return the rows whose track has another box in the same image."""
        rows = self.sort_rows()
        return rows[1:][(np.diff(self.by_row[rows]) == 0) & (np.diff(table.image[rows]) == 0)]

    def sort_rows(self) -> np.ndarray:
        """Return the scored rows, sorted by track and then by time."""
        return np.argsort(self.by_row, kind="stable")[np.count_nonzero(self.by_row < 0) :]


def score_tracks(
    aligned: AlignedBoxes, iou: float, min_confidence: float, notes: list[str]
) -> tuple[TrackingScores, BoxPairs] | None:
    """Return the scores and the CLEAR matches, or `None` unless both sets have track ids."""
    truth, predictions = aligned.truth, aligned.predictions
    is_target = (truth.tracker_id >= 0) & ~truth.ignore
    is_reported = predictions.tracker_id >= 0
    if not (is_target.any() and is_reported.any()):
        return None
    is_reported &= predictions.confidence >= min_confidence
    pairs = aligned.select_matchable_pairs()
    pairs = pairs[is_reported[pairs.prediction]]
    if not is_target.all():  # remove the predictions that match a distractor
        candidates = pairs[pairs.iou >= iou - _EPSILON]
        assigned = match_optimally(candidates, candidates.iou, truth.image)
        # As in TrackEval, the other non-targets compete in this assignment, but their matches stay false positives.
        is_distractor = np.where(truth.ignore, truth.is_ignore_region, ~is_target)
        is_reported[assigned.prediction[is_distractor[assigned.truth]]] = False
        pairs = pairs[is_target[pairs.truth] & is_reported[pairs.prediction]]
    true_tracks = TrackIndex.from_table(truth, is_target)
    predicted_tracks = TrackIndex.from_table(predictions, is_reported)
    for role, table, index in (("labels", truth, true_tracks), ("predictions", predictions, predicted_tracks)):
        for row in index.find_duplicate_rows(table)[:1]:
            sample_name = aligned.samples[table.image[row]].name
            notes.append(f"No tracking scores: the {role} use id {table.tracker_id[row]} twice in {sample_name}.")
            return None

    candidates = pairs[pairs.iou >= iou - _EPSILON]
    matches = _match_clear(candidates, aligned, true_tracks, predicted_tracks)
    matches = matches[np.lexsort((matches.truth, true_tracks.by_row[matches.truth]))]
    is_same_object = np.diff(true_tracks.by_row[matches.truth]) == 0
    switch_count = int(np.sum(is_same_object & (np.diff(predicted_tracks.by_row[matches.prediction]) != 0)))
    object_count = int(is_target.sum())
    prediction_count = int(is_reported.sum())
    tp = len(matches)
    has_overlap = is_reported & (np.bincount(aligned.pairs.prediction, minlength=len(predictions)) > 0)
    overlap_counts = np.bincount(predicted_tracks.by_row[has_overlap], minlength=len(predicted_tracks.lengths))
    deta, assa = _compute_hota(pairs, truth.image, true_tracks, predicted_tracks)
    tracks = _score_each_track(aligned, matches, true_tracks)
    matched_tracks = [track for track in tracks if track.tracked]
    scores = TrackingScores(
        mota=(tp - (prediction_count - tp) - switch_count) / object_count,
        motp=divide_or_nan(matches.iou.sum(), tp),
        idf1=2 * _count_identity_matches(candidates, true_tracks, predicted_tracks) / (object_count + prediction_count),
        hota=float(np.sqrt(deta * assa).mean()),
        deta=float(deta.mean()),
        assa=float(assa.mean()),
        id_switches=switch_count,
        false_tracks=int(np.sum(2 * overlap_counts < predicted_tracks.lengths)),
        aos=divide_or_nan(sum(track.aos for track in matched_tracks), len(matched_tracks)),
        cer=divide_or_nan(sum(track.cer for track in matched_tracks), len(matched_tracks)),
        tl=sum(track.tl for track in tracks) / len(tracks),
        tracks=tracks,
    )
    return scores, matches


def _match_clear(
    pairs: BoxPairs, aligned: AlignedBoxes, true_tracks: TrackIndex, predicted_tracks: TrackIndex
) -> BoxPairs:
    """Keep the matches of the previous frame, and assign the other boxes by IoU."""
    truth, predictions = aligned.truth, aligned.predictions
    # As in TrackEval, a frame in which either set is empty does not interrupt a match.
    images = np.intersect1d(truth.image[true_tracks.by_row >= 0], predictions.image[predicted_tracks.by_row >= 0])
    rows = true_tracks.sort_rows()
    rows = rows[np.isin(truth.image[rows], images)]
    is_consecutive = np.diff(true_tracks.by_row[rows]) == 0
    is_consecutive &= np.diff(np.searchsorted(images, truth.image[rows])) == 1
    previous_row = np.full(len(truth), len(truth))
    previous_row[rows[1:][is_consecutive]] = rows[:-1][is_consecutive]

    is_selected, problems = split_assignment_problems(pairs, truth.image)
    predicted_track = predicted_tracks.by_row[pairs.prediction]
    matched_track = np.full(len(truth) + 1, -1)
    matched_track[pairs.truth[is_selected]] = predicted_track[is_selected]
    for problem in problems:
        indices = problem.pair_indices
        is_continued = matched_track[previous_row[pairs.truth[indices]]] == predicted_track[indices]
        assigned = problem.solve_assignment(_CONTINUATION_SCORE * is_continued + pairs.iou[indices])
        is_selected[assigned] = True
        matched_track[pairs.truth[assigned]] = predicted_track[assigned]
    return pairs[is_selected]


def _index_track_pairs(
    pairs: BoxPairs, true_tracks: TrackIndex, predicted_tracks: TrackIndex
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true and predicted track of each distinct pair of tracks, and the index among those of each box pair."""
    stride = max(len(predicted_tracks.lengths), 1)
    all_keys = true_tracks.by_row[pairs.truth] * stride + predicted_tracks.by_row[pairs.prediction]
    keys, track_pair = np.unique(all_keys, return_inverse=True)
    return keys // stride, keys % stride, track_pair


def _count_identity_matches(pairs: BoxPairs, true_tracks: TrackIndex, predicted_tracks: TrackIndex) -> int:
    """IDTP: the maximum number of box matches under a one-to-one assignment of tracks."""
    true_track, predicted_track, track_pair = _index_track_pairs(pairs, true_tracks, predicted_tracks)
    match_counts = np.bincount(track_pair)
    if len(np.unique(true_track)) == len(np.unique(predicted_track)) == len(match_counts):
        return len(track_pair)
    from scipy.sparse import csgraph, csr_array

    # A day of video has too many tracks for a dense matrix. Each row gets a dummy column, so a full matching exists.
    rows = np.arange(len(true_tracks.lengths))
    row_indices = np.r_[true_track, rows].astype(np.int32)
    column_indices = np.r_[predicted_track, len(predicted_tracks.lengths) + rows].astype(np.int32)
    weights = csr_array((np.r_[match_counts + 1.0, np.ones(len(rows))], (row_indices, column_indices)))
    return round(weights[csgraph.min_weight_full_bipartite_matching(weights, maximize=True)].sum()) - len(rows)


def _compute_hota(
    pairs: BoxPairs, image: np.ndarray, true_tracks: TrackIndex, predicted_tracks: TrackIndex
) -> tuple[np.ndarray, np.ndarray]:
    """Detection and association accuracy at each of `HOTA_IOUS` (Luiten et al., 2021)."""
    true_track, predicted_track, track_pair = _index_track_pairs(pairs, true_tracks, predicted_tracks)
    iou_sums = sum(np.bincount(rows, pairs.iou)[rows] for rows in (pairs.truth, pairs.prediction)) - pairs.iou
    soft_counts = np.bincount(track_pair, pairs.iou / iou_sums)
    total_lengths = true_tracks.lengths[true_track] + predicted_tracks.lengths[predicted_track]
    alignment = soft_counts / (total_lengths - soft_counts)
    matches = match_optimally(pairs, alignment[track_pair] * pairs.iou, image)

    true_track, predicted_track, track_pair = _index_track_pairs(matches, true_tracks, predicted_tracks)
    match_counts = np.array(
        [np.bincount(track_pair[matches.iou >= iou - _EPSILON], minlength=len(true_track)) for iou in HOTA_IOUS]
    )
    tp = match_counts.sum(axis=1)
    total_lengths = true_tracks.lengths[true_track] + predicted_tracks.lengths[predicted_track]
    association = (match_counts * match_counts / (total_lengths - match_counts)).sum(axis=1)
    return tp / (true_tracks.lengths.sum() + predicted_tracks.lengths.sum() - tp), association / np.maximum(tp, 1)


def _score_each_track(aligned: AlignedBoxes, matches: BoxPairs, true_tracks: TrackIndex) -> tuple[TrackScores, ...]:
    """`matches` must be sorted by track and then by time."""
    truth, predictions = aligned.truth, aligned.predictions
    true_xyxy = truth.xyxy[matches.truth]
    offsets = boxes.get_centres(true_xyxy) - boxes.get_centres(predictions.xyxy[matches.prediction])
    centre_errors = np.linalg.norm(offsets, axis=1) / boxes.compute_areas(true_xyxy)
    predicted_ids = predictions.tracker_id[matches.prediction]
    lengths = true_tracks.lengths
    edges = np.searchsorted(true_tracks.by_row[matches.truth], np.arange(len(lengths) + 1)).tolist()
    first_rows = true_tracks.sort_rows()[np.cumsum(lengths) - lengths]
    return tuple(
        TrackScores(
            id=int(truth.tracker_id[row]),
            class_name=aligned.class_names[truth.class_id[row]],
            frames=frame_count,
            tracked=stop - start,
            aos=divide_or_nan(matches.iou[start:stop].sum(), stop - start),
            cer=divide_or_nan(centre_errors[start:stop].sum(), stop - start),
            tl=(stop - start) / frame_count,
            tracker_ids=tuple(dict.fromkeys(predicted_ids[start:stop].tolist())),
        )
        for row, frame_count, start, stop in zip(first_rows, lengths.tolist(), edges[:-1], edges[1:], strict=True)
    )
