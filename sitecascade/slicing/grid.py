"""Tile grids over an image."""

import re

import numpy as np

from sitecascade.core.errors import InputError

MAX_TILES = 4096
_TILE_GROWTH_FACTOR = 1.03  # per iteration, while a grid exceeds max_tiles

type Grid = tuple[int, int]
type Overlap = float | tuple[float, float]


def parse_grid(tiles: str | Grid) -> Grid:
    """Return (columns, rows) from a pair or from a string such as "3x2"."""
    if isinstance(tiles, str):
        match = re.fullmatch(r"\s*(\d{1,9})\s*[x\u00d7]\s*(\d{1,9})\s*", tiles, re.IGNORECASE)
        counts = [int(count) for count in match.groups()] if match else []
    else:
        counts = np.ravel(tiles).tolist()
    if len(counts) != 2 or not all(isinstance(count, int) and count > 0 for count in counts):
        raise InputError(f"tiles must be columns and rows, such as 3x2, not {tiles!r}")
    columns, rows = counts
    if columns * rows > MAX_TILES:
        raise InputError(f"{columns}x{rows} tiles exceed the limit of {MAX_TILES}")
    return columns, rows


def parse_overlap(overlap: Overlap) -> np.ndarray:
    """Return the horizontal and vertical overlap fractions, shape (2,), from one fraction or two."""
    fractions = np.asarray(overlap, np.float64)
    if fractions.shape not in ((), (2,)) or not ((fractions >= 0) & (fractions < 1)).all():
        raise InputError(f"overlap must be one or two fractions of a tile, from 0 to below 1, not {overlap!r}")
    return np.full(2, fractions)


def compute_tile_grid(size: tuple[int, int], tiles: str | Grid, overlap: Overlap = 0.2) -> np.ndarray:
    """Cover an image with tiles of equal size.

    With n columns and an overlap fraction o, the tile width is W / (n - (n - 1) o); likewise for rows.

    Parameters
    ----------
    size : (width, height)
        Of the image, in pixels.
    tiles : (columns, rows) or str such as "3x2"
    overlap : float or (horizontal, vertical)
        The fraction of a tile that the adjacent tile also covers.

    Returns
    -------
    ndarray of shape (n_tiles, 4), int
        `xyxy` in pixels, in row-major order.

    Examples
    --------
    >>> compute_tile_grid((260, 100), (3, 1)).tolist()
    [[0, 0, 100, 100], [80, 0, 180, 100], [160, 0, 260, 100]]
    """
    (lefts, width), (tops, height) = map(_split_axis, size, parse_grid(tiles), parse_overlap(overlap), strict=True)
    return np.array([(left, top, left + width, top + height) for top in tops for left in lefts])


def compute_grid_with_whole_image(size: tuple[int, int], tiles: str | Grid, overlap: Overlap) -> np.ndarray:
    """Return the whole image as the first tile, then the tiles of `compute_tile_grid` if there are several."""
    grid = compute_tile_grid(size, tiles, overlap)
    return np.vstack([(0, 0, *size), grid]) if len(grid) > 1 else grid


def choose_grid(size: tuple[int, int], tile_scale: float, overlap: Overlap, max_tiles: int = MAX_TILES) -> Grid:
    """Return the grid whose tile width and height are nearest to `tile_scale` pixels, with at most `max_tiles`."""
    fractions = parse_overlap(overlap)
    tile_scale = max(tile_scale, 1)
    while True:
        counts = np.rint((np.divide(size, tile_scale) - fractions) / (1 - fractions))
        columns, rows = np.maximum(counts, 1).astype(int).tolist()
        if columns * rows <= max_tiles:
            return columns, rows
        tile_scale *= _TILE_GROWTH_FACTOR


def _split_axis(length: int, count: int, overlap: float) -> tuple[list[int], int]:
    """Return the tile offsets along one axis, and the tile length."""
    tile_length = int(np.ceil(length / (count - (count - 1) * overlap) - 1e-9))
    # A set, because an axis with fewer pixels than tiles repeats offsets.
    return sorted({i * (length - tile_length) // max(count - 1, 1) for i in range(count)}), tile_length
