"""Growth of boosted trees from histograms of binned responses."""

import numpy as np

from sitecascade.cascade.boosting.binning import N_BINS
from sitecascade.core.jit import kernel, kernel_helper

_MAX_ODDS = 1e250
_MIN_LOGISTIC_ODDS = 1e-13
_MAX_LOGISTIC_ODDS = 1e13
_L2_HESSIAN_FRACTION = 0.005  # of the total hessian, added to that of each leaf
_MAX_NEWTON_STEP_LOGIT = 3.0
_MAX_DISCRETE_EDGE = 0.99  # 1 - 2 * weighted error; keeps AdaBoost's weight finite
# Histograms that are filled in one pass, which shares the loads and hides the latency of each addition.
_HISTOGRAM_BATCH_SIZE = 4


@kernel
def add_trees(
    bins: np.ndarray, features: np.ndarray, phases: np.ndarray,
    targets: np.ndarray, sample_weights: np.ndarray, odds: np.ndarray,
    depth: int, discrete: bool, learning_rate: float, subsample_size: int,
    split_features: np.ndarray, split_bins: np.ndarray, leaves: np.ndarray,
) -> None:  # fmt: skip
    """Boost one tree for each row of `features`, into that row of `split_features`, `split_bins` and `leaves`.

    `odds` holds exp(-score) of each sample and is updated in place, which saves an exponential per sample and stage.
    """
    negative_gradients = np.empty(len(odds))
    hessians = np.empty(len(odds))
    odds_factors = np.empty(2**depth)
    for stage in range(len(features)):
        _compute_gradients(odds, targets, sample_weights, discrete, negative_gradients, hessians)
        samples, weights = draw_samples(negative_gradients, subsample_size, phases[stage])
        tree_features, tree_bins = grow_tree(bins, features[stage], samples, weights, depth, discrete)
        leaf_indices, leaf_sums = assign_leaves(bins, tree_features, tree_bins, depth, negative_gradients, hessians)
        _compute_leaf_values(leaf_sums, discrete, learning_rate, leaves[stage])
        for node in range(len(tree_features)):
            split_features[stage, node] = tree_features[node]
            split_bins[stage, node] = tree_bins[node]
        for leaf in range(len(odds_factors)):
            odds_factors[leaf] = np.exp(-np.float64(leaves[stage, leaf]))
        for i in range(len(odds)):
            odds[i] = min(max(odds[i] * odds_factors[leaf_indices[i]], 1 / _MAX_ODDS), _MAX_ODDS)


