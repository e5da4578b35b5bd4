"""MOTChallenge and its variants: one row per box, with frames and pixels from 1."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sitecascade.core.boxes import from_xywh
from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS, AnnotationBuilder
from sitecascade.io.labels.delimited_text import DelimitedText, is_numeric, normalize_column_name
from sitecascade.io.labels.directories import find_dataset_root, has_image_suffix, read_list_file
from sitecascade.io.labels.sequence_info import SequenceInfo, read_sequence_info
from sitecascade.io.labels.values import (
    MAX_COORDINATE_PIXELS,
    MAX_FRAME_NUMBER,
    MAX_ID,
    parse_frame_number,
    parse_integer,
)
from sitecascade.io.text import read_text

_FRAME, _TRACK, _LEFT, _TOP, _WIDTH, _HEIGHT, _FLAG, _CLASS, _VISIBILITY, _LAST = range(10)
_COLUMN_COUNTS = range(6, 11)
_COLUMN_LIMITS = (MAX_FRAME_NUMBER, MAX_ID, *[MAX_COORDINATE_PIXELS] * 8)
_HEADER = re.compile(
    r"frame\w*,(track\w*|object|obj|target)?id(entity)?(number)?,"
    r"(bb|bbox|box)?(left|x),(bb|bbox|box)?(top|y),(bb|bbox|box)?(w|width),(bb|bbox|box)?(h|height)"
    r"(,(conf\w*|score|flag|mark|active|valid|consider\w*|notignored)(,(x|wx|worldx|class|classid)(,\w*){0,2})?)?,*"
)
# CVAT writes through Datumaro, which prints the box and the visibility as Python floats.
_PYTHON_FLOAT = r"-?\d+\.(?:0|\d*[1-9])(?:e-\d+)?"
_CVAT_ROW = re.compile(rf"\d+,-?\d+,(?:{_PYTHON_FLOAT},){{4}}[01],-?\d+,{_PYTHON_FLOAT}")
_CVAT_SIGNATURE_ROW_COUNT = 100

_MOT17_CLASSES = range(1, 14)
_MOT17_PEDESTRIAN = 1
_MOT17_DISTRACTORS = (2, 7, 8, 12)  # person on vehicle, static person, distractor, reflection
_MOT20_DISTRACTORS = (*_MOT17_DISTRACTORS, 6)  # and non-motorised vehicle
_VISDRONE_CLASSES = range(12)
_VISDRONE_IGNORE_REGION = 0
_VISDRONE_LEVELS = (-1, 0, 1, 2)  # of truncation and occlusion


def is_mot_table(text: DelimitedText) -> bool:
    """Whether a table starts with a row of numbers, or with MOTChallenge's header over such a row."""
    rows = (cells for _, cells in text)
    first = next(rows, None)
    if first is None:
        return True
    if sum(map(is_numeric, first)) >= 2:
        return is_numeric(first[0]) and not any(map(has_image_suffix, first))
    is_mot_header = _HEADER.fullmatch(",".join(map(normalize_column_name, first)))
    return bool(is_mot_header) and all(map(is_numeric, filter(None, next(rows, []))))


