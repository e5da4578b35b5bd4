"""Figures that are computed identically for the cascade and for its peers."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import replace

import sitecascade as sc
from benchmarks.accuracy.uiuc import compute_equal_error_recall
from benchmarks.support.datasets import NWPU_CLASSES, Split
from benchmarks.support.rows import Figure
from sitecascade.core.detector import Detector


def get_tracking_figures(scores: sc.Scores) -> list[Figure]:
    """Return MOTA, IDF1 and HOTA in percent, or zeros if there are no tracks."""
    values = {
        name: getattr(scores.tracking, name.lower()) if scores.tracking else 0 for name in ("MOTA", "IDF1", "HOTA")
    }
    return [Figure(name, 100 * value, style="{:.1f}") for name, value in values.items()]


def get_nwpu_figures(ap50_by_class: Mapping[str, float]) -> list[Figure]:
    mean = Figure("AP50, mean of 4", statistics.mean(ap50_by_class[name] for name in NWPU_CLASSES))
    return [*(Figure(f"AP50, {name}", value) for name, value in ap50_by_class.items()), mean]


def compute_uiuc_figures(split: Split, predict: Callable[[sc.Dataset], sc.Dataset]) -> list[Figure]:
    return [
        Figure(f"recall at equal error, {kind}-scale", compute_equal_error_recall(truth, predict(truth)))
        for kind, truth in zip(("single", "multi"), split.scored, strict=True)
    ]


def detect_without_motion(detector: Detector, frames: sc.Dataset) -> sc.Dataset:
    """Return the detections in each of `frames` as a single image, without motion or tracks."""
    return replace(frames, samples=[replace(sample, labels=detector(image)) for sample, image in frames.images()])
