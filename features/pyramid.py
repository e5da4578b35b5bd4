"""An image at every octave, with channels that are computed lazily, by tile."""

from collections.abc import Sequence

import cv2
import numpy as np

from sitecascade.core.downsampling import as_byte_rows, downsample_2x
from sitecascade.core.images import as_bgr
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.channels import TILE_HEIGHT, TILE_WIDTH, fill_cells
from sitecascade.features.resampling import request_tiles, resample_cells
from sitecascade.features.simd import LANES

_NO_PLANE = np.empty((0, 0), np.uint8)


class Pyramid:
    """The channels of one image. Not thread-safe.

    Parameters
    ----------
    image : BGR, BGRA or grey `uint8` array
    channels : "gradient" or "hsv"

    Attributes
    ----------
    finest, coarsest : int
        The range of octaves that is read. A cell of octave k is `2 ** (k + 1)` pixels wide.
    """

    def __init__(self, image: np.ndarray, channels: str) -> None:
        image = as_bgr(image)
        self.height, self.width = image.shape[:2]
        if min(image.shape[:2]) < 2:
            image = cv2.copyMakeBorder(image, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
        self.channel_set = CHANNEL_SETS[channels]
        self._images = [image]
        self._motion: dict[int, Sequence[np.ndarray]] = {}
        self.finest = 0
        self.coarsest = min(image.shape[:2]).bit_length() - 2
        octaves = []
        cell_count = 0
        for octave in range(self.coarsest + 1):
            width, height = image.shape[1] >> octave + 1, image.shape[0] >> octave + 1
            octaves.append((cell_count, width, height))
            cell_count += width * height
        self._octaves = np.array(octaves, np.int64)
        self._cells = np.empty((cell_count, LANES), np.uint8)
        _, width, height = octaves[0]
        self._tiles = np.zeros((len(octaves), -(-height // TILE_HEIGHT), -(-width // TILE_WIDTH)), np.uint8)

    def get_image(self, octave: int) -> np.ndarray:
        """Return the image downsampled by 2, `octave` times."""
        while len(self._images) <= octave:
            self._images.append(downsample_2x(self._images[-1]))
        return self._images[octave]

    @property
    def has_motion(self) -> bool:
        return bool(self._motion)

    def set_finest_octave(self, octave: int) -> None:
        """Set the finest octave that is read."""
        self.finest = min(octave, self.coarsest)

    def set_motion(self, evidence: np.ndarray) -> None:
        """Set the motion channels, before any cell is read.

        `evidence` is uint8 with the height and width of `get_image(finest + 1)`: the difference from the background,
        or the change of chroma and luma along a last axis.
        """
        if evidence.shape[:2] != self.get_image(self.finest + 1).shape[:2] or evidence.dtype != np.uint8:
            raise ValueError(f"motion of the shape {evidence.shape} does not fit octave {self.finest}")
        self._motion = {self.finest: cv2.split(evidence) if evidence.ndim == 3 else (np.ascontiguousarray(evidence),)}

    def sample(self, grids: np.ndarray) -> np.ndarray:
        """Return the 16 channel values of every cell of `grids`, whose octave column this fills in."""
        octave_mask = request_tiles(grids, self.finest, self._octaves, self._tiles, TILE_WIDTH, TILE_HEIGHT)
        for octave in range(octave_mask.bit_length()):
            if octave_mask >> octave & 1:
                self._fill_octave(octave)
        return resample_cells(self._cells, self._octaves, grids)

    def _fill_octave(self, octave: int) -> None:
        start, width, height = self._octaves[octave].tolist()
        words = self._cells[start : start + width * height].view(np.uint32).reshape(height, -1)
        image = as_byte_rows(self.get_image(octave))
        downsampled = as_byte_rows(self.get_image(octave + 1))
        planes = self._get_motion(octave) if self._motion else (np.zeros((height, width), np.uint8),)
        motion, luma_change = (*planes, _NO_PLANE)[:2]
        is_hsv = self.channel_set.has_hsv_histograms
        fill_cells(image, downsampled, motion, luma_change, is_hsv, self._tiles[octave], words)

    def _get_motion(self, octave: int) -> Sequence[np.ndarray]:
        if octave not in self._motion:
            self._motion[octave] = [downsample_2x(plane) for plane in self._get_motion(octave - 1)]
        return self._motion[octave]
