"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with shapes in percent of the image size."""

import re
from pathlib import Path
from typing import Any

from sitecascade.io.images import image_size
from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS, AnnotationBuilder, ImageStatus
from sitecascade.io.labels.box_table import BoxKind
from sitecascade.io.labels.directories import has_image_suffix, parse_split_name
from sitecascade.io.labels.documents import read_json
from sitecascade.io.labels.shapes import Bounds, compute_bounds, compute_ellipse_bounds, compute_rotated_bounds
from sitecascade.io.labels.values import parse_number

_UPLOAD_PREFIX = re.compile(r"^.*/upload/(?:\d+/)?[0-9a-f]{8}-")
_LOCAL_FILE_PREFIX = re.compile(r"^/data/local-files/?\?d=")
_GEOMETRY_KEYS = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points")
_UNREADABLE_KEYS = ("rle", "imageDataURL", "vertices")  # brush masks and vector paths

_Json = dict[str, Any]


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read exports of image tasks. A task without a submitted annotation is unlabelled."""
    for path in files:
        with builder.open_source(path):
            for position, task in enumerate(read_json(path), 1):
                builder.location = f"task {position}"
                builder.properties.variant = "JSON" if "data" in task else "JSON-MIN"
                results = _select_results(task, builder) if "data" in task else _collect_minimal_results(task)
                if results is None:
                    builder.add_warning("a task has no finished annotation, so its image is left out")
                else:
                    _read_task(task, results, builder)


def _select_results(task: _Json, builder: AnnotationBuilder) -> list[_Json] | None:
    annotations = task.get("annotations") or task.get("completions") or []
    finished = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    if len(finished) > 1:
        builder.add_warning("a task has several annotations; the one marked as ground truth, or else the last, is used")
    selected = [item for item in finished if item.get("ground_truth")] or finished
    return selected[-1]["result"] if selected else None


def _collect_minimal_results(task: _Json) -> list[_Json] | None:
    """JSON-MIN has no region ids, so the results of one region are recognised by their geometry."""
    values = [value for field in task.values() if isinstance(field, list) for value in field if isinstance(value, dict)]
    results = [value | {"id": repr([value.get(key) for key in _GEOMETRY_KEYS]), "value": value} for value in values]
    return results if results or task.get("annotation_id") else None


def _read_task(task: _Json, results: list[_Json], builder: AnnotationBuilder) -> None:
    name = _get_image_name(task.get("data", task), builder)
    split = parse_split_name((task.get("meta") or {}).get("split", "")) or builder.file_split
    located = [result for result in results if result.get("original_width")]
    if len({result.get("to_name") for result in located}) > 1:
        raise ValueError("the task shows several images; only tasks with one image can be read")
    size = (located[0]["original_width"], located[0]["original_height"]) if located else (None, None)
    image_index = builder.add_image(name, size, splits=[split])
    # Each tag that applies to a region, such as Rectangle, Labels or Number, writes its own result.
    regions: dict[object, _Json] = {}
    for index, result in enumerate(results):
        if result.get("type") != "relation":
            regions.setdefault(result.get("id", index), {}).update(result["value"])
    for region in regions.values():
        if "sequence" in region:
            raise ValueError("this is a video task; only image tasks can be read")
        if any(key in region for key in _UNREADABLE_KEYS):
            builder.add_warning("a brush mask or vector path cannot be read, so its image is left out")
            builder.records[image_index].status = ImageStatus.UNLABELLED
        elif "x" in region or "points" in region:  # anything else describes the whole image
            xyxy, kind = _read_region(region, *_get_image_size(image_index, builder))
            builder.add_box(image_index, xyxy, builder.get_class_id(_get_class_name(region)), kind=kind)


def _get_class_name(region: _Json) -> str:
    keys = [key for key in region if key.endswith("labels")] + ["choices"]
    if names := next((region[key] for key in keys if region.get(key)), None):
        return names[0]
    return region["taxonomy"][0][-1] if region.get("taxonomy") else UNNAMED_CLASS


def _get_image_name(data: _Json, builder: AnnotationBuilder) -> str:
    """An upload gets a random prefix, which the user's own copy does not have."""
    values = (value.partition("?X-")[0] for value in data.values() if isinstance(value, str))
    name = _LOCAL_FILE_PREFIX.sub("", next(filter(has_image_suffix, values), None) or data["image"])
    if _UPLOAD_PREFIX.match(name) and not builder.image_tree.find_images(name, builder.file.absolute().parent):
        return _UPLOAD_PREFIX.sub("", name)
    return name


def _get_image_size(image_index: int, builder: AnnotationBuilder) -> tuple[int, int]:
    record = builder.records[image_index]
    if record.size is None:
        matches = builder.image_tree.find_images(record.name, record.base_directory)
        if len(matches) != 1:
            raise ValueError(f"the size of {record.name} is unknown, and its boxes are in percent of it")
        record.size = image_size(matches[0])
    return record.size


def _read_region(region: _Json, width: int, height: int) -> tuple[Bounds, BoxKind]:
    def to_pixels(x: object, y: object) -> tuple[float, float]:
        return parse_number(x) * width / 100, parse_number(y) * height / 100

    if "points" in region:
        points = [to_pixels(*point[:2]) for point in region["points"]]
        return compute_bounds([x for x, _ in points], [y for _, y in points]), BoxKind.OBJECT
    x, y = to_pixels(region["x"], region["y"])
    degrees = parse_number(region.get("rotation") or 0)
    if "radiusX" in region:
        return compute_ellipse_bounds(x, y, *to_pixels(region["radiusX"], region["radiusY"]), degrees), BoxKind.OBJECT
    if "height" not in region:  # a key point
        return (x, y, x, y), BoxKind.UNKNOWN_EXTENT
    box_width, box_height = to_pixels(region["width"], region["height"])
    return compute_rotated_bounds((x, y, x + box_width, y + box_height), degrees, (x, y)), BoxKind.OBJECT
