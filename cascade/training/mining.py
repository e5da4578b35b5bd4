"""Sample collection and hard-negative mining for one class; independent of the size of the final cascade."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.boosting.binning import bin_patches
from sitecascade.cascade.boosting.booster import Booster
from sitecascade.cascade.inference.two_stage import extract_second_stage_patches
from sitecascade.cascade.model.box_regressor import BoxRegressor
from sitecascade.cascade.model.class_model import ROTATION_MODES, ClassGeometry, ClassModel, Head
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.cascade.training import sampling
from sitecascade.cascade.training.class_images import ClassImageSet
from sitecascade.cascade.training.config import (
    CONFIDENCE,
    MINING,
    ROTATION_SELECTION,
    SAMPLING,
    ArchitectureConfig,
    RandomStream,
)
from sitecascade.cascade.training.geometry import fit_class_geometry
from sitecascade.cascade.training.image_sampler import ImageSampler, SampledImage
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.cascade.training.loose_annotations import has_loose_annotations, normalise_box_sizes
from sitecascade.cascade.training.missing_labels import add_ignored_boxes, find_missing_labels
from sitecascade.cascade.training.patch_set import PatchSet
from sitecascade.core.errors import InputError
from sitecascade.features.feature_pool import build_feature_pool

log = logging.getLogger(__name__)

type _NegativeSampler = Callable[[ImageSampler, ClassGeometry, SampledImage], np.ndarray]


class RegressionSamples(NamedTuple):
    """Second-stage `patches` of (n, 4) `windows`, and the (n, 4) `objects` that are their regression targets."""

    patches: np.ndarray
    windows: np.ndarray
    objects: np.ndarray


class SampledPatches(NamedTuple):
    """The result of one sampling pass: patches for the cascade, and samples for the regressor."""

    positives: np.ndarray
    negatives: np.ndarray
    regression: RegressionSamples


@dataclass(frozen=True, eq=False)
class ClassSamples:
    """The samples of one class.

    `min_foregrounds` has an entry for each head: None for the appearance head, then the motion head's threshold.
    `regressors` has an entry for each head of a two-stage detector.
    """

    sampler: ImageSampler
    geometry: ClassGeometry
    training_images: ClassImageSet
    held_out_images: ClassImageSet
    training_patches: PatchSet
    held_out_patches: PatchSet
    min_foregrounds: tuple[float | None, ...]
    regressors: Sequence[BoxRegressor] = ()

    @property
    def true_positive_iou(self) -> float:
        """The IoU with a label from which a held-out detection is correct."""
        is_imprecise = self.training_images.has_tiny_objects or self.geometry.has_loose_annotations
        return CONFIDENCE.imprecise_true_positive_iou if is_imprecise else CONFIDENCE.true_positive_iou

    def build_pool(self, size: int | None) -> np.ndarray:
        """Build a feature pool for the cascades of all heads."""
        return _build_pool(self.sampler, self.geometry, self.min_foregrounds[-1] is not None, size)

    def create_model(self, heads: list[Head]) -> ClassModel:
        return ClassModel.from_heads(self.geometry, heads, self.min_foregrounds[-1] or 0.0)


def collect_samples(
    training_set: TrainingSet,
    class_id: int,
    parameters: SamplingParameters,
    architecture: ArchitectureConfig,
    n_jobs: int | None,
    report_step: Callable[[], None],
) -> tuple[ClassSamples, list[RegressionSamples]]:
    """Sample objects and background, then in each round train a mining classifier and add its false positives."""
    capacity_factor = np.clip(len(training_set.images) / MINING.images_per_capacity_unit, 1, MINING.max_capacity_factor)
    sampler = ImageSampler(parameters, architecture, class_id, n_jobs, float(capacity_factor))
    geometry, training, held_out = _fit_geometry_and_split(training_set, sampler)
    report_step()

    sample = partial(_sample_patches, sampler, geometry)
    passes = [sample(training, RandomStream.INITIAL_PASS, MINING.objects_per_pass, _sample_easy_negatives)]
    held_out_pass = sample(held_out, RandomStream.HELD_OUT_PASS, MINING.held_out_objects, _sample_background)
    held_out_patches = _merge_passes(sampler, geometry, [held_out_pass])
    min_foregrounds = _select_min_foregrounds(parameters, geometry, passes[0].positives, training_set.uses_history)
    training_patches = _merge_passes(sampler, geometry, passes)
    samples = ClassSamples(sampler, geometry, training, held_out, training_patches, held_out_patches, min_foregrounds)

    for round_index in range(parameters.mining_rounds):
        report_step()
        cascades = _train_mining_cascades(samples, round_index)
        if round_index == 0 and architecture.regresses_boxes:
            samples = _ignore_missing_labels(samples, cascades, training_set.class_names[class_id])
        stream = RandomStream.FIRST_MINING_PASS + round_index
        mine_negatives = partial(_mine_hard_negatives, cascades)
        passes.append(sample(samples.training_images, stream, MINING.objects_per_pass, mine_negatives))
        samples = replace(samples, training_patches=_merge_passes(sampler, geometry, passes))
    report_step()
    return samples, [part.regression for part in (*passes, held_out_pass)]


def _fit_geometry_and_split(
    training_set: TrainingSet, sampler: ImageSampler
) -> tuple[ClassGeometry, ClassImageSet, ClassImageSet]:
    """Return the class geometry, the training images and the held-out images."""
    parameters, class_id = sampler.parameters, sampler.class_id
    name = training_set.class_names[class_id]
    is_loose = sampler.architecture.regresses_boxes and has_loose_annotations(training_set.images, class_id)
    labelled_images = normalise_box_sizes(training_set.images, class_id) if is_loose else training_set.images
    images = ClassImageSet(labelled_images, class_id, parameters.paste)
    if not images.objects:
        raise InputError(f"no usable box of the class {name!r} to train on")
    training, held_out = images.split_held_out()
    if training is held_out:
        log.warning("%s is in one image only, so no image is held out for calibration", name)
    fit_geometry = partial(fit_class_geometry, images, sampler, training_set.frame_sizes, is_loose)
    rotation_mode = parameters.turns
    if rotation_mode == "auto":
        rotation_mode = _select_rotation_mode(sampler, fit_geometry, training, held_out)
    return fit_geometry(rotation_mode), training, held_out


def _ignore_missing_labels(samples: ClassSamples, cascades: list[TreeEnsemble], name: str) -> ClassSamples:
    """Mark objects that the labels probably omit as ignored, in the training and the held-out images."""
    training, held_out = samples.training_images, samples.held_out_images
    images = list(dict.fromkeys([*training.images, *held_out.images]))
    missing = dict(zip(images, find_missing_labels(images, samples.sampler, samples.geometry, cascades), strict=True))
    if not (missing_count := sum(map(len, missing.values()))):
        return samples
    log.info("%s: %d probable objects have no label, and are not learnt as background", name, missing_count)
    training, held_out = (
        replace(part, images=[add_ignored_boxes(labelled, missing[labelled]) for labelled in part.images])
        for part in (training, held_out)
    )
    return replace(samples, training_images=training, held_out_images=held_out)


def _select_rotation_mode(
    sampler: ImageSampler,
    fit_geometry: Callable[[str], ClassGeometry],
    training: ClassImageSet,
    held_out: ClassImageSet,
) -> str:
    """Return the strongest flip and rotation augmentation that does not clearly lower the held-out patch AP."""
    config = ROTATION_SELECTION
    is_upright = abs(np.median(fit_geometry("none").size_prior.log_aspects)) > config.min_upright_log_aspect
    geometry = fit_geometry("none" if is_upright else "quarter")

    def sample_patch_set(mode: str, images: ClassImageSet, stream: int, count: int, use_originals: bool) -> PatchSet:
        rotated = replace(geometry, rotation_mode=mode)
        patches = _sample_patches(sampler, rotated, images, stream, count, _sample_easy_negatives, use_originals)
        return _merge_passes(sampler, geometry, [patches])

    test = sample_patch_set("none", held_out, RandomStream.ROTATION_TEST_PASS, config.test_objects, True)
    pool = _build_pool(sampler, geometry, False, config.pool_size)
    errors = []
    for index, mode in enumerate(ROTATION_MODES[:2] if is_upright else ROTATION_MODES):
        patches = sample_patch_set(mode, training, RandomStream.ROTATION_TRAINING_PASS, config.training_objects, False)
        responses = bin_patches(pool, patches.patches, sampler.n_jobs)
        rng = sampler.create_rng(RandomStream.ROTATION_BOOSTING)
        ensemble = patches.boost_ensemble(responses, Booster(config.depth), config.stage_count, rng)
        ranked = test.targets[np.argsort(-ensemble.compute_scores(test.patches), kind="stable")]
        errors.append(1 - np.average(np.cumsum(ranked) / np.arange(1, len(ranked) + 1), weights=ranked + 1e-12))
        log.debug("with turns=%r, 1 - AP on held-out patches is %.4f", mode, errors[-1])
        if errors[-1] > config.max_error_factor * min(errors) + config.error_margin:
            return ROTATION_MODES[index - 1]
    return mode


def _select_min_foregrounds(
    parameters: SamplingParameters, geometry: ClassGeometry, positives: np.ndarray, uses_history: bool
) -> tuple[float | None, ...]:
    """Return the foreground threshold of each head. A class that rarely moves gets no motion head."""
    if not parameters.motion or not parameters.channel_set.has_motion_channels:
        return (None,)
    typical = float(np.quantile(geometry.window.compute_mean_foreground(positives), MINING.foreground_quantile))
    if typical < MINING.min_typical_foreground:
        return (None,)
    # On time-lapse, the absence of change is evidence too, so the motion head scores every box.
    return None, 0.0 if uses_history else MINING.min_foreground_fraction * typical


def _build_pool(sampler: ImageSampler, geometry: ClassGeometry, use_motion: bool, size: int | None) -> np.ndarray:
    rng = sampler.create_rng(RandomStream.FEATURE_POOL)
    return build_feature_pool(sampler.parameters.channels, geometry.window, use_motion, rng, size)


def _train_mining_cascades(samples: ClassSamples, round_index: int) -> list[TreeEnsemble]:
    sampler, patches = samples.sampler, samples.training_patches
    responses = bin_patches(samples.build_pool(MINING.pool_size), patches.patches, sampler.n_jobs)
    booster = replace(sampler.booster, features_per_tree=MINING.features_per_tree)
    stage_count = MINING.stages_by_round[min(round_index, len(MINING.stages_by_round) - 1)]

    def train_cascade(min_foreground: float | None) -> TreeEnsemble:
        rng = sampler.create_rng(RandomStream.MINING_BOOSTING, round_index)
        ensemble = patches.boost_ensemble(responses, booster, stage_count, rng, min_foreground)
        return samples.held_out_patches.calibrate_cascade(ensemble, min_foreground)

    return sampler.map_parallel(train_cascade, samples.min_foregrounds)


def _sample_easy_negatives(sampler: ImageSampler, geometry: ClassGeometry, sampled: SampledImage) -> np.ndarray:
    count = sampled.area_ratio * MINING.negatives_per_scan // 2
    max_iou = sampler.architecture.max_negative_iou
    return sampling.sample_easy_negatives(
        sampled.labelled, sampler.class_id, geometry.size_prior, count, sampled.rng, max_iou
    )


def _sample_background(sampler: ImageSampler, geometry: ClassGeometry, sampled: SampledImage) -> np.ndarray:
    count = MINING.background_windows_per_scan
    return sampling.sample_background(sampled.labelled, sampler.class_id, geometry.size_prior, count, sampled.rng)


def _mine_hard_negatives(
    cascades: list[TreeEnsemble], sampler: ImageSampler, geometry: ClassGeometry, sampled: SampledImage
) -> np.ndarray:
    windows_by_head = sampled.scan_windows(geometry, cascades)
    count = sampled.area_ratio * MINING.negatives_per_scan // len(windows_by_head)
    max_iou = sampler.architecture.max_negative_iou
    return np.vstack(
        [
            sampling.select_hard_negatives(sampled.labelled, sampler.class_id, windows, count, sampled.rng, max_iou)
            for windows in windows_by_head
        ]
    )


def _sample_patches(
    sampler: ImageSampler,
    geometry: ClassGeometry,
    images: ClassImageSet,
    stream: int,
    object_count: int,
    sample_negatives: _NegativeSampler,
    use_originals: bool = True,
) -> SampledPatches:
    def sample_image(sampled: SampledImage) -> tuple[np.ndarray, ...]:
        objects = sampled.rng.permutation(sampled.labelled.get_objects(sampler.class_id))
        objects = np.repeat(objects[: SAMPLING.max_objects_per_image], 2, axis=0)
        positives = sampling.jitter_to_scan_grid(objects, geometry, sampled.rng)
        negatives = sample_negatives(sampler, geometry, sampled) if sampled.is_scanned else np.empty((0, 4))
        patches = geometry.window.patches(sampled.pyramid, np.vstack([positives, negatives]))
        targets = objects if sampler.architecture.regresses_boxes and use_originals else objects[:0]
        windows = sampling.jitter_as_proposal(targets, geometry, sampled.rng)
        regression_patches = extract_second_stage_patches(geometry, sampled.pyramid, windows)
        return patches[: len(positives)], patches[len(positives) :], regression_patches, windows, targets

    results = sampler.run_pass(sample_image, geometry, images, stream, object_count, use_originals)
    positives, negatives, *regression = map(np.concatenate, zip(*results, strict=True))
    return SampledPatches(positives, negatives, RegressionSamples(*regression))


def _merge_passes(sampler: ImageSampler, geometry: ClassGeometry, passes: list[SampledPatches]) -> PatchSet:
    positives = [part.positives for part in passes]
    negatives = [part.negatives for part in passes]
    return PatchSet.interleave(geometry.window, positives, negatives, sampler.parameters.random_state)