def get_class_numbers(names: Sequence[str]) -> list[int]:
    """The value of column 8 for each class: its name if all are numbers, else its index from 1; -1 if unnamed."""
    if not names or tuple(names) == (UNNAMED_CLASS,):
        return [-1]
    if all(re.fullmatch(r"0|[1-9][0-9]{0,6}", name) for name in names):
        return [int(name) for name in names]
    return list(range(1, len(names) + 1))


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read one MOTChallenge file, with the `seqinfo.ini` and `labels.txt` of its sequence."""
    (path,) = files
    properties = builder.properties
    is_ground_truth_file = path.name.lower() == "gt.txt"
    info = SequenceInfo()
    if path.name.lower() in ("gt.txt", "det.txt") and (info_file := _find_file(find_dataset_root(path), "seqinfo.ini")):
        info = read_sequence_info(info_file, builder)
    names_file = _find_file(path.parent, "labels.txt") if is_ground_truth_file else None
    with builder.open_source(path):
        text = DelimitedText(read_text(path))
        table = _parse_table(text, builder)
        is_cvat = names_file is not None and _has_cvat_rows(text)
        step = builder.options.frame_step or 1
        table[:, _FRAME] = (table[:, _FRAME] - 1) * step + 1
        parse_frame_number(table[:, _FRAME].max(initial=1))
        empty_frames = info.empty_frames if is_ground_truth_file else None
        frames = np.union1d(table[:, _FRAME], empty_frames or []).astype(np.int64)
        builder.add_frames(frames.tolist(), info.size)

        flags = table[:, _FLAG] if table.shape[1] > _FLAG else np.ones(len(table))
        confidences, ignore = parse_flag_column(flags, builder)
        numbers, properties.variant = _read_class_numbers(table)
        if not holds_results(flags, builder):
            distractors = None if names_file else _get_distractor_classes(table, numbers, info)
            if properties.variant == "VisDrone":
                ignore |= numbers == _VISDRONE_IGNORE_REGION
            elif distractors:
                properties.variant = "MOT20" if distractors == _MOT20_DISTRACTORS else "MOT16/17"
            if distractors and builder.options.for_scoring:
                ignore = (numbers != _MOT17_PEDESTRIAN) | (flags == 0)
                # Confidence 0 marks a non-target that is not a distractor: a prediction on it is a false positive.
                confidences = (~ignore | np.isin(numbers, distractors)).astype(float)
                numbers = np.full(len(table), _MOT17_PEDESTRIAN)
            elif table.shape[1] == _VISIBILITY + 1:
                ignore |= find_invisible_boxes(table[:, _VISIBILITY], builder)
        offset = 0 if is_cvat else (1, 1, 0, 0)
        builder.add_boxes(
            np.searchsorted(frames, table[:, _FRAME]),
            from_xywh(table[:, _LEFT : _HEIGHT + 1] - offset),
            confidences,
            _register_classes(numbers, names_file, builder),
            table[:, _TRACK],
            ignore,
        )
    if is_cvat:
        properties.variant = "CVAT export, pixels from 0"
    properties.fps = info.fps
    properties.frame_count = info.frame_count and (info.frame_count - 1) * step + 1
    properties.frame_directory = info.image_directory
    properties.omits_empty_frames = True
    properties.has_reference_scorer = True
    properties.is_complete = empty_frames is not None or holds_results(flags, builder)
    properties.has_unknown_frame_step = is_cvat and builder.options.frame_step is None


def holds_results(column: np.ndarray, builder: AnnotationBuilder) -> bool:
    """Whether column 7 is a confidence. Unless the caller has said so, only 0, 1 and -1 make it a flag."""
    results = builder.options.results
    return not np.isin(column, (-1, 0, 1)).all() if results is None else results


def parse_flag_column(column: np.ndarray, builder: AnnotationBuilder) -> tuple[np.ndarray, np.ndarray]:
    """The confidences and ignore flags in column 7. A confidence of -1 is absent."""
    confidences = np.where(column == -1, 1.0, column) if holds_results(column, builder) else np.ones(len(column))
    return confidences, (column == 0) & (not builder.options.results)


def find_invisible_boxes(visibility: np.ndarray, builder: AnnotationBuilder) -> np.ndarray:
    """The boxes that training must ignore. TrackEval scores them; a column of only zeros is a placeholder."""
    return (visibility == 0) & (not builder.options.for_scoring and bool((visibility > 0).any()))


def _find_file(directory: Path, name: str) -> Path | None:
    return next((path for path in directory.iterdir() if path.name.lower() == name), None)


def _has_cvat_rows(text: DelimitedText) -> bool:
    rows = text.body.split(maxsplit=_CVAT_SIGNATURE_ROW_COUNT)[:_CVAT_SIGNATURE_ROW_COUNT]
    return bool(rows) and all(map(_CVAT_ROW.fullmatch, rows))


def _parse_table(text: DelimitedText, builder: AnnotationBuilder) -> np.ndarray:
    """The numbers of the file. NumPy parses a regular one; the row-by-row parser takes the rest and locates errors."""
    first_row = next(iter(text), None)
    if first_row is None:
        return np.empty((0, 6))
    if short_row := re.search(rf"^[ \t]*\d+(?:[{text.separator}].*)?$", text.title, re.MULTILINE):
        builder.location = f"line {text.title.count('\n', 0, short_row.start()) + 1}"
        raise ValueError("a MOTChallenge row has 6 to 10 columns of numbers, but this one has fewer")
    builder.check_limits(box_count=text.text.count("\n") - text.text.count("\n\n") - 1)
    header = None if any(map(is_numeric, first_row[1])) else first_row[1]
    body = text.body.partition("\n")[2] if header else text.body
    table = _parse_regular_table(body, text.separator)
    if table is None:
        table = _parse_rows(text, header, builder)
    if table.shape[1] == 8 and len(table) and _is_visdrone_detection_table(table):
        raise ValueError(
            "the rows look like VisDrone DET (left, top, width, height, flag, class, truncation, occlusion), which is "
            "not supported; as MOTChallenge, no box would be wider than 1 pixel"
        )
    if (table[:, _FRAME] < 1).any():
        index = int(np.argmax(table[:, _FRAME] < 1))
        builder.location = f"line {[line for line, cells in text if is_numeric(cells[0])][index]}"
        parse_frame_number(table[index, _FRAME])
    return table


def _parse_regular_table(body: str, separator: str) -> np.ndarray | None:
    if not re.search(r"^\d", body, re.MULTILINE):
        return None
    try:
        table = np.loadtxt(io.StringIO(body), delimiter=separator.strip() or None, ndmin=2)
    except ValueError:
        return None
    column_count = table.shape[1]
    is_in_range = column_count in _COLUMN_COUNTS and (np.abs(table) <= _COLUMN_LIMITS[:column_count]).all()
    return table if is_in_range and _are_integers(table[:, :_LEFT]) else None


def _parse_rows(text: DelimitedText, header: list[str] | None, builder: AnnotationBuilder) -> np.ndarray:
    rows: list[list[float]] = []
    for line_number, cells in text:
        builder.location = f"line {line_number}"
        if cells == header or cells[0].startswith("#"):
            continue
        while not cells[-1]:
            cells.pop()
        if len(cells) not in _COLUMN_COUNTS:
            hint = "; for YOLO labels, give their directory" if len(cells) == 5 and "." in cells[-1] else ""
            raise ValueError(f"a MOTChallenge row has 6 to 10 columns, but this one has {len(cells)}{hint}")
        if rows and len(cells) != len(rows[0]):
            raise ValueError(f"this row has {len(cells)} columns, but those before it have {len(rows[0])}")
        rows.append([text.parse_number(cell, limit) for cell, limit in zip(cells, _COLUMN_LIMITS, strict=False)])
        parse_integer(rows[-1][_FRAME])
        parse_integer(rows[-1][_TRACK])
    builder.location = ""
    return np.array(rows) if rows else np.empty((0, 6))


def _are_integers(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


def _is_visdrone_detection_table(table: np.ndarray) -> bool:
    return bool(np.isin(table[:, _WIDTH], (0, 1)).all() and np.isin(table[:, _HEIGHT], _VISDRONE_CLASSES).all())


def _read_class_numbers(table: np.ndarray) -> tuple[np.ndarray, str]:
    """The class number of each row, -1 for none, and a description of what columns 8 to 10 hold."""
    no_classes = np.full(len(table), -1)
    if table.shape[1] <= _CLASS or (table[:, _CLASS] == -1).all():
        return no_classes, "no classes"
    numbers = table[:, _CLASS].astype(np.int64)
    if table.shape[1] > _LAST and ((table[:, _LAST] != -1).any() or (np.abs(table[:, _VISIBILITY]) > 1).any()):
        has_levels = np.isin(table[:, _VISIBILITY:], _VISDRONE_LEVELS).all()
        if has_levels and np.isin(table[:, _CLASS], _VISDRONE_CLASSES).all() and numbers.any():
            return numbers, "VisDrone"
    elif _are_integers(table[:, _CLASS]):
        return numbers, "class in column 8"
    return no_classes, "world position in columns 8 to 10, no classes"


def _get_distractor_classes(table: np.ndarray, numbers: np.ndarray, info: SequenceInfo) -> tuple[int, ...] | None:
    """TrackEval's distractor classes, if this is ground truth of MOT16, 17 or 20: only pedestrians have flag 1."""
    if table.shape[1] != _VISIBILITY + 1 or not np.isin(numbers, _MOT17_CLASSES).all():
        return None
    if info.name.upper().startswith("MOT20"):
        return _MOT20_DISTRACTORS
    is_other = numbers != _MOT17_PEDESTRIAN
    has_mot17_flags = is_other.any() and not is_other.all() and not table[is_other, _FLAG].any()
    return _MOT17_DISTRACTORS if has_mot17_flags or info.name.upper().startswith(("MOT16", "MOT17")) else None


def _register_classes(numbers: np.ndarray, names_file: Path | None, builder: AnnotationBuilder) -> np.ndarray:
    """The class id of each row. Classes are named by `names_file`, or else by their numbers."""
    names = read_list_file(names_file) if names_file else []
    for name in names:
        builder.get_class_id(name)
    used_numbers, inverse = np.unique(numbers, return_inverse=True)
    class_ids = []
    for number in used_numbers.tolist():
        if names and (number == 0 or number > len(names)):
            raise ValueError(f"class {number} has no name in {names_file}, whose lines count from 1")
        class_ids.append(builder.get_class_id(UNNAMED_CLASS if number < 0 else names[number - 1] if names else number))
    return np.array(class_ids, np.int64)[inverse]
