"""The data sets of `train --teacher`."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from sitecascade.cli import models
from sitecascade.cli.console import announce_compilation, format_count, print_message, show_progress
from sitecascade.cli.options import parse_frame_range
from sitecascade.cli.training_sets import DataSelection, load_training_sets
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import list_label_files, load_negatives
from sitecascade.io.video import read_video
from sitecascade.labelling.frame_reader import FrameReader, restrict_to_context
from sitecascade.labelling.teacher import label_with_teacher

_NEGATIVE_FRAME_COUNT = 30  # of a clip given as --negatives


class TeacherOptions(NamedTuple):
    """The flags that configure the teacher."""

    path: Path
    min_confidence: float | None
    job_count: int | None


def load_teacher_sets(
    paths: list[Path],
    labels: list[Path],
    frames: list[str],
    positives: Path | None,
    negatives: list[Path],
    selection: DataSelection,
    options: TeacherOptions,
) -> tuple[list[Dataset], Dataset | None]:
    """Return the videos in `paths`, labelled by the teacher and by their own labels, and a validation set, if any."""
    if not paths or positives:
        raise InputError("--teacher needs a video as DATA, and takes no --positives")
    if len(labels) not in (0, len(paths)) or len(frames) not in (0, 1, len(paths)):
        raise InputError(f"with --teacher, give --labels and --frames once for each of the {len(paths)} videos")
    announce_compilation()
    teacher = models.load_detector(options.path, n_jobs=options.job_count)
    settings: dict[str, Any] = {} if options.min_confidence is None else {"min_confidence": options.min_confidence}
    datasets = []
    validation = None
    for index, path in enumerate(paths):
        frame_flags = frames[index % len(frames) :][:1] if frames else []
        frame_range = parse_frame_range(frame_flags[0]) if frames else None
        if labels or (path.is_dir() and list_label_files(path)):
            # --classes names the teacher's classes, which may differ from those of the labels.
            own = selection._replace(classes=None, one_class=False, val_frames=None if index else selection.val_frames)
            (source,), held_out = load_training_sets([path], labels[index : index + 1], frame_flags, None, [], own)
            validation = validation or held_out
        elif selection.val_frames and not index:
            raise InputError(f"--val-frames needs true labels, and {path} has none")
        else:
            source = Dataset([], video=read_video(path, selection.fps))
        if selection.classes and set(selection.classes) < set(source.class_names):
            source = source.with_classes(selection.classes)
        with show_progress() as progress:
            data = label_with_teacher(
                source, teacher, selection.classes, frames=frame_range, progress=progress, **settings
            )
        if not index and (excluded := parse_frame_range(selection.val_frames, "--val-frames")):
            data = data[[i for i, sample in enumerate(data) if not excluded[0] <= (sample.frame or 0) <= excluded[1]]]
        _print_summary(path, data, source)
        assert data.video is not None
        datasets.append(restrict_to_context(data, FrameReader(data.video)))
    for path in negatives:
        empty = load_negatives(path, fps=selection.fps)
        datasets.append(empty.every(math.ceil(len(empty) / _NEGATIVE_FRAME_COUNT)) if empty.video else empty)
    if selection.one_class:
        return [data.as_one_class() for data in datasets], validation and validation.as_one_class()
    return datasets, validation


def _print_summary(path: Path, data: Dataset, labelled: Dataset) -> None:
    labelled_numbers = {sample.frame for sample in labelled}
    parts = [sample.labels for sample in data if sample.frame not in labelled_numbers]
    is_ignored = Detections.merge(parts).column("ignore")
    print_message(
        f"{path}: the teacher labelled {format_count(int((~is_ignored).sum()), 'box')} and "
        f"{format_count(int(is_ignored.sum()), 'ignore region')} in {format_count(len(parts), 'frame')}"
    )
