"""The sections of a report that show the features, thresholds and ROC of a cascade."""

from collections.abc import Mapping, Sequence

import numpy as np

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.patch_set import PatchSet
from sitecascade.core.dataset import Dataset
from sitecascade.report.cascade_plots import plot_accuracy, plot_features, plot_rejection_trace, plot_roc
from sitecascade.report.page import Page
from sitecascade.search.patches import (
    FPRS,
    compute_balanced_accuracy,
    compute_true_positive_rates,
    extract_patches,
)
from sitecascade.search.validation_images import ValidationImage, load_validation_images

MAX_CLASSES = 10


def add_training_sections(
    page: Page, detector: CascadeDetector, training: Sequence[Dataset], validation: Dataset | None = None
) -> None:
    """Add each class's first features, rejection trace, accuracy by stage and ROC, on patches of the given sets."""
    images_by_set = {"training": load_patch_images(detector, training)}
    if validation:
        images_by_set["validation"] = load_patch_images(detector, [validation])
    add_cascade_sections(page, detector, images_by_set)


def load_patch_images(detector: CascadeDetector, sets: Sequence[Dataset]) -> list[ValidationImage]:
    """Decode a sample of `sets`, with the motion evidence that `detector` uses."""
    model = detector.model_
    return load_validation_images(sets, model.class_names, model.min_scale, model.uses_history)


def add_cascade_sections(
    page: Page, detector: CascadeDetector, images_by_set: Mapping[str, Sequence[ValidationImage]]
) -> None:
    """Add the sections of `add_training_sections`, for named samples of decoded images."""
    model = detector.model_
    images_by_set = {name: images for name, images in images_by_set.items() if images}
    has_motion = all(any(item.motion is not None for item in images) for images in images_by_set.values())
    for group_name, class_model in zip(model.group_names[:MAX_CLASSES], model.classes, strict=False):
        head_index = len(class_model.heads) - 1 if has_motion else 0
        page.heading(f"The cascade for {group_name}" + ", with motion" * head_index)
        caption = "The first features, over the mean object. White is added, and black subtracted."
        plot_features(page.plot(caption, (11, 2.7)), class_model, model.channels, head_index)
        min_foreground = class_model.min_foreground if head_index else None
        patch_sets = {}
        for name, images in images_by_set.items():
            patches, _ = extract_patches(
                images, model.channels, class_model.geometry, class_model.class_ids, min_foreground
            )
            if 0 < patches.targets.sum() < len(patches):
                patch_sets[name] = patches
        if patch_sets:
            _add_curves(page, class_model.heads[head_index].cascade, patch_sets)
    if len(model.classes) > MAX_CLASSES:
        page.text(f"The cascades of the other {len(model.classes) - MAX_CLASSES} classes are not shown.")


def _add_curves(page: Page, cascade: TreeEnsemble, patch_sets: Mapping[str, PatchSet]) -> None:
    names = list(patch_sets)
    caption = f"Rejection trace on {names[-1]} patches. A cross marks where a patch is rejected."
    plot_rejection_trace(page.plot(caption), cascade, patch_sets[names[-1]])
    scores = {name: np.cumsum(cascade.compute_stage_scores(patch_sets[name].patches), axis=0) for name in names}
    is_object = {name: patch_sets[name].targets > 0 for name in names}
    # Calibration reorders the stages, so zero is not a useful threshold for an early score.
    thresholds = np.array([[_find_best_threshold(row, is_object[names[0]])] for row in scores[names[0]]])
    accuracies = {name: compute_balanced_accuracy(scores[name] - thresholds, is_object[name]) for name in names}
    caption = f"Accuracy of the first stages alone, at the best threshold for the {names[0]} patches."
    plot_accuracy(page.plot(caption), np.arange(1, len(cascade) + 1), accuracies)
    rates = {name: compute_true_positive_rates(scores[name][-1], is_object[name], FPRS) for name in names}
    plot_roc(page.plot("ROC of all stages on patches, without early exit."), rates)
    plot_roc(page.plot("The same at low false positive rates."), rates, zoom=True)


def _find_best_threshold(scores: np.ndarray, is_object: np.ndarray) -> float:
    values, indices = np.unique(scores, return_inverse=True)
    gains = np.bincount(indices, np.where(is_object, -1 / is_object.sum(), 1 / (~is_object).sum()))
    return float(values[np.cumsum(gains).argmax()])
