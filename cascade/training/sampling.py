"""Sampling of positive, easy negative and hard negative windows, as (n, 4) xyxy boxes."""

import numpy as np

from sitecascade.cascade.inference.postprocessing import select_top_k
from sitecascade.cascade.inference.sliding_window import AcceptedWindows
from sitecascade.cascade.model.class_model import ClassGeometry
from sitecascade.cascade.model.size_prior import SizePrior, compute_shapes
from sitecascade.cascade.training.config import SAMPLING
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes
from sitecascade.core.jit import kernel_helper, kernel_with_gil
from sitecascade.core.nms import apply_nms

_MIN_IGNORED_IOU = 0.25  # above this, and above its IoU with any object, a window matches an ignored box
_MAX_IGNORED_FRACTION = 0.5  # of a window that one ignored box may cover, unless the window matches an object
_MIN_OBJECT_IOU = 0.5


def _jitter_boxes(
    xyxy: np.ndarray, shift: np.ndarray | float, zoom: float, stretch: float, rng: np.random.Generator
) -> np.ndarray:
    """Shift boxes by up to `shift` times their size, and change their log size by up to `zoom` plus `stretch`."""
    sizes = boxes.get_sizes(xyxy)
    noise = rng.uniform(-1, 1, (len(xyxy), 5))
    size_factors = np.exp(zoom * noise[:, 2:3] + stretch * noise[:, 3:])
    return boxes.from_centres(boxes.get_centres(xyxy) + shift * noise[:, :2] * sizes, sizes * size_factors)


def jitter_to_scan_grid(objects: np.ndarray, geometry: ClassGeometry, rng: np.random.Generator) -> np.ndarray:
    """Jitter each of `objects` by the quantisation error of a scan's positions, scales and aspect ratios."""
    window = geometry.window
    size_prior = geometry.size_prior
    shift = 0.5 * window.stride / np.array([window.columns, window.rows])
    return _jitter_boxes(size_prior.snap_aspects(objects), shift, np.log(2) / 2 / size_prior.scales_per_octave, 0, rng)


def jitter_as_proposal(objects: np.ndarray, geometry: ClassGeometry, rng: np.random.Generator) -> np.ndarray:
    """Jitter each of `objects` by the error of a proposal from a scan, a track or a regression step."""
    window = geometry.second_stage_window
    xyxy = np.where(rng.random((len(objects), 1)) < 0.5, objects, geometry.size_prior.snap_aspects(objects))
    shift = SAMPLING.proposal_shift_fraction * np.sqrt(window.side / np.array([window.columns, window.rows]))
    return _jitter_boxes(xyxy, shift, SAMPLING.proposal_log_zoom, SAMPLING.proposal_log_stretch, rng)


def compute_label_overlaps(labelled: LabelledImage, class_id: int, xyxy: np.ndarray) -> np.ndarray:
    """Return each box's maximum IoU with an object of `class_id`, or NaN if it belongs to an ignored box."""
    return _compute_overlaps(np.ascontiguousarray(xyxy), labelled.get_objects(class_id), labelled.get_ignored_boxes())


@kernel_with_gil
def _compute_overlaps(xyxy: np.ndarray, objects: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    result = np.empty(len(xyxy))
    for i in range(len(xyxy)):
        object_iou, _ = _find_max_overlap(xyxy[i], objects)
        ignored_iou, ignored_fraction = _find_max_overlap(xyxy[i], ignored)
        matches_ignored = ignored_iou > max(object_iou, _MIN_IGNORED_IOU)
        is_inside_ignored = ignored_fraction > _MAX_IGNORED_FRACTION and object_iou < _MIN_OBJECT_IOU
        result[i] = np.nan if matches_ignored or is_inside_ignored else object_iou
    return result


@kernel_helper
def _find_max_overlap(box: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """Return the maximum IoU of `box` with one of `others`, and the maximum fraction of `box` that one covers."""
    area = (box[2] - box[0]) * (box[3] - box[1])
    max_iou = 0.0
    max_covered_fraction = 0.0
    for k in range(len(others)):
        width = min(box[2], others[k, 2]) - max(box[0], others[k, 0])
        height = min(box[3], others[k, 3]) - max(box[1], others[k, 1])
        if width > 0 and height > 0:
            intersection = width * height
            area_sum = area + (others[k, 2] - others[k, 0]) * (others[k, 3] - others[k, 1])
            max_iou = max(max_iou, intersection / (area_sum - intersection))
            max_covered_fraction = max(max_covered_fraction, intersection / area)
    return max_iou, max_covered_fraction


def _sample_random_windows(
    labelled: LabelledImage, size_prior: SizePrior, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample `count` windows with the scale distribution of a scan, in which small windows dominate."""
    size = np.array(labelled.image.shape[1::-1])
    min_scale, max_scale = size_prior.compute_scan_range()
    scales = np.minimum(min_scale * np.exp(rng.exponential(SAMPLING.mean_log_scale_excess, count)), max_scale)
    shapes = compute_shapes(scales, rng.choice(size_prior.log_aspects, count))
    shapes *= np.minimum((size / shapes).min(axis=1, keepdims=True), 1)
    return boxes.from_centres(shapes / 2 + rng.random((count, 2)) * (size - shapes), shapes)


def sample_background(
    labelled: LabelledImage, class_id: int, size_prior: SizePrior, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `count` random windows that overlap no object, like most windows of a scan."""
    xyxy = _sample_random_windows(labelled, size_prior, count, rng)
    return xyxy[compute_label_overlaps(labelled, class_id, xyxy) < SAMPLING.max_background_iou]


def sample_easy_negatives(
    labelled: LabelledImage,
    class_id: int,
    size_prior: SizePrior,
    count: int,
    rng: np.random.Generator,
    max_iou: float = SAMPLING.max_negative_iou,
) -> np.ndarray:
    """Return random windows and windows near labels of any class, all with an IoU below `max_iou` for `class_id`."""
    xyxy = _sample_random_windows(labelled, size_prior, count, rng)
    if len(labelled.labels):
        anchors = labelled.labels.xyxy[rng.integers(len(labelled.labels), size=count)]
        jittered = _jitter_boxes(anchors, SAMPLING.near_object_shift_fraction, SAMPLING.near_object_log_zoom, 0, rng)
        xyxy = np.vstack([xyxy, size_prior.snap_aspects(jittered)])
    return xyxy[compute_label_overlaps(labelled, class_id, xyxy) < max_iou]


def select_hard_negatives(
    labelled: LabelledImage,
    class_id: int,
    windows: AcceptedWindows,
    count: int,
    rng: np.random.Generator,
    max_iou: float = SAMPLING.max_negative_iou,
) -> np.ndarray:
    """Return up to `count` distinct false positives with high scores."""
    top = select_top_k(windows.scores, SAMPLING.max_mined_windows)
    xyxy, scores = windows.xyxy[top], windows.scores[top]
    is_negative = compute_label_overlaps(labelled, class_id, xyxy) < max_iou
    hardest = apply_nms(xyxy[is_negative], scores[is_negative], SAMPLING.hard_negative_nms_iou)[: 2 * count]
    return xyxy[is_negative][rng.permutation(hardest)[:count]]
