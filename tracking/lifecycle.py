"""The track score, which decides when a track is confirmed, reported and lost.

The score is a sequential likelihood-ratio test with exponential forgetting: each detection adds its evidence, and each
miss subtracts a penalty unless the track is occluded. The score summarises the past; whether a box is correct now also
depends on the current frame, so a track is reported while its log score plus the terms of that frame is at least 0.
"""

import math

import numpy as np

from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.tracking.config import DECORRELATION_SECONDS
from sitecascade.tracking.state import (
    ASSOCIATION_FILTER,
    CLASS_ID,
    CLASS_SLOT_COUNT,
    CONFIDENCE,
    DUPLICATION,
    EVIDENCE,
    HEIGHT,
    MEAN,
    OUTPUT_FILTER,
    OVERLAP,
    RATE,
    TRACK_DTYPE,
    TRACK_ID,
    TRACK_SERIAL,
    UNASSIGNED_ID,
    VALUE,
    VARIANCE,
    WIDTH,
    X,
    Y,
)

_REPORTING_SCORE = 1.0  # from here a track is confirmed and reported if its detection has an evidence of 0
_MOTION_MEMORY_SECONDS = 2.0
_MIN_VISIBILITY = 0.05  # even a fully occluded track loses score
_OCCLUSION_GAIN = 1.2  # a detector misses an object before it is fully covered
_ENTRY_DISTANCE = 0.5  # box sizes from the frame border within which objects are expected to appear


