"""CVAT XML 1.1, for images and for video. Corners are in pixels from 0, and frames count from 0."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus
from sitecascade.io.labels.box_table import BoxKind
from sitecascade.io.labels.directories import parse_split_name
from sitecascade.io.labels.documents import read_xml
from sitecascade.io.labels.frame_ranges import parse_frame_ranges
from sitecascade.io.labels.shapes import Bounds, compute_bounds, compute_ellipse_bounds, compute_rotated_bounds
from sitecascade.io.labels.values import (
    has_ignore_attribute,
    parse_flag,
    parse_frame_number,
    parse_integer,
    parse_number,
)

# Our extensions, which CVAT skips. The element in <meta> states that every listed image is labelled or, for video,
# lists the labelled frames. The attribute of <track> holds an identity that differs from the element's unique `id`.
LABELLED_ELEMENT = "labelled_frames"
TRACK_ID_ATTRIBUTE = "track_id"

_EMPTY_TAGS = ("empty", "background", "negative")
_CUBOID_CORNERS = [f"{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br")]
_POINT_SHAPES = ("points", "polyline", "skeleton")


class _Shape(NamedTuple):
    xyxy: Bounds
    kind: BoxKind
    attributes: dict[str, str]


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read CVAT exports. A polygon, ellipse, mask, cuboid or rotated box is replaced by its bounding box."""
    properties = builder.properties
    properties.is_cvat_export = True
    for path in files:
        with builder.open_source(path):
            root = read_xml(path)
            for label in root.iterfind("meta/*/labels/label"):
                if label.find("parent") is None and label.findtext("type") != "tag":
                    builder.get_class_id(label.findtext("name"))
            modes = {(mode.text or "").strip() for mode in root.iterfind("meta//mode")}
            properties.is_image_task = modes == {"annotation"}
            if root.find("track") is not None or ("interpolation" in modes and root.find("image") is None):
                properties.variant = "video"
                _read_tracks(root, builder)
            else:
                properties.variant = "images"
                _read_images(root, builder)


def _read_images(root: Element, builder: AnnotationBuilder) -> None:
    is_complete = root.find(f"meta/{LABELLED_ELEMENT}") is not None
    for position, image in enumerate(root.iterfind("image"), 1):
        builder.location = f"image {position}"
        is_tagged_empty = any(tag.get("label", "").lower() in _EMPTY_TAGS for tag in image.iterfind("tag"))
        image_index = builder.add_image(
            image.attrib["name"],
            (image.get("width"), image.get("height")),
            splits=[parse_split_name(image.get("subset", "")) or builder.file_split],
            status=ImageStatus.COMPLETE if is_complete or is_tagged_empty else ImageStatus.LISTED,
        )
        for element in image:
            if element.tag == "tag":
                continue
            if (shape := _read_shape(element)) is None:
                builder.add_warning(f"the position of a <{element.tag}> cannot be read, so its image is left out")
                builder.records[image_index].status = ImageStatus.UNLABELLED
                continue
            builder.add_box(
                image_index,
                shape.xyxy,
                builder.get_class_id(element.attrib["label"]),
                confidence=shape.attributes.get("score") or None,
                track_id=shape.attributes.get("track_id") or None,
                kind=shape.kind,
                group_id=_read_group_id(element),
            )


def _read_tracks(root: Element, builder: AnnotationBuilder) -> None:
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1 or len(root.findall("meta/project/tasks/task")) > 1:
        raise ValueError("the export holds several videos; export each task separately")
    frames = _read_job_frames(root, builder)
    width, height = (parse_integer(root.findtext(f"meta//original_size/{name}") or 0) for name in ("width", "height"))
    first_index = len(builder.records)
    builder.add_frames((frames + 1).tolist(), (width, height) if min(width, height) > 0 else None, ImageStatus.LISTED)
    builder.properties.lists_every_frame = True
    if builder.properties.is_image_task:
        builder.properties.frame_count = parse_integer(root.findtext("meta/task/size") or 0) or None
    labelled_frames = root.findtext(f"meta/{LABELLED_ELEMENT}")
    if labelled_frames is not None:
        labelled = set(parse_frame_ranges(labelled_frames, builder))
        for record in builder.records[first_index:]:
            record.status = ImageStatus.COMPLETE if record.frame in labelled else ImageStatus.UNLABELLED
    _use_exported_frames(frames, first_index, builder)
    box_count = 0
    track_rows = []
    for track in tracks:
        builder.location = f"track {track.get('id')}"
        class_id = builder.get_class_id(track.attrib["label"])
        track_id = parse_integer(track.get(TRACK_ID_ATTRIBUTE) or track.attrib["id"])
        if len(key_frames := _read_key_frames(track, builder)):
            positions, values = _interpolate_track(key_frames, frames)
            box_count += len(positions)
            builder.check_limits(box_count=box_count)
            track_rows.append((positions, values, class_id, track_id, _read_group_id(track)))
    builder.location = ""
    # CVAT exports each shape as a track of one frame, whose id identifies nothing.
    has_identities = labelled_frames is not None or len(frames) == 1 or any(len(row[0]) > 1 for row in track_rows)
    for positions, values, class_id, track_id, group_id in track_rows:
        confidences, kinds = values[:, 4:].T
        track_id = track_id if has_identities else -1
        builder.add_boxes(first_index + positions, values[:, :4], confidences, class_id, track_id, kinds, group_id)


