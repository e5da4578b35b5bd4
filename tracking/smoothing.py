"""Rauch-Tung-Striebel smoothing of whole tracks, with a constant-velocity model for each coordinate of a box."""

from typing import NamedTuple

import numpy as np

from sitecascade.core.jit import kernel
from sitecascade.tracking.config import TIME_LAPSE_SECONDS, OfflineConfig
from sitecascade.tracking.state import COVARIANCE, HEIGHT, RATE, RATE_VARIANCE, VALUE, VARIANCE, WIDTH, X, Y

# Standard deviations at a `motion_scale` of 1.
_INITIAL_SPEED = 5.0  # box scales per second
_INITIAL_GROWTH = 0.5  # of the log size, per second
_SIZE_ACCELERATION_NOISE = 0.05


class SmoothedBoxes(NamedTuple):
    """One row per input row."""

    boxes: np.ndarray  # (n, 4) centre x, centre y, width, height, in pixels
    velocity: np.ndarray  # (n, 2) pixels per second
    velocity_variance: np.ndarray  # (n,) of its x


def smooth_boxes(
    track_index: np.ndarray,
    times: np.ndarray,
    boxes: np.ndarray,
    noise: np.ndarray,
    motion_scale: float,
    config: OfflineConfig,
    pass_count: int,
) -> SmoothedBoxes:
    """Smooth rows that are sorted by `track_index` and `times`.

    `boxes` is (n, 4) centres and sizes in pixels, and `noise` their (n, 4) standard deviations in box scales, infinite
    where nothing was measured. The first row of a track must be measured. `motion_scale` multiplies the process noise.
    Each pass after the first raises it where the one before found acceleration, so that abrupt turns are preserved.
    """
    seconds = np.minimum(np.diff(times, prepend=times[:1]), TIME_LAPSE_SECONDS)
    is_first = np.diff(track_index, prepend=-1) != 0
    seconds[is_first] = 0
    area = boxes[:, WIDTH] * boxes[:, HEIGHT]
    constant = np.ones(len(times))
    centre_noise = (config.position_noise * motion_scale) ** 2 * area
    base_noise = acceleration_noise = (config.acceleration_noise * motion_scale) ** 2 * area
    for _ in range(pass_count):
        x, y = (
            _smooth_coordinate(
                is_first,
                seconds,
                boxes[:, axis].copy(),
                noise[:, axis] ** 2 * area,
                centre_noise,
                acceleration_noise,
                (_INITIAL_SPEED * motion_scale) ** 2 * area,
            )
            for axis in (X, Y)
        )
        change = np.hypot(np.diff(x[:, RATE], prepend=0), np.diff(y[:, RATE], prepend=0))
        acceleration_noise = base_noise + (config.manoeuvre_gain * change / np.maximum(seconds, 1e-3)) ** 2
    log_width, log_height = (  # logarithms keep the sizes positive
        _smooth_coordinate(
            is_first,
            seconds,
            np.log(boxes[:, axis]),
            noise[:, axis] ** 2 * area / boxes[:, axis] ** 2,
            (config.size_process_noise * motion_scale) ** 2 * constant,
            (_SIZE_ACCELERATION_NOISE * motion_scale) ** 2 * constant,
            (_INITIAL_GROWTH * motion_scale) ** 2 * constant,
        )[:, VALUE]
        for axis in (WIDTH, HEIGHT)
    )
    return SmoothedBoxes(
        np.column_stack([x[:, VALUE], y[:, VALUE], np.exp(log_width), np.exp(log_height)]),
        np.column_stack([x[:, RATE], y[:, RATE]]),
        x[:, RATE_VARIANCE],
    )


@kernel
def _smooth_coordinate(
    is_first: np.ndarray,
    seconds: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
    position_noise: np.ndarray,
    acceleration_noise: np.ndarray,
    initial_rate_variance: np.ndarray,
) -> np.ndarray:
    """Return the (n, 5) smoothed states. The noises are spectral densities over the `seconds` before each row."""
    states = np.empty((len(values), 5))
    priors = np.empty((len(values), 5))
    for i in range(len(values)):
        state, prior = states[i], priors[i]
        if is_first[i]:
            state[VALUE], state[VARIANCE] = values[i], variances[i]
            state[RATE] = state[COVARIANCE] = 0.0
            state[RATE_VARIANCE] = initial_rate_variance[i]
            continue
        last = states[i - 1]
        dt = seconds[i]
        prior[VALUE] = last[VALUE] + dt * last[RATE]
        prior[RATE] = last[RATE]
        prior[VARIANCE] = last[VARIANCE] + dt * (2 * last[COVARIANCE] + dt * last[RATE_VARIANCE])
        prior[VARIANCE] += dt * position_noise[i] + dt**3 / 3 * acceleration_noise[i]
        prior[COVARIANCE] = last[COVARIANCE] + dt * last[RATE_VARIANCE] + dt**2 / 2 * acceleration_noise[i]
        prior[RATE_VARIANCE] = last[RATE_VARIANCE] + dt * acceleration_noise[i]
        gain = prior[VARIANCE] / (prior[VARIANCE] + variances[i])
        rate_gain = prior[COVARIANCE] / (prior[VARIANCE] + variances[i])
        state[VALUE] = prior[VALUE] + gain * (values[i] - prior[VALUE])
        state[RATE] = prior[RATE] + rate_gain * (values[i] - prior[VALUE])
        state[VARIANCE] = (1 - gain) * prior[VARIANCE]
        state[COVARIANCE] = (1 - gain) * prior[COVARIANCE]
        state[RATE_VARIANCE] = prior[RATE_VARIANCE] - rate_gain * prior[COVARIANCE]
    for i in range(len(values) - 1, 0, -1):
        state, prior, later = states[i - 1], priors[i], states[i]
        if is_first[i]:
            continue
        # The smoother gain [[a, b], [c, d]] is P F' inverse(prior P).
        determinant = prior[VARIANCE] * prior[RATE_VARIANCE] - prior[COVARIANCE] ** 2
        if not determinant > 0:
            continue
        upper = state[VARIANCE] + seconds[i] * state[COVARIANCE]
        lower = state[COVARIANCE] + seconds[i] * state[RATE_VARIANCE]
        a = (upper * prior[RATE_VARIANCE] - state[COVARIANCE] * prior[COVARIANCE]) / determinant
        b = (state[COVARIANCE] * prior[VARIANCE] - upper * prior[COVARIANCE]) / determinant
        c = (lower * prior[RATE_VARIANCE] - state[RATE_VARIANCE] * prior[COVARIANCE]) / determinant
        d = (state[RATE_VARIANCE] * prior[VARIANCE] - lower * prior[COVARIANCE]) / determinant
        value, rate = later[VALUE] - prior[VALUE], later[RATE] - prior[RATE]
        variance = later[VARIANCE] - prior[VARIANCE]
        covariance = later[COVARIANCE] - prior[COVARIANCE]
        rate_variance = later[RATE_VARIANCE] - prior[RATE_VARIANCE]
        state[VALUE] += a * value + b * rate
        state[RATE] += c * value + d * rate
        state[VARIANCE] += a * a * variance + 2 * a * b * covariance + b * b * rate_variance
        state[COVARIANCE] += a * c * variance + (a * d + b * c) * covariance + b * d * rate_variance
        state[RATE_VARIANCE] += c * c * variance + 2 * c * d * covariance + d * d * rate_variance
    return states
