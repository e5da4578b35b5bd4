"""Reference implementations of kernels that several test files need, and random inputs for them."""

import numpy as np
from hypothesis import strategies as st

from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.features.feature_pool import PATTERNS
from sitecascade.features.simd import LANES

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def make_random_bytes(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def make_random_features(rng, count, width, height):
    """Features of every kind and channel that fit a window of at least 3x3 cells."""
    rows = []
    for kind in rng.integers(len(PATTERNS), size=count):
        row_count, column_count = np.shape(list(PATTERNS.values())[kind])
        w = column_count * rng.integers(1, width // column_count + 1)
        h = row_count * rng.integers(1, height // row_count + 1)
        rows.append((kind, rng.integers(LANES), rng.integers(width - w + 1), rng.integers(height - h + 1), w, h))
    return np.array(rows, np.int16)


def compute_response(feature, patches):
    """One feature on each patch, cell by cell."""
    kind, channel, x, y, width, height = feature.tolist()
    pattern = np.array(list(PATTERNS.values())[kind])
    signs = np.kron(pattern, np.ones((height // len(pattern), width // len(pattern[0])), int))
    return (patches[:, y : y + height, x : x + width, channel] * signs).sum(axis=(1, 2))


def make_random_ensemble(rng, patches, stages, depth):
    """Each threshold is the response of one of `patches`, so that both children are reached and ties occur."""
    features = make_random_features(rng, stages * (2**depth - 1), patches.shape[2], patches.shape[1])
    thresholds = np.array([rng.choice(compute_response(feature, patches)) for feature in features], np.int32)
    leaves = rng.integers(-8, 9, (stages, 2**depth)).astype(np.float32) / 4  # sums of quarters are exact
    rejections = rng.integers(-12, 0, stages).astype(np.float32) / 4
    return TreeEnsemble(features.reshape(stages, -1, 6), thresholds.reshape(stages, -1), leaves, rejections)


def compute_stage_scores(ensemble, patches):
    """Return the (stage_count, patch_count) stage scores."""
    table = np.empty((len(ensemble), len(patches)), np.float32)
    for stage, (features, thresholds) in enumerate(zip(ensemble.features, ensemble.thresholds, strict=True)):
        above = np.array([compute_response(feature, patches) for feature in features]) >= thresholds[:, None]
        node = np.zeros(len(patches), int)
        while (node < len(features)).any():
            node = 2 * node + 1 + above[node, np.arange(len(patches))]
        table[stage] = ensemble.leaves[stage, node - len(features)]
    return table


def compute_acceptance_mask(stage_scores, rejections):
    """Return whether each patch (columns) is still accepted after each stage (rows)."""
    return np.logical_and.accumulate(np.cumsum(stage_scores, axis=0) >= rejections[:, None])
