"""Constant-velocity Kalman filters, one per coordinate of a box, with noise levels that adapt to the footage."""

import math

import numpy as np

from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.tracking.config import TIME_LAPSE_SECONDS
from sitecascade.tracking.state import (
    ASSOCIATION_FILTER,
    COUNT,
    COVARIANCE,
    EVIDENCE,
    HEIGHT,
    MEAN,
    NOISE_FACTOR,
    OUTPUT_FILTER,
    OVERLAP,
    RATE,
    RATE_VARIANCE,
    VALUE,
    VARIANCE,
    WIDTH,
    X,
    Y,
)

_MAX_SAMPLE_COUNT = 200  # detections in a running mean
_SIZE_NOISE = 0.17  # box scales; only its ratio to `size_process_noise` matters
_MAX_NOISE_SAMPLE = 0.25  # box scales; a larger change of the innovation is motion
_MAX_INNOVATION = 4.0  # standard deviations that one update can contribute to the adaptation
_MAX_LOG_NOISE_FACTOR = 5.0
_TIME_LAPSE_DEVIATION = 0.3  # box scales


@kernel_with_gil
def predict_states(tracks: np.ndarray, seconds: float, configs: np.ndarray) -> None:
    """Move every track `seconds` ahead. One long step equals the same time in steps of one frame."""
    config = configs[0]
    period = config.frame_period_seconds
    for i in range(len(tracks)):
        track = tracks[i]
        track.age += seconds
        track.time_since_update += seconds
        filters = track.filters
        area = filters[ASSOCIATION_FILTER, WIDTH, VALUE] * filters[ASSOCIATION_FILTER, HEIGHT, VALUE]
        if seconds > TIME_LAPSE_SECONDS:
            _reset_motion(filters, area)
            continue
        factor = math.exp(2 * track.log_noise_factor)
        for kind in range(2):
            if kind == OUTPUT_FILTER:
                position_noise = config.output_position_noise**2 * area * factor
                velocity_noise = config.output_acceleration_noise**2 * area * factor
                size_noise = config.output_size_process_noise**2 * area * factor
            else:
                position_noise = 0.0
                velocity_noise = config.acceleration_noise**2 * area * factor
                size_noise = config.size_process_noise**2 * area * factor
            if config.fixed_process_noise:
                position_noise = config.fixed_process_noise / period
                velocity_noise = position_noise / period**2
            for axis in range(2):
                _predict_filter(filters[kind, axis], seconds, min(period, seconds), position_noise, velocity_noise)
                filters[kind, WIDTH + axis, VARIANCE] += size_noise * seconds  # no rate, so sizes stay positive


@kernel_helper
def _predict_filter(
    state: np.ndarray, seconds: float, period: float, position_noise: float, velocity_noise: float
) -> None:
    velocity_variance = velocity_noise * seconds
    state[VALUE] += state[RATE] * seconds
    state[VARIANCE] += seconds * (2 * state[COVARIANCE] + seconds * state[RATE_VARIANCE] + position_noise)
    state[VARIANCE] += velocity_variance * (seconds - period) * (2 * seconds - period) / 6
    state[COVARIANCE] += seconds * state[RATE_VARIANCE] + velocity_variance * (seconds - period) / 2
    state[RATE_VARIANCE] += velocity_variance


@kernel_helper
def _reset_motion(filters: np.ndarray, area: float) -> None:
    """Between time-lapse frames only an object that has not moved can be recognised."""
    for kind in range(2):
        for axis in range(4):
            state = filters[kind, axis]
            state[RATE] = state[COVARIANCE] = state[RATE_VARIANCE] = 0.0
            state[VARIANCE] = _TIME_LAPSE_DEVIATION**2 * area