@kernel_helper
def _compute_gradients(
    odds: np.ndarray, targets: np.ndarray, sample_weights: np.ndarray, discrete: bool,
    negative_gradients: np.ndarray, hessians: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the negative gradients and the hessians of the exponential loss (`discrete`) or the logistic loss."""
    if discrete:
        for i in range(len(odds)):
            hessians[i] = sample_weights[i] * (odds[i] if targets[i] > 0.5 else 1 / odds[i])
            negative_gradients[i] = (2 * targets[i] - 1) * hessians[i]
    else:
        for i in range(len(odds)):
            probability = 1 / (1 + min(max(odds[i], _MIN_LOGISTIC_ODDS), _MAX_LOGISTIC_ODDS))
            weight = sample_weights[i]
            negative_gradients[i] = weight * (targets[i] - probability)
            hessians[i] = weight * probability * (1 - probability)


@kernel_helper
def _compute_leaf_values(leaf_sums: np.ndarray, discrete: bool, learning_rate: float, leaves: np.ndarray) -> None:
    """Set `leaves` to AdaBoost's weight with each leaf's sign (`discrete`), or to damped Newton steps."""
    gradient_sum = 0.0
    hessian_sum = 0.0
    for leaf in range(len(leaves)):
        gradient_sum += abs(leaf_sums[0, leaf])
        hessian_sum += leaf_sums[1, leaf]
    for leaf in range(len(leaves)):
        if discrete:
            sign = 1 if leaf_sums[0, leaf] > 0 else -1
            leaves[leaf] = sign * np.arctanh(min(gradient_sum / hessian_sum, _MAX_DISCRETE_EDGE))
        else:
            step = leaf_sums[0, leaf] / (leaf_sums[1, leaf] + _L2_HESSIAN_FRACTION * hessian_sum + 1e-9)
            leaves[leaf] = learning_rate * min(max(step, -_MAX_NEWTON_STEP_LOGIT), _MAX_NEWTON_STEP_LOGIT)


@kernel
def draw_samples(negative_gradients: np.ndarray, subsample_size: int, phase: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw about `subsample_size` samples by systematic sampling, from the offset `phase` between 0 and 1.

    Every sample with a large gradient is drawn, and the others are drawn with an increased weight. Returns the uint32
    indices and the signed float32 weights.
    """
    sample_count = len(negative_gradients)
    total_weight = 0.0
    for i in range(sample_count):
        total_weight += abs(negative_gradients[i])
    min_weight = total_weight / subsample_size if sample_count > subsample_size else 0.0
    samples = np.empty(sample_count, np.uint32)
    weights = np.empty(sample_count, np.float32)
    drawn_count = 0
    accumulated_weight = phase * min_weight
    for i in range(sample_count):
        weight = abs(negative_gradients[i])
        accumulated_weight += min(weight, min_weight)
        if accumulated_weight >= min_weight:
            accumulated_weight -= min_weight
            weights[drawn_count] = max(weight, min_weight) / total_weight * (1 if negative_gradients[i] > 0 else -1)
            samples[drawn_count] = i
            drawn_count += 1
    return samples[:drawn_count], weights[:drawn_count]


@kernel
def grow_tree(
    bins: np.ndarray, features: np.ndarray, samples: np.ndarray, weights: np.ndarray, depth: int, discrete: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Grow a full tree that separates the signs of `weights`. Return each node's feature and split bin.

    A `discrete` split minimises the weighted error, as in AdaBoost; any other minimises the Gini impurity.
    """
    node_count = 2**depth - 1
    sample_count = len(samples)
    split_features = np.empty(node_count, np.int64)
    split_bins = np.empty(node_count, np.int64)
    node_indices = np.zeros(sample_count, np.int64)
    node_samples = np.empty(sample_count + 1, np.uint32)
    node_weights = np.empty(sample_count + 1, np.float32)
    for node in range(node_count):
        count = 0
        negative_count = 0
        for is_positive in range(2):
            negative_count = count
            for i in range(sample_count):  # branchless: an entry is overwritten unless it belongs to the node
                node_samples[count] = samples[i]
                node_weights[count] = abs(weights[i])
                count += (node_indices[i] == node) & ((weights[i] > 0) == is_positive)
        feature, split_bin = _find_best_split(
            bins, features, node_samples[:count], node_weights, negative_count, discrete
        )
        split_features[node] = feature
        split_bins[node] = split_bin
        for i in range(sample_count):
            if node_indices[i] == node:
                node_indices[i] = 2 * node + 1 + (bins[feature, samples[i]] >= split_bin)
    return split_features, split_bins


@kernel_helper
def _find_best_split(
    bins: np.ndarray, features: np.ndarray, samples: np.ndarray, weights: np.ndarray,
    negative_count: int, discrete: bool,
) -> tuple[int, int]:  # fmt: skip
    """Return the feature and the split bin with the highest gain. The negatives come first in `samples`."""
    last_index = len(features) - 1
    histograms = np.empty((2, _HISTOGRAM_BATCH_SIZE, N_BINS), np.float32)
    epsilon = np.float32(1e-7)
    signed_sum = np.float32(0)
    total_weight = np.float32(0)
    for i in range(len(samples)):
        total_weight += weights[i]
        signed_sum += weights[i] if i >= negative_count else -weights[i]
    best_gain = np.float32(-1)
    best_feature = features[0]
    best_bin = 1
    for start in range(0, len(features), _HISTOGRAM_BATCH_SIZE):
        bins_0 = bins[features[start]]
        bins_1 = bins[features[min(start + 1, last_index)]]
        bins_2 = bins[features[min(start + 2, last_index)]]
        bins_3 = bins[features[min(start + 3, last_index)]]
        histograms.fill(0)
        for is_positive in range(2):
            stop = len(samples) if is_positive else negative_count
            for i in range(np.uint64(negative_count * is_positive), np.uint64(stop)):
                sample = samples[i]
                weight = weights[i]
                histograms[is_positive, 0, bins_0[sample]] += weight
                histograms[is_positive, 1, bins_1[sample]] += weight
                histograms[is_positive, 2, bins_2[sample]] += weight
                histograms[is_positive, 3, bins_3[sample]] += weight
        for k in range(_HISTOGRAM_BATCH_SIZE):
            left_sum = np.float32(0)
            cumulative_weight = np.float32(0)
            for split_bin in range(1, N_BINS):
                negative_weight = histograms[0, k, split_bin - 1]
                positive_weight = histograms[1, k, split_bin - 1]
                left_sum += positive_weight - negative_weight
                cumulative_weight += positive_weight + negative_weight
                right_sum = signed_sum - left_sum
                if discrete:
                    numerator = abs(left_sum - right_sum)
                    denominator = np.float32(1)
                else:  # the gain stays a fraction, which avoids two divisions for each bin
                    left_weight = cumulative_weight + epsilon
                    right_weight = max(total_weight - cumulative_weight, np.float32(0)) + epsilon
                    numerator = left_sum * left_sum * right_weight + right_sum * right_sum * left_weight
                    denominator = left_weight * right_weight
                if numerator > best_gain * denominator:
                    best_gain = numerator / denominator
                    best_feature = features[min(start + k, last_index)]
                    best_bin = split_bin
    return best_feature, best_bin


@kernel
def assign_leaves(
    bins: np.ndarray, split_features: np.ndarray, split_bins: np.ndarray, depth: int,
    negative_gradients: np.ndarray, hessians: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Return the leaf index of each sample, and the (2, leaves) sums of `negative_gradients` and `hessians`."""
    sample_count = len(negative_gradients)
    leaf_indices = np.zeros(sample_count, np.uint8)
    for level in range(depth):
        for position in range(2**level - 1, -1, -1):  # descending, so that no sample is reassigned twice on a level
            node = 2**level - 1 + position
            feature_bins = bins[split_features[node]]
            split_bin = split_bins[node]
            for i in range(sample_count):
                child = 2 * position + (feature_bins[i] >= split_bin)
                leaf_indices[i] = child if leaf_indices[i] == position else leaf_indices[i]
    # Most samples share a leaf, so several accumulators shorten the dependency chain of the additions.
    leaf_sums = np.zeros((_HISTOGRAM_BATCH_SIZE, 2, 2**depth))
    for i in range(sample_count):
        leaf_sums[i % _HISTOGRAM_BATCH_SIZE, 0, leaf_indices[i]] += negative_gradients[i]
        leaf_sums[i % _HISTOGRAM_BATCH_SIZE, 1, leaf_indices[i]] += hessians[i]
    for accumulator in range(1, _HISTOGRAM_BATCH_SIZE):
        for leaf in range(2**depth):
            leaf_sums[0, 0, leaf] += leaf_sums[accumulator, 0, leaf]
            leaf_sums[0, 1, leaf] += leaf_sums[accumulator, 1, leaf]
    return leaf_indices, leaf_sums[0]
