"""Confidences for boxes that do not come from a scan."""

import numpy as np

from sitecascade.cascade.inference import scoring
from sitecascade.cascade.inference.class_detector import ClassDetector
from sitecascade.cascade.inference.model_detector import ModelDetector
from sitecascade.cascade.inference.two_stage import extract_second_stage_patches
from sitecascade.cascade.model.cascade_model import CascadeModel, ScanPlan
from sitecascade.cascade.model.size_prior import Scales
from sitecascade.core import boxes
from sitecascade.features.pyramid import Pyramid

_BATCH_SIZE = 1024  # bounds the memory of the patches


def compute_box_confidences(model: CascadeModel, pyramid: Pyramid, plan: ScanPlan, xyxy: np.ndarray) -> np.ndarray:
    """Return the (n, class_count) confidences of (n, 4) boxes; 0 for a box without area in the image."""
    size = np.array([pyramid.width, pyramid.height] * 2)
    xyxy = xyxy.clip(-size, 2 * size)  # bounds the cost of resampling
    visible = np.flatnonzero(boxes.compute_areas(boxes.clip_boxes(xyxy, pyramid.width, pyramid.height)) > 0)
    confidences = np.zeros((len(xyxy), len(model.class_names)))
    for detector, scales in zip(ModelDetector(model).class_detectors, plan.scales, strict=True):
        for start in range(0, len(visible), _BATCH_SIZE):
            rows = visible[start : start + _BATCH_SIZE]
            scores = _compute_scores(detector, pyramid, scales, xyxy[rows])
            logits = scoring.apply_platt_scaling(scores, detector.model.appearance_head.platt_parameters)
            confidences[rows, detector.assign_classes(pyramid, xyxy[rows])] = scoring.compute_sigmoid(logits)
    return confidences


def _compute_scores(detector: ClassDetector, pyramid: Pyramid, scales: Scales, xyxy: np.ndarray) -> np.ndarray:
    """Return the score of the appearance head's last classifier, on the scale of its Platt parameters."""
    head, geometry = detector.model.appearance_head, detector.geometry
    if head.classifier is not None:
        return head.classifier.compute_scores(extract_second_stage_patches(geometry, pyramid, xyxy))
    scores = head.cascade.compute_scores(geometry.window.patches(pyramid, xyxy))
    # A single-stage confidence includes the support of the windows that a box would suppress.
    support = np.ones(len(xyxy))
    for index, box in enumerate(xyxy[:, None]):
        (windows,) = detector.scan_windows(pyramid, scales, box)
        differences = windows.scores - scores[index]
        is_suppressed = (differences < 0) & (boxes.compute_iou(windows.xyxy, box)[:, 0] > geometry.nms_iou)
        support[index] += np.exp(differences[is_suppressed] / head.cascade.temperature).sum()
    return scoring.add_window_support(scores, support, head.cascade.temperature, detector.config.scoring)