@kernel_with_gil
def update_states(
    tracks: np.ndarray, table: np.ndarray, match: np.ndarray, scenes: np.ndarray, configs: np.ndarray
) -> None:
    """Update, or initialise, the filters of each track `i` with detection `match[i]`, and adapt the noise levels."""
    config, scene = configs[0], scenes[0]
    for i in range(len(tracks)):
        if match[i] < 0:
            continue
        track, detection = tracks[i], table[match[i]]
        filters = track.filters
        is_new = track.hit_count == 0 or track.time_since_update > TIME_LAPSE_SECONDS
        if is_new:
            scale = math.sqrt(detection[WIDTH] * detection[HEIGHT])
        else:
            scale = math.sqrt(filters[ASSOCIATION_FILTER, WIDTH, VALUE] * filters[ASSOCIATION_FILTER, HEIGHT, VALUE])
        noise_factor = 1 + config.overlap_noise_factor * detection[OVERLAP]
        noise_factor += config.low_confidence_noise_factor * max(1 - detection[EVIDENCE], 0.0)
        detection[NOISE_FACTOR] = noise_factor
        squared_innovation = 0.0
        for axis in range(4):
            innovation = 0.0 if is_new else detection[axis] - filters[ASSOCIATION_FILTER, axis, VALUE]
            if track.hit_count > 2 and track.miss_count == 0 and not is_new:
                # Motion changes the innovation slowly, noise from frame to frame.
                change = abs(innovation - track.innovation[axis]) / (scale * noise_factor)
                _update_mean(scene.measurement_noise[axis], min(change, _MAX_NOISE_SAMPLE))
            track.innovation[axis] = innovation
            for kind in range(2):
                if axis < WIDTH and config.fixed_measurement_noise:
                    noise = math.sqrt(config.fixed_measurement_noise)
                elif kind == OUTPUT_FILTER:
                    noise = scale * scene.measurement_noise[axis, MEAN]
                else:
                    noise = scale * (config.centre_noise if axis < WIDTH else _SIZE_NOISE)
                variance = (noise * noise_factor) ** 2 + 1e-9
                state = filters[kind, axis]
                if is_new:
                    state[VALUE], state[VARIANCE] = detection[axis], variance
                    speed = config.initial_speed * scene.speed[MEAN] if axis < WIDTH else 0.0
                    state[RATE_VARIANCE] = (speed * scale) ** 2
                    continue
                if kind == ASSOCIATION_FILTER and axis < WIDTH:
                    squared_innovation += innovation**2 / (state[VARIANCE] + variance)
                _update_filter(state, detection[axis], variance)
        if is_new:
            track.log_noise_factor = scene.log_noise_factor[MEAN]
            continue
        excess = min(math.sqrt(squared_innovation), _MAX_INNOVATION) - config.target_innovation
        log_noise_factor = track.log_noise_factor + config.adaptation_rate * excess
        track.log_noise_factor = min(max(log_noise_factor, 0.0), _MAX_LOG_NOISE_FACTOR)
        if track.id and track.hit_count > 2:
            speed = math.hypot(filters[ASSOCIATION_FILTER, X, RATE], filters[ASSOCIATION_FILTER, Y, RATE]) / scale
            _update_mean(scene.speed, max(speed, 1.0))
            _update_mean(scene.log_noise_factor, track.log_noise_factor)


@kernel_helper
def _update_filter(state: np.ndarray, value: float, variance: float) -> None:
    innovation = value - state[VALUE]
    gain = state[VARIANCE] / (state[VARIANCE] + variance)
    rate_gain = state[COVARIANCE] / (state[VARIANCE] + variance)
    state[VALUE] += gain * innovation
    state[RATE] += rate_gain * innovation
    state[RATE_VARIANCE] = max(state[RATE_VARIANCE] - rate_gain * state[COVARIANCE], 0.0)
    state[COVARIANCE] *= 1 - gain
    state[VARIANCE] *= 1 - gain


@kernel_helper
def _update_mean(estimate: np.ndarray, sample: float) -> None:
    estimate[COUNT] = min(estimate[COUNT] + 1, _MAX_SAMPLE_COUNT)
    estimate[MEAN] += (sample - estimate[MEAN]) / estimate[COUNT]
