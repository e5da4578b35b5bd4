"""Which detection belongs to which track, and which new track continues a lost one.

Scores are log-likelihood ratios against the hypothesis of a new object, so only positive pairs can match.
"""

import math

import numpy as np

from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.tracking.config import DECORRELATION_SECONDS, TIME_LAPSE_SECONDS
from sitecascade.tracking.state import (
    ASSOCIATION_FILTER,
    CLASS_ID,
    CLASS_SLOT_COUNT,
    COUNT,
    DESCRIPTOR_LENGTH,
    EVIDENCE,
    HEIGHT,
    MEAN,
    OVERLAP,
    RATE,
    UNASSIGNED_ID,
    VALUE,
    VARIANCE,
    WIDTH,
    X,
    Y,
)

CLASS_MISMATCH_PENALTY = 1.0
MIN_DESCRIPTOR_DISTANCE = 0.005  # keeps its logarithm finite
_MAX_GATE_DEVIATION = 3.0  # box scales
_FULL_EVIDENCE = 0.7  # a stronger detection matches no better
_FULL_SCORE = 3.0  # nor does a track with a higher score
_MAX_DESCRIPTOR_WEIGHT = 20.0  # detections in a track's descriptor
_MAX_DISTANCE_COUNT = 1000  # samples in the running means of descriptor distances
_MAX_RELATIVE_DISTANCE = 1.2  # from the first mean (0) to the second (1)
_MIN_SCORE_FRACTION = 0.3  # of the geometric score, which a continuous track keeps whatever its appearance
_FULL_SEPARATION = 2.0  # of those means; from here appearance has its full weight


