"""Selection and rendering of the worst false negatives and false positives."""

from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.metrics.alignment import BoxTable
from sitecascade.metrics.detection import find_false_negatives
from sitecascade.metrics.matching import FALSE_POSITIVE, IGNORED
from sitecascade.metrics.scores import Scores
from sitecascade.metrics.tables import is_video
from sitecascade.report.draw import pixels

CROP_SIZE_PIXELS = 240
_MIN_CONTEXT_PIXELS = 48
_MAX_DISTINCT_IOU = 0.2  # in a video, a box with more overlap repeats an earlier error
_MAX_NEARBY_PREDICTION_COUNT = 3
_TRUTH_BGR = (67, 214, 0)
_PREDICTION_BGR = (42, 32, 255)
_IGNORED_BGR = (170, 170, 170)


class DetectionError(NamedTuple):
    """A false negative, or a false positive with its `confidence`. `iou` is its best overlap within its class."""

    sample_index: int
    sample_name: str
    class_name: str
    xyxy: np.ndarray
    iou: float
    confidence: float | None


def select_false_negatives(scores: Scores, count: int = 12) -> list[DetectionError]:
    """Return the false negatives with the lowest best IoU, and among equals the largest."""
    aligned, match = scores.details.aligned, scores.details.match
    pairs = aligned.select_matchable_pairs()
    pairs = pairs[match[pairs.prediction] != IGNORED]
    best_iou = np.zeros(len(aligned.truth))
    np.maximum.at(best_iou, pairs.truth, pairs.iou)
    rows = np.flatnonzero(find_false_negatives(aligned, match))
    rows = rows[np.lexsort((-boxes.compute_areas(aligned.truth.xyxy[rows]), best_iou[rows]))]
    return _select_diverse(scores, aligned.truth, rows, best_iou, count)


def select_false_positives(scores: Scores, count: int = 12) -> list[DetectionError]:
    """Return the false positives with the highest confidence."""
    aligned = scores.details.aligned
    pairs = aligned.select_matchable_pairs()
    best_iou = np.zeros(len(aligned.predictions))
    np.maximum.at(best_iou, pairs.prediction, pairs.iou)
    rows = np.flatnonzero(scores.details.match == FALSE_POSITIVE)
    rows = rows[np.argsort(-aligned.predictions.confidence[rows], kind="stable")]
    return _select_diverse(scores, aligned.predictions, rows, best_iou, count)


def _select_diverse(
    scores: Scores, table: BoxTable, rows: np.ndarray, best_iou: np.ndarray, count: int
) -> list[DetectionError]:
    """Select from `rows` in order: once per position in a video, and round-robin over images."""
    aligned = scores.details.aligned
    candidates = rows
    errors: list[DetectionError] = []
    while len(errors) < count and len(rows):
        candidates = candidates if len(candidates) else rows
        row = candidates[0]
        index = int(table.image[row])
        names = aligned.samples[index].name, aligned.class_names[table.class_id[row]]
        confidence = float(table.confidence[row]) if table is aligned.predictions else None
        errors.append(DetectionError(index, *names, table.xyxy[row], float(best_iou[row]), confidence))
        rows = rows[rows != row]
        if is_video(scores):
            rows = candidates = rows[boxes.compute_iou(table.xyxy[rows], table.xyxy[[row]])[:, 0] < _MAX_DISTINCT_IOU]
        else:
            candidates = candidates[table.image[candidates] != index]
    return errors


def render_error_crop(image: np.ndarray, error: DetectionError, scores: Scores) -> np.ndarray:
    """Return a square BGR crop around `error`, with labels in green, predictions in red and the error in bold."""
    scale = CROP_SIZE_PIXELS / max(2 * boxes.get_sizes(error.xyxy).max(), _MIN_CONTEXT_PIXELS)
    scale = max(scale, CROP_SIZE_PIXELS / max(image.shape[:2]))
    image_size = np.array(image.shape[1::-1])
    source_size = CROP_SIZE_PIXELS / scale
    max_corner = image_size - source_size
    corner = boxes.get_centres(error.xyxy) - source_size / 2
    corner = np.clip(corner, np.minimum(max_corner / 2, 0), np.maximum(max_corner, max_corner / 2))
    if scale < 1:  # warpAffine alone would alias
        size = np.maximum(np.rint(image_size * scale), 1).astype(int).tolist()
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    zoom = max(scale, 1)
    transform = np.c_[zoom * np.eye(2), (zoom - 1) / 2 - corner * scale]
    crop = cv2.warpAffine(image, transform, (CROP_SIZE_PIXELS, CROP_SIZE_PIXELS))

    def draw_outlines(xyxy: np.ndarray, colour: tuple[int, int, int], thickness: int) -> None:
        for box in pixels((xyxy - np.tile(corner, 2)) * scale).tolist():
            cv2.rectangle(crop, box[:2], box[2:], colour, thickness)

    truth, predictions = scores.details.aligned.truth, scores.details.aligned.predictions
    draw_outlines(truth.xyxy[(truth.image == error.sample_index) & truth.is_ignore_region], _IGNORED_BGR, 2)
    draw_outlines(truth.xyxy[(truth.image == error.sample_index) & ~truth.ignore], _TRUTH_BGR, 2)
    nearby = predictions.xyxy[(predictions.image == error.sample_index) & (scores.details.match != IGNORED)]
    nearby = nearby[boxes.compute_iou(nearby, error.xyxy[None])[:, 0] > 0]
    draw_outlines(nearby[:_MAX_NEARBY_PREDICTION_COUNT], _PREDICTION_BGR, 2)
    draw_outlines(error.xyxy[None], _TRUTH_BGR if error.confidence is None else _PREDICTION_BGR, 5)
    return crop
