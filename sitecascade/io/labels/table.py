"""CSV with a header: one row per box, with pixels from 0 and frames from 1."""

import re
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sitecascade.core.boxes import from_centres, from_xywh
from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS, AnnotationBuilder, format_frame_name
from sitecascade.io.labels.delimited_text import DelimitedText, is_numeric, normalize_column_name
from sitecascade.io.labels.directories import has_image_suffix, parse_split_name
from sitecascade.io.labels.mot import find_invisible_boxes, parse_flag_column
from sitecascade.io.labels.values import MAX_ID, parse_flag, parse_frame_number
from sitecascade.io.text import read_text, unescape_spreadsheet_text

RESULTS_HEADER = "frame,time,image,id,class,confidence,xmin,ymin,xmax,ymax,vx,vy"

# The normalised column names of each role, in order of preference.
_COLUMN_NAMES = {
    "image": "image filename file imagename imagepath filepath path img imageid",
    "frame": "frame framenumber frameno framenum frameid",
    "video": "video videoname videoid sequence seq clip camera cameraid",
    "class": "classname labelname categoryname class label category name classid categoryid cls",
    "track": "trackid trackerid objectid id",
    "confidence": "confidence score conf flag",
    "ignore": "ignore ignored difficult iscrowd",
    "visibility": "visibility",
    "split": "split subset",
    "left": "xmin x1 left xtl bbleft bboxx x",
    "top": "ymin y1 top ytl bbtop bboxy y",
    "right": "xmax x2 right xbr",
    "bottom": "ymax y2 bottom ybr",
    "centre x": "cx xc xcenter xcentre centerx centrex",
    "centre y": "cy yc ycenter ycentre centery centrey",
    "box width": "bboxwidth bbwidth boxwidth bboxw w width",
    "box height": "bboxheight bbheight boxheight bboxh h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
_CLASS_COLUMN_SUFFIX = re.compile(r"(type|class(es)?|labels?|category|kind|species|tag)$")
_CORNERS = ("left", "top", "right", "bottom")
_CENTRE_AND_SIZE = ("centre x", "centre y", "box width", "box height")
_CORNER_AND_SIZE = ("left", "top", "box width", "box height")


class Header(NamedTuple):
    """The column names of a table, the index of each recognised role, and the four roles that give the box."""

    names: list[str]
    columns: dict[str, int]
    box_roles: tuple[str, ...]


def parse_header(names: list[str]) -> Header:
    """Recognise the columns, or raise `ValueError` if those of a box and its image are not among them."""
    if sum(map(is_numeric, names)) >= 4:
        raise ValueError(
            "the CSV has no header; add a first line that names its columns, such as image, class, x, y, w, h"
        )
    keys = list(map(normalize_column_name, names))
    columns = {}
    for role, candidates in _COLUMN_NAMES.items():
        if key := next((key for key in candidates.split() if key in keys), None):
            if keys.count(key) > 1:
                raise ValueError(f"two columns are named {names[keys.index(key)]!r}")
            columns[role] = keys.index(key)
    layouts = (_CORNERS, _CENTRE_AND_SIZE, _CORNER_AND_SIZE)
    box_roles = next((layout for layout in layouts if all(role in columns for role in layout)), None)
    if box_roles is None:
        raise ValueError("the header names no box; expected xmin, ymin, xmax, ymax or left, top, width, height")
    if "image" not in columns and "frame" not in columns:
        raise ValueError("the header names neither an image (image, filename) nor a frame (frame)")
    if "frame" not in columns and "track" in columns and keys[columns["track"]] == "id":
        del columns["track"]  # without frames it only numbers the rows
    if "box width" in box_roles and columns.get("width") == columns["box width"]:
        del columns["width"]
    class_like = [index for index, key in enumerate(keys) if _CLASS_COLUMN_SUFFIX.search(key)]
    if "class" not in columns and len(class_like) == 1:
        columns["class"] = class_like[0]
    return Header(names, columns, box_roles)


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read CSV files. A row with an image or frame but no box declares it empty."""
    for path in files:
        with builder.open_source(path):
            _read_table(DelimitedText(read_text(path)), builder)
    builder.properties.omits_empty_frames = builder.has_only_frames


def _read_table(text: DelimitedText, builder: AnnotationBuilder) -> None:
    builder.check_limits(box_count=text.text.count("\n") - 1)
    rows = iter(text)
    line_number, names = next(rows, (1, []))
    builder.location = f"line {line_number}"
    header = parse_header(names)
    columns = header.columns
    class_source = f"class in column {names[columns['class']]!r}" if "class" in columns else "no classes"
    builder.properties.variant = f"{', '.join(header.box_roles)}; {class_source}"
    builder.properties.is_complete |= text.text.startswith(RESULTS_HEADER)
    box_columns = [columns[role] for role in header.box_roles]
    get_box = itemgetter(*box_columns)
    get_image_key = itemgetter(*(columns[role] for role in ("image", "frame", "split") if role in columns))
    image_indices: dict[object, int] = {}
    box_rows: list[tuple[Any, ...]] = []
    for line_number, cells in rows:
        builder.location = f"line {line_number}"
        if len(cells) != len(names):
            is_truncated = len(cells) <= max(box_columns) and not has_image_suffix(cells[-1])
            if is_truncated or any(cells[len(names) :]):
                raise ValueError(f"this row has {len(cells)} columns, but the header has {len(names)}")
            cells = (cells + [""] * len(names))[: len(names)]
        if cells == names:
            continue
        if (key := get_image_key(cells)) not in image_indices:
            values = {role: cells[index] for role, index in columns.items() if cells[index]}
            image_indices[key] = _add_image(values, text, builder)
        if any(get_box(cells)):
            box_rows.append((*cells, image_indices[key], line_number))
        else:
            builder.properties.is_complete = True  # the file lists its empty frames
    builder.location = ""
    if box_rows:
        _validate_other_columns(box_rows, header)
        _add_boxes(box_rows, header, text, builder)


def _add_image(values: dict[str, str], text: DelimitedText, builder: AnnotationBuilder) -> int:
    if "image" not in values and "frame" not in values:
        raise ValueError("this row names neither an image nor a frame")
    frame = parse_frame_number(text.parse_number(values["frame"], MAX_ID)) if "frame" in values else None
    width, height = (text.parse_number(values.get(role, "0")) for role in ("width", "height"))
    split = parse_split_name(values.get("split", "")) or builder.file_split
    name = unescape_spreadsheet_text(values.get("image", format_frame_name(frame)))
    return builder.add_image(name, (width, height), frame=frame, splits=[split])


def _validate_other_columns(box_rows: list[tuple[Any, ...]], header: Header) -> None:
    """Raise `ValueError` if leaving out a column would merge several videos or classes."""
    columns = header.columns
    if "video" in columns and "image" not in columns and len({row[columns["video"]] for row in box_rows}) > 1:
        raise ValueError(f"the column {header.names[columns['video']]!r} names several videos; use one file for each")
    if "class" in columns:
        return
    for index, name in enumerate(header.names):
        values = set() if index in columns.values() else {row[index].lower() for row in box_rows} - {""}
        are_words = all(re.fullmatch(r"[^\W\d][\w -]*", value) for value in values)
        if len(values) > 1 and are_words and not values <= {"true", "false", "yes", "no", "nan", "none"}:
            raise ValueError(
                f"no column is named class, and {name!r} holds names such as {min(values)!r}; "
                "rename it to class if these are the classes, and otherwise add a class column"
            )


def _add_boxes(
    box_rows: list[tuple[Any, ...]], header: Header, text: DelimitedText, builder: AnnotationBuilder
) -> None:
    """Each of `box_rows` holds the cells of a row, its image index and its line number."""
    columns = header.columns

    def get_location(index: int) -> str:
        return f"line {box_rows[index][-1]}"

    def get_cells(role: str, default: str = "") -> list[str]:
        index = columns.get(role)
        return [default] * len(box_rows) if index is None else [row[index] or default for row in box_rows]

    def parse_column(role: str, default: str = "") -> np.ndarray:
        if text.has_decimal_commas:  # `float` would accept the ambiguous 1.200
            return np.array(builder.map_items(text.parse_number, get_cells(role, default), get_location))
        return builder.parse_number_column(get_cells(role, default), get_location, text.parse_number)

    xyxy = np.column_stack([parse_column(role) for role in header.box_roles])
    if 0 < xyxy.max() <= 1:
        raise ValueError("every coordinate lies between 0 and 1, but a table needs them in pixels")
    if header.box_roles != _CORNERS:
        xyxy = from_centres(xyxy[:, :2], xyxy[:, 2:]) if header.box_roles == _CENTRE_AND_SIZE else from_xywh(xyxy)
    names = get_cells("class", "" if "class" in columns else UNNAMED_CLASS)
    confidences = parse_column("confidence", "1")
    ignore = np.array(list(map(parse_flag, get_cells("ignore"))))
    # A table of frame, id, left, top, width and height is MOTChallenge's, whatever the order of its columns.
    if header.box_roles == _CORNER_AND_SIZE and "track" in columns and "frame" in columns and "image" not in columns:
        builder.properties.variant = "MOTChallenge columns, pixels from 1"
        xyxy -= 1
        names = [UNNAMED_CLASS if name == "-1" else name for name in names]
        confidences, is_flagged = parse_flag_column(confidences, builder)
        ignore |= is_flagged | find_invisible_boxes(parse_column("visibility", "1"), builder)
    class_ids = builder.map_items(
        cache(lambda name: builder.get_class_id(unescape_spreadsheet_text(name))), names, get_location
    )
    track_ids = builder.parse_id_column(get_cells("track", "-1"), get_location)
    builder.add_boxes([row[-2] for row in box_rows], xyxy, confidences, class_ids, track_ids, ignore)
