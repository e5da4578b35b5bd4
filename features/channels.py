"""Channels of an image, as 16 bytes for each cell of 2x2 pixels; `channel_sets` lists them.

An `hsv` cell holds grey and the fraction of its pixels in each of five hue and five saturation bins. Cells are computed
by tile, on request. The loops run along rows in float32 and store whole words, which LLVM vectorises.
"""

import numpy as np
from numba import float32, uint32, uint64

from sitecascade.core.jit import kernel, kernel_helper

TILE_WIDTH, TILE_HEIGHT = 16, 8

_COS_30 = np.float32(np.cos(np.pi / 6))
_HALF = np.float32(0.5)
_ZERO = np.float32(0)
_REQUESTED, _COMPUTED = 1, 2  # the states of a tile, which starts at 0
_MIN_CHROMA = np.float32(16)  # below it, hue is sensor noise


@kernel
def fill_cells(
    image: np.ndarray, downsampled: np.ndarray, motion: np.ndarray, luma_change: np.ndarray,
    is_hsv: bool, tiles: np.ndarray, words: np.ndarray,
) -> None:  # fmt: skip
    """Compute the tiles of cells that are marked 1 in `tiles`, and mark them 2.

    The rows of `image`, and of its copy `downsampled` by 2, are flat BGR bytes. `motion` has one byte for each cell,
    and the output `words` four uint32.
    `luma_change` is empty or, on time-lapse, has the shape of `motion`, which then holds the change of chroma.
    """
    height, width = words.shape[0], words.shape[1] // 4
    grey = np.empty((2 * TILE_HEIGHT + 2, 2 * width + 2), np.float32)
    planes = np.empty((7, 2 * width), np.float32)
    for row in range(tiles.shape[0]):
        top, bottom = row * TILE_HEIGHT, min((row + 1) * TILE_HEIGHT, height)
        column = 0
        while column < tiles.shape[1]:
            left = column * TILE_WIDTH
            while column < tiles.shape[1] and tiles[row, column] == _REQUESTED:
                tiles[row, column] = _COMPUTED
                column += 1
            right = min(column * TILE_WIDTH, width)
            column += 1
            if right <= left:
                continue
            if is_hsv:
                for y in range(top, bottom):
                    upper, lower = image[2 * y, 6 * left :], image[2 * y + 1, 6 * left :]
                    _fill_hsv_row(upper, lower, planes, words[y, 4 * left : 4 * right])
                continue
            for y in range(2 * (bottom - top) + 2):
                _fill_grey_row(image[min(max(2 * top - 1 + y, 0), len(image) - 1)], 2 * left, 2 * right, grey[y])
            for y in range(top, bottom):
                _fill_gradient_row(grey, 2 * (y - top), right - left, planes)
                row_words = words[y, 4 * left : 4 * right]
                _pack_row(downsampled[y, 3 * left :], motion[y, left:], planes, row_words)
                for x in range(right - left if len(luma_change) else 0):
                    foreground = _clip_to_byte(np.sqrt(float32(luma_change[y, left + x])) * float32(20))
                    row_words[4 * x + 3] = row_words[4 * x + 3] & 0xFFFFFF | foreground << 24


@kernel_helper
def _compute_grey(pixels: np.ndarray, x: int) -> np.float32:
    return float32(pixels[uint64(3 * x)] + 2 * pixels[uint64(3 * x + 1)] + pixels[uint64(3 * x + 2)]) * float32(0.25)


@kernel_helper
def _clip_to_byte(value: np.float32) -> np.uint32:
    return uint32(np.int32(min(max(value, _ZERO), float32(255))))


@kernel_helper
def _pack_word(a: np.float32, b: np.float32, c: np.float32, d: np.float32) -> np.uint32:
    return uint32(_clip_to_byte(a) | _clip_to_byte(b) << 8 | _clip_to_byte(c) << 16 | _clip_to_byte(d) << 24)


