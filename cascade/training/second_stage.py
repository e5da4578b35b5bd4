"""The training steps specific to the two-stage detector: the box regressor and the second-stage classifier."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.boosting.binning import bin_parts
from sitecascade.cascade.inference.two_stage import TwoStageDetector, extract_second_stage_patches, regress_boxes
from sitecascade.cascade.model.box_regressor import BoxRegressor
from sitecascade.cascade.model.class_model import ClassModel, Head
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training import sampling
from sitecascade.cascade.training.class_images import ClassImageSet
from sitecascade.cascade.training.confidence import ValidationResult, calibrate_confidence
from sitecascade.cascade.training.config import SAMPLING, SECOND_STAGE, TWO_STAGE, ClassifierConfig, RandomStream
from sitecascade.cascade.training.image_sampler import SampledImage
from sitecascade.cascade.training.mining import ClassSamples, RegressionSamples
from sitecascade.core.nms import apply_nms
from sitecascade.core.parallel import resolve_job_count
from sitecascade.features.feature_pool import build_feature_pool


class _Examples(NamedTuple):
    """Second-stage patches of regressed boxes, and the IoU of each box with an object."""

    patches: np.ndarray
    ious: np.ndarray


type _ExamplesByHead = list[_Examples]


class TwoStageTrainer:
    """The cascade proposes windows, and the second stage gives the final box and score."""

    config = TWO_STAGE

    def complete_samples(self, samples: ClassSamples, regression_samples: list[RegressionSamples]) -> ClassSamples:
        """Fit a box regressor for each head."""
        fit_regressor = partial(_fit_regressor, samples, regression_samples)
        return replace(samples, regressors=samples.sampler.map_parallel(fit_regressor, samples.min_foregrounds))

    def fit_heads(self, samples: ClassSamples, cascades: list[TreeEnsemble]) -> tuple[ClassModel, ValidationResult]:
        """Train and calibrate a second-stage classifier for each head."""
        heads = [
            Head(cascade, np.array([1.0, 0.0]), regressor)
            for cascade, regressor in zip(cascades, samples.regressors, strict=True)
        ]
        return train_second_stage(samples, samples.create_model(heads))


def train_second_stage(samples: ClassSamples, model: ClassModel) -> tuple[ClassModel, ValidationResult]:
    """Add a classifier and Platt parameters to each head of `model`.

    The classifier is the mean of two ensembles. The first never sees the held-out images, so the Platt parameters
    are fitted to it. The second also learns from the errors of the first on all images, since there are few.
    """
    training, held_out = samples.training_images, samples.held_out_images
    collect = partial(_collect_examples, samples)
    fit = partial(_fit_classifiers, samples)
    tree_count = int(SECOND_STAGE.classifier.tree_count * samples.sampler.capacity_factor)
    config = replace(SECOND_STAGE.classifier, tree_count=tree_count)

    examples = collect(model, training, RandomStream.SECOND_STAGE_INITIAL_PASS)
    mining_classifiers = fit(examples, SECOND_STAGE.mining_classifier, RandomStream.SECOND_STAGE_MINING_BOOSTING)
    model = _replace_classifiers(model, mining_classifiers)

    examples += collect(model, training, RandomStream.SECOND_STAGE_FIRST_MINING_PASS)
    first_ensembles = fit(examples, config, RandomStream.SECOND_STAGE_FIRST_BOOSTING)
    model, validation = calibrate_confidence(samples, _replace_classifiers(model, first_ensembles))

    examples += collect(model, training, RandomStream.SECOND_STAGE_SECOND_MINING_PASS)
    examples += collect(model, held_out, RandomStream.SECOND_STAGE_HELD_OUT_PASS)
    second_ensembles = fit(examples, config, RandomStream.SECOND_STAGE_SECOND_BOOSTING)
    classifiers = [TreeEnsemble.average(pair) for pair in zip(first_ensembles, second_ensembles, strict=True)]
    return _replace_classifiers(model, classifiers), validation


def _fit_regressor(samples: ClassSamples, parts: list[RegressionSamples], min_foreground: float | None) -> BoxRegressor:
    window = samples.geometry.second_stage_window
    selected = []
    for part in parts:
        mask = slice(None) if min_foreground is None else window.compute_mean_foreground(part.patches) >= min_foreground
        selected.append((part.patches[mask], part.windows[mask], part.objects[mask]))
    patches, windows, objects = map(np.concatenate, zip(*selected, strict=True))
    return BoxRegressor.fit(patches, windows, objects, min_foreground is not None, samples.sampler.capacity_factor)


def _replace_classifiers(model: ClassModel, classifiers: Sequence[TreeEnsemble]) -> ClassModel:
    heads = [replace(head, classifier=classifier) for head, classifier in zip(model.heads, classifiers, strict=True)]
    return model.replace_heads(heads)


def _fit_classifiers(
    samples: ClassSamples, examples: list[_ExamplesByHead], config: ClassifierConfig, stream: RandomStream
) -> list[TreeEnsemble]:
    sampler = samples.sampler
    head_indices = range(len(samples.min_foregrounds))
    byte_count = config.pool_size * sum(len(part.ious) for by_head in examples for part in by_head)
    is_sequential = byte_count > SECOND_STAGE.max_parallel_bytes
    thread_count = max(resolve_job_count(sampler.n_jobs) // (1 if is_sequential else len(head_indices)), 1)

    surround_fraction = SECOND_STAGE.surround_fraction if samples.training_images.has_tiny_objects else 0.0

    def fit_classifier(head_index: int) -> TreeEnsemble:
        rng = sampler.create_rng(stream)
        patches, ious = zip(*(by_head[head_index] for by_head in examples), strict=True)
        uses_motion = samples.min_foregrounds[head_index] is not None
        window = samples.geometry.second_stage_window
        pool = build_feature_pool(
            sampler.parameters.channels, window, uses_motion, rng, config.pool_size, surround_fraction
        )
        targets = np.interp(np.concatenate(ious), SECOND_STAGE.soft_label_iou_range, (0, 1))
        return config.booster.fit(bin_parts(pool, patches, thread_count), targets, config.tree_count, rng)

    if is_sequential:
        return list(map(fit_classifier, head_indices))
    return sampler.map_parallel(fit_classifier, head_indices)


def _collect_examples(
    samples: ClassSamples, model: ClassModel, images: ClassImageSet, stream: RandomStream
) -> list[_ExamplesByHead]:
    cascades = [head.cascade.relax_thresholds(SECOND_STAGE.threshold_margin) for head in model.heads]
    extract = partial(_extract_examples, TwoStageDetector(model), cascades, images.class_id)
    return samples.sampler.run_pass(extract, model.geometry, images, stream, SECOND_STAGE.objects_per_pass)


def _extract_examples(
    detector: TwoStageDetector, cascades: list[TreeEnsemble], class_id: int, sampled: SampledImage
) -> _ExamplesByHead:
    """Return the patches of one image as each head's classifier will receive them: after one regression step."""
    xyxy = _sample_proposals(detector, cascades, class_id, sampled)
    patches = extract_second_stage_patches(detector.geometry, sampled.pyramid, xyxy)
    is_moving = detector.find_moving_patches(sampled.pyramid, patches)
    examples = []
    for head, selected in zip(detector.model.heads, (np.ones_like(is_moving), is_moving), strict=False):
        regressed = regress_boxes(head, xyxy[selected], patches[selected])
        ious = sampling.compute_label_overlaps(sampled.labelled, class_id, regressed)
        is_labelled = ~np.isnan(ious)
        regressed_patches = extract_second_stage_patches(detector.geometry, sampled.pyramid, regressed[is_labelled])
        examples.append(_Examples(regressed_patches, ious[is_labelled]))
    return examples


