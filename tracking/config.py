"""The parameters of the online and the offline tracker.

Lengths are in box scales (the square root of a box's area) and times in seconds. The tuned values are one set for all
footage; `python -m benchmarks.tracker_search` finds them.
"""

from typing import NamedTuple

import numpy as np

TIME_LAPSE_SECONDS = 10.0  # across a longer frame interval, motion is not extrapolated
DECORRELATION_SECONDS = 1 / 7  # detections closer in time than this repeat each other's errors


class TrackerConfig(NamedTuple):
    """What the kernels of `KalmanTracker` read."""

    # From the constructor.
    frame_period_seconds: float = 0.04
    start_confidence: float = 0.5
    min_confidence: float = 0.0
    max_coast_seconds: float = 3.0
    max_occlusion_seconds: float = 10.0
    frame_width: float = 0.0  # pixels; 0 if unknown
    frame_height: float = 0.0
    fixed_process_noise: float = 0.0  # diagonal of Q, in pixels and frames; 0 for adaptive noise
    fixed_measurement_noise: float = 0.0  # diagonal of R, in square pixels
    is_plain: float = 0.0  # 1: every detection has the same weight

    # Tuned, filters: standard deviations; those of process noise accumulate over one second.
    initial_speed: float = 4.61  # of a new track, in multiples of the scene's mean speed
    acceleration_noise: float = 0.19  # of the association filter
    centre_noise: float = 0.0879  # of a detection, for the association filter
    size_process_noise: float = 0.09  # of the association filter
    output_position_noise: float = 0.0873
    output_acceleration_noise: float = 0.611
    output_size_process_noise: float = 0.104
    overlap_noise_factor: float = 1.77  # measurement noise added for a detection on top of another track
    low_confidence_noise_factor: float = 0.985  # and for one with little evidence
    adaptation_rate: float = 0.57  # of the log process noise, per standard deviation of innovation
    target_innovation: float = 1.08  # standard deviations; larger innovations raise the process noise

    # Tuned, association: log-likelihood ratios of a pair against a new object.
    max_match_score: float = 4.58  # of a perfect match
    gating_margin: float = 0.317  # position error beyond the filter's own
    degrees_of_freedom: float = 1.68  # of the Student's t distribution of the errors
    size_weight: float = 11.2  # of the squared log change of size, against the squared distance
    variance_weight: float = 0.222  # penalty on the log variance of the predicted position
    confidence_weight: float = 2.97  # penalty on missing evidence of the detection
    track_score_weight: float = 0.394  # penalty on missing score of the track
    appearance_weight: float = 3.29
    appearance_midpoint: float = 0.572  # neutral distance, from that of the same object (0) to another (1)
    max_restore_score: float = 1.49  # of a new track as the continuation of an undetected one
    restore_appearance_weight: float = 5.86
    restore_speed: float = 0.16  # random walk of an undetected object, in multiples of the mean speed

    # Tuned, track score.
    detection_gain: float = 0.706  # score per unit of evidence
    motion_evidence: float = 0.858  # added for a track that has moved its own size
    min_displacement: float = 0.594  # a box on static clutter drifts this far
    duplicate_penalty: float = 1.92  # on an unconfirmed track, per unit of `DUPLICATION`
    confirmed_duplicate_penalty: float = 0.25  # the same on a confirmed track, which may be partly occluded
    overlap_penalty: float = 0.763  # fraction of its evidence that an unconfirmed track loses on top of another
    miss_penalty: float = 2.51
    score_memory_seconds: float = 2.63  # time constant of the decay
    lost_score: float = 2.6  # below its negative, a track is no longer associated
    immediate_step: float = 0.28  # mean movement per frame from which one detection confirms a track

    # Tuned, reporting: the terms of the current frame, which are added to the log score of the track.
    strong_detection_weight: float = 2.98  # per unit of positive evidence
    weak_detection_weight: float = 3.94  # per unit of negative evidence
    weak_motion_evidence: float = 0.898  # offsets the negative evidence of a track that has moved its own size
    occlusion_weight: float = 3.49  # an occlusion explains a weak or missing detection
    uncertainty_penalty: float = 17.0  # on a predicted box, per unit of its standard deviation


# What `plain=True` replaces. A baseline must not move when the tuned values are searched again.
PLAIN_PARAMETERS = {
    "is_plain": 1.0,
    "max_occlusion_seconds": 0.0,
    "initial_speed": 2.4,
    "size_process_noise": 0.2,
    "output_size_process_noise": 0.045,
    "overlap_noise_factor": 0.0,
    "max_match_score": 4.2,
    "gating_margin": 0.25,
    "degrees_of_freedom": 4.9,
    "size_weight": 6.5,
    "variance_weight": 0.5,
    "track_score_weight": 0.3,
    "detection_gain": 0.8,
    "motion_evidence": 0.919,
    "min_displacement": 0.0,
    "overlap_penalty": 0.0,
    "miss_penalty": 0.5,
    "score_memory_seconds": 1.5,
    "immediate_step": 0.5,
}


class OfflineConfig(NamedTuple):
    """What `OfflineTracker.refine_tracks` reads; all values are tuned."""

    extension_distance: float = 0.33  # in box sizes, to a weak detection before the start of a track
    split_gap_seconds: float = 0.2  # an online track is cut at a longer gap
    max_link_score: float = 1.6  # log-likelihood ratio of a perfect link between fragments
    link_margin: float = 0.331  # standard deviation of the position across a gap of no duration
    link_speed: float = 0.204  # standard deviation of the velocity in a gap, in multiples of the mean speed
    link_velocity_weight: float = 0.959
    link_size_weight: float = 5.0
    link_appearance_weight: float = 4.98
    link_appearance_midpoint: float = 0.6
    same_id_score: float = 2.89  # added if the online tracker gave both fragments one id
    motion_evidence: float = 0.628
    duplicate_penalty: float = 0.908
    min_displacement: float = 0.5  # a box on static clutter drifts this far
    segment_penalty: float = 0.8  # evidence that a separate segment of a track must exceed
    min_track_score: float = 5.0  # evidence that a linked track must reach
    link_variance_weight: float = 1.17
    position_noise: float = 0.0919  # process noise of the smoother, over one second
    acceleration_noise: float = 0.305
    manoeuvre_gain: float = 0.187  # process noise added per unit of estimated acceleration
    size_process_noise: float = 0.0586


def to_record_array(config: TrackerConfig | OfflineConfig) -> np.ndarray:
    """Return `config` as a record array of length 1, which Numba unboxes much faster than a tuple."""
    return np.array([tuple(config)], _DTYPES[type(config)])


_DTYPES = {kind: np.dtype([(name, np.float64) for name in kind._fields]) for kind in (TrackerConfig, OfflineConfig)}