@kernel_helper
def _fill_grey_row(pixels: np.ndarray, left: int, right: int, out: np.ndarray) -> None:
    """Fill `out` with the grey values from `left` to `right`, and one more pixel at each end."""
    interior = pixels[3 * left :]
    for x in range(right - left):
        out[uint64(x + 1)] = _compute_grey(interior, x)
    out[0] = _compute_grey(pixels, max(left - 1, 0))
    out[right - left + 1] = _compute_grey(pixels, min(right, len(pixels) // 3 - 1))


@kernel_helper
def _compute_gradient_pair(above: np.ndarray, upper: np.ndarray, lower: np.ndarray, below: np.ndarray, x: int) -> tuple:
    left, middle, right = uint64(x), uint64(x + 1), uint64(x + 2)
    upper_dx, upper_dy = upper[right] - upper[left], lower[middle] - above[middle]
    lower_dx, lower_dy = lower[right] - lower[left], below[middle] - upper[middle]
    upper_magnitude = np.sqrt(upper_dx * upper_dx + upper_dy * upper_dy)
    lower_magnitude = np.sqrt(lower_dx * lower_dx + lower_dy * lower_dy)
    return upper_dx, upper_dy, upper_magnitude, lower_dx, lower_dy, lower_magnitude


@kernel_helper
def _bin_orientation(pair: tuple, cos: np.float32, sin: np.float32) -> np.float32:
    """Return the weight of two gradients in a bin of +-30 degrees: soft binning without an arctangent."""
    upper_dx, upper_dy, upper_magnitude, lower_dx, lower_dy, lower_magnitude = pair
    upper_weight = max(abs(upper_dx * cos + upper_dy * sin) - _COS_30 * upper_magnitude, _ZERO)
    lower_weight = max(abs(lower_dx * cos + lower_dy * sin) - _COS_30 * lower_magnitude, _ZERO)
    return upper_weight + lower_weight


@kernel_helper
def _fill_gradient_row(grey: np.ndarray, y: int, width: int, planes: np.ndarray) -> None:
    """Fill `planes` with the magnitude and six orientation weights of each pixel column in a row of cells."""
    above, upper, lower, below = grey[y], grey[y + 1], grey[y + 2], grey[y + 3]
    p0, p1, p2, p3, p4, p5, p6 = planes[0], planes[1], planes[2], planes[3], planes[4], planes[5], planes[6]
    for x in range(2 * width):
        pair = _compute_gradient_pair(above, upper, lower, below, x)
        p0[x] = pair[2] + pair[5]
        p1[x] = _bin_orientation(pair, float32(1), _ZERO)
        p2[x] = _bin_orientation(pair, _COS_30, _HALF)
        p3[x] = _bin_orientation(pair, _HALF, _COS_30)
        p4[x] = _bin_orientation(pair, _ZERO, float32(1))
        p5[x] = _bin_orientation(pair, -_HALF, _COS_30)
        p6[x] = _bin_orientation(pair, -_COS_30, _HALF)


@kernel_helper
def _sum_cell(plane: np.ndarray, x: int) -> np.float32:
    return plane[uint64(2 * x)] + plane[uint64(2 * x + 1)]


@kernel_helper
def _pack_row(colours: np.ndarray, motion: np.ndarray, planes: np.ndarray, words: np.ndarray) -> None:
    p0, p1, p2, p3, p4, p5, p6 = planes[0], planes[1], planes[2], planes[3], planes[4], planes[5], planes[6]
    for x in range(len(words) // 4):
        b = float32(colours[uint64(3 * x)])
        g = float32(colours[uint64(3 * x + 1)])
        r = float32(colours[uint64(3 * x + 2)])
        grey = (b + g + g + r) * float32(0.25)
        colour_gain = float32(160) / (grey + float32(48))  # colour relative to brightness is robust to illumination
        magnitude = _sum_cell(p0, x)
        # The square root preserves weak edges and compresses strong ones.
        gain = float32(9) / np.sqrt(magnitude + float32(8))
        orientation_gain = gain * float32(7.46)  # 1 / (1 - cos 30): a gradient at the bin centre has the weight 1
        difference = float32(motion[x])
        words[uint64(4 * x)] = _pack_word(
            grey,
            float32(128) + (r - g) * colour_gain,
            float32(128) + (b - (r + g) * _HALF) * colour_gain,
            magnitude * gain,
        )
        words[uint64(4 * x + 1)] = _pack_word(
            _sum_cell(p1, x) * orientation_gain,
            _sum_cell(p2, x) * orientation_gain,
            _sum_cell(p3, x) * orientation_gain,
            _sum_cell(p4, x) * orientation_gain,
        )
        words[uint64(4 * x + 2)] = _pack_word(
            _sum_cell(p5, x) * orientation_gain,
            _sum_cell(p6, x) * orientation_gain,
            (max(r, max(g, b)) - min(r, min(g, b))) * colour_gain,
            (r - max(g, b)) * colour_gain,
        )
        words[uint64(4 * x + 3)] = _pack_word(
            (min(r, g) - b) * colour_gain,
            (b - max(r, g)) * colour_gain,
            np.sqrt(difference) * float32(20),
            (difference - float32(10)) * float32(16),
        )


@kernel_helper
def _compute_hsv_bins(pixels: np.ndarray, x: int) -> np.uint32:
    """Return a pixel's packed bin counts: three bits for each of five hue bins and then five saturation bins."""
    b, g, r = float32(pixels[uint64(3 * x)]), float32(pixels[uint64(3 * x + 1)]), float32(pixels[uint64(3 * x + 2)])
    value = max(r, max(g, b))
    chroma = value - min(r, min(g, b))
    if value == r:
        hue_numerator = g - b
    elif value == g:
        hue_numerator = b - r + chroma * float32(2)
    else:
        hue_numerator = r - g + chroma * float32(4)
    # The first bin is centred on red, so that a red vest is not split where hue wraps around.
    hue = np.int32((hue_numerator * float32(5) + chroma * float32(33)) / max(chroma * float32(6), float32(1)))
    hue = hue - 5 if hue >= 5 else hue
    saturation = np.int32(min(chroma * float32(5) / max(value, float32(1)), float32(4)))
    if chroma < _MIN_CHROMA:
        return uint32(1 << 15)
    return uint32(uint32(1) << uint32(3 * hue) | uint32(1) << uint32(15 + 3 * saturation))


@kernel_helper
def _unpack_fraction(counts: np.uint32, bin_index: int) -> np.uint32:
    return uint32((counts >> (3 * bin_index) & 7) * 63)


@kernel_helper
def _pack_three_fractions(counts: np.uint32, first_bin: int) -> np.uint32:
    low_bytes = _unpack_fraction(counts, first_bin) | _unpack_fraction(counts, first_bin + 1) << 8
    return uint32(low_bytes | _unpack_fraction(counts, first_bin + 2) << 16)


@kernel_helper
def _fill_hsv_row(upper: np.ndarray, lower: np.ndarray, planes: np.ndarray, words: np.ndarray) -> None:
    grey = planes[0]
    counts = planes[1].view(np.uint32)
    for x in range(len(words) // 2):
        grey[x] = _compute_grey(upper, x) + _compute_grey(lower, x)
        counts[x] = _compute_hsv_bins(upper, x) + _compute_hsv_bins(lower, x)
    for x in range(len(words) // 4):
        cell = uint32(counts[uint64(2 * x)] + counts[uint64(2 * x + 1)])
        mean_grey = _clip_to_byte(_sum_cell(grey, x) * float32(0.25))
        words[uint64(4 * x)] = mean_grey | _pack_three_fractions(cell, 0) << 8
        words[uint64(4 * x + 1)] = _pack_three_fractions(cell, 3) | _unpack_fraction(cell, 6) << 24
        words[uint64(4 * x + 2)] = _pack_three_fractions(cell, 7)
        words[uint64(4 * x + 3)] = 0


@kernel
def compute_hsv_bin_masks(pixels: np.ndarray) -> np.ndarray:
    """Return a uint32 for each pixel of flat BGR bytes, with bit `3 * k` set if it is in bin `k` of the `hsv` set.

    Bins 0 to 4 are hue and 5 to 9 saturation. An achromatic pixel is in no hue bin.
    """
    masks = np.empty(len(pixels) // 3, np.uint32)
    for x in range(len(masks)):
        masks[x] = _compute_hsv_bins(pixels, x)
    return masks
