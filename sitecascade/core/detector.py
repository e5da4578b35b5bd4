"""The detector protocol and its optional members.

Any callable from an image to `Detections` is a detector. It may also have `class_names_`, `min_confidence_` (the
confidence threshold below which it reports nothing), `with_min_confidence(c)` (a copy with another threshold) and
`detect_batch(images)`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sitecascade.core.detections import Detections

Detector = Callable[[np.ndarray], Detections]


def get_class_names(detector: Detector) -> tuple[str, ...]:
    """Return the names that `class_id` indexes; empty if the detector has none."""
    return tuple(getattr(detector, "class_names_", ()))


def get_min_confidence(detector: Detector) -> float | None:
    """Return the detector's confidence threshold, or `None` if it declares none."""
    return getattr(detector, "min_confidence_", None)


def with_min_confidence(detector: Detector, min_confidence: float | None) -> Detector:
    """Return `detector` with the threshold `min_confidence`; `None` keeps its own."""
    if min_confidence is None:
        return detector
    if hasattr(detector, "with_min_confidence"):
        return detector.with_min_confidence(min_confidence)
    return _ThresholdedDetector(detector, min_confidence, get_class_names(detector))


@dataclass(frozen=True)
class _ThresholdedDetector:
    detector: Detector
    min_confidence_: float
    class_names_: tuple[str, ...]

    def __call__(self, image: np.ndarray) -> Detections:
        detections = self.detector(image)
        return detections[detections.confidence >= self.min_confidence_]
