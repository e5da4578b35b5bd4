"""Downsampling of images by a factor of two."""

from typing import Any

import cv2
import numpy as np
from llvmlite import ir
from numba import types

from sitecascade.core.jit import intrinsic, kernel

_CHUNK_BYTES = 384  # output bytes between two batches of prefetches
_CACHE_LINE_BYTES = 64
_PREFETCH_DISTANCE_ROWS = 4


def downsample_2x(image: np.ndarray) -> np.ndarray:
    """Average each 2x2 block of a uint8 (height, width[, channels]) image, dropping an odd last row or column."""
    height, width = max(image.shape[0] // 2, 1), max(image.shape[1] // 2, 1)
    if image.shape[2:] != (3,) or min(image.shape[:2]) < 2:
        return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    downsampled = np.empty((height, width, 3), np.uint8)
    # cv2.resize takes three times as long on three channels.
    _downsample_bgr(as_byte_rows(image), downsampled.reshape(height, -1))
    return downsampled


def as_byte_rows(image: np.ndarray) -> np.ndarray:
    """Return a (height, width * channels) view, always read-only so that a kernel needs only one signature."""
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    rows.flags.writeable = False
    return rows


@intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch the byte at `offset` of the flattened `array`. The offset may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        read_access = int32(0)
        l2_locality = int32(2)
        data_cache = int32(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type),
            [address, read_access, l2_locality, data_cache],
        )

    return types.void(array, types.intp), generate


@kernel
def _downsample_bgr(image: np.ndarray, downsampled: np.ndarray) -> None:
    """Fill `downsampled`. A new frame is in no CPU cache, so interleaved prefetching triples the speed."""
    means = np.empty(2 * _CHUNK_BYTES, np.uint8)
    for y in range(len(downsampled)):
        for start in range(0, downsampled.shape[1], _CHUNK_BYTES):
            upper = image[2 * y, 2 * start :]
            lower = image[2 * y + 1, 2 * start :]
            out = downsampled[y, start : start + _CHUNK_BYTES]
            prefetch_offset = (2 * y + _PREFETCH_DISTANCE_ROWS) * image.shape[1] + 4 * start
            for i in range(0, 2 * len(out), _CACHE_LINE_BYTES):
                _prefetch(image, prefetch_offset + i)
            # Computing the mean at every column, not every second one, lets this loop vectorise.
            for i in range(min(2 * len(out), len(upper) - 3)):
                left, right = np.uint64(i), np.uint64(i + 3)
                means[left] = np.uint16(upper[left] + upper[right] + lower[left] + lower[right] + 2) >> 2
            for i in range(2 * len(out), 4 * len(out), _CACHE_LINE_BYTES):
                _prefetch(image, prefetch_offset + i)
            for x in range(len(out) // 3):
                for colour in range(3):
                    out[np.uint64(3 * x + colour)] = means[np.uint64(6 * x + colour)]
