"""Comparison of detectors on one labelled set: accuracy, tracking and speed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from sitecascade.core.dataset import Dataset, Frame, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_min_confidence
from sitecascade.core.errors import InputError
from sitecascade.evaluation.evaluate import check_scoring, run_detector, score_predictions
from sitecascade.metrics.scores import Scores
from sitecascade.metrics.tables import TextTable

# Lower confidences barely change AP, and NMS over all of a network's candidates would dominate its time.
_MIN_CONFIDENCE = 0.01
_WARM_UP_FRAME_COUNT = 5


class DetectorResult(NamedTuple):
    """One detector's scores, and its mean seconds per image, including tracking and excluding decoding."""

    scores: Scores
    seconds: float


def compare_detectors(
    detectors: Mapping[str, Detector], data: Dataset, iou: float = 0.5, **options: Any
) -> Iterator[tuple[str, DetectorResult]]:
    """Evaluate and time each detector on `data`, and yield its name and result. `options` are passed to `score`."""
    for name, detector in detectors.items():
        with _prefix_errors(name):
            check_scoring(detector, data, iou, **options)
    for name, detector in detectors.items():
        run_detector(detector, _select_warm_up_samples(data), _MIN_CONFIDENCE)  # loads the kernels
        timed_data = _TimedDataset(data.samples, data.class_names, data.video)
        min_confidence = min(_MIN_CONFIDENCE, get_min_confidence(detector) or _MIN_CONFIDENCE)
        predictions = run_detector(detector, timed_data, min_confidence)
        with _prefix_errors(name):
            scores = score_predictions(detector, data, predictions, iou, **options)
        yield name, DetectorResult(scores, float(np.mean(timed_data.seconds)))


def build_comparison_table(results: Mapping[str, DetectorResult]) -> TextTable:
    """Return a row for each detector, with tracking columns if the labels have ids."""
    has_tracking = any(result.scores.tracking for result in results.values())
    rows = []
    for name, (scores, seconds) in results.items():
        row: dict[str, object] = {"model": name, "precision": scores.precision, "recall": scores.recall}
        row |= {"F1": scores.f1, f"AP{100 * scores.iou:g}": scores.ap, "AP50": scores.ap50, "AP50:95": scores.ap_coco}
        if has_tracking:
            row |= {key.upper(): getattr(scores.tracking, key, None) for key in ("mota", "idf1", "hota", "aos", "tl")}
        rows.append(row | {"ms": f"{1000 * seconds:.1f}", "per second": f"{1 / seconds:.1f}"})
    return TextTable(list(rows[0]), [list(row.values()) for row in rows])


@contextmanager
def _prefix_errors(detector_name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{detector_name}: {error}") from error


def _select_warm_up_samples(data: Dataset) -> Dataset:
    if data.video is None:
        return data[:1]
    return replace(data, samples=[Sample("", Detections(), frame=min(_WARM_UP_FRAME_COUNT, data[-1].frame or 1))])


@dataclass(frozen=True, eq=False)
class _TimedDataset(Dataset):
    """Records the seconds that the consumer spends on each image."""

    seconds: list[float] = field(default_factory=list)

    def images(self) -> Iterator[tuple[Sample, np.ndarray]]:
        return self._time_consumer(super().images())

    def frames(self) -> Iterator[tuple[Sample | None, Frame]]:
        return self._time_consumer(super().frames())

    def _time_consumer[Item](self, items: Iterator[Item]) -> Iterator[Item]:
        for item in items:
            start_time = perf_counter()
            yield item
            self.seconds.append(perf_counter() - start_time)