@kernel_with_gil
def append_new_tracks(
    tracks: np.ndarray, table: np.ndarray, match: np.ndarray, scenes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `tracks` and `match` with a new track for each unmatched detection from `start_confidence`."""
    for i in range(len(tracks)):
        if match[i] >= 0:
            table[match[i], TRACK_SERIAL] = tracks[i].serial
            table[match[i], TRACK_ID] = tracks[i].id
    new_match = np.empty(len(tracks) + len(table), np.int64)
    track_count = len(tracks)
    for j in range(len(table)):
        if not table[j, TRACK_SERIAL] and table[j, EVIDENCE] >= 0:
            new_match[track_count] = j
            track_count += 1
    if track_count == len(tracks):
        return tracks, match
    new_tracks = np.zeros(track_count, TRACK_DTYPE)
    for i in range(track_count):
        if i < len(tracks):
            new_tracks[i] = tracks[i]
            new_match[i] = match[i]
        else:
            scenes[0].last_serial += 1
            new_tracks[i].serial = scenes[0].last_serial
            table[new_match[i], TRACK_SERIAL] = scenes[0].last_serial
    return new_tracks, new_match[:track_count]


@kernel_with_gil
def update_track_states(
    tracks: np.ndarray, table: np.ndarray, match: np.ndarray, seconds: float, scenes: np.ndarray, configs: np.ndarray
) -> int:
    """Score one run of the detector, `seconds` after the last (infinite for the first).

    Returns the number of tracks that it confirms; their id is `UNASSIGNED_ID`.
    """
    config = configs[0]
    is_first_frame = seconds == np.inf
    if is_first_frame:
        seconds = config.frame_period_seconds
    weight = math.sqrt(min(seconds / DECORRELATION_SECONDS, 1.0))
    decay = math.exp(-seconds / config.score_memory_seconds)
    # The further objects move between frames, the fewer frames show them, and the less a track can wait.
    prior_score = min(scenes[0].speed[MEAN] * seconds / config.immediate_step, 1.0) ** 2
    confirmed_count = 0
    for i in range(len(tracks)):
        track = tracks[i]
        if track.is_lost:
            continue
        if track.score > 0:
            track.score *= decay
        box = track.filters[ASSOCIATION_FILTER]
        border_distance = _compute_border_distance(box, config)
        if match[i] >= 0:
            frame_term = _score_detection(track, table[match[i]], weight, prior_score, config)
            is_reliable = _is_reliable(track, frame_term, config)
            may_confirm = track.hit_count > 1 or is_first_frame or prior_score >= 1 or border_distance < _ENTRY_DISTANCE
            if not track.id and is_reliable and may_confirm:
                track.id = UNASSIGNED_ID
                confirmed_count += 1
        else:
            track.miss_count += 1
            track.score -= weight * config.miss_penalty * max(1 - _OCCLUSION_GAIN * track.occlusion, _MIN_VISIBILITY)
            # A predicted box is reported only while it is precise and inside the frame.
            deviation = math.sqrt(box[X, VARIANCE] / (box[WIDTH, VALUE] * box[HEIGHT, VALUE]))
            is_reliable = border_distance > 0 and _is_reliable(track, -config.uncertainty_penalty * deviation, config)
            if border_distance < -0.5:  # the centre has left the frame
                track.time_since_update = np.inf
        if not track.id and track.score < 0:
            track.time_since_update = np.inf
        if config.is_plain:
            track.is_reported = track.id != 0 and track.time_since_update < np.inf
            continue
        track.is_reported = track.id != 0 and is_reliable
        track.is_lost = track.score < -config.lost_score
    return confirmed_count


@kernel_helper
def _is_reliable(track: np.record, frame_term: float, config: np.record) -> bool:
    """Return whether the box of `track` is more likely correct than not, given the current frame's `frame_term`."""
    if config.is_plain or (frame_term >= 0 and track.score >= _REPORTING_SCORE):
        return track.score >= _REPORTING_SCORE
    frame_term += config.occlusion_weight * track.occlusion
    return track.score > 0 and math.log((1 + track.score) / (1 + _REPORTING_SCORE)) + frame_term >= 0


@kernel_helper
def _score_detection(
    track: np.record, detection: np.ndarray, weight: float, prior_score: float, config: np.record
) -> float:
    """Add `detection` to the score of `track`, and return its term in the reporting decision."""
    evidence = detection[EVIDENCE]
    # A box on top of a stronger one, or of another track, is probably a duplicate.
    evidence -= detection[DUPLICATION] * (config.confirmed_duplicate_penalty if track.id else config.duplicate_penalty)
    if not track.id:
        evidence -= config.overlap_penalty * detection[OVERLAP] * max(evidence, 0.0)
    displacement = min(max(_update_displacement(track) - config.min_displacement, 0.0), 1.0)
    if track.hit_count:
        track.score += weight * config.detection_gain * (evidence + config.motion_evidence * displacement)
    if evidence >= 0:  # never less than a new track would get
        track.score = max(track.score, prior_score + evidence)
    _vote_for_class(track, int(detection[CLASS_ID]), detection[CONFIDENCE])
    track.confidence = detection[CONFIDENCE]
    track.hit_count += 1
    track.miss_count = 0
    track.time_since_update = 0.0
    if evidence >= 0:
        return config.strong_detection_weight * evidence
    return config.weak_detection_weight * min(evidence + config.weak_motion_evidence * displacement, 0.0)


@kernel_helper
def _update_displacement(track: np.record) -> float:
    """Return the distance from the track's mean recent position, in box scales. Clutter does not move."""
    box = track.filters[ASSOCIATION_FILTER]
    decay = math.exp(-track.time_since_update / _MOTION_MEMORY_SECONDS) if track.hit_count else 0.0
    squared_distance = 0.0
    for axis in range(2):
        offset = decay * (track.mean_position[axis] - box[axis, VALUE])
        track.mean_position[axis] = box[axis, VALUE] + offset
        squared_distance += offset**2
    return math.sqrt(squared_distance / (box[WIDTH, VALUE] * box[HEIGHT, VALUE]))


@kernel_helper
def _vote_for_class(track: np.record, class_id: int, confidence: float) -> None:
    """Count a vote with the space-saving algorithm, and keep the slots sorted by votes."""
    slot = 0
    while slot < CLASS_SLOT_COUNT - 1 and track.class_votes[slot] > 0 and track.class_ids[slot] != class_id:
        slot += 1
    votes = track.class_votes[slot] + confidence
    while slot > 0 and track.class_votes[slot - 1] < votes:
        track.class_ids[slot] = track.class_ids[slot - 1]
        track.class_votes[slot] = track.class_votes[slot - 1]
        slot -= 1
    track.class_ids[slot] = class_id
    track.class_votes[slot] = votes


@kernel_helper
def _compute_border_distance(box: np.ndarray, config: np.record) -> float:
    """Return the gap between a box and the nearest frame border in box sizes; infinite without a frame size."""
    if not config.frame_width:
        return np.inf
    horizontal = min(box[X, VALUE], config.frame_width - box[X, VALUE]) / box[WIDTH, VALUE]
    vertical = min(box[Y, VALUE], config.frame_height - box[Y, VALUE]) / box[HEIGHT, VALUE]
    return min(horizontal, vertical) - 0.5


@kernel_with_gil
def remove_ended_tracks(tracks: np.ndarray, configs: np.ndarray) -> int:
    """Move the tracks that remain to the front, in order, and return their count."""
    config = configs[0]
    max_coast = max(config.max_coast_seconds, 1.5 * config.frame_period_seconds) + 1e-6
    track_count = 0
    for i in range(len(tracks)):
        track = tracks[i]
        if track.time_since_update > max_coast:
            if not (track.id and track.descriptor_weight) or track.time_since_update > config.max_occlusion_seconds + 1:
                continue
            track.is_lost = 1
            track.is_reported = 0
        if track_count < i:
            tracks[track_count] = tracks[i]
        track_count += 1
    return track_count


@kernel_with_gil
def get_columns(
    tracks: np.ndarray, only_reported: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `xyxy`, `confidence`, `class_id`, `tracker_id` and `velocity` of the tracks that are not lost."""
    xyxy = np.empty((len(tracks), 4))
    confidence = np.empty(len(tracks))
    class_id = np.empty(len(tracks), np.int64)
    tracker_id = np.empty(len(tracks), np.int64)
    velocity = np.empty((len(tracks), 2))
    row = 0
    for i in range(len(tracks)):
        track = tracks[i]
        if track.is_lost or (only_reported and not track.is_reported):
            continue
        box = track.filters[ASSOCIATION_FILTER if track.miss_count else OUTPUT_FILTER]
        for axis in range(2):
            xyxy[row, axis] = box[axis, VALUE] - box[WIDTH + axis, VALUE] / 2
            xyxy[row, axis + 2] = box[axis, VALUE] + box[WIDTH + axis, VALUE] / 2
            velocity[row, axis] = track.filters[ASSOCIATION_FILTER, axis, RATE]
        confidence[row] = track.confidence
        class_id[row] = track.class_ids[0]
        tracker_id[row] = track.id if track.id else -1
        row += 1
    return xyxy[:row], confidence[:row], class_id[:row], tracker_id[:row], velocity[:row]
