"""Loose annotations: boxes that give the approximate position of an object but not its size."""

from dataclasses import replace

import numpy as np

from sitecascade.cascade.model.size_prior import compute_log_aspects, compute_scales, compute_shapes
from sitecascade.cascade.training.config import LOOSE_ANNOTATIONS
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes


def has_loose_annotations(images: list[LabelledImage], class_id: int) -> bool:
    """Return whether the foreground in a box is typically small and at a varying offset."""
    foreground_fractions = []
    centroids = []
    for labelled in images:
        if labelled.background is None or labelled.motion is None:
            continue
        for box in labelled.get_untruncated_objects(class_id):
            left, top, right, bottom = np.rint(box / 2).astype(int)
            is_foreground = labelled.motion[top:bottom, left:right] > LOOSE_ANNOTATIONS.min_difference_levels
            if is_foreground.sum() >= LOOSE_ANNOTATIONS.min_foreground_pixels:
                foreground_fractions.append(is_foreground.mean())
                centroids.append(np.argwhere(is_foreground).mean(axis=0) / is_foreground.shape)
    if len(foreground_fractions) < LOOSE_ANNOTATIONS.min_box_count:
        return False
    centroid_offsets = np.hypot(*(centroids - np.median(centroids, axis=0)).T)
    return bool(
        np.median(foreground_fractions) < LOOSE_ANNOTATIONS.max_foreground_fraction
        and np.median(centroid_offsets) > LOOSE_ANNOTATIONS.min_centroid_offset_fraction
    )


def normalise_box_sizes(images: list[LabelledImage], class_id: int) -> list[LabelledImage]:
    """Give each box of the class the median aspect ratio, and the scale that its position predicts."""
    result = list(images)
    for view in {labelled.view for labelled in images} - {None}:
        indices = [i for i, labelled in enumerate(images) if labelled.view == view]
        xyxy = np.vstack([images[i].get_objects(class_id) for i in indices])
        if not len(xyxy):
            continue
        positions = np.c_[boxes.get_centres(xyxy), np.ones(len(xyxy))]
        log_scales = np.log(compute_scales(xyxy))
        log_aspect = np.median(compute_log_aspects(xyxy))
        plane = np.linalg.lstsq(positions, log_scales)[0].round(9)
        residuals = log_scales - positions @ plane
        if residuals.var() >= LOOSE_ANNOTATIONS.max_residual_variance_fraction * log_scales.var():
            plane = np.array([0, 0, np.median(log_scales)])
        for i in indices:
            labels = images[i].labels
            centres = boxes.get_centres(labels.xyxy)
            is_selected = (labels.class_id == class_id) & ~labels.column("ignore")
            expected_sizes = compute_shapes(np.exp(centres @ plane[:2] + plane[2]), log_aspect)
            resized = np.where(is_selected[:, None], boxes.from_centres(centres, expected_sizes), labels.xyxy)
            result[i] = replace(images[i], labels=labels.replace(xyxy=resized))
    return result
