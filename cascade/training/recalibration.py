"""New rejection thresholds for a trained model, from a detection rate for whole objects.

A scan covers an object with many windows, and the object is proposed if any of them passes. Each cascade keeps its
stage order. Its thresholds move along a line towards the mean cumulative score of the objects' best windows. That
leaves one parameter to estimate, which generalises from few objects, and a lower rate never accepts more windows.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.boosting.calibration import apply_margin, compute_required_margins, select_margin
from sitecascade.cascade.inference.postprocessing import select_top_k
from sitecascade.cascade.inference.sliding_window import plan_grids, scan_grids
from sitecascade.cascade.model.cascade_model import CascadeModel, ScanPlan
from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.cascade.model.size_prior import Scales
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.decoding import create_labelled_image, decode_samples
from sitecascade.core.boxes import compute_iou
from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.features.pyramid import Pyramid

log = logging.getLogger(__name__)

_WINDOWS_PER_OBJECT = 32  # only the best windows are stored; the others rarely pass where all of these fail
_MAX_OBJECT_COUNT = 5000  # more are subsampled, which bounds the memory
_MIN_OBJECT_COUNT = 300  # of each class are kept regardless

type ObjectScores = list[list[list[np.ndarray]]]  # by class, head and object: (stages, windows) cumulative scores


class CalibrationImage(NamedTuple):
    """An image as a scan reads it, and the (n, 4) labelled objects of each of the model's `classes`."""

    pyramid: Pyramid
    plan: ScanPlan
    objects_by_class: list[np.ndarray]


def recalibrate_model(
    model: CascadeModel, datasets: Sequence[Dataset], detection_rate: float, min_iou: float
) -> CascadeModel:
    """Return `model` with cascades that accept a window of at least `min_iou` for `detection_rate` of the objects."""
    datasets = [_match_classes(model, dataset) for dataset in datasets]
    label_count = sum(len(sample.labels) for dataset in datasets for sample in dataset)
    images = chain.from_iterable(iterate_calibration_images(model, dataset) for dataset in datasets)
    object_scores = collect_object_scores(model, images, min_iou, _MAX_OBJECT_COUNT / max(label_count, 1))
    if not any(scores_by_head[0] for scores_by_head in object_scores):
        raise InputError(
            f"no box to recalibrate on: none is of a class of the model ({', '.join(model.class_names)}) "
            f"and has an IoU of {min_iou} with a scanned window"
        )
    return apply_detection_rate(model, object_scores, detection_rate)


def collect_object_scores(
    model: CascadeModel, images: Iterable[CalibrationImage], min_iou: float, sampled_fraction: float = 1
) -> ObjectScores:
    """Score the windows that cover each object; beyond `_MIN_OBJECT_COUNT` of a class, only a random fraction."""
    object_scores: ObjectScores = [[[] for _ in class_model.heads] for class_model in model.classes]
    rng = np.random.default_rng(0)
    for pyramid, plan, objects_by_class in images:
        for index, scores_by_head in enumerate(object_scores):
            for box in objects_by_class[index]:
                if len(scores_by_head[0]) >= _MIN_OBJECT_COUNT and rng.random() >= sampled_fraction:
                    continue
                scores = _score_object_windows(model.classes[index], pyramid, plan.scales[index], box, min_iou)
                for collected, cumulative_scores in zip(scores_by_head, scores, strict=False):
                    collected.append(cumulative_scores)
    return object_scores


def apply_detection_rate(model: CascadeModel, object_scores: ObjectScores, detection_rate: float) -> CascadeModel:
    """Return `model` with thresholds that `detection_rate` of the objects pass."""
    classes = (
        _recalibrate_class(class_model, name, scores_by_head, detection_rate)
        for class_model, name, scores_by_head in zip(model.classes, model.group_names, object_scores, strict=True)
    )
    return replace(model, classes=tuple(classes), summary=None)


def iterate_calibration_images(model: CascadeModel, dataset: Dataset) -> Iterator[CalibrationImage]:
    """Yield the samples of `dataset` with the motion evidence that `model` reads. Classes are matched by name."""
    if not len(dataset):
        return
    dataset = _match_classes(model, dataset)
    plan = model.plan_scan(Pyramid(next(dataset.images())[1], model.channels))
    octave = plan.octave
    for decoded in decode_samples(dataset, octave, plan.min_scale, model.uses_history):
        pyramid = Pyramid(decoded.pyramid.get_image(0), model.channels)
        plan = model.plan_scan(pyramid)
        pyramid.set_finest_octave(plan.octave)
        labelled = create_labelled_image(decoded, octave, None)
        if model.uses_motion and labelled.motion is not None and pyramid.finest == octave:
            pyramid.set_motion(labelled.motion)
        objects_by_class = [
            np.vstack([labelled.get_objects(class_id) for class_id in class_model.class_ids]) * 2**octave
            for class_model in model.classes
        ]
        yield CalibrationImage(pyramid, plan, objects_by_class)


