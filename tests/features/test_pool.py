import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.features import feature_pool
from sitecascade.features.channel_sets import CHANNEL_SETS, MOTION
from sitecascade.features.feature_pool import CHANNEL, KIND, PATTERNS, SURROUND_CELLS, WIDTH
from sitecascade.features.simd import LANES
from sitecascade.features.window import Window
from tests.reference import generators

WINDOW_20 = Window(16, 16, margin=2)
SPAN_COUNT = 55  # pairs of a start and a length, in tenths


def test_the_paper_pool_has_five_haar_types_on_grey_and_ten_histogram_bins():
    features = feature_pool.build_paper_pool(WINDOW_20)
    assert {*map(tuple, features[:, [KIND, CHANNEL]].tolist())} == {
        *((kind, 0) for kind in range(1, 6)),
        *((0, channel) for channel in range(1, 11)),
    }
    assert feature_pool.validate_features(features, WINDOW_20, len(CHANNEL_SETS["hsv"].channel_names))
    assert len(np.unique(features, axis=0)) == len(features)
    one_bin = features[features[:, CHANNEL] == 3]
    assert len(one_bin) == SPAN_COUNT**2
    assert not (one_bin[:, 2:] % 2).any()


@pytest.mark.parametrize("tenths", [1, 2, 3, 10])
def test_the_minimum_feature_size_is_a_fraction_of_the_window(tenths):
    features = feature_pool.build_paper_pool(WINDOW_20)
    kept = features[feature_pool.filter_by_min_size(features, WINDOW_20, tenths / 10)]
    assert kept[:, WIDTH:].min() == 2 * tenths
    assert (kept[:, CHANNEL] == 3).sum() == sum(11 - size for size in range(tenths, 11)) ** 2


@settings(max_examples=40)
@given(generators, st.builds(Window, st.integers(1, 32), st.integers(1, 32), st.integers(0, 3)), st.booleans())
def test_a_random_pool_is_capped_and_fits_its_window(rng, window, motion):
    features = feature_pool.build_random_pool(window, 300, motion, rng)
    assert 0 < len(np.unique(features, axis=0)) == len(features) <= 300
    assert feature_pool.validate_features(features, window, LANES if motion else MOTION)


@settings(max_examples=30)
@given(generators)
def test_validation_accepts_exactly_the_features_that_read_inside_the_window(rng):
    window = Window(4, 3, margin=1)
    for feature in rng.integers(-1, (9, 4, 4, 4, 7, 6), (100, 6)):
        kind, channel, x, y, width, height = feature.tolist()
        expected = 0 <= kind < 8 and 0 <= channel < 3 and 0 <= x < x + width <= 6 and 0 <= y < y + height <= 5
        if expected and kind in SURROUND_CELLS:
            expected = min(width, height) > 2 * SURROUND_CELLS[kind]
        elif expected:
            rows, columns = np.shape(list(PATTERNS.values())[kind])
            expected = width % columns == height % rows == 0
        assert feature_pool.validate_features(feature[None].astype(np.int16), window, 3) == expected


def test_a_sum_that_wraps_in_sixteen_bits_is_invalid():
    assert not feature_pool.validate_features(np.array([[0, 0, 32767, 0, 32767, 1]], np.int16), WINDOW_20, LANES)
