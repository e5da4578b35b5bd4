"""Ground truth and predictions as two flat tables with their overlapping pairs: the input of every metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS
from sitecascade.metrics.classes import map_classes
from sitecascade.metrics.pairing import is_results_list, pair_samples

_PAIR_BATCH_SIZE = 2**16


@dataclass(frozen=True)
class BoxTable:
    """The columns of `Detections` for many images. `image`, the index of each box's sample, is sorted."""

    image: np.ndarray
    xyxy: np.ndarray
    confidence: np.ndarray
    class_id: np.ndarray
    tracker_id: np.ndarray
    ignore: np.ndarray

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: np.ndarray) -> BoxTable:
        return BoxTable(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def is_ignore_region(self) -> np.ndarray:
        """Ignored boxes on which a prediction is not counted. One with confidence 0 is only a non-target."""
        return self.ignore & (self.confidence != 0)

    def remap_classes(self, new_ids: Sequence[int]) -> BoxTable:
        """Replace class `i` with `new_ids[i]`; -1 removes its boxes."""
        class_id = np.array(new_ids)[self.class_id]
        return replace(self, class_id=class_id)[class_id >= 0]


@dataclass(frozen=True)
class BoxPairs:
    """Overlapping boxes: (pair count,) arrays of the ground-truth row, the prediction row and their IoU."""

    truth: np.ndarray
    prediction: np.ndarray
    iou: np.ndarray

    def __len__(self) -> int:
        return len(self.iou)

    def __getitem__(self, rows: np.ndarray) -> BoxPairs:
        return BoxPairs(self.truth[rows], self.prediction[rows], self.iou[rows])


@dataclass(frozen=True)
class AlignedBoxes:
    """Ground truth and predictions with common image indices and class ids.

    Attributes
    ----------
    predictions : BoxTable
        Sorted by image, then by descending confidence.
    pairs : BoxPairs
        All overlaps, regardless of class, sorted by prediction row.
    image_sizes : (sample count, 2) float array
        Width and height in pixels; NaN where unknown.
    is_region_class : (class count,) bool array
        The classes whose ignored boxes apply to predictions of every class.
    """

    samples: Sequence[Sample]
    class_names: tuple[str, ...]
    truth: BoxTable
    predictions: BoxTable
    pairs: BoxPairs
    image_sizes: np.ndarray
    is_region_class: np.ndarray

    def select_matchable_pairs(self) -> BoxPairs:
        """Return the pairs within one class, and those with an ignore region that applies to all classes."""
        class_id = self.truth.class_id[self.pairs.truth]
        is_same_class = class_id == self.predictions.class_id[self.pairs.prediction]
        return self.pairs[is_same_class | self.is_region_class[class_id]]


def align_boxes(
    truth: Dataset,
    predictions: Dataset,
    frames: tuple[int, int] | None,
    classes: Sequence[str] | None,
    one_class: bool,
    notes: list[str],
) -> AlignedBoxes:
    """Pair the samples and classes of both sets, and append what was assumed or omitted to `notes`."""
    samples, predicted_samples = zip(*pair_samples(truth, predictions, frames, notes), strict=True)
    true_names = truth.class_names or (UNNAMED_CLASS,)
    predicted_names = predictions.class_names
    true_boxes = _build_table(samples, true_names, "labels")
    predicted_boxes = _build_table(predicted_samples, predicted_names, "predictions")
    if not predicted_names:
        predicted_names = (UNNAMED_CLASS,)
        predicted_boxes = replace(predicted_boxes, class_id=np.zeros_like(predicted_boxes.class_id))
    uses_category_ids = is_results_list(predictions) and truth.category_ids is not None
    if not len(predicted_boxes):
        predicted_names = true_names
    elif uses_category_ids:
        names_by_id = dict(zip(truth.category_ids or (), true_names, strict=True))
        predicted_names = tuple(names_by_id.get(id_, f"category {id_}") for id_ in predictions.category_ids or ())

    # In COCO, a crowd region applies only to its own category.
    region_names = [] if truth.category_ids is not None else _list_region_classes(truth, true_names)
    mapping = map_classes(true_names, predicted_names, classes, one_class, notes, region_names, uses_category_ids)
    true_boxes = true_boxes.remap_classes(mapping.true_ids)
    kept_boxes = predicted_boxes.remap_classes(mapping.predicted_ids)
    if classes is None and (omitted_count := len(predicted_boxes) - len(kept_boxes)):
        notes.append(f"Not scored, since the labels lack their class: {omitted_count:,} of the predicted boxes.")
    kept_boxes = kept_boxes[np.lexsort((-kept_boxes.confidence, kept_boxes.image))]
    sizes = [
        sample.size or (predicted and predicted.size) or (np.nan, np.nan)
        for sample, predicted in zip(samples, predicted_samples, strict=True)
    ]
    pairs = _find_overlaps(true_boxes, kept_boxes)
    is_region_class = np.array(mapping.is_region_class)
    return AlignedBoxes(samples, mapping.names, true_boxes, kept_boxes, pairs, np.array(sizes, float), is_region_class)


def compute_paired_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n,) intersection areas of corresponding rows of two (n, 4) `xyxy` arrays."""
    width = np.minimum(first[:, 2], second[:, 2]) - np.maximum(first[:, 0], second[:, 0])
    height = np.minimum(first[:, 3], second[:, 3]) - np.maximum(first[:, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def _list_region_classes(truth: Dataset, names: Sequence[str]) -> list[str]:
    """The classes that have boxes, all of which are ignored."""
    if all(sample.labels.ignore is None for sample in truth):
        return []
    labels = Detections.merge(sample.labels for sample in truth if len(sample.labels))
    region_ids = np.setdiff1d(labels.class_id, labels.class_id[~labels.column("ignore")])
    return [name for class_id, name in enumerate(names) if class_id in region_ids]


def _build_table(samples: Sequence[Sample | None], class_names: Sequence[str], role: str) -> BoxTable:
    merged = Detections.merge(sample.labels for sample in samples if sample is not None and len(sample.labels))
    image = np.repeat(np.arange(len(samples)), [0 if sample is None else len(sample.labels) for sample in samples])
    invalid_images = image[~np.isfinite(merged.xyxy.sum(axis=1) + merged.confidence)]
    if len(invalid_images) and (sample := samples[invalid_images[0]]):
        raise InputError(f"{sample.name}: a box or its confidence is not a finite number")
    if class_names and len(merged) and not 0 <= merged.class_id.min() <= merged.class_id.max() < len(class_names):
        raise InputError(f"the {role} have a class_id outside their {len(class_names)} class names")
    tracker_id = merged.column("tracker_id")
    return BoxTable(image, merged.xyxy, merged.confidence, merged.class_id, tracker_id, merged.column("ignore"))


def _find_overlaps(truth: BoxTable, predictions: BoxTable) -> BoxPairs:
    """Sweep along x, so that the cost in a crowded image is not quadratic."""
    # NumPy sorts complex numbers by their real part first: here by image, then by x.
    left_keys = truth.image + 1j * truth.xyxy[:, 0]
    order = np.argsort(left_keys, kind="stable")
    sorted_xyxy = truth.xyxy[order]
    max_right_keys = np.maximum.accumulate(truth.image + 1j * sorted_xyxy[:, 2])
    first_indices = np.searchsorted(max_right_keys, predictions.image + 1j * predictions.xyxy[:, 0], side="right")
    stop_indices = np.searchsorted(left_keys[order], predictions.image + 1j * predictions.xyxy[:, 2])
    candidate_counts = np.maximum(stop_indices - first_indices, 0)
    offsets = np.cumsum(candidate_counts) - candidate_counts
    batch_starts = np.searchsorted(offsets, np.arange(_PAIR_BATCH_SIZE, candidate_counts.sum(), _PAIR_BATCH_SIZE))
    batches = []
    for start, stop in pairwise([0, *batch_starts, len(predictions)]):
        counts = candidate_counts[start:stop]
        rows = np.repeat(np.arange(start, stop), counts)
        indices = np.arange(len(rows)) + np.repeat(first_indices[start:stop] - (np.cumsum(counts) - counts), counts)
        overlaps_in_y = sorted_xyxy[indices, 1] < predictions.xyxy[rows, 3]
        overlaps_in_y &= sorted_xyxy[indices, 3] > predictions.xyxy[rows, 1]
        rows, indices = rows[overlaps_in_y], indices[overlaps_in_y]
        true_xyxy, predicted_xyxy = sorted_xyxy[indices], predictions.xyxy[rows]
        intersection = compute_paired_intersections(true_xyxy, predicted_xyxy)
        union = boxes.compute_areas(true_xyxy) + boxes.compute_areas(predicted_xyxy) - intersection
        overlaps = intersection > 0
        batches.append((order[indices[overlaps]], rows[overlaps], intersection[overlaps] / union[overlaps]))
    return BoxPairs(*map(np.concatenate, zip(*batches, strict=True)))
