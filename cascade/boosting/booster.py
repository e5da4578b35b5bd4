"""Boosting. Each stage depends only on the preceding ones, so a prefix of a long run equals a short run."""

from dataclasses import dataclass

import numpy as np

from sitecascade.cascade.boosting.binning import BinnedResponses
from sitecascade.cascade.boosting.tree_grower import add_trees
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble

_STAGE_BATCH_SIZE = 16  # KeyboardInterrupt is handled between batches
_DISCRETE_FEATURES_PER_TREE = 4096  # the whole pool is slower and no more accurate


@dataclass(frozen=True)
class Booster:
    """The settings of a boosting run.

    Attributes
    ----------
    discrete : bool
        Discrete AdaBoost, where a tree outputs plus or minus one weight. Otherwise leaves are real-valued Newton
        steps on the logistic loss, which tolerates label noise better and takes targets between 0 and 1.
    features_per_tree, samples_per_tree : int
        Each tree uses a new random subset of the features and, by weight, of the samples.
    """

    depth: int
    discrete: bool = False
    learning_rate: float = 0.3
    features_per_tree: int = 256
    samples_per_tree: int = 1200

    def fit(
        self,
        binned: BinnedResponses,
        targets: np.ndarray,
        n_stages: int,
        rng: np.random.Generator,
        allowed: np.ndarray | None = None,
        sample_weights: np.ndarray | float = 1.0,
    ) -> TreeEnsemble:
        """Boost `n_stages` trees on the first `len(targets)` samples of `binned`; the target of an object is 1.

        `allowed` holds the indices of the features that a split may use (default: all).
        """
        allowed = np.arange(len(binned.bins)) if allowed is None else allowed
        leaf_count = 2**self.depth
        subset_size = min(self.features_per_tree, len(allowed))
        split_features, split_bins = np.empty((2, n_stages, leaf_count - 1), np.int64)
        leaves = np.empty((n_stages, leaf_count), np.float32)
        odds = np.ones(len(targets))
        targets = np.array(targets, np.float64)
        weights = np.full(len(targets), sample_weights, np.float64)
        settings = self.depth, self.discrete, float(self.learning_rate), self.samples_per_tree
        for start in range(0, n_stages, _STAGE_BATCH_SIZE):
            stages = slice(start, start + _STAGE_BATCH_SIZE)
            draws = [(rng.choice(allowed, subset_size, replace=False), rng.random()) for _ in leaves[stages]]
            feature_subsets = np.sort(np.array([subset for subset, _ in draws], np.int64))
            phases = np.array([phase for _, phase in draws])
            trees = split_features[stages], split_bins[stages], leaves[stages]
            add_trees(binned.bins, feature_subsets, phases, targets, weights, odds, *settings, *trees)
        thresholds = binned.compute_thresholds(split_features, split_bins)
        rejection_thresholds = np.full(n_stages, -np.inf, np.float32)
        return TreeEnsemble(binned.features[split_features], thresholds, leaves, rejection_thresholds)


def create_booster(boosting: str, depth: int) -> Booster:
    """Return the booster for an estimator's parameters. Discrete AdaBoost searches more features for each tree."""
    if boosting == "discrete":
        return Booster(depth, discrete=True, features_per_tree=_DISCRETE_FEATURES_PER_TREE)
    return Booster(depth)
