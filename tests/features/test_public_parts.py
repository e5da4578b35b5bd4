import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import sitecascade as sc
from tests import reference
from tests.features.test_channels import compute_reference_gradient, compute_reference_hsv


@settings(max_examples=30)
@given(reference.generators, st.integers(1, 40), st.integers(1, 40), st.sampled_from(["hsv", "gradient"]))
def test_sums_over_fractional_and_clipped_rectangles_equal_sums_over_subpixels(rng, height, width, channel_set):
    channels = sc.compute_integral_channels(reference.make_random_bytes(rng, height, width, 3), channel_set)
    half_pixels = channels.cells.repeat(4, axis=0).repeat(4, axis=1)[: 2 * height, : 2 * width]
    rectangles = np.sort(rng.integers(-10, 90, (20, 2, 2)), axis=1).reshape(-1, 4)
    parts = [half_pixels[top:bottom, left:right] for left, top, right, bottom in rectangles.clip(0)]
    np.testing.assert_array_equal(channels.compute_sums(rectangles / 2), [part.sum(axis=(0, 1)) / 4 for part in parts])
    means = [part.sum(axis=(0, 1)) / max(part[..., 0].size, 1) for part in parts]
    np.testing.assert_allclose(channels.compute_means(rectangles / 2), means)


def test_cells_equal_the_reference_channels():
    image = reference.make_random_bytes(np.random.default_rng(0), 60, 300, 3)
    np.testing.assert_array_equal(sc.compute_integral_channels(image).cells, compute_reference_hsv(image))
    gradient = sc.compute_integral_channels(image, "gradient")
    expected = compute_reference_gradient(image, np.zeros((30, 150), np.uint8))[..., :14]
    assert gradient.names[-1] == "blue"
    np.testing.assert_allclose(gradient.cells + 0.5, expected, rtol=0, atol=0.7)


def test_sums_are_exact_beyond_the_range_of_int32():
    channels = sc.compute_integral_channels(np.full((2160, 4096), 255, np.uint8))
    sums = channels.compute_sums([[0, 0, 4096, 2160], [4091, 2155, 4095, 2159]])[:, 0]
    assert sums.tolist() == [255 * 4096 * 2160, 255 * 16]


@pytest.mark.parametrize("xyxy", [[0, 0, 4, 4], [[5, 5, 2, 9]], [[0, 0, np.nan, 4]]])
def test_invalid_rectangles_are_rejected(xyxy):
    with pytest.raises(sc.InputError, match=r"shape|box 0"):
        sc.compute_integral_channels(np.zeros((8, 8), np.uint8)).compute_sums(xyxy)


@pytest.mark.parametrize("channels", ["hsv", "gradient"])
def test_responses_equal_sums_over_the_cells_of_each_patch_alone(channels):
    patches = reference.make_random_bytes(np.random.default_rng(0), 260, 24, 20, 3)
    transformer = sc.ChannelFeatures(channels=channels, window_size=(10, 12), min_feature_size=0.3, max_features=60)
    responses = transformer.fit_transform(patches)
    cells = np.array([sc.compute_integral_channels(patch, channels).cells for patch in patches])
    np.testing.assert_array_equal(
        responses.T, [reference.compute_response(feature, cells) for feature in transformer.features_]
    )
    assert transformer.features_[:, 4:].min() >= 3
    assert len(set(transformer.get_feature_names_out())) == 60
    assert transformer.transform([]).shape == (0, 60)


def test_the_transformer_works_in_a_cross_validated_pipeline():
    y = np.arange(80) % 2
    patches = np.random.default_rng(0).integers(0, 150, (80, 30, 30, 3), np.uint8)
    patches[y == 1, :15, :, 2] += 100
    pipeline = make_pipeline(sc.ChannelFeatures(max_features=100), GaussianNB())
    assert cross_val_score(pipeline, list(patches), y, cv=2, error_score="raise").min() > 0.8
    assert pickle.loads(pickle.dumps(pipeline.fit(patches, y))).score(patches, y) > 0.9


@pytest.mark.parametrize(
    "parameters",
    [{"channels": "rgb"}, {"min_feature_size": 2}, {"max_features": 0}, {"window_size": 20}, {"window_size": (20, 99)}],
)
def test_invalid_parameters_are_named(parameters):
    with pytest.raises(sc.InputError, match=next(iter(parameters))):
        sc.ChannelFeatures(**parameters).fit()


def test_an_unfitted_transformer_and_a_single_patch_are_rejected():
    with pytest.raises(NotFittedError):
        sc.ChannelFeatures().transform([])
    with pytest.raises(sc.InputError, match=r"pass \[patch\]"):
        sc.ChannelFeatures(max_features=5).fit_transform(np.zeros((40, 40, 3), np.uint8))