def _sample_proposals(
    detector: TwoStageDetector, cascades: list[TreeEnsemble], class_id: int, sampled: SampledImage
) -> np.ndarray:
    """Return jittered objects and, for a scanned image, cascade proposals and negatives."""
    geometry, labelled, rng = detector.geometry, sampled.labelled, sampled.rng
    objects = labelled.get_objects(class_id)
    if labelled.view is not None and len(objects) > SAMPLING.max_objects_per_image:
        objects = rng.permutation(objects)[: SAMPLING.max_objects_per_image]
    jittered = sampling.jitter_as_proposal(objects, geometry, rng)
    if not sampled.is_scanned:
        return jittered
    proposals = rng.permutation(detector.select_proposals(sampled.pyramid, sampled.scan_windows(geometry, cascades)))
    is_positive = sampling.compute_label_overlaps(labelled, class_id, proposals) > SECOND_STAGE.positive_iou
    easy_count = SECOND_STAGE.easy_negatives_per_crop * sampled.area_ratio
    easy = sampling.sample_easy_negatives(labelled, class_id, geometry.size_prior, easy_count, rng)
    hard = proposals[~is_positive]
    if detector.model.appearance_head.classifier is not None:
        hard = np.vstack([_mine_regressed_negatives(detector, sampled, np.vstack([hard, easy]), class_id), hard])
    hard_count = SECOND_STAGE.hard_negatives_per_crop * sampled.area_ratio
    return np.vstack([jittered, proposals[is_positive][: 2 * len(objects)], hard[:hard_count], easy])


def _mine_regressed_negatives(
    detector: TwoStageDetector, sampled: SampledImage, xyxy: np.ndarray, class_id: int
) -> np.ndarray:
    """Return windows around the worst false positives after repeated regression, which a tracked box undergoes."""
    config = SECOND_STAGE
    for count in config.regressed_negatives_by_step:
        xyxy, logits = detector.refine_proposals(sampled.pyramid, xyxy, step_count=1)
        is_negative = sampling.compute_label_overlaps(sampled.labelled, class_id, xyxy) < config.soft_label_iou_range[0]
        kept = apply_nms(xyxy[is_negative], logits[is_negative], config.regressed_negative_nms_iou)
        xyxy = xyxy[is_negative][kept[: count * sampled.area_ratio]]
        repeated = np.repeat(xyxy, config.jitters_per_regressed_negative, axis=0)
        xyxy = np.vstack([xyxy, sampling.jitter_as_proposal(repeated, detector.geometry, sampled.rng)])
    return xyxy
