import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.feature import haar_like_feature, haar_like_feature_coord
from skimage.transform import integral_image

from sitecascade.features.feature_pool import PATTERNS, SURROUND_CELLS
from sitecascade.features.responses import compute_patch_corners, compute_responses
from sitecascade.features.simd import LANES
from tests.reference import compute_response, generators, make_random_bytes, make_random_features

HAAR_TYPES = ["type-2-x", "type-2-y", "type-3-x", "type-3-y", "type-4"]


@settings(max_examples=50)
@given(generators, st.integers(3, 48), st.integers(3, 48), st.integers(1, 20))
def test_responses_equal_sums_over_cells(rng, width, height, count):
    patches = make_random_bytes(rng, count, height, width, LANES)
    features = make_random_features(rng, 20, width, height)
    actual = compute_responses(compute_patch_corners(features, patches), patches)
    np.testing.assert_array_equal(actual, [compute_response(feature, patches) for feature in features])


@pytest.mark.parametrize("name", HAAR_TYPES)
def test_every_haar_feature_of_a_window_equals_scikit_images(name):
    patches = make_random_bytes(np.random.default_rng(0), 3, 7, 9, LANES)
    width = 9
    height = 7
    features = []
    for rectangles in haar_like_feature_coord(width, height, name)[0]:
        top, left = np.min(rectangles, axis=(0, 1))
        bottom, right = np.max(rectangles, axis=(0, 1))
        features.append((list(PATTERNS).index(name), 0, left, top, right - left + 1, bottom - top + 1))
    integrals = [integral_image(patch[..., 0].astype(np.int64)) for patch in patches]
    expected = [haar_like_feature(integral, 0, 0, width, height, name) for integral in integrals]
    assert len(features) > 100
    np.testing.assert_array_equal(
        compute_responses(compute_patch_corners(np.array(features), patches), patches).T, expected
    )


@pytest.mark.parametrize("kind", SURROUND_CELLS)
def test_a_surround_feature_is_the_difference_of_two_means_times_both_areas(kind):
    patches = np.random.default_rng(0).integers(0, 256, (3, 9, 8, 16), np.uint8)
    whole = patches[:, 2:9, 1:7, 5]
    centre = whole[:, SURROUND_CELLS[kind] : -SURROUND_CELLS[kind], SURROUND_CELLS[kind] : -SURROUND_CELLS[kind]]
    corners = compute_patch_corners(np.array([[kind, 5, 1, 2, 6, 7]], np.int16), patches)
    expected = (centre.mean(axis=(1, 2)) - whole.mean(axis=(1, 2))) * centre[0].size * whole[0].size
    np.testing.assert_allclose(compute_responses(corners, patches)[0], expected)
