"""The cascade's features as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.core.estimator import Estimator
from sitecascade.core.fitting import MAX_SEED, RandomState, create_not_fitted_error, resolve_seed, validate_range
from sitecascade.features.channel_sets import get_channel_set
from sitecascade.features.feature_pool import PATTERNS, build_feature_pool, filter_by_min_size
from sitecascade.features.patches import Patches, iterate_patch_cells
from sitecascade.features.responses import compute_patch_corners, compute_responses
from sitecascade.features.window import MAX_SIDE_CELLS, Window

_RANDOM_POOL_SIZE = 20_000  # draws; about half of them are distinct in a window of 20x20 cells
_MIN_SIDE_CELLS = 3  # the width of a three-part Haar pattern


class ChannelFeatures(Estimator):
    """Transform patches into the feature responses that a cascade is boosted on.

    Patches are BGR or grey `uint8` images of any sizes, in a list or one array. Each is resized to the window.

    Parameters
    ----------
    channels : "hsv" or "gradient"
        "hsv" gives five Haar types on grey and sums of ten histogram bins, at every size and position in tenths of the
        window. "gradient" gives sums of the gradient and colour channels over random rectangles.
    min_feature_size : float
        The minimum side of a feature, as a fraction of the window's.
    max_features : int, optional
        Keep a random subset of this size. By default all: 43,000 for "hsv", or 170 kB for each patch.
    window_size : (columns, rows)
        In cells of 2x2 pixels, from 3 to 32.
    random_state : int, RandomState or None

    Attributes
    ----------
    features_ : (feature_count, 6) int16
        The kind (0 for a sum, 1 to 5 for the Haar types), channel, x, y, width and height of each feature, in cells.

    Examples
    --------
    >>> patches = np.zeros((5, 48, 32, 3), np.uint8)
    >>> ChannelFeatures(max_features=300).fit_transform(patches).shape
    (5, 300)
    """

    def __init__(
        self,
        *,
        channels: str = "hsv",
        min_feature_size: float = 0.1,
        max_features: int | None = None,
        window_size: tuple[int, int] = (20, 20),
        random_state: RandomState = 0,
    ) -> None:
        self.channels = channels
        self.min_feature_size = min_feature_size
        self.max_features = max_features
        self.window_size = window_size
        self.random_state = random_state

    def fit(self, X: Patches | None = None, y: object = None) -> Self:
        """Select the features. They depend only on the parameters, so `X` and `y` are ignored."""
        channel_set = get_channel_set(self.channels)
        seed = resolve_seed(self.random_state)
        self._validate_parameters(seed)
        window = Window(*map(int, self.window_size))
        rng = np.random.default_rng(seed)
        pool_size = None if channel_set.uses_paper_features else _RANDOM_POOL_SIZE
        pool = build_feature_pool(self.channels, window, False, rng, pool_size)
        indices = filter_by_min_size(pool, window, self.min_feature_size)
        if not len(indices):
            raise InputError(f"min_feature_size {self.min_feature_size} leaves no features")
        self._window = window
        self._channel_set = channel_set
        self.features_ = pool[np.sort(rng.permutation(indices)[: self.max_features])]
        return self

    def transform(self, X: Patches) -> np.ndarray:
        """Return the float32 (patch_count, feature_count) responses: exact signed sums of cell values."""
        features = self._get_fitted_features()
        responses = np.empty((len(features), len(X)), np.float32)
        corners = None
        start = 0
        for cells in iterate_patch_cells(X, self._window, self._channel_set.name):
            corners = corners or compute_patch_corners(features, cells)
            responses[:, start : start + len(cells)] = compute_responses(corners, cells)
            start += len(cells)
        return responses.T

    def fit_transform(self, X: Patches, y: object = None) -> np.ndarray:
        """Call `fit`, then `transform`."""
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return a name for each column, such as "type-2-x of grey at 4,6 size 8x2"."""
        kind_names = list(PATTERNS)
        names = [
            f"{kind_names[kind]} of {self._channel_set.channel_names[channel]} at {x},{y} size {width}x{height}"
            for kind, channel, x, y, width, height in self._get_fitted_features().tolist()
        ]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags  # only scikit-learn calls this method

        inputs = InputTags(two_d_array=False, three_d_array=True)
        return Tags(None, TargetTags(False), transformer_tags=TransformerTags(preserves_dtype=[]), input_tags=inputs)

    def _validate_parameters(self, seed: int) -> None:
        if np.shape(self.window_size) != (2,):
            raise InputError(f"window_size must be (columns, rows), not {self.window_size!r}")
        ranges: list[tuple[str, Any, type, int, int]] = [
            ("min_feature_size", self.min_feature_size, Real, 0, 1),
            ("max_features", 1 if self.max_features is None else self.max_features, Integral, 1, 10**9),
            ("random_state", seed, Integral, 0, MAX_SEED),
            *(("each side of window_size", n, Integral, _MIN_SIDE_CELLS, MAX_SIDE_CELLS) for n in self.window_size),
        ]
        for arguments in ranges:
            validate_range(*arguments)

    def _get_fitted_features(self) -> np.ndarray:
        if "features_" not in vars(self):
            raise create_not_fitted_error("this transformer is not fitted yet: call fit or fit_transform")
        return self.features_
