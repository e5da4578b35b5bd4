"""Confidence calibration and the operating point, both from detections on held-out images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.inference.class_detector import ClassDetector
from sitecascade.cascade.inference.model_detector import create_class_detector
from sitecascade.cascade.inference.scoring import apply_platt_scaling, compute_sigmoid
from sitecascade.cascade.inference.sliding_window import AcceptedWindows
from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.cascade.training.config import CONFIDENCE, RandomStream
from sitecascade.cascade.training.image_sampler import SampledImage
from sitecascade.cascade.training.mining import ClassSamples
from sitecascade.cascade.training.sampling import compute_label_overlaps
from sitecascade.core import boxes

log = logging.getLogger(__name__)

_MAX_NEWTON_STEPS = 60


class ValidationResult(NamedTuple):
    """Detections on held-out images: (n,) logits, (n,) true-positive flags, and the number of objects."""

    logits: np.ndarray
    is_correct: np.ndarray
    object_count: int

    @classmethod
    def concatenate(cls, parts: Sequence[ValidationResult]) -> ValidationResult:
        logits = np.concatenate([np.empty(0), *(part.logits for part in parts)])
        is_correct = np.concatenate([np.empty(0, bool), *(part.is_correct for part in parts)])
        return cls(logits, is_correct, sum(part.object_count for part in parts))


def calibrate_confidence(samples: ClassSamples, model: ClassModel) -> tuple[ClassModel, ValidationResult]:
    """Fit each head's Platt parameters, then correct and validate the model through the whole inference path."""
    run_pass = partial(
        samples.sampler.run_pass,
        geometry=model.geometry,
        images=samples.held_out_images,
        stream=RandomStream.CALIBRATION_PASS,
        object_count=CONFIDENCE.objects_per_pass,
    )
    results = run_pass(partial(_evaluate_heads, samples, model))
    heads = []
    for index, head in enumerate(model.heads):
        result = ValidationResult.concatenate([by_head[index] for by_head in results if index < len(by_head)])
        slope, offset = fit_platt_parameters(result.logits, result.is_correct)
        heads.append(replace(head, platt_parameters=head.platt_parameters * slope + (0, offset)))
    model = model.replace_heads(heads)
    validation = ValidationResult.concatenate(run_pass(partial(_evaluate_model, samples, model), use_augmented=False))
    # Held-out images resemble the training images more than new footage does, so only overconfidence is corrected.
    _, offset = fit_platt_parameters(validation.logits, validation.is_correct, fits_slope=False)
    return shift_logits(model, validation, min(offset, 0.0))


def shift_logits(model: ClassModel, validation: ValidationResult, shift: float) -> tuple[ClassModel, ValidationResult]:
    """Add `shift` to every logit of a model and of its validation result."""
    heads = [replace(head, platt_parameters=head.platt_parameters + np.array([0, shift])) for head in model.heads]
    return model.replace_heads(heads), validation._replace(logits=validation.logits + shift)


def _evaluate_heads(samples: ClassSamples, model: ClassModel, sampled: SampledImage) -> list[ValidationResult]:
    """Run each head that the image allows as if it were the only one."""
    windows_by_head = sampled.scan_windows(model.geometry, [head.cascade for head in model.heads])
    return [
        _evaluate_detector(samples, create_class_detector(model.replace_heads([head])), sampled, [windows])
        for head, windows in zip(model.heads, windows_by_head, strict=False)
    ]


def _evaluate_model(samples: ClassSamples, model: ClassModel, sampled: SampledImage) -> ValidationResult:
    windows = sampled.scan_windows(model.geometry, [head.cascade for head in model.heads])
    return _evaluate_detector(samples, create_class_detector(model), sampled, windows)


def _evaluate_detector(
    samples: ClassSamples, detector: ClassDetector, sampled: SampledImage, windows: list[AcceptedWindows]
) -> ValidationResult:
    labelled, class_id = sampled.labelled, samples.sampler.class_id
    size_map = detector.geometry.size_prior.plan_scales(*labelled.size, labelled.view).size_map
    xyxy, logits = detector.score_proposals(sampled.pyramid, windows, size_map=size_map)
    if samples.held_out_images.has_backgrounds:  # on video, the boxes of one frame are refined again in the next
        xyxy, logits = detector.score_proposals(
            sampled.pyramid, windows, xyxy[logits > CONFIDENCE.min_prior_logit], size_map
        )
    is_labelled = ~np.isnan(compute_label_overlaps(labelled, class_id, xyxy))
    objects = labelled.get_objects(class_id)
    is_correct = _match_greedily(xyxy[is_labelled], objects, samples.true_positive_iou)
    return ValidationResult(logits[is_labelled], is_correct, len(objects))


def _match_greedily(xyxy: np.ndarray, objects: np.ndarray, min_iou: float) -> np.ndarray:
    """Return a mask of the true positives among boxes that are sorted by descending score."""
    is_correct = np.zeros(len(xyxy), bool)
    ious = boxes.compute_iou(xyxy, objects)
    for i in np.flatnonzero(ious.max(axis=1, initial=0) >= min_iou):
        if ious[i].max() >= min_iou:
            is_correct[i] = True
            ious[:, ious[i].argmax()] = 0
    return is_correct


def fit_platt_parameters(scores: np.ndarray, is_correct: np.ndarray, fits_slope: bool = True) -> np.ndarray:
    """Return the slope and offset from a score to the logit of `is_correct` (Platt, 1999).

    A weak Gaussian prior around the identity keeps the fit finite for few or separable detections.
    """
    design = np.c_[scores * fits_slope, np.ones(len(scores))]
    prior = np.array([1.0, 0.0])
    precisions = np.array(CONFIDENCE.prior_precisions)
    parameters = prior.copy()
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = compute_sigmoid(apply_platt_scaling(scores, parameters))
        gradient = design.T @ (is_correct - probabilities) - precisions * (parameters - prior)
        hessian = (design.T * probabilities * (1 - probabilities)) @ design + np.diag(precisions)
        step = np.linalg.solve(hessian, gradient)
        parameters += step / max(np.abs(step).max(), 1)
        parameters[0] = max(parameters[0], CONFIDENCE.min_slope)
        if np.abs(step).max() < 1e-8:
            break
    return parameters.round(6)


def select_operating_point(validation: ValidationResult, precision: float | None) -> float:
    """Return the lowest confidence that reaches `precision` or, without one, the confidence of the best F1."""
    order = np.argsort(-validation.logits, kind="stable")
    true_positives = np.cumsum(validation.is_correct[order])
    detection_counts = np.arange(1, len(order) + 1)
    if not true_positives.any():
        log.warning("the model found no object in the held-out images; it needs more labels, or more consistent ones")
        return CONFIDENCE.fallback_operating_point
    if precision is None:
        # For calibrated probabilities the optimal threshold is half the best F1, which varies less than its argmax.
        half_f1 = (true_positives / (detection_counts + validation.object_count)).max()
        return round(max(float(half_f1), CONFIDENCE.min_operating_point), 3)
    sufficient = np.flatnonzero(true_positives / detection_counts >= precision)
    if not len(sufficient):
        log.warning("no confidence gives a precision of %g on the held-out images; using the highest", precision)
    return float(compute_sigmoid(validation.logits[order[sufficient[-1] if len(sufficient) else 0]]))
