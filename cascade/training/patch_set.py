"""The patches that cascades are boosted and calibrated on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sitecascade.cascade.boosting.binning import BinnedResponses
from sitecascade.cascade.boosting.booster import Booster
from sitecascade.cascade.boosting.rejection_thresholds import calibrate_ensemble, cap_false_positive_rate
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.config import HARDNESS_ORDER
from sitecascade.features.channel_sets import MOTION
from sitecascade.features.feature_pool import CHANNEL
from sitecascade.features.window import Window


@dataclass(frozen=True, eq=False)
class PatchSet:
    """Patches and their binary `targets`. Shuffled positives and negatives alternate, so any prefix holds both."""

    window: Window
    patches: np.ndarray
    targets: np.ndarray

    @classmethod
    def interleave(
        cls, window: Window, positives: Iterable[np.ndarray], negatives: Iterable[np.ndarray], seed: int
    ) -> PatchSet:
        """Shuffle the arrays of `positives` and of `negatives`, and alternate them."""
        positives = list(positives)
        patches = np.concatenate([*positives, *negatives])
        positive_count = sum(map(len, positives))
        rng = np.random.default_rng(seed)
        ranks = np.r_[rng.permutation(positive_count), rng.permutation(len(patches) - positive_count)]
        order = np.argsort(ranks, kind="stable")
        return cls(window, patches[order], (order < positive_count).astype(np.float64))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def positives(self) -> np.ndarray:
        return self.patches[self.targets > 0]

    def order_by_hardness(self, binned: BinnedResponses, booster: Booster, rng: np.random.Generator) -> PatchSet:
        """Reorder the patches so that any prefix is a good small training set.

        Each batch mostly holds the errors of a classifier that is trained on the preceding batches.
        """
        is_selected = np.zeros(len(self), bool)
        batch_indices = np.zeros(len(self))
        is_selected[: HARDNESS_ORDER.batch_size] = True
        for k in range(1, min(HARDNESS_ORDER.max_batch_count, len(self) // HARDNESS_ORDER.batch_size)):
            classifier = booster.fit(binned, self.targets, HARDNESS_ORDER.stage_count, rng, sample_weights=is_selected)
            errors = classifier.compute_scores(self.patches) * (1 - 2 * self.targets)
            for target, hard_count in enumerate(HARDNESS_ORDER.hard_samples_per_batch):
                remaining = np.flatnonzero(~is_selected & (self.targets == target))
                hard = remaining[np.argsort(-errors[remaining], kind="stable")[:hard_count]]
                others = np.setdiff1d(remaining, hard)[: HARDNESS_ORDER.batch_size // 2 - hard_count]
                batch = np.r_[hard, others]
                is_selected[batch] = True
                batch_indices[batch] = k
        order = np.arange(len(self))
        for target in (0, 1):
            indices = np.flatnonzero(self.targets == target)
            order[indices] = indices[np.lexsort((batch_indices[indices], ~is_selected[indices]))]
        return PatchSet(self.window, self.patches[order], self.targets)

    def find_usable(self, min_foreground: float | None) -> np.ndarray:
        """Return a mask of the patches for a head; the motion head excludes objects below `min_foreground`."""
        if min_foreground is None:
            return np.ones(len(self), bool)
        usable = (self.targets == 0) | (self.window.compute_mean_foreground(self.patches) >= min_foreground)
        return usable if self.targets[usable].any() else self.find_usable(None)

    def boost_ensemble(
        self,
        binned: BinnedResponses,
        booster: Booster,
        n_stages: int,
        rng: np.random.Generator,
        min_foreground: float | None = None,
        allowed: np.ndarray | None = None,
        n_samples: int | None = None,
    ) -> TreeEnsemble:
        """Boost on the first `n_samples` patches, with equal total weight for positives and negatives."""
        targets = self.targets[:n_samples]
        usable = self.find_usable(min_foreground)[:n_samples]
        positive_fraction = np.clip((targets * usable).sum() / usable.sum(), 0.01, 0.99)
        sample_weights = usable / np.where(targets > 0, positive_fraction, 1 - positive_fraction)
        allowed = select_head_features(binned.features, min_foreground is not None, allowed)
        return booster.fit(binned, targets, n_stages, rng, allowed, sample_weights)

    def calibrate_cascade(self, ensemble: TreeEnsemble, min_foreground: float | None = None) -> TreeEnsemble:
        """Convert `ensemble` to a soft cascade, with these patches as the held-out set."""
        usable = self.find_usable(min_foreground)
        stage_scores = ensemble.compute_stage_scores(self.patches[usable])
        is_positive = self.targets[usable] > 0
        cascade = calibrate_ensemble(ensemble, stage_scores[:, is_positive], stage_scores[:, ~is_positive])
        return cap_false_positive_rate(cascade, cascade.compute_stage_scores(self.patches[self.targets == 0]))


def select_head_features(pool: np.ndarray, use_motion: bool, allowed: np.ndarray | None = None) -> np.ndarray:
    """Return the `allowed` indices of `pool` (default: all), without the motion features unless `use_motion`."""
    allowed = np.arange(len(pool)) if allowed is None else allowed
    return allowed if use_motion else allowed[pool[allowed, CHANNEL] < MOTION]
