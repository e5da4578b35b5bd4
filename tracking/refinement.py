"""From a recording of the online tracker to whole tracks: trim, link, filter, fill and smooth."""

import math
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.jit import kernel
from sitecascade.tracking.assignment import solve_assignment
from sitecascade.tracking.association import CLASS_MISMATCH_PENALTY, score_descriptor_pairs
from sitecascade.tracking.config import DECORRELATION_SECONDS, TIME_LAPSE_SECONDS, OfflineConfig
from sitecascade.tracking.smoothing import SmoothedBoxes, smooth_boxes
from sitecascade.tracking.state import (
    CLASS_ID,
    CONFIDENCE,
    DUPLICATION,
    EVIDENCE,
    HEIGHT,
    MEAN,
    NOISE_FACTOR,
    OVERLAP,
    TRACK_ID,
    TRACK_SERIAL,
    WIDTH,
)

_DISPLACEMENT_SECONDS = 1.5  # before and after a detection
_MIN_MEASUREMENT_NOISE = 1e-3  # box scales
_SMOOTHING_PASS_COUNT = 3
_TRUNCATED_SCORE_FRACTION = 0.4  # of `min_track_score`, for each end of the recording that a track reaches
_EXTENSION_SECONDS = 0.3  # the longest step back, and the span over which the initial velocity is measured
_EXTENSION_NOISE_FACTOR = 2.0


class Recording(NamedTuple):
    """What the online tracker saw and decided."""

    times: np.ndarray  # (frames,) seconds, increasing
    intervals: np.ndarray  # (frames,) seconds since the detector last ran, where it ran
    frame_index: np.ndarray  # (n,) of each detection, not decreasing
    table: np.ndarray  # (n, COLUMN_COUNT) detection table, with the columns that the tracker fills in
    descriptors: np.ndarray  # (n, DESCRIPTOR_LENGTH) of any scale, zero without an image
    scene: np.ndarray  # the final scene statistics
    tracker_config: np.ndarray  # a record array

    @property
    def speed(self) -> float:
        """The mean speed of the tracks, in box scales per second."""
        return float(self.scene["speed"][0, MEAN])

    @property
    def motion_scale(self) -> float:
        """The factor on the smoother's process noise: greater for fast and for erratic objects."""
        return math.sqrt(self.speed) * math.exp(self.scene["log_noise_factor"][0, MEAN])

    def get_times(self, rows: np.ndarray) -> np.ndarray:
        return self.times[self.frame_index[rows]]

    def get_noise(self, rows: np.ndarray) -> np.ndarray:
        """Return the (n, 4) standard deviations of the boxes of `rows`, in box scales."""
        noise = np.maximum(self.scene["measurement_noise"][0, :, MEAN], _MIN_MEASUREMENT_NOISE)
        return self.table[rows, NOISE_FACTOR, None] * noise


def refine_recording(recording: Recording, config: OfflineConfig) -> tuple[np.ndarray, Detections]:
    """Return the frame index of each refined box, not decreasing, and the boxes."""
    recording = _extend_tracks(recording, config)
    rows = _sort_by_track(recording.table)
    if len(rows):
        evidence = _compute_evidence(recording, rows, config)
        rows, evidence, fragment_index = _split_fragments(recording, rows, evidence, config)
    if len(rows):
        track_index = _link_fragments(recording, rows, fragment_index, config)[fragment_index]
        rows, track_index = _remove_false_tracks(recording, rows, evidence, track_index, config)
    if not len(rows):
        return np.empty(0, np.int64), Detections(tracker_id=[], velocity=[])
    return _fill_and_smooth(recording, rows, track_index, config)


def _sort_by_track(table: np.ndarray) -> np.ndarray:
    """Return the rows of the detections that belong to a track, by track and time."""
    rows = np.flatnonzero(table[:, TRACK_SERIAL])
    return rows[np.argsort(table[rows, TRACK_SERIAL], kind="stable")]


