"""Shapes drawn in CVAT or LabelMe, converted to the content of a zones file."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.io.labels.documents import read_xml
from sitecascade.safety.validation import get_entries, prefix_errors, validate_name, validate_points

_EXCLUSION_LABELS = {"exclusion", "exclusions", "exclude", "ignore", "__ignore__"}
_LINE_TYPES = {"polyline", "line", "linestrip"}
_RECTANGLE_TYPES = {"box", "rectangle"}
_BOOLEANS = {"true": True, "false": False}


class _Shape(NamedTuple):
    type: str
    label: Any
    points: Any
    attributes: dict[str, Any]
    rotation_degrees: float = 0.0


def convert_cvat(path: Path) -> dict[str, Any]:
    """Convert a CVAT XML export that has shapes on one image, or static tracks in one video."""
    root = read_xml(path)
    with prefix_errors(str(path)):
        images = [image for image in root.iterfind("image") if any(shape.tag != "tag" for shape in image)]
        if len(images) > 1:
            names = ", ".join(image.get("name", "") for image in images[:2])
            raise InputError(f"expected shapes on one image, but {len(images)} images have some, such as {names}")
        shapes = [_parse_cvat_track(track) for track in root.iterfind("track")]
        size = [root.findtext(f"meta//original_size/{dimension}") for dimension in ("width", "height")]
        image_name = ""
        for image in images:
            shapes += [_parse_cvat_shape(shape, shape.get("label")) for shape in image if shape.tag != "tag"]
            size = [image.get("width"), image.get("height")]
            image_name = image.get("name", "")
        return _build_document(shapes, size, path.parent, [image_name, f"images/{image_name}"])


def convert_labelme(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """Convert the parsed content of the LabelMe file at `path`."""
    with prefix_errors(str(path)):
        shapes = [
            _Shape(str(entry.get("shape_type") or "polygon"), entry["label"], entry["points"], _get_flags(entry))
            for entry in get_entries(document, "shapes", ("label", "points"))
        ]
        size = [document.get("imageWidth"), document.get("imageHeight")]
        return _build_document(shapes, size, path.parent, [str(document.get("imagePath") or "").replace("\\", "/")])


def _get_flags(entry: dict[str, Any]) -> dict[str, Any]:
    return entry["flags"] if isinstance(entry.get("flags"), dict) else {}


def _parse_cvat_track(track: Element) -> _Shape:
    shapes = [_parse_cvat_shape(shape, track.get("label")) for shape in track if shape.get("outside") != "1"]
    if not shapes or any(shape.points != shapes[0].points for shape in shapes):
        raise InputError(f"track {track.get('id')} ({track.get('label')}) must have the same points in every frame")
    return shapes[0]


def _parse_cvat_shape(element: Element, label: str | None) -> _Shape:
    points: list[list[Any]] = [point.split(",") for point in element.get("points", "").split(";")]
    if element.tag == "box":
        points = [[element.get("xtl"), element.get("ytl")], [element.get("xbr"), element.get("ybr")]]
    attributes = {item.get("name", "").lower(): (item.text or "").strip() for item in element.iterfind("attribute")}
    return _Shape(element.tag, label, points, attributes, _parse_number(element.get("rotation", 0), "rotation"))


def _build_document(
    shapes: Iterable[_Shape], size: list[Any], directory: Path, image_names: list[str]
) -> dict[str, Any]:
    document: dict[str, Any] = {"zones": [], "lines": [], "exclusions": []}
    name_counts: Counter[tuple[str, str]] = Counter()
    for shape in shapes:
        label = validate_name(shape.label, "shape")
        with prefix_errors(f"shape {label!r}"):
            points = _get_vertices(shape)
            key = "lines" if shape.type in _LINE_TYPES else "zones"
            if label.lower() in _EXCLUSION_LABELS:
                key = "exclusions"
            name = str(shape.attributes.get("name") or label)
            name_counts[key, name] += 1
            entry = {"name": name if name_counts[key, name] == 1 else f"{name} {name_counts[key, name]}"}
            document[key].append(entry | {"points" if key == "lines" else "polygon": points} | _get_options(shape))
    if all(size):
        document["reference_size"] = size
    existing = [name for name in image_names if name.isprintable() and (directory / name).is_file()]
    return document | {"reference_image": existing[0] if existing else None}


def _get_vertices(shape: _Shape) -> np.ndarray:
    if shape.type not in {"polygon", *_LINE_TYPES, *_RECTANGLE_TYPES}:
        raise InputError(f"expected a polygon, a rectangle or a polyline, not the type {shape.type!r}")
    points = validate_points(shape.points, "the points")
    if shape.type in _RECTANGLE_TYPES and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        rotation = cv2.getRotationMatrix2D(points.mean(axis=0).tolist(), -shape.rotation_degrees, 1)
        points = points @ rotation[:, :2].T + rotation[:, 2]
    return points


def _get_options(shape: _Shape) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if (hazard := shape.attributes.get("hazard", "")) != "":
        options["hazard"] = _BOOLEANS.get(str(hazard).lower(), hazard)
    if time_limit := shape.attributes.get("time_limit"):
        options["time_limit"] = _parse_number(time_limit, "time_limit") or None  # CVAT's numbers default to 0
    return options


def _parse_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        raise InputError(f'"{name}" must be a number, not {value!r}') from None
