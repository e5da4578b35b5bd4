"""Precision, recall, average precision and the confusion matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sitecascade.core import boxes
from sitecascade.metrics.alignment import AlignedBoxes, BoxTable
from sitecascade.metrics.matching import FALSE_POSITIVE, IGNORED, GreedyMatcher, match_greedily, sort_by_priority

COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()
COCO_RECALLS = np.linspace(0, 1, 101)
COCO_MAX_DETECTIONS = 100
VOC_RECALLS = np.arange(11) / 10
SMALL_OBJECT_SCALE_FRACTION = 1 / 16  # 32 pixels at a detector input of 512
SIZE_GROUPS = ("large", "small", "diverse")
_TRUE_POSITIVE = 0


@dataclass(frozen=True)
class DetectionScores:
    """Detection metrics. Counts and ratios pool the classes; each AP is a mean over the classes that have objects.

    A ratio with a denominator of zero is NaN.

    Attributes
    ----------
    images, objects, tp, fp, fn : int
    precision, recall, f1 : float
    accuracy : float
        TP / (TP + FP + FN).
    ap, ap_voc : float
        Average precision at the requested IoU, over 101 recall levels (COCO) and over 11 (VOC).
    ap50, ap75, ap_coco : float
        COCO average precision at IoU 0.5, at 0.75, and averaged from 0.5 to 0.95.
    best_f1, best_confidence : float
        The maximum F1 over all confidence thresholds, and that threshold.
    """

    images: int
    objects: int
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    accuracy: float
    ap: float
    ap_voc: float
    ap50: float
    ap75: float
    ap_coco: float
    best_f1: float
    best_confidence: float


class PrecisionRecallCurve(NamedTuple):
    """Precision and recall at each distinct confidence threshold, in descending order."""

    confidence: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


class DetectionEvaluator:
    """Matches every prediction at every IoU threshold once, and then scores any class or subset of images.

    Attributes
    ----------
    match : (prediction count,) int array
        The result of `GreedyMatcher.match_predictions` at `iou`.
    capped_count : int
        The number of predictions that AP omits, because their image and class have `max_detections` better ones.
    """

    def __init__(self, aligned: AlignedBoxes, iou: float, min_confidence: float, max_detections: int | None) -> None:
        self._image_count = len(aligned.samples)
        self._iou = iou
        self._min_confidence = min_confidence
        self._objects = aligned.truth[~aligned.truth.ignore]
        predictions = aligned.predictions
        matcher = GreedyMatcher(aligned)
        self.match = matcher.match_predictions(iou)
        order = np.lexsort((_rank_images(aligned)[predictions.image], -predictions.confidence))
        self._confidence = predictions.confidence[order]
        self._image = predictions.image[order]
        self._class_id = predictions.class_id[order]
        self._counts_in_ap = np.ones(len(order), bool)
        if max_detections:
            self._counts_in_ap = _rank_within_image_and_class(predictions)[order] < max_detections
        self.capped_count = int(np.sum(~self._counts_in_ap))
        self._outcomes = {}
        for threshold in {iou, *COCO_IOUS}:
            match = self.match if threshold == iou else matcher.match_predictions(threshold)
            self._outcomes[threshold] = np.minimum(match, _TRUE_POSITIVE).astype(np.int8)[order]

    def compute_class_curve(self, class_id: int) -> PrecisionRecallCurve:
        """Return the precision-recall curve of one class."""
        object_count = np.sum(self._objects.class_id == class_id)
        return self._compute_curve(np.flatnonzero(self._class_id == class_id), object_count)

    def compute_scores(self, *, class_id: int | None = None, image_mask: np.ndarray | None = None) -> DetectionScores:
        """Return the scores of all predictions, of one class, or of the images in `image_mask`."""
        if image_mask is None:
            image_mask = np.ones(self._image_count, bool)
        prediction_mask, object_mask = image_mask[self._image], image_mask[self._objects.image]
        if class_id is not None:
            prediction_mask &= self._class_id == class_id
            object_mask &= self._objects.class_id == class_id
        rows = np.flatnonzero(prediction_mask)
        ap_rows = rows[self._counts_in_ap[rows]]
        object_counts = np.bincount(self._objects.class_id[object_mask])
        rows_by_class = {index: ap_rows[self._class_id[ap_rows] == index] for index in np.flatnonzero(object_counts)}

        def compute_mean_ap(iou: float, recalls: np.ndarray = COCO_RECALLS) -> float:
            class_aps = [
                compute_average_precision(self._outcomes[iou][class_rows], object_counts[index], recalls)
                for index, class_rows in rows_by_class.items()
            ]
            return divide_or_nan(sum(class_aps), len(class_aps))

        outcomes = self._outcomes[self._iou][rows[self._confidence[rows] >= self._min_confidence]]
        object_count = int(object_counts.sum())
        tp = int(np.sum(outcomes == _TRUE_POSITIVE))
        fp = int(np.sum(outcomes == FALSE_POSITIVE))
        curve = self._compute_curve(rows, object_count)
        coco_aps = [compute_mean_ap(iou) for iou in COCO_IOUS]
        f1 = 2 * curve.precision * curve.recall / np.maximum(curve.precision + curve.recall, 1e-12)
        return DetectionScores(
            images=int(image_mask.sum()),
            objects=object_count,
            tp=tp,
            fp=fp,
            fn=object_count - tp,
            precision=divide_or_nan(tp, tp + fp),
            recall=divide_or_nan(tp, object_count),
            f1=divide_or_nan(2 * tp, tp + fp + object_count),
            accuracy=divide_or_nan(tp, fp + object_count),
            ap=compute_mean_ap(self._iou),
            ap_voc=compute_mean_ap(self._iou, VOC_RECALLS),
            ap50=coco_aps[0],
            ap75=coco_aps[5],
            ap_coco=float(np.mean(coco_aps)),
            best_f1=float(f1.max(initial=0)),
            best_confidence=float(curve.confidence[f1.argmax()]) if f1.any() else np.nan,
        )

    def _compute_curve(self, rows: np.ndarray, object_count: int) -> PrecisionRecallCurve:
        rows = rows[self._outcomes[self._iou][rows] != IGNORED]
        confidence = self._confidence[rows]
        tp = np.cumsum(self._outcomes[self._iou][rows] == _TRUE_POSITIVE)
        ends = np.flatnonzero(np.diff(confidence, append=-np.inf))  # no threshold separates equal confidences
        return PrecisionRecallCurve(confidence[ends], tp[ends] / (ends + 1), tp[ends] / max(object_count, 1))


def divide_or_nan(numerator: float, denominator: float) -> float:
    """Return the quotient, or NaN if `denominator` is zero."""
    return float(numerator / denominator) if denominator else np.nan


def compute_average_precision(outcomes: np.ndarray, object_count: int, recalls: np.ndarray) -> float:
    """Return the mean interpolated precision at `recalls`. `outcomes` are sorted by descending confidence."""
    ranks = np.flatnonzero(outcomes[outcomes != IGNORED] >= 0) + 1
    tp = np.arange(1, len(ranks) + 1)
    envelope = np.maximum.accumulate(np.append(tp / ranks, 0)[::-1])[::-1]
    return float(envelope[np.searchsorted(tp / object_count, recalls)].mean())


def group_images_by_object_size(aligned: AlignedBoxes) -> dict[str, np.ndarray]:
    """Return masks of the images with no small object, with only small ones, and with both small and large ones."""
    objects = aligned.truth[~aligned.truth.ignore]
    scale = np.sqrt(boxes.compute_areas(objects.xyxy) / aligned.image_sizes.prod(axis=1)[objects.image])

    def mask_images(object_mask: np.ndarray) -> np.ndarray:
        return np.bincount(objects.image[object_mask], minlength=len(aligned.samples)) > 0

    # With a margin between the thresholds, objects of one size near a threshold do not make an image diverse.
    has_small = mask_images(scale < SMALL_OBJECT_SCALE_FRACTION)
    has_large = mask_images(scale >= 2 * SMALL_OBJECT_SCALE_FRACTION)
    has_other = mask_images(scale >= SMALL_OBJECT_SCALE_FRACTION)
    masks = has_other & ~has_small, has_small & ~has_large, has_small & has_large
    return {name: mask for name, mask in zip(SIZE_GROUPS, masks, strict=True) if mask.any()}


def find_false_negatives(aligned: AlignedBoxes, match: np.ndarray) -> np.ndarray:
    """Return a mask of the ground-truth objects that no prediction matches."""
    mask = ~aligned.truth.ignore
    mask[match[match >= 0]] = False
    return mask


def compute_confusion_matrix(aligned: AlignedBoxes, match: np.ndarray, iou: float) -> np.ndarray:
    """Return counts by predicted class (rows) and true class (columns); the last of each is the background.

    True positives form the diagonal. Only the remaining boxes are matched across classes.
    """
    truth, predictions, pairs = aligned.truth, aligned.predictions, aligned.pairs
    is_false_negative = find_false_negatives(aligned, match)
    background = len(aligned.class_names)
    is_candidate = is_false_negative[pairs.truth] & (match[pairs.prediction] == FALSE_POSITIVE) & (pairs.iou >= iou)
    confused = match_greedily(sort_by_priority(pairs[is_candidate]))
    true_class = np.where(match >= 0, predictions.class_id, background)
    true_class[confused.prediction] = truth.class_id[confused.truth]
    is_false_negative[confused.truth] = False
    matrix = np.zeros((background + 1, background + 1), np.int64)
    np.add.at(matrix, (predictions.class_id[match != IGNORED], true_class[match != IGNORED]), 1)
    np.add.at(matrix[background], truth.class_id[is_false_negative], 1)
    return matrix


def _rank_images(aligned: AlignedBoxes) -> np.ndarray:
    """The order of images among equal confidences: by COCO id, as in pycocotools, or else by position."""
    image_ids = [sample.image_id for sample in aligned.samples]
    if {type(image_id) for image_id in image_ids} in ({int}, {str}):
        return np.unique(np.array(image_ids), return_inverse=True)[1]
    return np.arange(len(image_ids))


def _rank_within_image_and_class(predictions: BoxTable) -> np.ndarray:
    keys = predictions.image * (predictions.class_id.max(initial=0) + 1) + predictions.class_id
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
