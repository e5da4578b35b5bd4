"""Decides, for every format, which images and regions are known background.

Everything outside the boxes of a sample is trained and scored as background. Readers only report what a file states
(`ImageStatus`, `BoxKind` and `SourceProperties`); the rules that tell "empty" from "unlabelled" are all here.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sitecascade.core.boxes import clip_boxes, get_sizes
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus
from sitecascade.io.labels.box_table import CLASS, IMAGE, KIND, TRACK, XYXY, BoxKind


@dataclass(frozen=True)
class BackgroundRules:
    """Thresholds for labels that do not state whether an image without boxes is empty."""

    # A video is densely labelled if this fraction of the labelled frames directly follow another.
    min_consecutive_fraction: float = 0.5
    # Below this fraction of labelled frames or images, the job is taken to be unfinished.
    min_labelled_fraction: float = 0.5
    # Objects leave the view one or two at a time. If more vanish at once, the labelling was interrupted.
    max_objects_beside_gap: int = 2
    # Fewer images without boxes than this are negatives, however small the set is.
    min_unlabelled_image_count: int = 5
    # A longer run of images without boxes at the end of a list has not been labelled yet.
    max_trailing_fraction: float = 0.15


_RULES = BackgroundRules()
_HINT = "if they contain no object, pass --all-frames"


def add_ignore_regions(builder: AnnotationBuilder, table: np.ndarray) -> np.ndarray:
    """Cover each object whose extent is unknown with an ignore region, and return the new box table.

    A point or line is extended by the median object size. If the set has no box to take a size from, the image is
    marked as unlabelled. For training, an inverted or zero-area box is covered too.
    """
    sizes = get_sizes(table[:, XYXY])
    is_object = table[:, KIND] == BoxKind.OBJECT
    for row in table[is_object & (sizes < 0).any(axis=1)]:
        location = f"{builder.source}, {builder.records[int(row[IMAGE])].name}"
        builder.add_warning("a box has a negative width or height", location)
    is_valid = is_object & (sizes > 0).all(axis=1)
    is_unknown = table[:, KIND] == BoxKind.UNKNOWN_EXTENT
    regions = table[is_unknown]
    if builder.options.results:
        return table[~is_unknown]
    if not builder.options.for_scoring:
        regions = np.concatenate([regions, table[is_object & ~is_valid]])
    if not len(regions):
        return table
    objects = table[is_valid]
    objects = objects[np.argsort(objects[:, IMAGE], kind="stable")]
    margins = {
        class_id: _compute_median_size(objects, class_id) for class_id in np.unique(regions[:, CLASS]) if len(objects)
    }
    new_rows = []
    for region in regions:
        record = builder.records[int(region[IMAGE])]
        location = f"{builder.source}, {record.name}"
        if not len(objects):
            if region[KIND] == BoxKind.UNKNOWN_EXTENT:
                builder.add_warning("a point or line has no box, so its image is left out", location)
                record.status = ImageStatus.UNLABELLED
            continue
        minimum, maximum = np.sort(region[XYXY].reshape(2, 2), axis=0)
        start, stop = np.searchsorted(objects[:, IMAGE], [region[IMAGE], region[IMAGE] + 1])
        boxes = objects[start:stop, XYXY]
        if ((boxes[:, :2] <= minimum) & (maximum <= boxes[:, 2:])).all(axis=1).any():
            continue  # key points of an object that has a box
        margin = np.zeros(2)
        if region[KIND] == BoxKind.UNKNOWN_EXTENT or (minimum == maximum).any():
            margin = margins[region[CLASS]]
            builder.add_warning("a point or line has no box, so the area around it is an ignore region", location)
        region[XYXY] = clip_boxes(np.concatenate([minimum - margin, maximum + margin]), *record.size or (np.inf,) * 2)
        region[KIND] = BoxKind.IGNORE_REGION
        region[TRACK] = -1
        new_rows.append(region)
    return np.vstack([table[~is_unknown], *new_rows])


def select_labelled_images(builder: AnnotationBuilder, table: np.ndarray) -> list[int]:
    """The indices of the records that are fully labelled. Adds records for the empty frames that a file omits."""
    properties = builder.properties
    options = builder.options
    box_counts = np.bincount(table[:, IMAGE].astype(np.int64), minlength=len(builder.records))
    is_inferred = not (properties.is_complete or options.results)
    unlabelled: set[int] = set()
    if properties.omits_empty_frames and (is_inferred or options.all_frames):
        _add_empty_frames(builder, box_counts)
    elif is_inferred and not options.all_frames:
        if properties.lists_every_frame:
            unlabelled = _find_unlabelled_frames(builder, box_counts)
        elif not _follows_reference_scorer(builder):
            unlabelled = _find_unlabelled_images(builder, box_counts)
    return [
        index
        for index, record in enumerate(builder.records)
        if record.status != ImageStatus.UNLABELLED and index not in unlabelled
    ]


def _compute_median_size(objects: np.ndarray, class_id: float) -> np.ndarray:
    same_class = objects[objects[:, CLASS] == class_id]
    return np.median(get_sizes((same_class if len(same_class) else objects)[:, XYXY]), axis=0)


def _follows_reference_scorer(builder: AnnotationBuilder) -> bool:
    return builder.options.for_scoring and builder.properties.has_reference_scorer


def _list_gaps(positions: np.ndarray, start: int, stop: int) -> list[range]:
    """The runs within `range(start, stop)` before, between and after the sorted `positions`; some are empty."""
    return [range(before + 1, after) for before, after in pairwise([start - 1, *positions.tolist(), stop])]


def _find_empty_gaps(
    builder: AnnotationBuilder, positions: np.ndarray, box_counts: np.ndarray, start: int, stop: int
) -> list[range]:
    """The runs of frames without boxes that are empty, given the positions and box counts of the labelled frames."""
    if len(positions) < 2 or np.mean(np.diff(positions) == 1) < _RULES.min_consecutive_fraction:
        return []
    gaps = _list_gaps(positions, start, stop)
    padded_counts = np.pad(box_counts, 1)
    is_empty = np.maximum(padded_counts[:-1], padded_counts[1:]) <= _RULES.max_objects_beside_gap
    is_empty &= len(positions) >= _RULES.min_labelled_fraction * (stop - start)
    if _follows_reference_scorer(builder):
        # TrackEval scores every frame of the sequence. Without its length, the file may cover only a part of it.
        is_empty[slice(None) if builder.properties.frame_count else slice(1, -1)] = True
    return [gap for gap, flag in zip(gaps, is_empty.tolist(), strict=True) if flag and gap]


def _add_empty_frames(builder: AnnotationBuilder, box_counts: np.ndarray) -> None:
    step = builder.options.frame_step or 1
    frames = np.array([record.frame for record in builder.records], np.int64)
    positions, indices = np.unique((frames - 1) // step, return_index=True)
    start = int(positions[0]) if len(positions) else 0
    stop = int(positions[-1]) + 1 if len(positions) else 0
    if builder.options.all_frames or builder.options.for_scoring:
        start = 0
        stop = max(stop, -(-(builder.properties.frame_count or 0) // step))
    if builder.options.all_frames:
        gaps = _list_gaps(positions, start, stop)
    else:
        gaps = _find_empty_gaps(builder, positions, box_counts[indices], start, stop)
    builder.check_limits(sample_count=len(builder.records) + sum(map(len, gaps)))
    size = builder.records[0].size if builder.records else None
    builder.add_frames([position * step + 1 for gap in gaps for position in gap], size)


def _find_unlabelled_frames(builder: AnnotationBuilder, box_counts: np.ndarray) -> set[int]:
    records = builder.records
    order = np.array(sorted(range(len(records)), key=lambda index: records[index].frame or 0), np.int64)
    positions = np.flatnonzero(box_counts[order])
    unlabelled = {index for index in np.flatnonzero(box_counts == 0).tolist() if _is_only_listed(builder, index)}
    for gap in _find_empty_gaps(builder, positions, box_counts[order[positions]], 0, len(order)):
        unlabelled.difference_update(order[gap.start : gap.stop].tolist())
    if unlabelled:
        message = f"{len(unlabelled):,} of {len(records):,} frames have no shapes and are taken as unlabelled"
        builder.add_warning(f"{message}; {_HINT}", builder.source)
    return unlabelled


def _find_unlabelled_images(builder: AnnotationBuilder, box_counts: np.ndarray) -> set[int]:
    if not box_counts.any():
        return set()  # a list of images, which can be given to a detector; training rejects it
    indices_by_split = defaultdict(list)
    for index, record in enumerate(builder.records):
        if record.status != ImageStatus.UNLABELLED:
            indices_by_split[record.splits].append(index)
    unlabelled: set[int] = set()
    for indices in indices_by_split.values():
        is_candidate = [not box_counts[index] and _is_only_listed(builder, index) for index in indices]
        candidates = [index for index, flag in zip(indices, is_candidate, strict=True) if flag]
        if len(indices) - len(candidates) >= _RULES.min_labelled_fraction * len(indices):
            trailing_count = is_candidate[::-1].index(False)
            is_unfinished = trailing_count > _RULES.max_trailing_fraction * len(indices)
            candidates = indices[-trailing_count:] if is_unfinished else []
        if len(candidates) >= _RULES.min_unlabelled_image_count:
            unlabelled.update(candidates)
    if unlabelled:
        message = f"{len(unlabelled):,} of {len(box_counts):,} images have no shapes and are taken as unlabelled"
        builder.add_warning(f"{message}; {_HINT}", builder.source)
    return unlabelled


def _is_only_listed(builder: AnnotationBuilder, index: int) -> bool:
    return builder.records[index].status == ImageStatus.LISTED
