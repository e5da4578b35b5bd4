"""What the labelling page computes: pre-labels, the order of frames, probable forgotten objects and corrections."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_min_confidence, with_min_confidence
from sitecascade.labelling.frame_reader import FrameReader, FrameSelection
from sitecascade.labelling.frame_sampling import sample_frames
from sitecascade.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class ActiveLearningConfig:
    """The tuned values of the labelling loop."""

    survey_frame_count: int = 200  # evenly spaced frames from which the candidates are sampled
    candidate_count: int = 60  # diverse frames that may be suggested
    ranked_count: int = 4  # candidates that each new model is run on
    warm_up_seconds: float = 3.0  # of video before a frame, for the background model and the tracks
    warm_up_step_seconds: float = 0.12
    min_warm_up_frames: int = 6  # for time-lapse video
    hint_threshold_fraction: float = 0.5  # of the operating point, from which an unlabelled detection is a hint
    labelled_overlap_fraction: float = 0.5  # intersection over the smaller box, from which a detection is labelled
    same_object_iou: float = 0.2  # from which a label is an edited pre-label, not a deletion and an addition


CONFIG = ActiveLearningConfig()


def select_candidates(reader: FrameReader, frame_range: tuple[int, int] | None = None) -> list[int]:
    """Return the numbers of diverse frames with much motion. The best single frame comes first."""
    survey = FrameSelection(reader, reader.select_spaced_frames(CONFIG.survey_frame_count, frame_range))
    numbers = [sample.frame or 1 for sample in sample_frames(survey, CONFIG.candidate_count)]
    (best,) = sample_frames(FrameSelection(reader, numbers), 1)
    return list(dict.fromkeys([best.frame or 1, *numbers]))


def select_distant_frames(candidates: Sequence[int], labelled: Collection[int], count: int) -> list[int]:
    """Return up to `count` candidates, each the farthest in time from the labelled frames and the ones before it.

    Examples
    --------
    >>> select_distant_frames([10, 20, 50, 90], labelled=[20], count=2)
    [90, 50]
    """
    numbers = np.array(candidates, np.float64)
    distances = np.abs(numbers[:, None] - list(labelled)).min(axis=1, initial=np.inf)
    selected: list[int] = []
    while len(selected) < count and distances.max(initial=0) > 0:
        selected.append(candidates[int(distances.argmax())])
        distances = np.minimum(distances, np.abs(numbers - selected[-1]))
    return selected


def rank_by_uncertainty(predictions: Mapping[int, Detections], threshold: float) -> list[int]:
    """Return the frame numbers of `predictions`, first those with the most detections near the `threshold`."""

    def compute_uncertainty(number: int) -> float:
        return float(np.interp(predictions[number].confidence, [0, threshold, 1], [0, 1, 0]).sum())

    return sorted(predictions, key=compute_uncertainty, reverse=True)


def get_operating_point(detector: Detector) -> float:
    """Return the confidence from which a detection is a pre-label."""
    return get_min_confidence(detector) or 0.5


def predict_frame(detector: Detector, reader: FrameReader, number: int, *, use_motion: bool = True) -> Detections:
    """Return the detections of frame `number`, including those that are weak enough to be only hints.

    With `use_motion`, a `Pipeline` first runs over the preceding seconds, as it would in `track`.
    """
    min_confidence = CONFIG.hint_threshold_fraction * get_operating_point(detector)
    if not use_motion:
        return with_min_confidence(detector, min_confidence)(reader.read_frame(number).image)
    fps = reader.video.fps
    step = max(round(CONFIG.warm_up_step_seconds * fps), 1)
    step_count = max(math.ceil(CONFIG.warm_up_seconds * fps / step), CONFIG.min_warm_up_frames)
    pipeline = Pipeline(detector, fps / step, min_confidence=min_confidence)
    for warm_up_number in reversed(range(number, max(number - step * step_count - 1, 0), -step)):
        frame = reader.read_frame(warm_up_number)
        result = pipeline.update(frame.image, frame.time)
    return result.detections


def find_unlabelled(xyxy: np.ndarray, known_xyxy: np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the (n, 4) boxes that overlap none of the (m, 4) known boxes."""
    smaller_areas = np.minimum(boxes.compute_areas(xyxy)[:, None], boxes.compute_areas(known_xyxy))
    overlaps = boxes.compute_intersections(xyxy, known_xyxy) / np.maximum(smaller_areas, 1e-9)
    return overlaps.max(axis=1, initial=0) < CONFIG.labelled_overlap_fraction


def match_boxes(first: np.ndarray, second: np.ndarray, min_iou: float) -> list[tuple[int, int, float]]:
    """Match two (n, 4) arrays of xyxy boxes one to one, by descending IoU. Return both indices and the IoU."""
    iou = boxes.compute_iou(first, second)
    matches = []
    while iou.max(initial=0) >= min_iou:
        row, column = divmod(int(iou.argmax()), iou.shape[1])
        matches.append((row, column, float(iou[row, column])))
        iou[row] = 0
        iou[:, column] = 0
    return matches


def count_corrections(prelabels: Detections, labels: Detections) -> int:
    """Return how many boxes were added, deleted or changed to turn `prelabels` into `labels`.

    Examples
    --------
    >>> prelabels = Detections([[0, 0, 10, 20], [30, 0, 40, 20], [60, 0, 70, 20]])
    >>> count_corrections(prelabels, Detections([[0, 0, 10, 20], [32, 0, 42, 20]]))
    2
    """
    matches = match_boxes(prelabels.xyxy, labels.xyxy, CONFIG.same_object_iou)
    unchanged_count = sum(
        np.allclose(prelabels.xyxy[row], labels.xyxy[column], rtol=0, atol=0.01)
        and prelabels.class_id[row] == labels.class_id[column]
        and prelabels.column("ignore")[row] == labels.column("ignore")[column]
        for row, column, _ in matches
    )
    return len(prelabels) + len(labels) - len(matches) - int(unchanged_count)
