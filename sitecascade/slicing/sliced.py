"""Detection in a fixed grid of tiles."""

from dataclasses import dataclass

import numpy as np

from sitecascade.core.images import as_bgr
from sitecascade.slicing.grid import Grid, compute_grid_with_whole_image, compute_tile_grid, parse_grid
from sitecascade.slicing.tiled import TiledDetector, Trace, get_image_size


@dataclass(frozen=True)
class SlicedDetector(TiledDetector):
    """Run any detector on overlapping tiles and on the whole image, and merge its boxes.

    Parameters
    ----------
    detector : callable
        Maps an image to `Detections`. Its `detect_batch(images)` is used if it has one.
    tiles : (columns, rows) or str such as "3x2"
    whole_image : bool
        Also run the detector on the whole image.
    overlap : float or (horizontal, vertical)
        The fraction of a tile that the adjacent tile also covers.
    merger : Merger
    classes : sequence of names or ids, optional
        Report only these classes.
    batch_size : int
        The maximum number of tiles in one call of `detect_batch`.
    n_jobs : int
        The number of threads that call the detector. More than one requires a thread-safe detector.

    Examples
    --------
    >>> from sitecascade import Detections
    >>> sliced = SlicedDetector(lambda tile: Detections([[10, 10, 30, 30]]), tiles=(2, 1), whole_image=False)
    >>> sliced(np.zeros((100, 180, 3), np.uint8)).xyxy.tolist()
    [[10.0, 10.0, 30.0, 30.0], [90.0, 10.0, 110.0, 30.0]]
    """

    tiles: str | Grid = (3, 2)
    whole_image: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_grid(self.tiles)

    def trace(self, image: np.ndarray) -> Trace:
        image = as_bgr(image)
        compute_tiles = compute_grid_with_whole_image if self.whole_image else compute_tile_grid
        return self.trace_tiles(image, compute_tiles(get_image_size(image), self.tiles, self.overlap))
