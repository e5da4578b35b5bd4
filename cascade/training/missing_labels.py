"""Detection of objects that the labels omit, which hard-negative mining would otherwise select first.

A classifier is trained to separate proposals on labelled objects from all other proposals. It can learn to reject
clutter and look-alikes, but not omitted objects: out of fold, their scores are distributed like those of labelled ones
(Elkan and Noto, 2008).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.inference.postprocessing import select_top_k
from sitecascade.cascade.model.class_model import ClassGeometry
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.config import CROSS_VALIDATION, MISSING_LABELS, RandomStream
from sitecascade.cascade.training.cross_validation import compute_out_of_fold_scores
from sitecascade.cascade.training.image_sampler import ImageSampler
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.nms import apply_nms
from sitecascade.features.feature_pool import build_feature_pool


class _Proposals(NamedTuple):
    """The proposals of one image; `object_indices` is -1 for those that are clear of every label."""

    xyxy: np.ndarray
    patches: np.ndarray
    object_indices: np.ndarray


def find_missing_labels(
    images: Sequence[LabelledImage], sampler: ImageSampler, geometry: ClassGeometry, cascades: Sequence[TreeEnsemble]
) -> list[np.ndarray]:
    """Return the (n, 4) probable omissions in each image; `cascades` must not have seen mined negatives."""
    probe_images = images[:: -(-len(images) // MISSING_LABELS.probe_image_count)]
    missing = _find_in_images(probe_images, sampler, geometry, cascades)
    if len(probe_images) == len(images):
        return missing
    if any(map(len, missing)):
        return _find_in_images(images, sampler, geometry, cascades)
    return [np.empty((0, 4))] * len(images)


def add_ignored_boxes(labelled: LabelledImage, xyxy: np.ndarray) -> LabelledImage:
    ignored = Detections(xyxy, ignore=np.ones(len(xyxy), bool))
    return replace(labelled, labels=Detections.merge([labelled.labels, ignored]))


def _find_in_images(
    images: Sequence[LabelledImage], sampler: ImageSampler, geometry: ClassGeometry, cascades: Sequence[TreeEnsemble]
) -> list[np.ndarray]:
    config = MISSING_LABELS
    none_missing = [np.empty((0, 4))] * len(images)
    proposals = sampler.map_parallel(lambda labelled: _propose_boxes(labelled, sampler, geometry, cascades), images)
    counts = [len(part.xyxy) for part in proposals]
    is_labelled = np.concatenate([part.object_indices >= 0 for part in proposals])
    if is_labelled.sum() < config.min_object_count or is_labelled.all():
        return none_missing

    rng = sampler.create_rng(RandomStream.MISSING_LABEL_BOOSTING)
    pool = build_feature_pool(
        sampler.parameters.channels, geometry.window, len(cascades) > 1, rng, CROSS_VALIDATION.classifier.pool_size
    )
    patches = np.concatenate([part.patches for part in proposals])
    scores = compute_out_of_fold_scores(pool, patches, is_labelled, np.repeat(np.arange(len(images)), counts), rng)

    object_scores = []
    candidates = []
    for part, part_scores in zip(proposals, np.split(scores, np.cumsum(counts)[:-1]), strict=True):
        object_scores += [part_scores[part.object_indices == i].max() for i in set(part.object_indices) - {-1}]
        xyxy, clear_scores = part.xyxy[part.object_indices < 0], part_scores[part.object_indices < 0]
        kept = apply_nms(xyxy, clear_scores, config.max_label_iou)
        candidates.append((xyxy[kept], clear_scores[kept]))
    candidate_scores = np.concatenate([part_scores for _, part_scores in candidates])
    min_score, median_score = np.quantile(object_scores, [config.score_quantile, 0.5])
    suspect_count = (candidate_scores >= min_score).sum()
    # Hard negatives lie mostly in the lower tail of the objects' scores, and omitted objects throughout.
    if (
        not config.min_missing_ratio <= suspect_count / len(object_scores) <= config.max_missing_ratio
        or (candidate_scores >= median_score).sum() < config.min_upper_fraction * suspect_count
    ):
        return none_missing
    return [xyxy[part_scores >= min_score] for xyxy, part_scores in candidates]


def _propose_boxes(
    labelled: LabelledImage, sampler: ImageSampler, geometry: ClassGeometry, cascades: Sequence[TreeEnsemble]
) -> _Proposals:
    config = MISSING_LABELS
    sampled = sampler.prepare_original(labelled, geometry)
    objects = labelled.get_objects(sampler.class_id)
    (windows,) = sampled.scan_windows(geometry, cascades[-1:] if sampled.pyramid.has_motion else cascades[:1])
    limit = config.proposals_per_object * max(len(objects), config.min_objects_per_image)
    top = select_top_k(windows.scores, config.windows_per_proposal * limit)
    xyxy = windows.xyxy[top][apply_nms(windows.xyxy[top], windows.scores[top], config.proposal_nms_iou)[:limit]]
    is_match = boxes.compute_iou(xyxy, objects) >= config.min_object_iou
    object_indices = np.where(is_match, np.arange(len(objects)), -1).max(axis=1, initial=-1)
    covered_areas = boxes.compute_intersections(xyxy, labelled.labels.xyxy).max(axis=1, initial=0)
    smaller_areas = np.minimum(boxes.compute_areas(xyxy), boxes.compute_areas(objects).min(initial=np.inf))
    is_used = (object_indices >= 0) | (covered_areas < config.max_cover_fraction * smaller_areas)
    return _Proposals(xyxy[is_used], geometry.window.patches(sampled.pyramid, xyxy[is_used]), object_indices[is_used])
