"""The training steps specific to the single-stage detector."""

from dataclasses import replace

import numpy as np

from sitecascade.cascade.boosting.binning import bin_patches
from sitecascade.cascade.model.class_model import ClassModel, Head
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.confidence import ValidationResult, calibrate_confidence
from sitecascade.cascade.training.config import CASCADE, HARDNESS_ORDER, SINGLE_STAGE, RandomStream
from sitecascade.cascade.training.mining import ClassSamples, RegressionSamples


class SingleStageTrainer:
    """The cascade gives the final score."""

    config = SINGLE_STAGE

    def complete_samples(self, samples: ClassSamples, regression_samples: list[RegressionSamples]) -> ClassSamples:
        """Order the patches by hardness, since `n_samples` may select a short prefix."""
        sampler, patches = samples.sampler, samples.training_patches
        responses = bin_patches(samples.build_pool(HARDNESS_ORDER.pool_size), patches.patches, sampler.n_jobs)
        booster = replace(sampler.booster, features_per_tree=HARDNESS_ORDER.features_per_tree)
        rng = sampler.create_rng(RandomStream.MINING_BOOSTING)
        return replace(samples, training_patches=patches.order_by_hardness(responses, booster, rng))

    def fit_heads(self, samples: ClassSamples, cascades: list[TreeEnsemble]) -> tuple[ClassModel, ValidationResult]:
        """Calibrate the confidence of each cascade."""
        slopes = [CASCADE.initial_logit_per_temperature / cascade.temperature for cascade in cascades]
        heads = [Head(cascade, np.array([slope, 0.0])) for cascade, slope in zip(cascades, slopes, strict=True)]
        return calibrate_confidence(samples, samples.create_model(heads))
