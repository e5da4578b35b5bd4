"""`score`, which computes all detection and tracking metrics of a set of predictions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.metrics.alignment import AlignedBoxes, BoxPairs, align_boxes
from sitecascade.metrics.classes import rename_classes
from sitecascade.metrics.detection import (
    COCO_MAX_DETECTIONS,
    DetectionEvaluator,
    DetectionScores,
    PrecisionRecallCurve,
    compute_confusion_matrix,
    group_images_by_object_size,
)
from sitecascade.metrics.matching import IGNORED
from sitecascade.metrics.pairing import add_empty_frames, is_results_list
from sitecascade.metrics.tables import format_scores
from sitecascade.metrics.tracking import TrackingScores, score_tracks


@dataclass(frozen=True)
class MatchDetails:
    """The matches behind the scores, for plots.

    Attributes
    ----------
    match : (prediction count,) int array
        For each prediction, its ground-truth row, `FALSE_POSITIVE` or `IGNORED`.
    track_matches : BoxPairs or None
        The CLEAR matches, if both sets have track ids.
    separate_tracks : MatchDetails or None
        The details of the tracks, if they were scored separately from the detections.
    """

    aligned: AlignedBoxes
    match: np.ndarray
    curves: dict[str, PrecisionRecallCurve]
    track_matches: BoxPairs | None
    separate_tracks: MatchDetails | None = None

    @property
    def for_tracks(self) -> MatchDetails:
        """The details behind the tracking scores."""
        return self.separate_tracks or self


@dataclass(frozen=True, repr=False, eq=False)
class Scores(DetectionScores):
    """The result of `score`: the fields of `DetectionScores` over all boxes, and breakdowns. It prints as tables.

    Attributes
    ----------
    per_class, per_size : dict of DetectionScores
        By class name, and by "large", "small" and "diverse" images where the image size is known.
    confusion : (class count + 1, class count + 1) int array
        Rows are predicted and columns true, in the order of `class_names`, followed by the background.
    tracking : TrackingScores or None
        MOTA, IDF1, HOTA, AOS, CER and TL, if both sets have track ids.
    notes : tuple of str
        What was assumed or omitted.
    """

    iou: float
    class_names: tuple[str, ...]
    per_class: dict[str, DetectionScores]
    per_size: dict[str, DetectionScores]
    confusion: np.ndarray
    tracking: TrackingScores | None
    notes: tuple[str, ...]
    details: MatchDetails

    # The inherited methods would compare only the pooled fields.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serialisable values, with `None` for NaN and the tracking scores at the top level."""
        pooled = {name: getattr(self, name) for name in DetectionScores.__dataclass_fields__}
        tracking = asdict(self.tracking) if self.tracking else {}
        breakdowns = {
            "per_class": {name: asdict(scores) for name, scores in self.per_class.items()},
            "per_size": {name: asdict(scores) for name, scores in self.per_size.items()},
            "confusion": {"classes": self.class_names, "matrix": self.confusion.tolist()},
            "notes": self.notes,
        }
        return _convert_to_json({"iou": self.iou} | pooled | tracking | breakdowns)

    def __repr__(self) -> str:
        return format_scores(self)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_convert_to_json(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def score(
    truth: Dataset,
    predictions: Dataset,
    iou: float = 0.5,
    *,
    frames: tuple[int, int] | None = None,
    all_frames: bool = False,
    classes: Sequence[str] | None = None,
    one_class: bool = False,
    min_confidence: float | None = None,
    class_names: Mapping[int | str, str] | None = None,
    max_detections: int | None = None,
) -> Scores:
    """Score `predictions` on the samples of `truth`.

    Frames are paired by number, and images and classes by name. A COCO results list is paired by its ids.

    Parameters
    ----------
    truth, predictions : Dataset
    iou : float, default 0.5
        The minimum IoU of a true positive.
    frames : (first, last), optional
        Score only this inclusive range. Images count from 1 in the order of `truth`.
    all_frames : bool, default False
        Treat a frame that is not in `truth` as empty. By default it is unlabelled, and is not scored.
    classes : sequence of str, optional
        Score only these classes, named as in either set.
    one_class : bool, default False
        Count all classes as one.
    min_confidence : float, optional
        The operating point for counts, ratios, the confusion matrix and tracking. It does not affect AP.
    class_names : mapping, optional
        New names for class numbers or names of either set, such as `{1: "worker", "lorry": "truck"}`.
    max_detections : int, optional
        The maximum number of predictions per image and class that AP uses; 0 means no limit. The default is 100, as in
        pycocotools, for a COCO results list, and otherwise no limit.

    Returns
    -------
    Scores

    Examples
    --------
    >>> from sitecascade import Dataset, Detections, Sample
    >>> truth = Dataset([Sample("a.jpg", Detections([[0, 0, 10, 10], [20, 20, 30, 30]]))])
    >>> score(truth, Dataset([Sample("a.jpg", Detections([[1, 0, 11, 10]]))])).recall
    0.5
    """
    if not 0 < iou <= 1:
        raise InputError(f"iou must be above 0 and at most 1, not {iou}")
    if max_detections is None:
        max_detections = COCO_MAX_DETECTIONS if is_results_list(predictions) else 0
    elif max_detections < 0:
        raise InputError(f"max_detections must be 0 or more, not {max_detections}")
    threshold = -math.inf if min_confidence is None else min_confidence
    if math.isnan(threshold):
        raise InputError("min_confidence must be a number, not nan")
    if class_names:
        truth, renamed = rename_classes(truth, predictions, class_names)
        predictions = predictions if is_results_list(predictions) else renamed
    if all_frames:
        truth = add_empty_frames(truth, predictions, frames)
    notes: list[str] = []
    aligned = align_boxes(truth, predictions, frames, classes, one_class, notes)
    evaluator = DetectionEvaluator(aligned, iou, threshold, max_detections)
    if evaluator.capped_count:
        notes.append(
            f"AP uses at most {max_detections} predictions per image and class, and omits {evaluator.capped_count:,};"
            " --max-detections 0 removes the limit."
        )
    pooled = evaluator.compute_scores()
    class_ids = np.flatnonzero(np.bincount(np.r_[aligned.truth.class_id, aligned.predictions.class_id])).tolist()
    ids_by_name = {aligned.class_names[class_id]: class_id for class_id in class_ids}
    match = np.where(aligned.predictions.confidence >= threshold, evaluator.match, IGNORED)
    tracking, track_matches = score_tracks(aligned, iou, threshold, notes) or (None, None)
    curves = {name: evaluator.compute_class_curve(class_id) for name, class_id in ids_by_name.items()}
    return Scores(
        **vars(pooled),
        iou=iou,
        class_names=aligned.class_names,
        per_class={
            name: evaluator.compute_scores(class_id=class_id) if len(class_ids) > 1 else pooled
            for name, class_id in ids_by_name.items()
        },
        per_size={
            name: pooled if mask.all() else evaluator.compute_scores(image_mask=mask)
            for name, mask in group_images_by_object_size(aligned).items()
        },
        confusion=compute_confusion_matrix(aligned, match, iou),
        tracking=tracking,
        notes=tuple(notes),
        details=MatchDetails(aligned, match, curves, track_matches),
    )
