"""Running a detector on a labelled set, and scoring its predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_class_names, get_min_confidence, with_min_confidence
from sitecascade.metrics.scores import Scores, score
from sitecascade.pipeline.pipeline import Pipeline


class Predictions(NamedTuple):
    """The samples of a set with detections as their labels and, for video, with tracks."""

    detections: Dataset
    tracks: Dataset | None


def run_detector(detector: Detector, data: Dataset, min_confidence: float | None = 0.0, every: int = 1) -> Predictions:
    """Run `detector` on each image, or through a `Pipeline` on every `every`th frame from the start of the video."""
    class_names = get_class_names(detector) or data.class_names

    def build_dataset(results: Iterable[tuple[Sample, Detections]]) -> Dataset:
        samples = [replace(sample, labels=detections) for sample, detections in results]
        return replace(data, samples=samples, class_names=class_names, category_ids=None)

    if data.video is None:
        detector = with_min_confidence(detector, min_confidence)
        detections = ((replace(sample, size=image.shape[1::-1]), detector(image)) for sample, image in data.images())
        return Predictions(build_dataset(detections), None)
    pipeline = Pipeline(detector, data.video.fps, every=every, min_confidence=min_confidence)
    updates = ((sample, pipeline.update(frame.image, frame.time)) for sample, frame in data.frames())
    results = [(sample, result) for sample, result in updates if sample is not None]
    return Predictions(
        build_dataset((sample, result.detections) for sample, result in results),
        build_dataset((sample, result.tracks) for sample, result in results),
    )


def predict(detector: Detector, data: Dataset, min_confidence: float | None = 0.0) -> Dataset:
    """Return `data` with the detections of `detector` as its labels.

    Parameters
    ----------
    detector : callable
    data : Dataset
        Images, or frames of a video, with their pixels.
    min_confidence : float or None, default 0
        `None` keeps the detector's operating point.

    Examples
    --------
    >>> scores = score(data, predict(detector, data))  # doctest: +SKIP
    """
    return run_detector(detector, data, min_confidence).detections


def evaluate(
    detector: Detector,
    data: Dataset,
    iou: float = 0.5,
    *,
    classes: Sequence[str] | None = None,
    one_class: bool = False,
) -> Scores:
    """Run `detector` on `data` and score it.

    Parameters
    ----------
    detector : callable
    data : Dataset
        Labelled images, or frames of a video, with their pixels.
    iou, classes, one_class
        As in `score`.

    Returns
    -------
    Scores
        AP over all confidences, counts at the detector's operating point and, for video with ids, tracking scores.

    Examples
    --------
    >>> evaluate(load_detector("yolox.onnx"), data, classes=["person"]).ap50  # doctest: +SKIP
    """
    check_scoring(detector, data, iou, classes=classes, one_class=one_class)
    return score_predictions(detector, data, run_detector(detector, data), iou, classes=classes, one_class=one_class)


def check_scoring(detector: Detector, data: Dataset, iou: float, **options: Any) -> None:
    """Raise the `InputError` that scoring would raise for the classes or `options`, before the detector is run."""
    samples = [replace(sample, labels=Detections([[0, 0, 1, 1]])) for sample in data[:1]]
    predictions = Dataset(samples, get_class_names(detector) or data.class_names)
    score(data, predictions, iou, **options)


def score_predictions(
    detector: Detector, data: Dataset, predictions: Predictions, iou: float, **options: Any
) -> Scores:
    """Score the detections at the detector's operating point, and the tracks. `options` are passed to `score`."""
    scores = score(data, predictions.detections, iou, min_confidence=get_min_confidence(detector), **options)
    if predictions.tracks is None:
        return scores
    track_scores = score(data, predictions.tracks, iou, **options)
    details = replace(scores.details, separate_tracks=track_scores.details)
    return replace(scores, tracking=track_scores.tracking, details=details)