def _extend_tracks(recording: Recording, config: OfflineConfig) -> Recording:
    """Give each track the weak detections that precede it, which could not start it online."""
    table = recording.table.copy()
    rows = _sort_by_track(table)
    keys = table[rows, TRACK_SERIAL] + 1j * recording.get_times(rows)
    first = np.flatnonzero(np.diff(keys.real, prepend=0))
    later = np.searchsorted(keys, keys[first] + 1j * _EXTENSION_SECONDS, side="right") - 1
    seconds = np.maximum((keys[later] - keys[first]).imag, 1e-6)
    velocity = (table[rows[later], :2] - table[rows[first], :2]) / seconds[:, None]
    _claim_earlier_detections(
        table, recording.times[recording.frame_index], rows[first], velocity, config.extension_distance
    )
    return recording._replace(table=table)


@kernel
def _claim_earlier_detections(
    table: np.ndarray, times: np.ndarray, first_rows: np.ndarray, velocity: np.ndarray, max_distance: float
) -> None:
    """From each of `first_rows`, step back to the nearest unassigned detection of the latest frame that has one."""
    for i in range(len(first_rows)):
        row = first_rows[i]
        while row >= 0:
            best_row = -1
            best_distance = max_distance**2
            for j in range(row - 1, -1, -1):
                seconds = times[row] - times[j]
                if seconds > _EXTENSION_SECONDS or (best_row >= 0 and times[j] < times[best_row]):
                    break
                if seconds == 0 or table[j, TRACK_SERIAL] or table[j, CLASS_ID] != table[row, CLASS_ID]:
                    continue
                distance = 0.0
                for axis in range(2):
                    size = table[row, WIDTH + axis]
                    distance += ((table[row, axis] - velocity[i, axis] * seconds - table[j, axis]) / size) ** 2
                    distance += np.log(table[j, WIDTH + axis] / size) ** 2
                if distance < best_distance:
                    best_row, best_distance = j, distance
            if best_row >= 0:
                table[best_row, TRACK_SERIAL] = table[row, TRACK_SERIAL]
                table[best_row, NOISE_FACTOR] = _EXTENSION_NOISE_FACTOR
            row = best_row


def _compute_evidence(recording: Recording, rows: np.ndarray, config: OfflineConfig) -> np.ndarray:
    """Return each detection's contribution to its track's score. `rows` are sorted by track and time."""
    table = recording.table[rows]
    # NumPy orders complex numbers by their real part first: here by track, then by time.
    keys = table[:, TRACK_SERIAL] + 1j * recording.get_times(rows)
    earlier = np.searchsorted(keys, keys - 1j * _DISPLACEMENT_SECONDS)
    later = np.searchsorted(keys, keys + 1j * _DISPLACEMENT_SECONDS, side="right") - 1
    displacement = np.hypot(*(table[later, :2] - table[earlier, :2]).T) / np.sqrt(table[:, WIDTH] * table[:, HEIGHT])
    evidence = table[:, EVIDENCE] + config.motion_evidence * np.clip(displacement - config.min_displacement, 0, 1)
    evidence -= config.duplicate_penalty * table[:, DUPLICATION]
    return evidence * np.sqrt(np.minimum(recording.intervals[recording.frame_index[rows]] / DECORRELATION_SECONDS, 1))


def _compute_prior_cost(recording: Recording, rows: np.ndarray) -> np.ndarray:
    """Return the cost of a track's start, from 1 at high frame rates to 0 where one detection must suffice."""
    step = recording.speed * recording.intervals[recording.frame_index[rows]]
    return 1 - np.minimum(step / recording.tracker_config["immediate_step"], 1) ** 2


