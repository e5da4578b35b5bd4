"""Loads the data sets that the flags of `train` and `search` specify."""

import math
from pathlib import Path
from typing import NamedTuple

from sitecascade.cli.console import print_message
from sitecascade.cli.options import parse_frame_range, select_samples
from sitecascade.core.dataset import Dataset, unify_class_names
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import group_by_split, load_dataset, load_negatives, load_patches
from sitecascade.io.video import is_video

_MAX_NEGATIVE_VIDEO_FRAMES = 30  # neighbouring frames add nothing, and would displace the labelled ones


class DataSelection(NamedTuple):
    """The flags that apply to every data set."""

    split: str | None
    every: int
    classes: list[str] | None
    one_class: bool
    fps: float | None
    val_frames: str | None
    all_frames: bool = False
    frame_step: int | None = None


def load_training_sets(
    data: list[Path],
    labels: list[Path],
    frames: list[str],
    positives: Path | None,
    negatives: list[Path],
    selection: DataSelection,
) -> tuple[list[Dataset], Dataset | None]:
    """Load the training sets, and a validation set if --val-frames or a set's own split provides one."""
    if not data and not positives:
        raise InputError("give DATA to learn from, or --positives and --negatives")
    if not data and not negatives:
        raise InputError("--positives needs --negatives too: images without any object")
    if len(frames) not in (0, 1, len(data)):
        raise InputError(f"--frames is given {len(frames)} times for {len(data)} sets; give it once, or once for each")
    frame_ranges = frames if len(frames) == len(data) else [frames[0] if frames else None] * len(data)
    sources = dict.fromkeys(zip(data, _pair_labels(data, labels), frame_ranges, strict=True))  # a repeat is used once
    loaded = [
        _load_source(*source, selection._replace(val_frames=None) if index else selection)
        for index, source in enumerate(sources)
    ]
    datasets = [training for training, _ in loaded]
    if positives:
        datasets.append(load_patches(positives))
    validation = next((held_out for _, held_out in loaded if held_out), None)
    if validation is None:
        datasets = _select_classes(datasets, selection)
    else:
        *datasets, validation = _select_classes([*datasets, validation], selection)
    class_sets = [set(dataset.class_names) for dataset in datasets if any(len(sample.labels) for sample in dataset)]
    if len(class_sets) > 1 and not set.intersection(*class_sets):
        names = ", ".join(dict.fromkeys(name for dataset in datasets for name in dataset.class_names))
        print_message(f"warning: the sets name different classes ({names}); if they mean the same, add --one-class")
    for path in negatives:
        empty = load_negatives(path, fps=selection.fps)
        datasets.append(empty.every(math.ceil(len(empty) / _MAX_NEGATIVE_VIDEO_FRAMES)) if empty.video else empty)
    return datasets, validation


def _pair_labels(data: list[Path], labels: list[Path]) -> list[Path | None]:
    """Assign the label files in order, either to all sets or to the videos among them."""
    if len(labels) == len(data):
        return list(labels)
    if labels and len(labels) != sum(map(is_video, data)):
        raise InputError(
            f"--labels is given {len(labels)} times for {len(data)} sets; give it once for each video, "
            "and a clip without objects as --negatives"
        )
    remaining = iter(labels)
    return [next(remaining, None) if is_video(path) else None for path in data]


def _load_source(
    path: Path, labels: Path | None, frames: str | None, selection: DataSelection
) -> tuple[Dataset, Dataset | None]:
    """The training samples of one DATA argument, and its validation samples if it has any."""
    split = None if selection.split == "train" else selection.split  # `train` also needs the val split
    data = load_dataset(
        path, labels, split=split, fps=selection.fps, all_frames=selection.all_frames, frame_step=selection.frame_step
    )
    validation = None
    if split is None:
        parts = group_by_split(data)
        if "train" in parts:
            data = parts["train"]
            validation = parts.get("val")
            if len(parts) > 1 and selection.split is None:
                print_message(f"{path}: learning from its train split; --split chooses others")
        elif selection.split:
            raise InputError(f"{labels or path} has no split 'train'")
    if not len(data) or not (selection.all_frames or any(len(sample.labels) for sample in data)):
        raise InputError(f"{labels or path} labels no object; give a clip or images without objects as --negatives")
    training = select_samples(data, frames, selection.every)
    if frame_range := parse_frame_range(selection.val_frames, "--val-frames"):
        validation = data.between(*frame_range)
        if not len(validation):
            raise InputError(f"no labelled frame of {path} lies in --val-frames {selection.val_frames}")
        held_out = set(validation)
        training = training[[index for index, sample in enumerate(training) if sample not in held_out]]
    return training, validation


def _select_classes(datasets: list[Dataset], selection: DataSelection) -> list[Dataset]:
    if requested := selection.classes:
        known = list(dict.fromkeys(name for data in datasets for name in data.class_names))
        if unknown := [name for name in requested if name not in known]:
            raise InputError(f"no class is named {unknown[0]!r}; the labels have {', '.join(known)}")
        datasets = [_keep_classes(data, requested) for data in datasets]
    return [data.as_one_class() for data in datasets] if selection.one_class else unify_class_names(datasets)


def _keep_classes(data: Dataset, requested: list[str]) -> Dataset:
    names = [name for name in requested if name in data.class_names]
    if not names and not data.has_class_names:
        return data  # its boxes may well be of a requested class, so they must not become background
    return data.with_classes(names, keep_ignored=True)
