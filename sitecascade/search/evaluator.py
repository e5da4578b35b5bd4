"""Training of the candidates that share the samples of one split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.model.cascade_model import CascadeModel
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.cascade.training import trainer
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.search.bootstrap import compute_block_influences
from sitecascade.search.caching import CachingImageSampler, SampleCache
from sitecascade.search.config import SEARCH
from sitecascade.search.patches import (
    FPRS,
    ValidationPatches,
    compute_balanced_accuracy,
    compute_true_positive_rates,
    extract_patches,
)
from sitecascade.search.scoring import score_trial
from sitecascade.search.trials import BoostingRun, Metrics, SplitData, TrainedCandidate, Trial, TrialResult

_CASCADE_PARAMETERS = "n_stages", "min_feature_size", "n_samples"


class BoostingResult(NamedTuple):
    """For each class, an ensemble for each head."""

    ensembles: list[list[TreeEnsemble]]
    seconds_per_stage: float


class _ClassData(NamedTuple):
    """`head_index` selects the head that is scored on patches: the motion head, if the images have motion."""

    prepared: trainer.PreparedClass
    head_index: int
    validation: ValidationPatches


@dataclass(frozen=True, eq=False)
class CandidateEvaluator:
    """The samples of every class with their feature responses, and validation patches. Threads can share it.

    A second stage costs far more than a cascade and hardly depends on it, so all candidates use `second_stages`, which
    are trained behind the default candidate's cascade. This also removes their seed noise from every comparison.
    """

    data: SplitData
    training_set: TrainingSet
    classes: list[_ClassData]
    cache: SampleCache
    second_stages: Sequence[trainer.FinalisedClass] = ()

    @classmethod
    def prepare(cls, data: SplitData, sampling: SamplingParameters, n_jobs: int) -> CandidateEvaluator:
        """Do the work that depends only on `sampling`."""
        training_set = trainer.group_classes(data.training_set, sampling)
        has_motion = any(item.motion is not None for item in data.patch_images)
        classes = []
        second_stages = []
        for group_id in range(len(training_set.class_names)):
            prepared = trainer.prepare_class(training_set, group_id, sampling, data.max_sample_count, n_jobs)
            min_foregrounds = prepared.samples.min_foregrounds
            head_index = len(min_foregrounds) - 1 if has_motion else 0
            geometry = training_set.to_original_pixels(prepared.samples.geometry)
            class_ids = training_set.get_class_ids(group_id)
            patches = extract_patches(
                data.patch_images, sampling.channels, geometry, class_ids, min_foregrounds[head_index]
            )
            classes.append(_ClassData(prepared, head_index, patches))
            if sampling.refine:
                ensembles = trainer.boost_class(prepared, **{name: data.base[name] for name in _CASCADE_PARAMETERS})
                second_stages.append(trainer.finalise_class(training_set, prepared, ensembles))
        # Only single-stage candidates each repeat the calibration passes.
        cache = SampleCache(0 if sampling.refine else SEARCH.max_cache_bytes)
        return cls(data, training_set, classes, cache, second_stages)

    def boost_cascades(self, run: BoostingRun, n_jobs: int) -> BoostingResult:
        """Boost the longest ensembles that the trials of `run` need."""
        start_time = perf_counter()
        ensembles = [
            trainer.boost_class(prepared, run.n_stages, run.min_feature_size, run.n_samples, run.seed)
            for prepared in self._get_prepared_classes(n_jobs)
        ]
        return BoostingResult(ensembles, (perf_counter() - start_time) / run.n_stages)

    def run_trial(self, boosted: BoostingResult, trial: Trial, n_jobs: int) -> TrialResult:
        """Finalise the model of `trial` from the first stages of `boosted`, and score it."""
        start_time = perf_counter()
        parameters = trial.parameters
        ensembles = [[ensemble[: parameters["n_stages"]] for ensemble in heads] for heads in boosted.ensembles]
        has_default_cascade = all(parameters[name] == self.data.base[name] for name in _CASCADE_PARAMETERS)
        second_stages = self.second_stages if trial.fraction or has_default_cascade else ()
        classes = self._get_prepared_classes(n_jobs)
        model = trainer.finalise_model(self.training_set, classes, ensembles, parameters["precision"], second_stages)
        equals_fit = has_default_cascade or not second_stages
        if not trial.fraction:
            return TrialResult(TrainedCandidate(model, {}, equals_fit), {})
        fitted_time = perf_counter()
        metrics = self._score_patches(model, parameters["n_samples"])
        metrics["fit_time"] = fitted_time - start_time + parameters["n_stages"] * boosted.seconds_per_stage
        metrics["score_time"] = perf_counter() - fitted_time
        return score_trial(self.data, trial._replace(trained=TrainedCandidate(model, metrics, equals_fit)))

    def _get_prepared_classes(self, n_jobs: int) -> list[trainer.PreparedClass]:
        return [
            prepared.with_sampler(
                CachingImageSampler(**vars(replace(prepared.samples.sampler, n_jobs=n_jobs)), cache=self.cache)
            )
            for prepared, _, _ in self.classes
        ]

    def _score_patches(self, model: CascadeModel, n_samples: int | None) -> Metrics:
        rows = [
            self._score_class_patches(item, class_model.heads[item.head_index].cascade, n_samples)
            for item, class_model in zip(self.classes, model.classes, strict=True)
        ]
        rows = [row for row in rows if not np.isnan(row["tpr"])] or rows  # the images may lack a class
        metrics = {name: np.mean([row[name] for row in rows], axis=0).tolist() for name in rows[0]}
        return metrics | {"influences": {"tpr": metrics["influences"]}}

    def _score_class_patches(self, item: _ClassData, cascade: TreeEnsemble, n_samples: int | None) -> Metrics:
        samples = item.prepared.samples
        training = samples.training_patches
        is_usable = training.find_usable(samples.min_foregrounds[item.head_index])[:n_samples]
        training_scores = cascade.compute_scores(training.patches[:n_samples])[is_usable]
        patch_set, image_indices = item.validation
        scores = cascade.compute_scores(patch_set.patches)
        is_object = patch_set.targets > 0

        def compute_tpr(image_mask: np.ndarray) -> np.ndarray:
            mask = image_mask[image_indices]
            return compute_true_positive_rates(scores[mask], is_object[mask], np.array([self.data.max_fpr]))[0]

        image_count = len(self.data.patch_images)
        return {
            "tpr": compute_tpr(np.ones(image_count, bool)),
            "influences": compute_block_influences(compute_tpr, image_count),
            "train_accuracy": compute_balanced_accuracy(training_scores, training.targets[:n_samples][is_usable] > 0),
            "test_accuracy": compute_balanced_accuracy(scores, is_object),
            "roc": compute_true_positive_rates(scores, is_object, FPRS),
        }