def _split_fragments(
    recording: Recording, rows: np.ndarray, evidence: np.ndarray, config: OfflineConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the online tracks at long gaps and remove their stretches of weak evidence.

    Returns the remaining `rows`, their `evidence` and their fragment index.
    """
    missed_seconds = np.diff(recording.get_times(rows), prepend=0) - recording.intervals[recording.frame_index[rows]]
    is_first = np.diff(recording.table[rows, TRACK_SERIAL], prepend=0) != 0
    is_first |= missed_seconds > config.split_gap_seconds
    is_kept = _select_segments(is_first, evidence, config.segment_penalty * _compute_prior_cost(recording, rows))
    is_first[1:] |= ~is_kept[:-1]
    return rows[is_kept], evidence[is_kept], np.cumsum(is_first[is_kept]) - 1


@kernel
def _select_segments(is_first: np.ndarray, evidence: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the mask that maximises the selected `evidence` less a penalty per segment (the Viterbi algorithm)."""
    is_kept = np.empty(len(evidence), np.bool_)
    continues = np.empty(len(evidence), np.bool_)
    margin = -np.inf  # best total with the last row kept, less the best total with it dropped
    for i in range(len(evidence)):
        best = max(margin, 0.0)
        continues[i] = not is_first[i] and margin >= best - penalties[i]
        margin = (margin - best if continues[i] else -penalties[i]) + evidence[i]
        is_kept[i] = margin >= 0
    for i in range(len(evidence) - 1, 0, -1):
        if is_kept[i] and continues[i]:
            is_kept[i - 1] = True
    return is_kept


def _link_fragments(
    recording: Recording, rows: np.ndarray, fragment_index: np.ndarray, config: OfflineConfig
) -> np.ndarray:
    """Return the track index of each fragment, from one optimal assignment of fragment ends to later starts."""
    times = recording.get_times(rows)
    first = np.flatnonzero(np.diff(fragment_index, prepend=-1))
    last = np.append(first[1:], len(rows)) - 1
    max_gap = max(recording.tracker_config[["max_coast_seconds", "max_occlusion_seconds"]].item())
    order = np.argsort(times[first], kind="stable")
    lower = np.searchsorted(times[first[order]], times[last], side="right")
    counts = np.searchsorted(times[first[order]], times[last] + max_gap, side="right") - lower
    before = np.repeat(np.arange(len(first)), counts)
    after = order[_concatenate_ranges(lower, counts)]

    table = recording.table[rows]
    smoothed = smooth_boxes(
        fragment_index, times, table[:, :4], recording.get_noise(rows), recording.motion_scale, config, 1
    )
    scores = _score_motion(smoothed, times, last[before], first[after], recording.speed, config)
    class_ids = _vote_for_classes(table, fragment_index)
    scores -= CLASS_MISMATCH_PENALTY * (class_ids[before] != class_ids[after])
    online_ids = np.maximum.reduceat(table[:, TRACK_ID], first)
    scores += config.same_id_score * ((online_ids[before] == online_ids[after]) & (online_ids[before] > 0))
    weights = ((1.01 - table[:, OVERLAP, None]) ** 2).astype(np.float32)
    descriptors = np.add.reduceat(recording.descriptors[rows] * weights, first)
    tracker_config = recording.tracker_config.copy()
    tracker_config["appearance_midpoint"] = (
        config.link_appearance_midpoint
    )  # two means are closer than a mean and a box
    scores += config.link_appearance_weight * score_descriptor_pairs(
        descriptors, before, after, recording.scene, tracker_config
    )

    is_gated = scores > 0
    row_starts = np.searchsorted(before[is_gated], np.arange(len(first) + 1))
    successors = solve_assignment(row_starts, after[is_gated], scores[is_gated], len(first))
    track_index = np.arange(len(first))
    for fragment in order[successors[order] >= 0].tolist():
        track_index[successors[fragment]] = track_index[fragment]
    return track_index


def _score_motion(
    smoothed: SmoothedBoxes,
    times: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    speed: float,
    config: OfflineConfig,
) -> np.ndarray:
    """Return the log-likelihood ratio that the box in row `ends[i]` moves on to that in row `starts[i]`."""
    seconds = times[starts] - times[ends]
    end_box, start_box = smoothed.boxes[ends], smoothed.boxes[starts]
    area = np.sqrt(end_box[:, 2:].prod(axis=1) * start_box[:, 2:].prod(axis=1))
    drift_variance = (config.link_speed * speed) ** 2 * area
    end_variance = smoothed.velocity_variance[ends] + drift_variance
    start_variance = smoothed.velocity_variance[starts] + drift_variance
    velocity_change = smoothed.velocity[starts] - smoothed.velocity[ends]
    fraction = end_variance / (end_variance + start_variance)
    velocity = smoothed.velocity[ends] + fraction[:, None] * velocity_change
    min_variance = config.link_margin**2 * area
    variance = min_variance + fraction * start_variance * seconds**2
    distance = ((start_box[:, :2] - end_box[:, :2] - velocity * seconds[:, None]) ** 2).sum(axis=1) / variance
    distance += config.link_velocity_weight * (velocity_change**2).sum(axis=1) / (end_variance + start_variance)
    distance += config.link_size_weight * (np.log(start_box[:, 2:] / end_box[:, 2:]) ** 2).sum(axis=1)
    return (
        config.max_link_score
        - config.link_variance_weight * np.log(variance / min_variance)
        - 3 * np.log1p(distance / 4)
    )


def _remove_false_tracks(
    recording: Recording, rows: np.ndarray, evidence: np.ndarray, track_index: np.ndarray, config: OfflineConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the tracks with enough evidence, one per frame, and track indices in order of appearance."""
    prior_cost = _compute_prior_cost(recording, rows)
    min_score = config.min_track_score * prior_cost
    for frame in (0, len(recording.times) - 1):  # the recording's ends cut tracks short
        min_score[np.isin(track_index, track_index[recording.frame_index[rows] == frame])] *= _TRUNCATED_SCORE_FRACTION
    is_kept = np.bincount(track_index, evidence)[track_index] >= min_score
    is_kept &= (np.bincount(track_index)[track_index] > 1) | (prior_cost == 0)
    rows, evidence, track_index = rows[is_kept], evidence[is_kept], track_index[is_kept]
    first_rows = np.full(track_index.max(initial=0) + 1, len(recording.table))
    np.minimum.at(first_rows, track_index, rows)
    track_index = np.unique(first_rows[track_index], return_inverse=True)[1]
    order = np.lexsort((-evidence, recording.frame_index[rows], track_index))
    rows, track_index = rows[order], track_index[order]
    is_best = (np.diff(track_index, prepend=-1) != 0) | (np.diff(recording.frame_index[rows], prepend=-1) != 0)
    return rows[is_best], track_index[is_best]


def _fill_and_smooth(
    recording: Recording, rows: np.ndarray, track_index: np.ndarray, config: OfflineConfig
) -> tuple[np.ndarray, Detections]:
    """Give each track a smoothed box in every frame from its first detection to its last."""
    table = recording.table[rows]
    frames = recording.frame_index[rows]
    is_last = np.diff(track_index, append=-1) != 0
    is_last |= np.diff(recording.get_times(rows), append=0) > TIME_LAPSE_SECONDS + 1
    counts = np.where(is_last, 1, np.diff(frames, append=0))
    source = np.repeat(np.arange(len(rows)), counts)  # the last detection at or before each box
    frame_index = _concatenate_ranges(frames, counts)
    is_detected = frame_index == frames[source]
    noise = np.where(is_detected[:, None], recording.get_noise(rows)[source], np.inf)
    segment_index = np.cumsum(is_last) - is_last
    smoothed = smooth_boxes(
        segment_index[source],
        recording.times[frame_index],
        table[source, :4],
        noise,
        recording.motion_scale,
        config,
        _SMOOTHING_PASS_COUNT,
    )
    centres, sizes = smoothed.boxes[:, :2], smoothed.boxes[:, 2:]
    tracks = Detections(
        boxes.from_centres(centres, sizes),
        table[source, CONFIDENCE],
        _vote_for_classes(table, track_index)[track_index[source]],
        track_index[source] + 1,
        smoothed.velocity,
    )
    order = np.argsort(frame_index, kind="stable")
    return frame_index[order], tracks[order]


def _vote_for_classes(table: np.ndarray, group_index: np.ndarray) -> np.ndarray:
    """Return the class of each group of detections with the greatest total confidence."""
    class_ids, class_index = np.unique(table[:, CLASS_ID], return_inverse=True)
    votes = np.zeros((group_index.max() + 1, len(class_ids)))
    np.add.at(votes, (group_index, class_index), table[:, CONFIDENCE] + 1e-9)
    return class_ids[votes.argmax(axis=1)].astype(np.int64)


def _concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
