"""Turns what a reader has collected into a `Dataset`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sitecascade.core.dataset import UNNAMED_CLASS, Dataset, LabelMetadata, Sample
from sitecascade.core.errors import InputError
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageRecord
from sitecascade.io.labels.background import add_ignore_regions, select_labelled_images
from sitecascade.io.labels.box_table import IMAGE, find_duplicates, merge_groups, split_by_image
from sitecascade.io.labels.directories import SPLITS
from sitecascade.io.labels.image_paths import ImageFile, resolve_image_paths

if TYPE_CHECKING:
    from sitecascade.io.labels.video_matching import VideoSource


def build_dataset(builder: AnnotationBuilder, video: VideoSource | None = None) -> Dataset:
    """Build the data set of the requested splits. `video` must have been validated against the labels."""
    table = merge_groups(builder.build_box_table())
    table = add_ignore_regions(builder, table)
    table = _remove_duplicates(builder, table)
    indices = _filter_by_split(builder, select_labelled_images(builder, table))
    if all(builder.records[index].frame for index in indices):
        indices.sort(key=lambda index: builder.records[index].frame or 0)
    labels = split_by_image(table, len(builder.records))
    records = [builder.records[index] for index in indices]
    paths = _find_image_files(builder, records, video)
    samples = []
    for index, record, name, path in zip(indices, records, _make_names_unique(builder, records), paths, strict=True):
        size = record.size if video is None else video.size
        read = ImageFile(path, size) if path else None
        samples.append(Sample(name, labels[index], record.frame, size, path, read, record.image_id, record.splits))
    builder.log_warnings()
    properties = builder.properties
    format_name = f"{properties.format} ({properties.variant})" if properties.variant else properties.format
    metadata = LabelMetadata(format_name, properties.frame_count, properties.fps)
    return Dataset(samples, tuple(builder.class_ids) or (UNNAMED_CLASS,), video, properties.category_ids, metadata)


def _remove_duplicates(builder: AnnotationBuilder, table: np.ndarray) -> np.ndarray:
    options = builder.options
    if options.results or (options.for_scoring and builder.properties.format == "COCO"):
        return table  # pycocotools counts duplicates
    duplicates = find_duplicates(table, across_tracks=not options.for_scoring)
    for image_index in table[duplicates, IMAGE].astype(np.int64).tolist():
        location = f"{builder.source}, {builder.records[image_index].name}"
        builder.add_warning("a box is labelled twice, and is used once", location)
    return np.delete(table, duplicates, axis=0)


def _filter_by_split(builder: AnnotationBuilder, indices: list[int]) -> list[int]:
    requested = builder.options.splits
    if not requested:
        return indices
    present = {split for index in indices for split in builder.records[index].splits}
    for name in requested:
        if name not in present:
            others = ", ".join(split for split in SPLITS if split in present)
            raise InputError(
                f"{builder.source} has no split {name!r}" + (f", only {others}" if others else "; it has none")
            )
    return [index for index in indices if any(split in requested for split in builder.records[index].splits)]


def _find_image_files(
    builder: AnnotationBuilder, records: list[ImageRecord], video: VideoSource | None
) -> list[Path | None]:
    if builder.options.for_scoring or builder.has_only_frames:
        return [None] * len(records)
    paths = resolve_image_paths(builder, records)
    if video is None and any(paths):
        for record, path in zip(records, paths, strict=True):
            if path is None:
                builder.add_warning("this image of the labels was not found", record.name)
    return paths


def _make_names_unique(builder: AnnotationBuilder, records: list[ImageRecord]) -> list[str]:
    """The names in the labels. A name that several images have is prefixed with the split, or else the directory."""
    names = [record.name for record in records]
    for qualifier in ("split", "directory", None):
        counts = Counter(names)
        if len(counts) == len(names):
            break
        for index, record in enumerate(records):
            if counts[names[index]] == 1:
                continue
            if qualifier is None:
                raise InputError(f"{builder.source}: {record.name} is labelled twice; give one label file")
            directory = record.path.parent if record.path else record.base_directory
            relative_parts = directory.absolute().parts[len(builder.image_tree.root.parts) :]
            names[index] = "/".join([*(record.splits[:1] if qualifier == "split" else relative_parts), record.name])
    return names
