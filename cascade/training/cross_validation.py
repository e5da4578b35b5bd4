"""Out-of-fold scores of a small ensemble, for decisions that are taken before the real training."""

import numpy as np

from sitecascade.cascade.boosting.binning import bin_parts
from sitecascade.cascade.training.config import CROSS_VALIDATION


def compute_out_of_fold_scores(
    pool: np.ndarray, patches: np.ndarray, targets: np.ndarray, image_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Score each patch with an ensemble that saw no patch of its image. Both targets have the same total weight.

    Folds are contiguous blocks of images, since neighbouring frames show the same objects.
    """
    config = CROSS_VALIDATION
    ranks = np.unique(image_indices, return_inverse=True)[1]
    folds = ranks * config.fold_count // (ranks.max() + 1)
    responses = bin_parts(pool, [patches], 1)
    weights = len(targets) / np.bincount(targets, minlength=2).clip(1)[targets.astype(int)]
    scores = np.zeros(len(patches))
    for fold in np.unique(folds):
        if (folds != fold).any():
            ensemble = config.classifier.booster.fit(
                responses, targets, config.classifier.tree_count, rng, sample_weights=weights * (folds != fold)
            )
            scores[folds == fold] = ensemble.compute_scores(patches[folds == fold])
    return scores
