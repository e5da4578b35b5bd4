"""Writer of MOTChallenge files and sequences."""

import logging
from collections.abc import Sequence

from sitecascade.core.dataset import LabelMetadata
from sitecascade.io.labels.export_items import ExportItem, ExportSet, TextFiles, format_number, join_lines, warn_if_any
from sitecascade.io.labels.mot import get_class_numbers
from sitecascade.io.labels.sequence_info import SequenceInfo, format_sequence_info

logger = logging.getLogger(__name__)

_STANDARD_CLASSES = range(1, 13)  # the only class numbers that Datumaro accepts without a labels.txt


def get_frame_numbers(items: Sequence[ExportItem]) -> list[int]:
    """The items' own frame numbers if they are those of one video, and otherwise their positions from 1."""
    frames = [item.sample.frame or 0 for item in items]
    return frames if all(frames) and len(set(frames)) == len(frames) else list(range(1, len(frames) + 1))


def format_mot_file(export: ExportSet) -> str:
    """MOTChallenge rows without the other files of a sequence."""
    numbers = get_class_numbers(export.class_names)
    if numbers != [-1] and list(map(str, numbers)) != list(export.class_names):
        legend = ", ".join(f"{number} = {name}" for number, name in zip(numbers, export.class_names, strict=True))
        logger.warning("one MOTChallenge file has no class names (%s); a directory keeps them", legend)
    empty_count = sum(not len(item.sample.labels) for item in export.items)
    warn_if_any(empty_count, "one MOTChallenge file cannot state that frames are empty; a directory can")
    return _format_rows(export.items, numbers)


def format_mot_directory(export: ExportSet, metadata: LabelMetadata, image_suffix: str) -> TextFiles:
    """A sequence, with the class names in `labels.txt` as in CVAT's exports."""
    files = {}
    names = list(export.class_names)
    numbers = get_class_numbers(names)
    if list(map(str, numbers)) != names or not set(numbers) <= set(_STANDARD_CLASSES):
        numbers = list(range(1, len(names) + 1))
        files["gt/labels.txt"] = join_lines(names)
    frames = get_frame_numbers(export.items)
    sizes = {item.sample.size for item in export.items}
    warn_if_any(
        len(sizes) if len(sizes) > 1 else 0, "a MOTChallenge sequence has one size, but the images have several"
    )
    info = SequenceInfo(
        frame_count=max(*frames, metadata.frame_count or 0, 0),
        size=sizes.pop() if len(sizes) == 1 else None,
        fps=metadata.fps,
        empty_frames=[frame for frame, item in zip(frames, export.items, strict=True) if not len(item.sample.labels)],
        image_suffix=image_suffix,
    )
    return files | {"gt/gt.txt": _format_rows(export.items, numbers), "seqinfo.ini": format_sequence_info(info)}


def _format_rows(items: list[ExportItem], class_number_by_id: list[int]) -> str:
    # MOTChallenge ids count from 1, and Datumaro drops an id of 0.
    id_offset = int(
        any(item.sample.labels.tracker_id is not None and 0 in item.sample.labels.tracker_id for item in items)
    )
    return "".join(
        f"{frame},{track_id + id_offset if track_id >= 0 else -1},{format_number(left + 1)},{format_number(top + 1)},"
        f"{format_number(right - left)},{format_number(bottom - top)},{0 if ignore else confidence:.6g},"
        f"{class_number_by_id[class_id]},1\n"
        for frame, item in zip(get_frame_numbers(items), items, strict=True)
        for (left, top, right, bottom), class_id, confidence, track_id, ignore in item.iterate_boxes()
    )
