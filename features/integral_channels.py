"""The detector's channels for a whole image, with constant-time sums over rectangles."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.box_validation import validate_boxes
from sitecascade.core.images import as_bgr
from sitecascade.features.channel_sets import MOTION, get_channel_set
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.window import Window

_CELL_PIXELS = 2


@dataclass(frozen=True, eq=False)
class IntegralChannels:
    """The channels of one image, as `compute_integral_channels` returns them.

    Attributes
    ----------
    names : tuple of str
        The name of each channel.
    cells : (rows, columns, channel_count) uint8
        One value for each cell of 2x2 pixels.
    integral : (rows + 1, columns + 1, channel_count) float64
        `integral[y, x]` is the sum of `cells[:y, :x]`. It is exact at every image size.
    size : (width, height)
        Of the image, in pixels.
    """

    names: tuple[str, ...]
    cells: np.ndarray
    integral: np.ndarray
    size: tuple[int, int]

    def compute_sums(self, xyxy: ArrayLike) -> np.ndarray:
        """Return the float64 (n, channel_count) sums over the pixels of (n, 4) rectangles.

        Each pixel has the value of its cell. Coordinates may be fractional, and are clipped to the image.
        """
        left, top, right, bottom = self._clip_rectangles(xyxy).T / _CELL_PIXELS
        right_sums = self._interpolate_integral(right, bottom) - self._interpolate_integral(right, top)
        left_sums = self._interpolate_integral(left, bottom) - self._interpolate_integral(left, top)
        return (right_sums - left_sums) * _CELL_PIXELS**2

    def compute_means(self, xyxy: ArrayLike) -> np.ndarray:
        """Return the float64 (n, channel_count) means, from 0 to 255; 0 for a rectangle without area in the image."""
        left, top, right, bottom = self._clip_rectangles(xyxy).T
        areas = ((right - left) * (bottom - top))[:, None]
        sums = self.compute_sums(xyxy)
        return np.divide(sums, areas, out=np.zeros_like(sums), where=areas > 0)

    def _clip_rectangles(self, xyxy: ArrayLike) -> np.ndarray:
        return validate_boxes(xyxy).clip(0, (*self.size, *self.size))

    def _interpolate_integral(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Bilinear interpolation is exact, because a channel is constant within a cell."""
        columns = np.minimum(x.astype(np.intp), self.cells.shape[1] - 1)
        rows = np.minimum(y.astype(np.intp), self.cells.shape[0] - 1)
        x_weights, y_weights = (x - columns)[:, None], (y - rows)[:, None]
        upper, lower = (
            self.integral[row, columns] * (1 - x_weights) + self.integral[row, columns + 1] * x_weights
            for row in (rows, rows + 1)
        )
        return upper * (1 - y_weights) + lower * y_weights


def compute_integral_channels(image: np.ndarray, channels: str = "hsv") -> IntegralChannels:
    """Compute the channels that a cascade reads, and their integral images.

    Parameters
    ----------
    image : (height, width, 3) uint8 array
        BGR; grey and BGRA are converted.
    channels : "hsv" or "gradient"
        Grey, five hue bins and five saturation bins; or grey, colours, gradient magnitude and six orientations.
        A histogram bin is 63 times the number of the cell's pixels that fall into it.

    Returns
    -------
    IntegralChannels

    Examples
    --------
    >>> channels = compute_integral_channels(np.full((40, 60, 3), 100, np.uint8))
    >>> channels.names[0], channels.compute_sums([[5, 5, 15, 8]])[0, 0].item()
    ('grey', 3000.0)
    """
    names = get_channel_set(channels).channel_names[:MOTION]  # one image has no motion
    image = as_bgr(image)
    height, width = image.shape[:2]
    if height % _CELL_PIXELS or width % _CELL_PIXELS:
        image = cv2.copyMakeBorder(image, 0, height % _CELL_PIXELS, 0, width % _CELL_PIXELS, cv2.BORDER_REPLICATE)
    window = Window(image.shape[1] // _CELL_PIXELS, image.shape[0] // _CELL_PIXELS)
    (all_cells,) = window.patches(Pyramid(image, channels), np.array([[0, 0, *image.shape[1::-1]]], np.float64))
    cells = np.ascontiguousarray(all_cells[..., : len(names)])
    # A scan integrates small grids in 32 bits. A whole image would overflow int32, and float32 would round.
    return IntegralChannels(names, cells, cv2.integral(cells, sdepth=cv2.CV_64F), (width, height))
