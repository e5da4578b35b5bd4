"""Linear box regression from a window to its object.

The products are kernels because BLAS threads would spin on every core between frames.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitecascade.cascade.model.size_prior import compute_log_aspects
from sitecascade.core import boxes
from sitecascade.core.jit import kernel, kernel_with_gil
from sitecascade.features.channel_sets import FOREGROUND, MOTION
from sitecascade.features.simd import LANES, as_floats, broadcast, load, store

_CHANNELS = [0, 4, 5, 6, 7, 8, 9, 10, MOTION, FOREGROUND]  # grey, the orientations, chroma and motion
_RIDGE = 2000.0  # per sample, against cell values from 0 to 255
_ASPECT_SCALE = 2800  # large, so that the ridge penalty barely affects the aspect weight
_ROW_BATCH_SIZE = 8  # rows accumulated in registers
_MAX_OFFSET = 0.5  # in window sizes for a shift, and as a logarithm for a size
_MAX_ITERATIONS = 200
_RELATIVE_TOLERANCE = 3e-3  # relative to the initial residual


def encode_offsets(windows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the (n, 4) offsets to `targets`: the centre shift in window sizes, and the log size ratio."""
    size = boxes.get_sizes(windows)
    shift = (boxes.get_centres(targets) - boxes.get_centres(windows)) / size
    return np.hstack([shift, np.log(boxes.get_sizes(targets) / size)])


@dataclass(frozen=True, eq=False)
class BoxRegressor:
    """`weights` has four columns, and a row for each value of a patch, for the window's aspect and for a constant."""

    weights: np.ndarray

    @cached_property
    def _weights_by_offset(self) -> np.ndarray:
        return self.weights[:-2].T.copy()

    def predict_boxes(self, xyxy: np.ndarray, patches: np.ndarray) -> np.ndarray:
        """Return the regressed (n, 4) boxes for the windows `xyxy` with the given `patches`."""
        offsets = _multiply_weights(patches.reshape(-1, len(self.weights) - 2), self._weights_by_offset)
        return _decode_offsets(np.ascontiguousarray(xyxy), offsets, self.weights)

    @classmethod
    def fit(
        cls,
        patches: np.ndarray,
        windows: np.ndarray,
        targets: np.ndarray,
        use_motion: bool,
        capacity_factor: float = 1.0,
    ) -> BoxRegressor:
        """Fit ridge regression from `windows` to `targets`; `capacity_factor` divides the ridge penalty."""
        values = patches.reshape(len(patches), -1)
        aspects = _ASPECT_SCALE * compute_log_aspects(windows)[:, None]
        channels = [channel for channel in _CHANNELS if use_motion or channel < MOTION]
        is_used = np.isin(np.arange(values.shape[1]) % LANES, channels)

        def predict_offsets(weights: np.ndarray) -> np.ndarray:
            return _multiply_weights(values, weights[:, :-1].astype(np.float32)) + aspects * weights[:, -1]

        def compute_moments(offsets: np.ndarray) -> np.ndarray:
            offsets = (offsets - offsets.mean(axis=0)) / len(offsets)
            value_moments = _multiply_transposed(values, offsets.astype(np.float32)) * is_used
            return np.c_[value_moments, (aspects * offsets).sum(axis=0)]

        target_offsets = encode_offsets(windows, targets)
        ridge = _RIDGE / capacity_factor
        solution = _solve_conjugate_gradients(
            lambda weights: compute_moments(predict_offsets(weights)) + ridge * weights, compute_moments(target_offsets)
        )
        constant = (target_offsets - predict_offsets(solution)).mean(axis=0)
        return cls(np.vstack([solution[:, :-1].T, solution[:, -1] * _ASPECT_SCALE, constant]).astype(np.float32))


def _solve_conjugate_gradients(apply_matrix: Callable[[np.ndarray], np.ndarray], rhs: np.ndarray) -> np.ndarray:
    """Solve `apply_matrix(x) = rhs` for all rows of `rhs` together, so that they share each pass over the samples."""

    def dot_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a * b).sum(axis=1, keepdims=True) + 1e-30

    solution = np.zeros_like(rhs)
    residual = rhs
    direction = rhs
    error = dot_rows(rhs, rhs)
    tolerance = _RELATIVE_TOLERANCE**2 * error + 1e-20
    for _ in range(_MAX_ITERATIONS):
        if (error <= tolerance).all():
            break
        product = apply_matrix(direction)
        step_size = error / dot_rows(direction, product)
        solution = solution + step_size * direction
        residual = residual - step_size * product
        previous_error = error
        error = dot_rows(residual, residual)
        direction = residual + error / previous_error * direction
    return solution


@kernel_with_gil
def _decode_offsets(xyxy: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Invert `encode_offsets`, after adding the aspect and constant terms to `offsets`."""
    regressed = np.empty((len(xyxy), 4))
    for i in range(len(xyxy)):
        aspect = np.log((xyxy[i, 2] - xyxy[i, 0]) / (xyxy[i, 3] - xyxy[i, 1]))
        for k in range(4):
            offset = offsets[i, k] + aspect * weights[-2, k] + weights[-1, k]
            offsets[i, k] = min(max(offset, -_MAX_OFFSET), _MAX_OFFSET)
        for axis in range(2):
            size = xyxy[i, axis + 2] - xyxy[i, axis]
            centre = xyxy[i, axis] + (0.5 + offsets[i, axis]) * size
            half_size = size * np.exp(offsets[i, axis + 2]) / 2
            regressed[i, axis], regressed[i, axis + 2] = centre - half_size, centre + half_size
    return regressed


@kernel
def _multiply_weights(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `values @ weights.T`, for four rows of weights."""
    row_count, length = values.shape
    out = np.empty((row_count, 4))
    lanes = np.empty(4 * LANES, np.float32)
    for i in range(row_count):
        a = b = c = d = broadcast(0.0)
        for k in range(0, length, LANES):
            cell = as_floats(load(values, i * length + k))
            a = a + cell * load(weights, k)
            b = b + cell * load(weights, length + k)
            c = c + cell * load(weights, 2 * length + k)
            d = d + cell * load(weights, 3 * length + k)
        for column, total in enumerate((a, b, c, d)):
            store(lanes, column * LANES, total)
            out[i, column] = 0
            for lane in range(LANES):
                out[i, column] += lanes[column * LANES + lane]
    return out


@kernel
def _multiply_transposed(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return `factors.T @ values`, for four columns of factors."""
    row_count, length = values.shape
    out = np.zeros((4, length), np.float32)
    for start in range(0, row_count, _ROW_BATCH_SIZE):
        for k in range(0, length, LANES):
            a, b, c, d = load(out, k), load(out, length + k), load(out, 2 * length + k), load(out, 3 * length + k)
            for i in range(start, min(start + _ROW_BATCH_SIZE, row_count)):
                cell = as_floats(load(values, i * length + k))
                factor = factors[np.uint64(i)]
                a = a + cell * broadcast(factor[0])
                b = b + cell * broadcast(factor[1])
                c = c + cell * broadcast(factor[2])
                d = d + cell * broadcast(factor[3])
            for column, total in enumerate((a, b, c, d)):
                store(out, column * length + k, total)
    return out
