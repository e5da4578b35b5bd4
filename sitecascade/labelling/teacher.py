"""Labels for a video from any detector, the teacher."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sitecascade.core.dataset import Dataset, Sample, Video
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_class_names, with_min_confidence
from sitecascade.core.errors import InputError
from sitecascade.labelling.active_learning import find_unlabelled
from sitecascade.labelling.frame_reader import FrameReader, FrameSelection
from sitecascade.labelling.frame_sampling import sample_frames
from sitecascade.labelling.pseudo_labels import (
    PseudoLabelConfig,
    StaticBoxDetector,
    filter_detections,
    find_persistent_boxes,
)
from sitecascade.slicing.factory import build_tiled_detector
from sitecascade.slicing.tiled import TiledDetector

_SURVEY_FRAMES_PER_SAMPLE = 5  # evenly spaced frames from which each labelled frame is chosen


@dataclass(frozen=True)
class Teacher:
    """A detector restricted to `class_names_`, which its `class_id` column indexes."""

    detector: Detector
    class_names_: tuple[str, ...]
    source_class_ids: tuple[int, ...]
    min_confidence_: float

    @classmethod
    def create(
        cls, detector: Detector, classes: Sequence[str] | None, min_confidence: float, tiles: str | None = "auto"
    ) -> Teacher:
        """Slice `detector`, unless it is sliced already, and keep the named `classes`; by default all."""
        known_names = get_class_names(detector) or ("object",)
        names = tuple(dict.fromkeys([classes] if isinstance(classes, str) else classes or known_names))
        if not get_class_names(detector) and len(names) == 1:
            known_names = names
        if unknown := [name for name in names if name not in known_names]:
            raise InputError(f"the teacher has no class named {unknown[0]!r}; it has {', '.join(known_names)}")
        class_ids = tuple(known_names.index(name) for name in names)
        if not isinstance(detector, TiledDetector):
            detector = build_tiled_detector(detector, tiles, classes=class_ids)
        return cls(detector, names, class_ids, min_confidence)

    def with_min_confidence(self, min_confidence: float) -> Teacher:
        return Teacher(self.detector, self.class_names_, self.source_class_ids, min_confidence)

    def __call__(self, image: np.ndarray) -> Detections:
        detections = with_min_confidence(self.detector, self.min_confidence_)(image)
        rows, class_ids = np.nonzero(detections.class_id[:, None] == self.source_class_ids)
        return detections[rows].replace(class_id=class_ids)


def label_with_teacher(
    video: Video | Dataset,
    teacher: Detector,
    classes: Sequence[str] | None = None,
    *,
    frames: tuple[int, int] | None = None,
    frame_count: int = 45,
    min_confidence: float = PseudoLabelConfig.positive_confidence,
    tiles: str | None = "auto",
    progress: Callable[[str, int, int | None], None] = lambda label, done, total: None,
) -> Dataset:
    """Label frames of a video with a teacher model, for `CascadeDetector.fit`.

    Confident boxes that a neighbouring frame confirms are objects, uncertain ones are ignore regions, and boxes whose
    content never changes are background. In a clip under a minute, a static box that is confident in most frames is
    an object that stands still.

    Parameters
    ----------
    video : Video or Dataset
        A video, or labelled frames of one. Those frames keep their labels, and the teacher labels others.
    teacher : callable
        Any detector, from a BGR image to `Detections`.
    classes : sequence of str, optional
        The teacher's classes to label. By default those of the labels, or else each that it finds often enough.
    frames : (first, last), optional
        The range to choose from, counted from 1.
    frame_count : int
        How many frames the teacher labels. It runs on twice as many.
    min_confidence : float
        The teacher's confidence from which a box can be an object.
    tiles : "auto", a grid such as "3x2", or None
        How the teacher is sliced. "auto" is two-pass slicing.
    progress : callable, optional
        Called with a step's name, the completed count and the total.

    Returns
    -------
    Dataset
        Frames of the video, with an `ignore` column in their labels.

    Raises
    ------
    InputError
        If the teacher finds fewer than 10 confident, moving objects of a class.

    Examples
    --------
    >>> import sitecascade as sc
    >>> teacher = sc.load_detector("yolox_nano.onnx")  # doctest: +SKIP
    >>> data = sc.label_with_teacher(sc.read_video("site.mp4"), teacher, ["person"])  # doctest: +SKIP
    >>> detector = sc.CascadeDetector().fit(data)  # doctest: +SKIP
    """
    if not 0 < min_confidence <= 1:
        raise InputError(f"the teacher's min_confidence must be above 0 and at most 1, not {min_confidence}")
    if frame_count < 2:
        raise InputError(f"frame_count must be 2 or more, not {frame_count}")
    labelled = video if isinstance(video, Dataset) else Dataset([], video=video)
    if labelled.video is None:
        raise InputError("a teacher needs a video, but these labels are for independent images")
    if len(labelled) and not classes:
        classes = labelled.class_names if set(labelled.class_names) <= set(get_class_names(teacher)) else None
    config = PseudoLabelConfig(positive_confidence=min_confidence)
    model = Teacher.create(teacher, classes, config.ignore_confidence, tiles)
    class_names = model.class_names_
    if len(labelled):
        labelled = _align_classes(labelled, class_names)
        class_names = labelled.class_names

    assert labelled.video is not None
    reader = FrameReader(labelled.video)
    survey = reader.select_spaced_frames(_SURVEY_FRAMES_PER_SAMPLE * frame_count, frames)
    chosen = sample_frames(FrameSelection(reader, survey), frame_count)
    labelled_numbers = {sample.frame for sample in labelled}
    numbers = [sample.frame for sample in chosen if sample.frame and sample.frame not in labelled_numbers]
    true_labels = Detections.merge(sample.labels for sample in labelled)
    last = min(frames[1], reader.frame_count) if frames else reader.frame_count
    samples = _label_frames(model, reader, numbers, last, true_labels, config, progress)
    ordered = sorted([*labelled, *samples], key=lambda sample: sample.frame or 0)
    return _validate_positive_counts(Dataset(ordered, class_names, labelled.video), bool(classes), config)


def _align_classes(labelled: Dataset, teacher_names: tuple[str, ...]) -> Dataset:
    """Order the labels' classes as the teacher's. A class that only one side labels would be learnt as background."""
    if len(labelled.class_names) == len(teacher_names) == 1:
        return labelled
    if set(labelled.class_names) != set(teacher_names):
        raise InputError(
            f"the labels have the classes {', '.join(labelled.class_names)} and the teacher "
            f"{', '.join(teacher_names[:5])}{', ...' * (len(teacher_names) > 5)}; select the same ones with --classes"
        )
    return labelled.with_classes(teacher_names)


def _label_frames(
    teacher: Teacher,
    reader: FrameReader,
    numbers: Sequence[int],
    last_number: int,
    true_labels: Detections,
    config: PseudoLabelConfig,
    progress: Callable[[str, int, int | None], None],
) -> list[Sample]:
    step = max(round(config.neighbour_seconds * reader.video.fps), 1)
    has_neighbours = step / reader.video.fps <= config.max_neighbour_seconds
    neighbour_numbers = {
        number: [number + step if number + step <= last_number else max(number - step, 1)] if has_neighbours else []
        for number in numbers
    }
    required = sorted({*numbers}.union(*neighbour_numbers.values()))
    static_detector = StaticBoxDetector(config)
    detections = {}
    sizes = {}
    for frame in FrameSelection(reader, required):
        detections[frame.number] = teacher(frame.image)
        if frame.number in neighbour_numbers:
            static_detector.add_frame(frame.image)
            sizes[frame.number] = (frame.image.shape[1], frame.image.shape[0])
        progress("Running the teacher", len(detections), len(required))
    duration_seconds = (max(numbers, default=0) - min(numbers, default=0)) / reader.video.fps
    samples = []
    for index, number in enumerate(numbers):
        xyxy = detections[number].xyxy
        # A true label at the same position shows that a static box is an object.
        is_static = static_detector.find_static_boxes(index, xyxy) & find_unlabelled(xyxy, true_labels.xyxy)
        if duration_seconds < config.max_standstill_seconds:
            is_static &= ~find_persistent_boxes(xyxy, [detections[other] for other in numbers], config)
        neighbours = [detections[other] for other in neighbour_numbers[number]]
        labels = filter_detections(detections[number], neighbours, is_static, config)
        samples.append(Sample(f"frame {number}", labels, number, sizes[number]))
    return samples


def _validate_positive_counts(data: Dataset, requires_all_classes: bool, config: PseudoLabelConfig) -> Dataset:
    """Return `data` with the classes that have enough positives."""
    labels = Detections.merge(sample.labels for sample in data)
    counts = np.bincount(labels.class_id[~labels.column("ignore")], minlength=len(data.class_names))
    is_sufficient = counts >= config.min_positive_count
    if not (is_sufficient.all() if requires_all_classes else is_sufficient.any()):
        class_id = counts.argmin() if requires_all_classes else counts.argmax()
        raise InputError(
            f"the teacher finds too little: {counts[class_id]} moving boxes of {data.class_names[class_id]!r} with a "
            f"confidence of {config.positive_confidence:g} or more in {len(data)} frames, and training needs "
            f"{config.min_positive_count}; lower --teacher-confidence, or label a few frames with `sitecascade label`"
        )
    return data.with_classes([name for name, is_kept in zip(data.class_names, is_sufficient, strict=True) if is_kept])