@kernel_with_gil
def score_pairs(
    tracks: np.ndarray, table: np.ndarray, descriptors: np.ndarray, scenes: np.ndarray, configs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pairs with a positive score, in the CSR form of `solve_assignment`.

    `descriptors` has one row per detection, or none.
    """
    config, scene = configs[0], scenes[0]
    track_count = len(tracks)
    variances = np.empty(track_count)
    max_scores = np.empty(track_count)
    squared_radii = np.empty(track_count)
    spans = np.empty((track_count, 2), np.int64)
    capacity = 0
    for i in range(track_count):
        track = tracks[i]
        box = track.filters[ASSOCIATION_FILTER]
        area = box[WIDTH, VALUE] * box[HEIGHT, VALUE]
        variance = min(box[X, VARIANCE] / area + config.gating_margin**2, _MAX_GATE_DEVIATION**2)
        variances[i] = variance * area
        max_scores[i] = config.max_match_score - config.variance_weight * math.log(variance / config.gating_margin**2)
        max_scores[i] += config.track_score_weight * (min(max(track.score, 0.0), _FULL_SCORE) - _FULL_SCORE)
        spans[i, 0] = spans[i, 1] = 0
        if max_scores[i] > 0 and not track.is_lost:
            gate = config.degrees_of_freedom * math.expm1(2 * max_scores[i] / (config.degrees_of_freedom + 2))
            squared_radii[i] = variances[i] * gate
            radius = math.sqrt(squared_radii[i])
            spans[i, 0] = _search_sorted(table, box[X, VALUE] - radius)
            spans[i, 1] = _search_sorted(table, box[X, VALUE] + radius)
        capacity += spans[i, 1] - spans[i, 0]
    row_starts = np.empty(track_count + 1, np.int64)
    columns = np.empty(capacity, np.int64)
    scores = np.empty(capacity)
    row_starts[0] = pair_count = 0
    for i in range(track_count):
        track = tracks[i]
        box = track.filters[ASSOCIATION_FILTER]
        x, y = box[X, VALUE], box[Y, VALUE]
        max_distance = squared_radii[i]
        for j in range(spans[i, 0], spans[i, 1]):
            distance = (table[j, X] - x) ** 2 + (table[j, Y] - y) ** 2
            if distance > max_distance or (table[j, EVIDENCE] < 0 and track.time_since_update > TIME_LAPSE_SECONDS):
                continue
            distance /= variances[i]
            score = max_scores[i] - _compute_box_cost(box, table[j, WIDTH], table[j, HEIGHT], distance, config)
            score += config.confidence_weight * min(table[j, EVIDENCE] - _FULL_EVIDENCE, 0.0)
            score -= CLASS_MISMATCH_PENALTY * (table[j, CLASS_ID] != track.class_ids[0])
            if len(descriptors) and track.descriptor_weight:
                log_distance = _compute_log_distance(track.descriptor, descriptors[j])
                appearance = config.appearance_weight * _score_appearance(log_distance, scene, config)
                # A shadow can change an object's colours at once, so appearance alone ends no continuous track.
                is_continuous = track.id > 0 and track.time_since_update < DECORRELATION_SECONDS
                score = max(score + appearance, _MIN_SCORE_FRACTION * score if is_continuous else 0.0)
            if score > 0:
                columns[pair_count] = j
                scores[pair_count] = score
                pair_count += 1
        row_starts[i + 1] = pair_count
    return row_starts, columns, scores


@kernel_with_gil
def compute_overlaps(tracks: np.ndarray, table: np.ndarray, match: np.ndarray) -> None:
    """Fill in the `occlusion` of each confirmed track and the `OVERLAP` of each detection."""
    max_width = 0.0
    for j in range(len(table)):
        max_width = max(max_width, table[j, WIDTH])
    for i in range(len(tracks)):
        track = tracks[i]
        if not track.id or track.is_lost:
            continue
        track.occlusion = 0.0
        box = track.filters[ASSOCIATION_FILTER]
        x, y = box[X, VALUE], box[Y, VALUE]
        width, height = box[WIDTH, VALUE], box[HEIGHT, VALUE]
        radius = (width + max_width) / 2
        for j in range(_search_sorted(table, x - radius), _search_sorted(table, x + radius)):
            intersection = _intersect_intervals(y, height, table[j, Y], table[j, HEIGHT])
            if intersection == 0 or j == match[i]:
                continue
            intersection *= _intersect_intervals(x, width, table[j, X], table[j, WIDTH])
            if table[j, EVIDENCE] >= 0:
                track.occlusion = max(track.occlusion, intersection / (width * height))
            if table[j, CLASS_ID] == track.class_ids[0] and track.is_reported:
                min_area = min(width * height, table[j, WIDTH] * table[j, HEIGHT])
                table[j, OVERLAP] = max(table[j, OVERLAP], intersection / min_area)


@kernel_with_gil
def update_descriptors(
    tracks: np.ndarray, table: np.ndarray, descriptors: np.ndarray, match: np.ndarray, scenes: np.ndarray
) -> None:
    """Blend each detection's descriptor into its track's, and measure how well descriptors separate objects."""
    scene = scenes[0]
    other = -1
    for i in range(len(tracks)):
        if match[i] < 0:
            continue
        track, descriptor = tracks[i], descriptors[match[i]]
        if track.id and track.descriptor_weight:
            _update_mean(scene.same_distance, _compute_log_distance(track.descriptor, descriptor))
            if other >= 0:
                _update_mean(scene.other_distance, _compute_log_distance(track.descriptor, descriptors[other]))
            other = match[i]
        # A box that overlaps another track, or a weak one, holds pixels of something else.
        weight = (1.01 - table[match[i], OVERLAP]) ** 2 * min(max(1 + table[match[i], EVIDENCE], 0.1), 1.0)
        track.descriptor_weight = min(track.descriptor_weight + weight, _MAX_DESCRIPTOR_WEIGHT)
        fraction = np.float32(weight / track.descriptor_weight)
        for k in range(DESCRIPTOR_LENGTH):
            track.descriptor[k] += fraction * (descriptor[k] - track.descriptor[k])


@kernel_with_gil
def assign_ids(tracks: np.ndarray, scenes: np.ndarray, configs: np.ndarray) -> None:
    """Give each newly confirmed track the id of the undetected track that it continues, or a new id."""
    config, scene = configs[0], scenes[0]
    for i in range(len(tracks)):
        track = tracks[i]
        if track.id != UNASSIGNED_ID:
            continue
        best_index = -1
        best_score = 0.0
        for k in range(len(tracks)):
            if tracks[k].id > 0 and track.age < tracks[k].time_since_update <= config.max_occlusion_seconds + track.age:
                score = _score_continuation(tracks[k], track, scene, config)
                if score > best_score:
                    best_index, best_score = k, score
        if best_index < 0:
            scene.last_id += 1
            track.id = scene.last_id
            continue
        previous = tracks[best_index]
        track.id = previous.id
        for slot in range(CLASS_SLOT_COUNT):
            track.class_ids[slot] = previous.class_ids[slot]
            track.class_votes[slot] = previous.class_votes[slot]
        previous.time_since_update = np.inf
        previous.is_reported = 0


@kernel_helper
def _score_continuation(previous: np.record, track: np.record, scene: np.record, config: np.record) -> float:
    """Score `track` as the reappearance of `previous`, which may have stopped anywhere along its predicted path."""
    box, new_box = previous.filters[ASSOCIATION_FILTER], track.filters[ASSOCIATION_FILTER]
    seconds = previous.time_since_update
    has_descriptors = previous.descriptor_weight > 0 and track.descriptor_weight > 0
    if seconds > config.max_coast_seconds and not has_descriptors:
        return 0.0
    dx, dy = new_box[X, VALUE] - box[X, VALUE], new_box[Y, VALUE] - box[Y, VALUE]
    vx, vy = box[X, RATE], box[Y, RATE]
    path_seconds = min(max((dx * vx + dy * vy) / (vx**2 + vy**2 + 1e-9), -seconds), 0.0)
    variance = config.gating_margin**2 + (config.restore_speed * scene.speed[MEAN]) ** 2 * seconds
    distance = (dx - vx * path_seconds) ** 2 + (dy - vy * path_seconds) ** 2
    distance /= variance * box[WIDTH, VALUE] * box[HEIGHT, VALUE]
    score = config.max_restore_score - config.variance_weight * math.log(variance / config.gating_margin**2)
    score -= _compute_box_cost(box, new_box[WIDTH, VALUE], new_box[HEIGHT, VALUE], distance, config)
    score -= CLASS_MISMATCH_PENALTY * (previous.class_ids[0] != track.class_ids[0])
    if has_descriptors:
        log_distance = _compute_log_distance(previous.descriptor, track.descriptor)
        score += config.restore_appearance_weight * _score_appearance(log_distance, scene, config)
    return score


@kernel_helper
def _compute_box_cost(box: np.ndarray, width: float, height: float, distance: float, config: np.record) -> float:
    """Return the negative log-likelihood of a squared Mahalanobis `distance` and a change of size.

    The distribution is Student's t, because a detector's errors have heavy tails.
    """
    size_change = math.log(width / box[WIDTH, VALUE]) ** 2 / 2 + math.log(height / box[HEIGHT, VALUE]) ** 2 * 2
    degrees = config.degrees_of_freedom
    return (degrees + 2) / 2 * math.log1p((distance + config.size_weight * size_change) / degrees)


@kernel_helper
def _compute_log_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the log cosine distance of two descriptors."""
    product = first_norm = second_norm = np.float32(1e-9)
    for k in range(DESCRIPTOR_LENGTH):
        product += first[k] * second[k]
        first_norm += first[k] * first[k]
        second_norm += second[k] * second[k]
    return math.log(1 + MIN_DESCRIPTOR_DISTANCE - product / math.sqrt(first_norm * second_norm))


@kernel_helper
def _score_appearance(log_distance: float, scene: np.record, config: np.record) -> float:
    """Positive near the scene's same-object distance, negative near that of other objects; 0 if they are equal."""
    separation = max(scene.other_distance[MEAN] - scene.same_distance[MEAN], 0.0)
    unit = min(max(separation, 1.0), _FULL_SEPARATION)
    position = min(max((log_distance - scene.same_distance[MEAN]) / unit, 0.0), _MAX_RELATIVE_DISTANCE)
    return min(separation / _FULL_SEPARATION, 1.0) * (config.appearance_midpoint - position)


@kernel_with_gil
def score_descriptor_pairs(
    descriptors: np.ndarray, first: np.ndarray, second: np.ndarray, scenes: np.ndarray, configs: np.ndarray
) -> np.ndarray:
    """Return the appearance score of each pair of rows `first[i]` and `second[i]`; 0 if either row is all zero."""
    scores = np.empty(len(first))
    for i in range(len(first)):
        scores[i] = 0.0
        if descriptors[first[i]].any() and descriptors[second[i]].any():
            log_distance = _compute_log_distance(descriptors[first[i]], descriptors[second[i]])
            scores[i] = _score_appearance(log_distance, scenes[0], configs[0])
    return scores


@kernel_helper
def _update_mean(estimate: np.ndarray, sample: float) -> None:
    estimate[COUNT] = min(estimate[COUNT] + 1, _MAX_DISTANCE_COUNT)
    estimate[MEAN] += (sample - estimate[MEAN]) / estimate[COUNT]


@kernel_helper
def _intersect_intervals(centre: float, length: float, other_centre: float, other_length: float) -> float:
    return max(min((length + other_length) / 2 - abs(centre - other_centre), min(length, other_length)), 0.0)


@kernel_helper
def _search_sorted(table: np.ndarray, x: float) -> int:
    """Return the index of the first detection whose centre is at or right of `x`."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle, X] < x:
            low = middle + 1
        else:
            high = middle
    return low
