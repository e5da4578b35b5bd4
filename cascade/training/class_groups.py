"""Look-alike classes: one detector finds the objects of all of them, and a classifier assigns the class.

Separate detectors would each learn the other's objects as hard negatives, and lose confidence on both.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from sitecascade.cascade.boosting.binning import bin_parts
from sitecascade.cascade.inference.two_stage import extract_second_stage_patches
from sitecascade.cascade.model.class_model import ClassModel, Head
from sitecascade.cascade.model.size_prior import compute_log_aspects, compute_scales
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.cascade.training import sampling
from sitecascade.cascade.training.class_images import ClassImageSet
from sitecascade.cascade.training.config import CLASS_GROUPS, CROSS_VALIDATION, SECOND_STAGE, RandomStream
from sitecascade.cascade.training.cross_validation import compute_out_of_fold_scores
from sitecascade.cascade.training.geometry import choose_windows
from sitecascade.cascade.training.image_sampler import ImageSampler, SampledImage
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.cascade.training.loose_annotations import has_loose_annotations, normalise_box_sizes
from sitecascade.core import boxes
from sitecascade.features.feature_pool import build_feature_pool


def find_class_groups(training_set: TrainingSet, parameters: SamplingParameters) -> list[tuple[int, ...]]:
    """Partition the class ids so that classes that are often confused share a group."""
    groups = [{class_id} for class_id in range(len(training_set.class_names))]
    for first, second in combinations(range(len(groups)), 2):
        if second not in groups[first] and _are_confused(training_set, first, second, parameters):
            merged = groups[first] | groups[second]
            groups = [merged if class_id in merged else group for class_id, group in enumerate(groups)]
    return sorted({tuple(sorted(group)) for group in groups})


def add_class_classifiers(training_set: TrainingSet, sampler: ImageSampler, model: ClassModel) -> ClassModel:
    """Give each head of a group's detector one classifier for each class, trained against the group's others."""
    class_ids = training_set.get_class_ids(sampler.class_id)
    if len(class_ids) == 1:
        return model
    images = training_set.images
    if has_loose_annotations(images, sampler.class_id):
        images = normalise_box_sizes(images, sampler.class_id)
    images = training_set.restore_class_ids(images)
    image_sets = [ClassImageSet(images, class_id, sampler.parameters.paste) for class_id in class_ids]
    patches = [_collect_patches(replace(sampler, class_id=part.class_id), model, part) for part in image_sets]
    members = np.repeat(np.arange(len(patches)), [len(part) for part in patches])
    # Each class gets its true frequency, so that the highest score is the most probable class.
    weights = np.array([len(part.objects) for part in image_sets])[members] / np.bincount(members)[members]

    def fit_classifiers(head: Head) -> Head:
        config = CLASS_GROUPS.classifier
        rng = sampler.create_rng(RandomStream.CLASS_BOOSTING)
        window = model.geometry.second_stage_window
        uses_motion = head is model.motion_head
        channels = sampler.parameters.channels
        pool = build_feature_pool(channels, window, uses_motion, rng, config.pool_size, SECOND_STAGE.surround_fraction)
        responses = bin_parts(pool, patches, 1)
        classifiers: list[TreeEnsemble] = [
            config.booster.fit(responses, members == member, config.tree_count, rng, sample_weights=weights)
            for member in range(len(class_ids))
        ]
        return replace(head, class_classifiers=tuple(classifiers))

    return model.replace_heads(sampler.map_parallel(fit_classifiers, model.heads))


def _collect_patches(sampler: ImageSampler, model: ClassModel, images: ClassImageSet) -> np.ndarray:
    def extract_patches(sampled: SampledImage) -> np.ndarray:
        xyxy = sampling.jitter_as_proposal(sampled.labelled.get_objects(images.class_id), model.geometry, sampled.rng)
        return extract_second_stage_patches(model.geometry, sampled.pyramid, xyxy)

    stream = RandomStream.CLASS_PASS
    return np.concatenate(
        sampler.run_pass(extract_patches, model.geometry, images, stream, CLASS_GROUPS.objects_per_class)
    )


def _are_confused(training_set: TrainingSet, first: int, second: int, parameters: SamplingParameters) -> bool:
    """Whether two classes have boxes of one size and shape that never coincide, and are hard to tell apart."""
    config = CLASS_GROUPS
    boxes_by_image = [(image.get_objects(first), image.get_objects(second)) for image in training_set.images]
    boxes_by_class = [np.vstack(parts) for parts in zip(*boxes_by_image, strict=True)]
    if min(map(len, boxes_by_class)) < config.min_object_count:
        return False
    scales = [np.median(compute_scales(xyxy)) for xyxy in boxes_by_class]
    log_aspects = [np.median(compute_log_aspects(xyxy)) for xyxy in boxes_by_class]
    coincident_count = sum((boxes.compute_iou(*pair) > config.coincident_iou).sum() for pair in boxes_by_image)
    if max(
        np.ptp(np.log(scales)), np.ptp(log_aspects)
    ) > config.max_log_difference or coincident_count > config.max_coincident_fraction * min(map(len, boxes_by_class)):
        return False

    _, window = choose_windows(parameters.channels, min(scales), float(np.mean(log_aspects)))
    patches, is_second, image_indices = [], [], []
    for index, (labelled, pair) in enumerate(zip(training_set.images, boxes_by_image, strict=True)):
        if len(xyxy := np.vstack(pair)):
            patches.append(window.patches(labelled.create_pyramid(parameters.channels), xyxy))
            is_second += [False] * len(pair[0]) + [True] * len(pair[1])
            image_indices += [index] * len(xyxy)
    rng = np.random.default_rng([parameters.random_state, first, RandomStream.CLASS_CONFUSION_BOOSTING, second])
    pool = build_feature_pool(parameters.channels, window, False, rng, CROSS_VALIDATION.classifier.pool_size)
    targets = np.array(is_second)
    scores = compute_out_of_fold_scores(pool, np.concatenate(patches), targets, np.array(image_indices), rng)
    balanced_error = ((scores[targets] <= 0).mean() + (scores[~targets] >= 0).mean()) / 2
    return bool(balanced_error >= config.min_balanced_error)
