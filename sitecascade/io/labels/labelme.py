"""LabelMe: one JSON file of shapes per image, in pixels from 0."""

import math
from pathlib import Path
from typing import Any

from sitecascade.io.labels.annotation_builder import AnnotationBuilder
from sitecascade.io.labels.box_table import BoxKind
from sitecascade.io.labels.documents import read_json
from sitecascade.io.labels.shapes import compute_bounds, compute_ellipse_bounds
from sitecascade.io.labels.values import has_ignore_attribute, parse_integer, parse_number

_POINT_SHAPES = ("point", "points", "line", "linestrip")


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read the LabelMe files among `files`. Shapes with the same label and `group_id` are one object."""
    for path in files:
        with builder.open_source(path):
            document = read_json(path)
            if isinstance(document, dict) and ("shapes" in document or "imagePath" in document):
                _read_image(document, builder)
    builder.warn_about_images_without_sidecar()


def _read_image(document: dict[str, Any], builder: AnnotationBuilder) -> None:
    size = document.get("imageWidth"), document.get("imageHeight")
    image_index = builder.add_sidecar_image(document.get("imagePath") or "", size)
    for position, shape in enumerate(document["shapes"], 1):
        builder.location = f"shape {position}"
        xs, ys = ([parse_number(point[axis]) for point in shape["points"]] for axis in (0, 1))
        xyxy = compute_bounds(xs, ys)
        if shape.get("shape_type") == "circle":
            radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
            xyxy = compute_ellipse_bounds(xs[0], ys[0], radius, radius, 0)
        kind = BoxKind.OBJECT
        if shape.get("shape_type") in _POINT_SHAPES:
            kind = BoxKind.UNKNOWN_EXTENT
        elif shape["label"] == "__ignore__" or has_ignore_attribute(shape | (shape.get("flags") or {})):
            kind = BoxKind.IGNORE_REGION
        group_id = -1 if shape.get("group_id") is None else parse_integer(shape["group_id"])
        builder.add_box(image_index, xyxy, builder.get_class_id(shape["label"]), kind=kind, group_id=group_id)
