"""Training in three steps: prepare, boost and finalise. A grid search shares the first two between candidates."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple, Protocol

from sitecascade.cascade.boosting.binning import BinnedResponses, bin_patches
from sitecascade.cascade.inference.scoring import compute_logit, compute_sigmoid
from sitecascade.cascade.model.cascade_model import CascadeModel, TrainingSummary
from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.cascade.training.class_groups import add_class_classifiers, find_class_groups
from sitecascade.cascade.training.confidence import ValidationResult, select_operating_point, shift_logits
from sitecascade.cascade.training.config import CASCADE, CONFIDENCE, ArchitectureConfig, RandomStream
from sitecascade.cascade.training.geometry import fit_cross_class_nms_iou
from sitecascade.cascade.training.image_sampler import ImageSampler
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.cascade.training.mining import ClassSamples, RegressionSamples, collect_samples
from sitecascade.cascade.training.second_stage import TwoStageTrainer
from sitecascade.cascade.training.single_stage import SingleStageTrainer
from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.features.feature_pool import filter_by_min_size

log = logging.getLogger(__name__)

type Progress = Callable[[str, int, int], None]

_STEPS_BESIDES_MINING = 4  # progress steps of one class: geometry, sample collection, boosting, finalising


class ArchitectureTrainer(Protocol):
    """The training steps that differ between the single-stage and the two-stage detector."""

    config: ArchitectureConfig

    def complete_samples(self, samples: ClassSamples, regression_samples: list[RegressionSamples]) -> ClassSamples:
        """Do the work that is independent of the final cascade."""

    def fit_heads(self, samples: ClassSamples, cascades: list[TreeEnsemble]) -> tuple[ClassModel, ValidationResult]:
        """Build a calibrated head around each cascade."""


@dataclass(frozen=True, eq=False)
class PreparedClass:
    """The samples of one class and their binned feature responses. Threads can share it."""

    architecture: ArchitectureTrainer
    samples: ClassSamples
    responses: BinnedResponses

    def with_sampler(self, sampler: ImageSampler) -> PreparedClass:
        """Return a copy whose later steps use `sampler`, for another thread count or a cache."""
        return replace(self, samples=replace(self.samples, sampler=sampler))


class FinalisedClass(NamedTuple):
    """The model of one class, and its detections on images that are held out unless there are too few."""

    model: ClassModel
    validation: ValidationResult
    is_held_out: bool


def train_model(datasets: Sequence[Dataset], parameters: Mapping[str, Any], progress: Progress) -> CascadeModel:
    """Train all classes of `datasets` with the `parameters` of a `CascadeDetector`."""
    sampling = SamplingParameters.from_mapping(parameters)
    training_set = group_classes(TrainingSet.read(datasets, progress), sampling)
    class_count = len(training_set.class_names)
    step_numbers = count(1)

    def report_step() -> None:
        progress("training", next(step_numbers), class_count * (sampling.mining_rounds + _STEPS_BESIDES_MINING))

    classes = [train_class(training_set, class_id, parameters, report_step) for class_id in range(class_count)]
    return _assemble_model(training_set, sampling, classes, parameters["precision"])


def group_classes(training_set: TrainingSet, parameters: SamplingParameters) -> TrainingSet:
    """Merge look-alike classes, which only a second stage can separate again."""
    if not _select_architecture(parameters).config.regresses_boxes:
        return training_set
    return training_set.merge_classes(find_class_groups(training_set, parameters))


def train_class(
    training_set: TrainingSet, class_id: int, parameters: Mapping[str, Any], report_step: Callable[[], None]
) -> FinalisedClass:
    """Train one class. Its samples are released on return, so memory does not grow with the class count."""
    sampling = SamplingParameters.from_mapping(parameters)
    n_samples = parameters["n_samples"]
    prepared = prepare_class(training_set, class_id, sampling, n_samples, parameters["n_jobs"], report_step)
    ensembles = boost_class(prepared, parameters["n_stages"], parameters["min_feature_size"], n_samples)
    report_step()
    result = finalise_class(training_set, prepared, ensembles)
    report_step()
    return result


def prepare_class(
    training_set: TrainingSet,
    class_id: int,
    parameters: SamplingParameters,
    n_samples: int | None,
    n_jobs: int | None,
    report_step: Callable[[], None] = lambda: None,
) -> PreparedClass:
    """Collect the samples of a class and bin the first `n_samples`. The result serves any smaller count too."""
    architecture = _select_architecture(parameters)
    samples = architecture.complete_samples(
        *collect_samples(training_set, class_id, parameters, architecture.config, n_jobs, report_step)
    )
    available = len(samples.training_patches)
    if n_samples and n_samples > available:
        name = training_set.class_names[class_id]
        log.info("%s: using the %d available samples instead of n_samples=%d", name, available, n_samples)
    pool = samples.build_pool(None if parameters.channel_set.uses_paper_features else CASCADE.random_pool_size)
    return PreparedClass(architecture, samples, bin_patches(pool, samples.training_patches.patches, n_jobs, n_samples))


def boost_class(
    prepared: PreparedClass, n_stages: int, min_feature_size: float, n_samples: int | None, repeat: int = 0
) -> list[TreeEnsemble]:
    """Boost one ensemble for each head. Any prefix of it equals the result of a shorter run.

    A `repeat` above 0 selects another random stream for the same samples.
    """
    samples = prepared.samples
    sampler = samples.sampler
    allowed = filter_by_min_size(prepared.responses.features, samples.geometry.window, min_feature_size)
    if len(allowed) < CASCADE.min_pool_size:
        raise InputError(f"min_feature_size {min_feature_size} leaves too few features: {len(allowed)}")

    def boost_head(min_foreground: float | None) -> TreeEnsemble:
        rng = sampler.create_rng(RandomStream.CASCADE_BOOSTING, *([repeat] if repeat else []))
        return samples.training_patches.boost_ensemble(
            prepared.responses, sampler.booster, n_stages, rng, min_foreground, allowed, n_samples
        )

    return sampler.map_parallel(boost_head, samples.min_foregrounds)


def finalise_model(
    training_set: TrainingSet,
    classes: Sequence[PreparedClass],
    ensembles: Sequence[Sequence[TreeEnsemble]],
    precision: float | None,
    second_stages: Sequence[FinalisedClass] = (),
) -> CascadeModel:
    """Build the model from the prepared classes and the `ensembles` of each.

    `second_stages` are results of `finalise_class` for other ensembles of the same two-stage classes. If they are
    given, only their cascades are replaced, and no second stage is trained.
    """
    if second_stages:
        results = [_replace_cascades(*parts) for parts in zip(second_stages, classes, ensembles, strict=True)]
    else:
        results = [finalise_class(training_set, *pair) for pair in zip(classes, ensembles, strict=True)]
    return _assemble_model(training_set, classes[0].samples.sampler.parameters, results, precision)


def _select_architecture(parameters: SamplingParameters) -> ArchitectureTrainer:
    """Training branches on `refine` nowhere else."""
    return TwoStageTrainer() if parameters.refine else SingleStageTrainer()


def finalise_class(
    training_set: TrainingSet, prepared: PreparedClass, ensembles: Sequence[TreeEnsemble]
) -> FinalisedClass:
    """Convert the `ensembles` of one class to cascades, and train and calibrate all that follows them."""
    samples = prepared.samples
    sampler = samples.sampler
    model, validation = prepared.architecture.fit_heads(samples, _calibrate_cascades(prepared, ensembles))
    model = add_class_classifiers(training_set, sampler, model)
    geometry = training_set.to_original_pixels(model.geometry)
    model = replace(model, geometry=geometry, class_ids=training_set.get_class_ids(sampler.class_id))
    return FinalisedClass(model, validation, samples.held_out_images.images[0] is not samples.training_images.images[0])


def _calibrate_cascades(prepared: PreparedClass, ensembles: Sequence[TreeEnsemble]) -> list[TreeEnsemble]:
    samples = prepared.samples
    calibrate = samples.held_out_patches.calibrate_cascade
    cascades = samples.sampler.map_parallel(calibrate, ensembles, samples.min_foregrounds)
    return [cascade.relax_thresholds(prepared.architecture.config.threshold_margin) for cascade in cascades]


def _replace_cascades(
    finalised: FinalisedClass, prepared: PreparedClass, ensembles: Sequence[TreeEnsemble]
) -> FinalisedClass:
    pairs = zip(finalised.model.heads, _calibrate_cascades(prepared, ensembles), strict=True)
    heads = [replace(head, cascade=cascade) for head, cascade in pairs]
    return finalised._replace(model=finalised.model.replace_heads(heads))


def _assemble_model(
    training_set: TrainingSet,
    parameters: SamplingParameters,
    classes: Sequence[FinalisedClass],
    precision: float | None,
) -> CascadeModel:
    """Join the classes under one operating point."""
    min_confidence = select_operating_point(
        ValidationResult.concatenate([item.validation for item in classes]), precision
    )
    if len(classes) > 1:
        classes = [_align_threshold(item, min_confidence, precision) for item in classes]
    models = tuple(item.model for item in classes)
    return CascadeModel(
        parameters.channels,
        (training_set.ungrouped or training_set).class_names,
        models,
        training_set.views,
        max(fit_cross_class_nms_iou(training_set.images), *(model.geometry.nms_iou for model in models)),
        min_confidence,
        training_set.uses_history,
        _summarise_training(training_set, classes, min_confidence),
    )


def _align_threshold(item: FinalisedClass, min_confidence: float, precision: float | None) -> FinalisedClass:
    """Shift the logits of a class so that its own best threshold falls on the shared operating point."""
    if item.validation.is_correct.sum() < CONFIDENCE.min_class_true_positives:
        return item
    shift = compute_logit(min_confidence) - compute_logit(select_operating_point(item.validation, precision))
    model, validation = shift_logits(item.model, item.validation, shift)
    return item._replace(model=model, validation=validation)


def _summarise_training(
    training_set: TrainingSet, classes: Sequence[FinalisedClass], min_confidence: float
) -> TrainingSummary:
    held_out = [item for item in classes if item.is_held_out]
    validation = ValidationResult.concatenate([item.validation for item in held_out or classes])
    is_correct = validation.is_correct[compute_sigmoid(validation.logits) >= min_confidence]
    return TrainingSummary(
        sum(labelled.is_labelled for labelled in training_set.images),
        sum(int((~labelled.labels.column("ignore")).sum()) for labelled in training_set.images),
        validation.object_count if held_out else 0,
        int(is_correct.sum()) / max(len(is_correct), 1),
        int(is_correct.sum()) / max(validation.object_count, 1),
    )