def _interpolate_track(key_frames: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices into `frames` at which a track is visible, and its corners, confidence and kind there.

    Corners are interpolated linearly. After the last shape the box stays until the end, unless that shape is `outside`.
    """
    numbers = key_frames[:, 0].astype(np.int64)
    is_outside = key_frames[:, -1] != 0
    visible = numbers[~is_outside]
    if len(invalid := visible[frames.take(np.searchsorted(frames, visible), mode="clip") != visible]):
        raise ValueError(f"frame {invalid[0]} is not among the job's frames, {frames[0]} to {frames[-1]}")
    stop = np.searchsorted(frames, numbers[-1]) if is_outside[-1] else len(frames)
    if len(numbers) == 1 and len(frames) > 2 and numbers[0] == frames[-2]:
        stop = len(frames) - 1  # CVAT omits the `outside` marker of a shape on the second to last frame
    positions = np.arange(np.searchsorted(frames, numbers[0]), stop)
    previous = np.searchsorted(numbers, frames[positions], "right") - 1
    positions = positions[~is_outside[previous]]
    previous = previous[~is_outside[previous]]
    corners = [np.interp(frames[positions], numbers, key_frames[:, column]) for column in range(1, 5)]
    return positions, np.column_stack([*corners, key_frames[previous, 5:7]])


def _use_exported_frames(frames: np.ndarray, first_index: int, builder: AnnotationBuilder) -> None:
    """Images saved with the export are the video if they are all of its frames, and separate images otherwise."""
    images = builder.file.absolute().parent / "images"
    first_image = next(images.rglob(f"frame_{frames[0]:06d}.*"), None)
    if first_image is None:
        return
    if frames[-1] == len(frames) - 1:
        builder.properties.frame_directory = first_image.parent
        return
    for record, frame in zip(builder.records[first_index:], frames, strict=True):
        record.name = f"frame_{frame:06d}"


def _read_job_frames(root: Element, builder: AnnotationBuilder) -> np.ndarray:
    """The frames of the job, from 0."""
    step = re.search(r"step\s*=\s*(\d+)", root.findtext("meta//frame_filter", ""))
    start = root.findtext("meta//start_frame")
    stop = root.findtext("meta//stop_frame")
    if not stop:
        visible = (shape for shape in root.iterfind("track/*") if not parse_flag(shape.get("outside")))
        stop = str(max((parse_integer(shape.attrib["frame"]) for shape in visible), default=0))
    first = parse_frame_number(parse_integer(start or 0) + 1)
    last = parse_frame_number(parse_integer(stop) + 1)
    if last < first:
        raise ValueError(f"stop_frame {stop} lies before start_frame {start}")
    frames = range(first - 1, last, max(parse_integer(step[1]), 1) if step else 1)
    builder.check_limits(sample_count=len(frames))
    return np.array(frames)


def _read_key_frames(track: Element, builder: AnnotationBuilder) -> np.ndarray:
    """A row for each shape, sorted by frame: frame, four corners, confidence, kind and the `outside` flag."""
    rows = []
    track_location = builder.location
    for element in track:
        if element.tag == "attribute":
            continue
        builder.location = f"{track_location}, frame {element.get('frame')}"
        shape = _read_shape(element)
        if shape is None:
            raise ValueError(f"the position of a <{element.tag}> cannot be read")
        parts = element.findall("points") or [element]  # a skeleton has the flag on its points
        is_outside = all(parse_flag(part.get("outside")) for part in parts)
        confidence = parse_number(shape.attributes.get("score") or 1)
        rows.append((parse_integer(element.attrib["frame"]), *shape.xyxy, confidence, shape.kind, is_outside))
    builder.location = track_location
    return np.array(sorted(rows, key=lambda row: (row[0], not row[-1])), np.float64)


def _read_group_id(element: Element) -> int:
    return parse_integer(element.get("group_id") or 0) or -1


def _read_shape(element: Element) -> _Shape | None:
    xyxy = _read_bounds(element)
    if xyxy is None:
        return None
    attributes = {item.get("name", "").lower(): (item.text or "").strip() for item in element}
    kind = BoxKind.IGNORE_REGION if has_ignore_attribute(attributes) else BoxKind.OBJECT
    return _Shape(xyxy, BoxKind.UNKNOWN_EXTENT if element.tag in _POINT_SHAPES else kind, attributes)


def _read_bounds(element: Element) -> Bounds | None:
    def read_numbers(*names: str) -> list[float]:
        return [parse_number(element.attrib[name]) for name in names]

    degrees = parse_number(element.attrib["rotation"]) if "rotation" in element.attrib else 0
    match element.tag:
        case "box":
            left, top, right, bottom = read_numbers("xtl", "ytl", "xbr", "ybr")
            return compute_rotated_bounds(compute_bounds((left, right), (top, bottom)), degrees)
        case "ellipse":
            x, y, x_radius, y_radius = read_numbers("cx", "cy", "rx", "ry")
            return compute_ellipse_bounds(x, y, x_radius, y_radius, degrees)
        case "mask":
            left, top, width, height = read_numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "cuboid":
            xs, ys = (read_numbers(*(axis + corner for corner in _CUBOID_CORNERS)) for axis in "xy")
            return compute_bounds(xs, ys)
    point_lists = [part.attrib["points"] for part in element.iter() if part.get("points")]
    if not point_lists or element.tag not in ("polygon", *_POINT_SHAPES):
        return None
    points = [parse_number(value) for text in point_lists for value in re.split("[,;]", text)]
    return compute_bounds(points[::2], points[1::2])
