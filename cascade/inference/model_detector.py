"""Inference for all classes of a model."""

import numpy as np

from sitecascade.cascade.inference.class_detector import ClassDetector, ScanRegions
from sitecascade.cascade.inference.config import DEFAULT_INFERENCE_CONFIG, InferenceConfig
from sitecascade.cascade.inference.scoring import compute_sigmoid
from sitecascade.cascade.inference.single_stage import SingleStageDetector
from sitecascade.cascade.inference.two_stage import TwoStageDetector
from sitecascade.cascade.model.cascade_model import CascadeModel, ScanPlan
from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.core.detections import Detections
from sitecascade.core.nms import apply_nms
from sitecascade.features.pyramid import Pyramid


def create_class_detector(model: ClassModel, config: InferenceConfig = DEFAULT_INFERENCE_CONFIG) -> ClassDetector:
    """Return the single-stage or the two-stage detector for `model`. Inference branches on this nowhere else."""
    return TwoStageDetector(model, config) if model.has_second_stage else SingleStageDetector(model, config)


class ModelDetector:
    """Stateless inference with a `CascadeModel`; cheap to create."""

    def __init__(self, model: CascadeModel, config: InferenceConfig = DEFAULT_INFERENCE_CONFIG) -> None:
        self.model = model
        self.class_detectors = [create_class_detector(class_model, config) for class_model in model.classes]
        self.supports_smoothing = all(detector.supports_smoothing for detector in self.class_detectors)

    def detect_objects(
        self,
        pyramid: Pyramid,
        plan: ScanPlan,
        regions: ScanRegions | np.ndarray | None = None,
        priors: Detections | None = None,
    ) -> Detections:
        """Return all boxes by descending confidence, without a threshold.

        For a video frame, `regions` limits the scan and `priors` holds the boxes expected from earlier frames.
        """
        parts = []
        for detector, scales in zip(self.class_detectors, plan.scales, strict=True):
            class_ids = detector.model.class_ids
            prior_boxes = None if priors is None else priors.xyxy[(priors.class_id[:, None] == class_ids).any(axis=1)]
            windows = detector.scan_windows(pyramid, scales, regions)
            xyxy, logits = detector.score_proposals(pyramid, windows, prior_boxes, scales.size_map)
            parts.append(Detections(xyxy, compute_sigmoid(logits), detector.assign_classes(pyramid, xyxy)))
        if len(parts) == 1:
            return parts[0]
        detections = Detections.merge(parts)
        return detections[apply_nms(detections.xyxy, detections.confidence, self.model.cross_class_nms_iou)]
