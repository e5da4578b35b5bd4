"""A cascade as a classifier of patches, as the worker paper evaluates it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.model.class_model import ClassGeometry
from sitecascade.cascade.model.size_prior import MIN_SCALE_PIXELS, compute_scales, select_finest_octave
from sitecascade.cascade.training import sampling
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.cascade.training.patch_set import PatchSet
from sitecascade.search.validation_images import ValidationImage

FPRS = np.geomspace(1e-4, 1, 65)  # the false positive rates at which a ROC curve is stored
POSITIVE_COUNT = 1000
NEGATIVE_COUNT = 6000


class ValidationPatches(NamedTuple):
    """Patches in random order, and the index of the image that each comes from."""

    patch_set: PatchSet
    image_indices: np.ndarray


def extract_patches(
    images: Sequence[ValidationImage],
    channels: str,
    geometry: ClassGeometry,
    class_ids: Sequence[int],
    min_foreground: float | None,
) -> ValidationPatches:
    """Extract positives with the jitter of a scan, and negatives anywhere, on object parts and at wrong scales.

    The objects are those of `class_ids`. `min_foreground` is that of the motion head, or None for the appearance head.
    """
    rng = np.random.default_rng(0)
    labelled_images = [
        LabelledImage(
            item.image, item.labels.replace(class_id=np.where(np.isin(item.labels.class_id, class_ids), 0, 1))
        )
        for item in images
    ]
    objects = [labelled.get_objects(0) for labelled in labelled_images]
    objects = [xyxy[compute_scales(xyxy) >= MIN_SCALE_PIXELS] for xyxy in objects]
    repeat_count = max(POSITIVE_COUNT // max(sum(map(len, objects)), 1), 1)
    negative_count = NEGATIVE_COUNT // 2 // len(images) + 1  # of each of two kinds
    octave = select_finest_octave(geometry.size_prior.min_scale)
    parts = []
    for index, (item, labelled, xyxy) in enumerate(zip(images, labelled_images, objects, strict=True)):
        pyramid = item.create_pyramid(channels, octave, min_foreground is not None)
        positives = sampling.jitter_to_scan_grid(np.repeat(xyxy, repeat_count, axis=0), geometry, rng)
        negatives = sampling.sample_easy_negatives(labelled, 0, geometry.size_prior, negative_count, rng)
        for target, windows in ((1.0, positives), (0.0, negatives)):
            count = len(windows)
            parts.append((geometry.window.patches(pyramid, windows), np.full(count, target), np.full(count, index)))
    patches, targets, image_indices = map(np.concatenate, zip(*parts, strict=True))
    rows = rng.permutation(np.flatnonzero(PatchSet(geometry.window, patches, targets).find_usable(min_foreground)))
    return ValidationPatches(PatchSet(geometry.window, patches[rows], targets[rows]), image_indices[rows])


def compute_true_positive_rates(scores: np.ndarray, is_object: np.ndarray, fprs: np.ndarray) -> np.ndarray:
    """Return the maximum fraction of the objects that a threshold accepts without exceeding each of `fprs`."""
    if is_object.all() or not is_object.any():
        return np.full(len(fprs), np.nan)
    negatives = np.r_[np.sort(scores[~is_object])[::-1], -np.inf]
    positives = np.sort(scores[is_object])
    first_rejected = negatives[np.floor(fprs * (len(negatives) - 1) + 1e-9).astype(int)]
    return 1 - np.searchsorted(positives, first_rejected, "right") / len(positives)


def compute_balanced_accuracy(scores: np.ndarray, is_object: np.ndarray) -> np.ndarray:
    """Return the fraction of correct signs along the last axis, with equal weights for both classes."""
    if is_object.all() or not is_object.any():
        return np.full(scores.shape[:-1], np.nan)
    return ((scores[..., is_object] > 0).mean(axis=-1) + (scores[..., ~is_object] <= 0).mean(axis=-1)) / 2
