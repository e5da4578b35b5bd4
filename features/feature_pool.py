"""The candidate features for boosting.

A feature is a row of (kind, channel, x, y, width, height), in cells of the window: the sum of a channel over a
rectangle, one of the five Haar patterns of Viola and Jones (2001) laid over it, or the contrast between its centre
and its surround.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from sitecascade.features.channel_sets import CHANNEL_SETS, HSV_CHANNELS, MOTION
from sitecascade.features.window import Window

KIND, CHANNEL, X, Y, WIDTH, HEIGHT = range(6)
PATTERNS = {  # the sign of each equal part of the rectangle, named as in scikit-image
    "sum": [[1]],
    "type-2-x": [[-1, 1]],
    "type-2-y": [[-1], [1]],
    "type-3-x": [[-1, 1, -1]],
    "type-3-y": [[-1], [1], [-1]],
    "type-4": [[-1, 1], [1, -1]],
}
PATTERN_SHAPES = np.array([np.shape(pattern)[::-1] for pattern in PATTERNS.values()])  # columns and rows, by kind
SURROUND_CELLS = {len(PATTERNS): 1, len(PATTERNS) + 1: 2}  # the width of the surround, by kind

# The sampling weight of each gradient channel: shape generalises from few examples better than colour does.
_CHANNEL_WEIGHTS = np.array([3, 1, 1, 3, 2, 2, 2, 2, 2, 2, 0.5, 0.5, 0.5, 0.5, 5, 5])


def build_feature_pool(
    channels: str,
    window: Window,
    use_motion: bool,
    rng: np.random.Generator,
    count: int | None = None,
    surround_fraction: float = 0.0,
) -> np.ndarray:
    """Return about `count` random features as (n, 6) int16; without `count`, the worker paper's whole pool."""
    if CHANNEL_SETS[channels].uses_paper_features or count is None:
        return build_paper_pool(window) if count is None else rng.permutation(build_paper_pool(window))[:count]
    return build_random_pool(window, count, use_motion, rng, surround_fraction)


@lru_cache(maxsize=4)
def build_paper_pool(window: Window) -> np.ndarray:
    """Return Haar patterns on grey and sums of each histogram bin, at every size and position in tenths of `window`.

    A side that a pattern does not divide is shortened until it does.
    """

    def list_spans(cells: int) -> list[tuple[int, int]]:
        return [(start * cells // 10, size * cells // 10) for size in range(1, 11) for start in range(11 - size)]

    spans = product(list_spans(window.width), list_spans(window.height))
    rectangles = np.array([(x, y, width, height) for (x, width), (y, height) in spans])
    kinds = [(kind, 0) for kind in range(1, len(PATTERNS))]
    kinds += [(0, channel) for channel in range(1, len(HSV_CHANNELS.channel_names))]
    pool = np.hstack([np.repeat(kinds, len(rectangles), axis=0), np.tile(rectangles, (len(kinds), 1))])
    pool[:, WIDTH:] -= pool[:, WIDTH:] % PATTERN_SHAPES[pool[:, KIND]]
    return _remove_duplicates(pool[pool[:, WIDTH:].min(axis=1) > 0])


def build_random_pool(
    window: Window, count: int, use_motion: bool, rng: np.random.Generator, surround_fraction: float = 0.0
) -> np.ndarray:
    """Return up to `count` features of the gradient channels, mostly small ones.

    About `surround_fraction` of them are centre-surround contrasts, and the others sums. Haar patterns on these
    channels cost time for no gain.
    """
    weights = _CHANNEL_WEIGHTS if use_motion else _CHANNEL_WEIGHTS[:MOTION]
    extent = np.array([window.width, window.height])
    sizes = np.minimum(rng.geometric(0.4, (count, 2)), extent)
    channels = rng.choice(len(weights), count, p=weights / weights.sum())
    kinds = np.zeros(count, int)
    rows_by_kind = np.array_split(np.arange(int(surround_fraction * count)), len(SURROUND_CELLS))
    for rows, (kind, surround) in zip(rows_by_kind, SURROUND_CELLS.items(), strict=True):
        if extent.min() > 2 * surround:
            kinds[rows] = kind
            sizes[rows] = np.minimum(sizes[rows] + 2 * surround, extent)
    return _remove_duplicates(np.column_stack([kinds, channels, rng.integers(0, extent - sizes + 1), sizes]))


def filter_by_min_size(pool: np.ndarray, window: Window, min_feature_size: float) -> np.ndarray:
    """Return the indices of the features whose sides are at least a fraction of the window's, to the nearest cell."""
    min_size = np.rint(min_feature_size * np.array([window.width, window.height]))
    return np.flatnonzero((pool[:, WIDTH:] >= min_size).all(axis=1))


def validate_features(features: np.ndarray, window: Window, n_channels: int) -> bool:
    """Return whether every feature is of a known kind and reads only inside the window."""
    features = features.astype(np.int64)
    upper = (max(SURROUND_CELLS), n_channels - 1, window.width, window.height, window.width, window.height)
    if ((features < (0, 0, 0, 0, 1, 1)) | (features > upper)).any():
        return False
    is_inside = features[:, X : Y + 1] + features[:, WIDTH:] <= (window.width, window.height)
    patterns = features[features[:, KIND] < len(PATTERNS)]
    has_centres = all(
        (features[features[:, KIND] == k, WIDTH:] > 2 * cells).all() for k, cells in SURROUND_CELLS.items()
    )
    return bool(is_inside.all() and has_centres and not (patterns[:, WIDTH:] % PATTERN_SHAPES[patterns[:, KIND]]).any())


def _remove_duplicates(pool: np.ndarray) -> np.ndarray:
    _, first_indices = np.unique(pool @ 256 ** np.arange(6), return_index=True)
    return pool[first_indices].astype(np.int16)
