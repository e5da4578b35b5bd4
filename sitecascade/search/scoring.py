"""The scores of a model on the validation clips, through the pipeline that `evaluate` runs."""

from collections.abc import Sequence
from time import perf_counter, thread_time

import numpy as np

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.cascade.model.cascade_model import CascadeModel
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.errors import InputError
from sitecascade.evaluation.evaluate import run_detector
from sitecascade.metrics.alignment import align_boxes
from sitecascade.metrics.detection import COCO_RECALLS, compute_average_precision, divide_or_nan
from sitecascade.metrics.matching import GreedyMatcher
from sitecascade.metrics.tracking import score_tracks
from sitecascade.search.bootstrap import compute_block_influences
from sitecascade.search.candidates import Parameters
from sitecascade.search.clips import subsample_clips
from sitecascade.search.trials import Metrics, SplitData, Trial, TrialResult
from sitecascade.search.work import WorkCounter

TRACKING_SCORINGS = "mota", "idf1", "hota"
SCORINGS = "ap", "tpr", *TRACKING_SCORINGS

_FINE_RECALLS = np.linspace(0, 1, 2001)  # the jackknife would magnify the steps of COCO's 101 recall levels


def create_fitted_detector(parameters: Parameters, model: CascadeModel) -> CascadeDetector:
    """Return the detector with `parameters` as if its `fit` had trained `model`."""
    detector = CascadeDetector(**parameters)
    detector.model_ = model
    detector._fitted_parameters = dict(parameters)
    return detector


def score_trial(data: SplitData, trial: Trial) -> TrialResult:
    """Run the trained model of `trial` on its fraction of the validation sample."""
    assert trial.trained is not None
    start_time = perf_counter()
    clips = subsample_clips(data.clips, trial.fraction)
    counter = WorkCounter(trial.trained.model)
    detector = create_fitted_detector(trial.parameters, counter.model)
    start_cpu_time = thread_time()
    predictions = [run_detector(detector, clip) for clip in clips]
    cpu_seconds = thread_time() - start_cpu_time
    frame_count = sum(sum(1 for _ in clip.video or clip) for clip in clips)

    truth = _concatenate_clips(clips)
    ap, ap_influences = _score_detections(
        truth, _concatenate_clips([part.detections for part in predictions]), data.iou
    )
    metrics: Metrics = trial.trained.metrics | dict.fromkeys(TRACKING_SCORINGS, np.nan)
    influences = metrics["influences"] | {"ap": ap_influences.tolist()}
    if has_track_ids(clips):
        tracks = _concatenate_clips([part.tracks for part in predictions if part.tracks is not None])
        metrics |= dict(zip(TRACKING_SCORINGS, _score_tracks(truth, tracks, data.iou).tolist(), strict=True))
        if data.scoring in TRACKING_SCORINGS:
            values = compute_block_influences(
                lambda mask: _score_tracks(truth[mask], tracks[mask], data.iou), len(truth)
            )
            influences |= dict(zip(TRACKING_SCORINGS, values.T.tolist(), strict=True))
    if np.isnan(metrics.get(data.scoring, ap)):
        raise InputError(f"{data.scoring} is undefined for the validation labels")
    metrics |= {
        "ap": ap,
        "influences": influences,
        "n_pictures": len(truth),
        "work": counter.work / frame_count,
        "trees_per_window": counter.cascade.trees / max(counter.cascade.windows, 1),
        "ms_per_picture": 1000 * cpu_seconds / frame_count,
        "score_time": metrics["score_time"] + perf_counter() - start_time,
    }
    return TrialResult(trial.trained, metrics)


def has_track_ids(sets: Sequence[Dataset]) -> bool:
    """Return whether all `sets` are videos, and their labels have track ids."""
    labels = (sample.labels for data in sets for sample in data)
    return all(data.video for data in sets) and any((item.column("tracker_id") >= 0).any() for item in labels)


def _concatenate_clips(clips: Sequence[Dataset]) -> Dataset:
    """Join the labels of `clips`, with distinct track ids for each, since each is run by a new pipeline."""
    samples: list[Sample] = []
    for index, clip in enumerate(clips):
        for sample in clip:
            ids = sample.labels.column("tracker_id")
            labels = sample.labels.replace(tracker_id=np.where(ids < 0, -1, ids * len(clips) + index))
            samples.append(Sample(f"{len(samples):06}", labels))
    return Dataset(samples, clips[0].class_names)


def _score_detections(truth: Dataset, detections: Dataset, iou: float) -> tuple[float, np.ndarray]:
    """Return the AP and its block influences, from one matching."""
    aligned = align_boxes(truth, detections, None, None, False, [])
    order = np.argsort(-aligned.predictions.confidence, kind="stable")
    outcomes = GreedyMatcher(aligned).match_predictions(iou)[order]
    predictions = aligned.predictions[order]
    objects = aligned.truth[~aligned.truth.ignore]

    def compute_mean_ap(image_mask: np.ndarray, recalls: np.ndarray = _FINE_RECALLS) -> np.ndarray:
        object_counts = np.bincount(objects.class_id[image_mask[objects.image]])
        is_selected = image_mask[predictions.image]
        class_aps = [
            compute_average_precision(outcomes[is_selected & (predictions.class_id == class_id)], count, recalls)
            for class_id, count in enumerate(object_counts.tolist())
            if count
        ]
        return np.array(divide_or_nan(sum(class_aps), len(class_aps)))

    ap = float(compute_mean_ap(np.ones(len(truth), bool), COCO_RECALLS))
    return ap, compute_block_influences(compute_mean_ap, len(truth))


def _score_tracks(truth: Dataset, tracks: Dataset, iou: float) -> np.ndarray:
    """Return the values of `TRACKING_SCORINGS`: zeros without any track, and NaN if the labels allow no score."""
    result = score_tracks(align_boxes(truth, tracks, None, None, False, []), iou, -np.inf, [])
    if result is None:
        return np.full(len(TRACKING_SCORINGS), np.nan if any(len(sample.labels) for sample in tracks) else 0.0)
    return np.array([getattr(result[0], name) for name in TRACKING_SCORINGS])
