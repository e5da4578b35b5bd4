"""Alpha compositing of many instances in one compiled call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitecascade.core.jit import kernel, kernel_helper

_GAIN, _GAMMAS, _START, _STOP, _IS_VERTICAL = 0, 1, 4, 5, 6


class PastedInstance(NamedTuple):
    """BGRA `pixels`, resized to the rectangle `xywh` inside the image.

    `appearance` holds a gain; gammas for blue, green and red; the start and stop of an occluded strip, as fractions
    of the width or height; and whether that strip is vertical.
    """

    pixels: np.ndarray
    xywh: tuple[int, int, int, int]
    appearance: list[float]


def composite_instances(image: np.ndarray, instances: Sequence[PastedInstance]) -> None:
    """Composite `instances` onto the contiguous BGR `image` in place, the last on top."""
    if instances:
        pixels = np.frombuffer(b"".join(instance.pixels.data for instance in instances), np.uint8)
        layouts = np.array([(*instance.xywh, *instance.pixels.shape[1::-1]) for instance in instances], np.int64)
        appearances = np.array([instance.appearance for instance in instances], np.float64)
        _composite_pixels(image, pixels, layouts, appearances)


@kernel
def _composite_pixels(image: np.ndarray, pixels: np.ndarray, layouts: np.ndarray, appearances: np.ndarray) -> None:
    lookup_table = np.empty((3, 256), np.int64)
    instance_offset = 0
    for k in range(len(layouts)):
        left, top = layouts[k, 0], layouts[k, 1]
        target_width, target_height = layouts[k, 2], layouts[k, 3]
        width, height = layouts[k, 4], layouts[k, 5]
        appearance = appearances[k]
        for channel in range(3):
            gamma = appearance[_GAMMAS + channel]
            for level in range(256):
                intensity = min(level * appearance[_GAIN] / 255, 1.0)
                lookup_table[channel, level] = int(255 * (intensity if gamma == 1 else intensity**gamma) + 0.5)
        length = target_width if appearance[_IS_VERTICAL] else target_height
        start, stop = int(appearance[_START] * length), int(appearance[_STOP] * length)
        step_x, step_y = (width << 16) // target_width, (height << 16) // target_height
        for y in range(target_height):
            row, weight_y = _find_source_pixel(y, step_y, height)
            for x in range(target_width):
                column, weight_x = _find_source_pixel(x, step_x, width)
                offset = instance_offset + 4 * (row * width + column)
                opacity = _interpolate_bilinear(pixels, offset + 3, 4 * width, weight_x, weight_y)
                if opacity and not start <= (x if appearance[_IS_VERTICAL] else y) < stop:
                    for channel in range(3):
                        source = _interpolate_bilinear(pixels, offset + channel, 4 * width, weight_x, weight_y)
                        background = image[top + y, left + x, channel]
                        blended = lookup_table[channel, source] * opacity + background * (255 - opacity)
                        image[top + y, left + x, channel] = (blended + 127) // 255
        instance_offset += 4 * width * height


@kernel_helper
def _find_source_pixel(index: int, step: int, length: int) -> tuple[int, int]:
    """Return the source pixel before the centre of `index`, and the next one's weight in 256ths.

    `step` is the source pixels per target pixel, in 65,536ths.
    """
    position = min(max((index * step + step // 2 >> 8) - 128, 0), 256 * (length - 1) - 1)
    return position >> 8, position & 255


@kernel_helper
def _interpolate_bilinear(pixels: np.ndarray, offset: int, row_length: int, weight_x: int, weight_y: int) -> int:
    next_row = offset + row_length
    upper = pixels[np.uint64(offset)] * (256 - weight_x) + pixels[np.uint64(offset + 4)] * weight_x
    lower = pixels[np.uint64(next_row)] * (256 - weight_x) + pixels[np.uint64(next_row + 4)] * weight_x
    return upper * (256 - weight_y) + lower * weight_y + 32768 >> 16
