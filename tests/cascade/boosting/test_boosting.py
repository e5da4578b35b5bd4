from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.cascade.boosting.binning import N_BINS, bin_parts, bin_patches, bin_responses
from sitecascade.cascade.boosting.booster import Booster
from sitecascade.cascade.boosting.tree_grower import assign_leaves, draw_samples, grow_tree
from sitecascade.features.feature_pool import build_feature_pool
from sitecascade.features.responses import compute_patch_corners, compute_responses
from sitecascade.features.simd import LANES
from sitecascade.features.window import Window
from tests import reference

BOOSTERS = [Booster(1, discrete=True), Booster(2), Booster(3, features_per_tree=20, samples_per_tree=100)]


@pytest.fixture(scope="module")
def training_set():
    """Patches whose objects are a little brighter on the left, a pool for them, and their targets."""
    rng = np.random.default_rng(0)
    patches = rng.integers(0, 200, (400, 6, 6, LANES), np.uint8)
    targets = rng.integers(2, size=400).astype(float)
    patches[targets > 0, :, :3] += 12
    return patches, reference.make_random_features(rng, 150, 6, 6), targets


@settings(max_examples=40)
@given(reference.generators, st.integers(1, 300), st.sampled_from([1, 40, 1000, 255 * 48 * 48]))
def test_bins_are_integer_quotients_and_agree_with_their_thresholds(rng, count, max_response):
    values = rng.integers(-max_response, max_response + 1, (5, count), np.int32)
    binned = bin_responses(np.zeros((5, 6), np.int16), values)
    expected = np.clip((values - binned.low[:, None]) // binned.width[:, None], 0, N_BINS - 1)
    np.testing.assert_array_equal(binned.bins, expected)
    for split_bin in range(1, N_BINS):
        np.testing.assert_array_equal(
            binned.bins >= split_bin, values >= binned.compute_thresholds(np.arange(5), split_bin)[:, None]
        )


def test_patch_bins_equal_response_bins_for_any_prefix(training_set):
    patches, features, _ = training_set
    expected = bin_responses(
        features, np.array([reference.compute_response(f, patches) for f in features], np.int32)
    ).bins
    np.testing.assert_array_equal(bin_patches(features, patches, n_jobs=3).bins, expected)
    np.testing.assert_array_equal(bin_patches(features[:40], patches, count=70).bins, expected[:40, :70])


@settings(max_examples=60)
@given(reference.generators, st.integers(1, 400), st.integers(1, 200))
def test_the_subsample_preserves_the_weight_distribution(rng, count, subsample_size):
    negative_gradients = rng.normal(size=count) * rng.lognormal(0, 2, count)
    fractions = np.abs(negative_gradients) / np.abs(negative_gradients).sum()
    min_weight = 1 / subsample_size if count > subsample_size else 0
    samples, weights = draw_samples(negative_gradients, subsample_size, rng.random())
    assert len(samples) <= subsample_size + 1
    assert set(np.flatnonzero(fractions > min_weight * 1.000001)) <= set(samples)
    np.testing.assert_allclose(
        weights, np.sign(negative_gradients[samples]) * np.maximum(fractions[samples], min_weight), rtol=1e-5
    )
    drawn = np.bincount(samples, np.abs(weights), count)
    assert np.abs(np.cumsum(drawn - fractions)).max() <= min_weight + 1e-5  # each prefix keeps its weight


def compute_split_cost(is_right, weights, discrete):
    """Return the weighted error or the Gini impurity of a split into two children."""
    (a, b), (c, d) = ((side[side > 0].sum(), -side[side < 0].sum()) for side in (weights[~is_right], weights[is_right]))
    return min(a + d, b + c) if discrete else a * b / (a + b + 1e-12) + c * d / (c + d + 1e-12)


@settings(max_examples=30)
@given(reference.generators, st.integers(1, 3), st.booleans(), st.integers(1, 6), st.integers(1, 80))
def test_each_node_has_the_best_of_all_splits(rng, depth, discrete, n_features, count):
    bins = rng.integers(0, N_BINS, (8, 100), np.uint8)
    features = rng.permutation(8)[:n_features]
    samples = rng.permutation(100)[:count].astype(np.uint32)
    weights = rng.normal(size=count).astype(np.float32)
    weights /= np.abs(weights).sum()
    split_features, split_bins = grow_tree(bins, features, samples, weights, depth, discrete)
    assert set(split_features) <= set(features)
    assert ((split_bins > 0) & (split_bins < N_BINS)).all()
    members = {0: np.ones(count, bool)}
    for node in range(2**depth - 1):
        is_in_node = members[node]
        is_right = bins[split_features[node], samples] >= split_bins[node]
        splits = [bins[f, samples[is_in_node]] >= split_bin for f in features for split_bin in range(1, N_BINS)]
        minimum = min(compute_split_cost(split, weights[is_in_node], discrete) for split in splits)
        assert compute_split_cost(is_right[is_in_node], weights[is_in_node], discrete) == pytest.approx(
            minimum, abs=1e-5
        )
        members[2 * node + 1], members[2 * node + 2] = is_in_node & ~is_right, is_in_node & is_right


@settings(max_examples=40)
@given(reference.generators, st.integers(1, 6), st.integers(0, 50))
def test_leaf_indices_equal_a_tree_traversal(rng, depth, count):
    bins = rng.integers(0, N_BINS, (8, 50), np.uint8)
    n_nodes = 2**depth - 1
    split_features = rng.integers(8, size=n_nodes)
    split_bins = rng.integers(1, N_BINS, n_nodes)
    node = np.zeros(count, int)
    for _ in range(depth):
        node = 2 * node + 1 + (bins[split_features[node], np.arange(count)] >= split_bins[node])
    gradients = rng.random((2, count))
    leaf_indices, sums = assign_leaves(bins, split_features, split_bins, depth, *gradients)
    np.testing.assert_array_equal(leaf_indices, node - n_nodes)
    np.testing.assert_allclose(sums, [np.bincount(leaf_indices, values, 2**depth) for values in gradients])


def test_discrete_stumps_are_textbook_adaboost(training_set):
    patches, features, targets = training_set
    binned = bin_patches(features, patches)
    signs = 2 * targets - 1
    exhaustive = Booster(1, discrete=True, features_per_tree=len(features), samples_per_tree=len(patches))
    stumps = np.where(binned.bins[:, None] >= np.arange(1, N_BINS)[:, None], 1, -1).reshape(-1, len(patches))
    weights = np.full(len(patches), 1 / len(patches))
    for stage_scores in exhaustive.fit(binned, targets, 10, np.random.default_rng(0)).compute_stage_scores(patches):
        minimum = 0.5 - np.abs(stumps @ (weights * signs)).max() / 2
        assert weights[stage_scores * signs < 0].sum() == pytest.approx(minimum, abs=1e-5)
        np.testing.assert_allclose(np.abs(stage_scores), np.log((1 - minimum) / minimum) / 2, rtol=1e-4)
        weights *= np.exp(-signs * stage_scores)
        weights /= weights.sum()


@pytest.mark.parametrize("booster", BOOSTERS)
def test_a_truncated_run_equals_a_shorter_one(training_set, booster):
    patches, features, targets = training_set
    long, short = (booster.fit(bin_patches(features, patches), targets, n, np.random.default_rng(1)) for n in (30, 11))
    for field in fields(short):
        np.testing.assert_array_equal(getattr(long[:11], field.name), getattr(short, field.name))


@pytest.mark.parametrize("booster", BOOSTERS)
def test_boosting_learns_from_the_allowed_features_alone(training_set, booster):
    patches, features, targets = training_set
    ensemble = booster.fit(bin_patches(features, patches), targets[:300], 60, np.random.default_rng(0), np.arange(100))
    assert {*map(tuple, ensemble.features.reshape(-1, 6))} <= {*map(tuple, features[:100])}
    assert ((ensemble.compute_scores(patches[300:]) > 0) == targets[300:]).mean() > 0.7


@pytest.mark.parametrize("booster", BOOSTERS)
@pytest.mark.parametrize("contrast", [0, 255], ids=["identical", "separable"])
def test_degenerate_samples_give_finite_leaves(training_set, booster, contrast):
    patches, features, targets = training_set
    patches = (np.ones_like(patches) * contrast * targets[:, None, None, None]).astype(np.uint8)
    ensemble = booster.fit(bin_patches(features, patches), targets, 200, np.random.default_rng(0))
    assert np.isfinite(ensemble.leaves).all()
    assert not contrast or ((ensemble.compute_scores(patches) > 0) == targets).all()


def test_patches_in_parts_get_the_bins_of_their_responses():
    rng = np.random.default_rng(0)
    parts = [reference.make_random_bytes(rng, count, 4, 4, 16) for count in (0, 300, 1, 0, 130)]
    pool = build_feature_pool("gradient", Window(4, 4), True, rng, 20)
    binned = bin_parts(pool, parts, 2)
    patches = np.concatenate(parts)
    responses = compute_responses(compute_patch_corners(pool, patches), patches)
    levels = (responses - binned.low[:, None]) // binned.width[:, None]
    np.testing.assert_array_equal(binned.bins, levels.clip(0, N_BINS - 1))
    assert (binned.bins.std(axis=1) > 3).all()
