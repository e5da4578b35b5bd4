"""The division of a box into cells."""

from dataclasses import dataclass

import numpy as np

from sitecascade.features.channel_sets import FOREGROUND
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.resampling import COLUMNS, LEFT, ROWS, STEP_X, STEP_Y, TOP
from sitecascade.features.simd import LANES

MAX_SIDE_CELLS = 32  # of a classifier's window, without its margin


@dataclass(frozen=True)
class Window:
    """A box of `columns` x `rows` cells, with `margin` cells of context on each side and a `stride` in cells."""

    columns: int
    rows: int
    margin: int = 0
    stride: int = 1

    @property
    def width(self) -> int:
        return self.columns + 2 * self.margin

    @property
    def height(self) -> int:
        return self.rows + 2 * self.margin

    @property
    def side(self) -> float:
        """The geometric mean of the box's sides, in cells."""
        return (self.columns * self.rows) ** 0.5

    def patches(self, pyramid: Pyramid, xyxy: np.ndarray) -> np.ndarray:
        """Return the uint8 (n, height, width, 16) cells of (n, 4) boxes and their margins."""
        grids = np.empty((len(xyxy), 7))
        steps = (xyxy[:, 2:] - xyxy[:, :2]) / (self.columns, self.rows)
        grids[:, LEFT : TOP + 1] = xyxy[:, :2] - self.margin * steps
        grids[:, STEP_X : STEP_Y + 1] = steps
        grids[:, COLUMNS : ROWS + 1] = self.width, self.height
        return pyramid.sample(grids).reshape(-1, self.height, self.width, LANES)

    def compute_mean_foreground(self, patches: np.ndarray) -> np.ndarray:
        """Return the mean of the foreground channel, from 0 to 255, inside the box of each patch."""
        return self.inside(patches)[..., FOREGROUND].sum(axis=(1, 2), dtype=np.int32) / (self.columns * self.rows)

    def inside(self, patches: np.ndarray) -> np.ndarray:
        """Return `patches` without their margin."""
        return patches[:, self.margin : self.margin + self.rows, self.margin : self.margin + self.columns]
