"""COCO: a JSON document of images, categories and annotations, or a list of results. Pixels count from 0."""

from collections.abc import Callable
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from sitecascade.core.boxes import from_xywh
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus
from sitecascade.io.labels.directories import parse_split_name
from sitecascade.io.labels.documents import read_json
from sitecascade.io.labels.shapes import compute_bounds, compute_rotated_bounds
from sitecascade.io.labels.values import format_value, has_ignore_attribute, parse_flag, parse_integer, parse_number

# Values of `info.description` in our own files, in which an image without annotations is known to be empty.
RESULTS_MARK = "sitecascade results"
COMPLETE_LABELS_MARK = "sitecascade labels"


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read COCO files. Classes are matched between files by name; a file or directory name may give the split."""
    properties = builder.properties
    properties.has_reference_scorer = True
    properties.is_complete = True
    category_ids: dict[int, set[str]] = {}
    requested_files = [path for path in files if builder.label_tree.get_split(path) in builder.options.splits]
    for path in requested_files or files:
        with builder.open_source(path):
            document = read_json(path)
            if isinstance(document, list):
                document = _wrap_results_list(document, builder)
            for category_id, class_id in _read_document(document, builder).items():
                category_ids.setdefault(class_id, set()).add(_normalize_id(category_id))
    ids = [next(iter(values)) for _, values in sorted(category_ids.items()) if len(values) == 1]
    if ids and len(set(ids)) == len(builder.class_ids) and all(value.isdecimal() for value in ids):
        properties.category_ids = tuple(map(int, ids))


def _normalize_id(value: object) -> str:
    return str(value).removesuffix(".0")


class _IdMap(dict[object, int]):
    """Maps ids to indices. An id matches whether it is written as 7, 7.0 or "7"."""

    def __init__(self, entity: str) -> None:
        self.entity = entity

    def add(self, entity_id: object, index: int) -> None:
        if self.setdefault(_normalize_id(entity_id), index) != index:
            raise ValueError(f"more than one {self.entity} has the id {format_value(entity_id)}")
        self[entity_id] = index

    def __missing__(self, entity_id: object) -> int:
        index = self.get(_normalize_id(entity_id))
        if index is None:
            raise ValueError(f"no {self.entity} has the id {format_value(entity_id)}")
        return index


def _get_location(index: int) -> str:
    return f"annotation {index + 1}"


def _wrap_results_list(results: list[Any], builder: AnnotationBuilder) -> dict[str, Any]:
    """Build a document around a standard results list. Its images and classes are named by their ids."""
    if results and (not builder.options.for_scoring or builder.options.results is False):
        raise ValueError("a list of COCO results names no images or classes; it can only be scored as predictions")
    builder.properties.variant = "results list"
    image_ids = dict.fromkeys(builder.map_items(itemgetter("image_id"), results, _get_location))
    category_ids = builder.map_items(lambda result: parse_integer(result["category_id"]), results, _get_location)
    return {
        "info": {"description": RESULTS_MARK},
        "images": [{"id": image_id, "file_name": _normalize_id(image_id)} for image_id in image_ids],
        "categories": [{"id": category_id, "name": category_id} for category_id in sorted(set(category_ids))],
        "annotations": results,
    }


def _read_document(document: dict[str, Any], builder: AnnotationBuilder) -> _IdMap:
    """Add the images and boxes of one document, and return its classes by category id."""
    annotations = document.get("annotations") or []
    builder.check_limits(box_count=len(annotations))
    info = document.get("info")
    is_complete = isinstance(info, dict) and info.get("description") in (RESULTS_MARK, COMPLETE_LABELS_MARK)
    builder.properties.is_complete &= is_complete

    def read_column(function: Callable[[Any], Any]) -> list[Any]:
        return builder.map_items(function, annotations, _get_location)

    category_ids = read_column(itemgetter("category_id"))
    class_ids = _read_categories(document.get("categories") or [], category_ids, builder)
    image_indices = _IdMap("image")
    for position, image in enumerate(document["images"], 1):
        builder.location = f"image {position}"
        image_id = image["id"]
        image_index = builder.add_image(
            image["file_name"],
            (image.get("width"), image.get("height")),
            frame=image.get("frame"),
            splits=[parse_split_name(image["split"]) if "split" in image else builder.file_split],
            status=ImageStatus.COMPLETE if is_complete else ImageStatus.LISTED,
            image_id=image_id if isinstance(image_id, int | str) else parse_integer(image_id),
        )
        image_indices.add(image_id, image_index)
    values = list(chain.from_iterable(read_column(_read_box)))
    xyxy = from_xywh(builder.parse_number_column(values, lambda index: _get_location(index // 4)).reshape(-1, 4))
    if any(map(_is_from_cvat, annotations)):
        builder.properties.is_cvat_export = True
        builder.properties.variant = "CVAT export"
    builder.location = ""
    builder.add_boxes(
        read_column(lambda annotation: image_indices[annotation["image_id"]]),
        xyxy,
        builder.parse_number_column(read_column(lambda annotation: annotation.get("score", 1)), _get_location),
        builder.map_items(class_ids.__getitem__, category_ids, _get_location),
        builder.parse_id_column(read_column(_read_track_id), _get_location),
        read_column(_is_ignored),
    )
    return class_ids


def _read_categories(categories: list[Any], used_ids: list[Any], builder: AnnotationBuilder) -> _IdMap:
    """A supercategory without boxes of its own, which Roboflow adds, is not a class."""
    parents = {entry.get("supercategory") for entry in categories if entry.get("supercategory") != entry.get("name")}
    used = set(map(_normalize_id, set(used_ids)))
    class_ids = _IdMap("category")
    for position, category in enumerate(categories, 1):
        builder.location = f"category {position}"
        if _normalize_id(category["id"]) in used or category["name"] not in parents:
            class_ids.add(category["id"], builder.get_class_id(category["name"]))
    return class_ids


def _get_attributes(annotation: dict[str, Any]) -> dict[str, Any]:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _is_from_cvat(annotation: dict[str, Any]) -> bool:
    return "occluded" in _get_attributes(annotation)


def _is_ignored(annotation: dict[str, Any]) -> bool:
    # CVAT sets `iscrowd` on every mask, because COCO ties run-length encoding to that flag.
    is_crowd = parse_flag(annotation.get("iscrowd")) and not (
        _is_from_cvat(annotation) and isinstance(annotation.get("segmentation"), dict)
    )
    return is_crowd or parse_flag(annotation.get("ignore")) or has_ignore_attribute(_get_attributes(annotation))


def _read_track_id(annotation: dict[str, Any]) -> Any:
    track_id = annotation.get("track_id")
    if track_id is None:
        track_id = _get_attributes(annotation).get("track_id")
    return -1 if track_id is None else track_id


def _read_box(annotation: dict[str, Any]) -> list[Any]:
    """Left, top, width and height."""
    box = annotation.get("bbox")
    if isinstance(box, list) and len(box) == 4:
        if "attributes" not in annotation or not (degrees := _get_attributes(annotation).get("rotation")):
            return box
        left, top, width, height = map(parse_number, box)
        bounds = compute_rotated_bounds((left, top, left + width, top + height), parse_number(degrees))
    else:
        polygons = annotation.get("segmentation")
        if box or not polygons or not isinstance(polygons, list):
            raise ValueError("bbox must be a list of four numbers: left, top, width and height")
        points = [parse_number(value) for polygon in polygons for value in polygon]
        bounds = compute_bounds(points[::2], points[1::2])
    left, top, right, bottom = bounds
    return [left, top, right - left, bottom - top]