def count_applicable_heads(model: ClassModel, pyramid: Pyramid, box: np.ndarray) -> int:
    """Return 2 if the motion head applies to the object in the (4,) `box`, and 1 if only the appearance head does."""
    if model.motion_head is None or not pyramid.has_motion:
        return 1
    window = model.geometry.window
    return 1 + int(window.compute_mean_foreground(window.patches(pyramid, box[None]))[0] >= model.min_foreground)


def _match_classes(model: CascadeModel, dataset: Dataset) -> Dataset:
    """Give `dataset` the class ids of `model`. If each has one class, the names need not be equal."""
    names = model.class_names
    if len(names) == len(dataset.class_names) == 1:
        return dataset.as_one_class(names[0])
    class_ids = [names.index(name) if name in names else -1 for name in dataset.class_names]
    return dataset.remap_classes(class_ids, names, keep_ignored=True)


def _score_object_windows(
    model: ClassModel, pyramid: Pyramid, scales: Scales, box: np.ndarray, min_iou: float
) -> list[np.ndarray]:
    """Return each applicable head's (stages, windows) cumulative scores on an object; none if no window covers it."""
    window = model.geometry.window
    area_ratios = scales.shapes.prod(axis=1) / np.prod(box[2:] - box[:2])
    is_similar = (area_ratios >= min_iou) & (area_ratios <= 1 / min_iou)
    grids = plan_grids(window, Scales(scales.shapes[is_similar], scales.centre_bounds[is_similar]), box[None])
    (scanned,) = scan_grids(pyramid, window, grids, [model.appearance_head.cascade[:1].without_rejection])
    xyxy = scanned.xyxy[compute_iou(scanned.xyxy, box[None])[:, 0] >= min_iou]
    if not len(xyxy):
        return []
    patches = window.patches(pyramid, xyxy)
    scores_by_head = []
    for head in model.heads[: count_applicable_heads(model, pyramid, box)]:
        cumulative_scores = head.cascade.compute_stage_scores(patches).cumsum(axis=0)
        scores_by_head.append(cumulative_scores[:, select_top_k(_rank_windows(cumulative_scores), _WINDOWS_PER_OBJECT)])
    return scores_by_head


def _rank_windows(cumulative_scores: np.ndarray) -> np.ndarray:
    """Return the mean score per evaluated stage, averaged over all prefixes, so that early stages count most."""
    return (cumulative_scores / np.arange(1, len(cumulative_scores) + 1)[:, None]).mean(axis=0)


def _recalibrate_class(
    model: ClassModel, name: str, scores_by_head: list[list[np.ndarray]], detection_rate: float
) -> ClassModel:
    object_count = len(scores_by_head[0])
    if not object_count:
        log.warning("%s has no usable box, so its thresholds are unchanged", name)
    elif detection_rate < 1 and (object_count + 1) * detection_rate > object_count:
        log.warning("%s has %d usable boxes, too few for detection_rate=%g", name, object_count, detection_rate)
    heads = [
        replace(head, cascade=_recalibrate_cascade(head.cascade, scores, detection_rate)) if scores else head
        for head, scores in zip(model.heads, scores_by_head, strict=True)
    ]
    return model.replace_heads(heads)


def _recalibrate_cascade(cascade: TreeEnsemble, object_scores: list[np.ndarray], detection_rate: float) -> TreeEnsemble:
    thresholds = np.maximum(cascade.rejection_thresholds, cascade.leaves.min(axis=1).cumsum()).astype(np.float64)
    mean_scores = np.mean([scores[:, _rank_windows(scores).argmax()] for scores in object_scores], axis=0)
    # The floor applies where the objects score no higher than the trained thresholds, as at another site.
    min_units = np.sqrt(cascade.leaves.var(axis=1).cumsum()) / 2 + 1e-6
    # The first stages have few distinct scores. Moving their thresholds less avoids ties between many objects.
    stage_counts = np.arange(1, len(cascade) + 1)
    units = np.maximum(mean_scores - thresholds, min_units) * stage_counts / (stage_counts + 1)
    margins = np.array([compute_required_margins(scores, thresholds, units).min() for scores in object_scores])
    thresholds = apply_margin(thresholds, select_margin(margins, detection_rate), units)
    return replace(cascade, rejection_thresholds=thresholds.astype(np.float32))
