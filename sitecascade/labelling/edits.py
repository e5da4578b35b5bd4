"""The JSON records that the page edits, their validation, and how edits merge."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError

type Record = dict[str, Any]

MAX_RECORD_COUNT = 2000
_MAX_COORDINATE = 1e8
_MAX_NAME_LENGTH = 100
_SHAPE_KINDS = ("zone", "line", "exclusion", "calibration")


def apply_edit(items: Sequence[Record], removed: Sequence[Record], added: Sequence[Record]) -> list[Record]:
    """Return `items` with `added` at the indices of `removed`. Records are compared by value.

    An edit can be repeated without effect, and edits from two browser tabs merge.

    Examples
    --------
    >>> apply_edit([{"x": 1}, {"x": 2}], removed=[{"x": 1}], added=[{"x": 3}])
    [{'x': 3}, {'x': 2}]
    """
    remaining = [item for item in added if item not in items]
    result = []
    for item in items:
        if item not in removed or item in added:
            result.append(item)
        elif remaining:
            result.append(remaining.pop(0))
    if len(result) + len(remaining) > MAX_RECORD_COUNT:
        raise InputError(f"a frame can hold at most {MAX_RECORD_COUNT} boxes or shapes")
    return result + remaining


def parse_list[Item](values: Any, parse_item: Callable[[Any], Item]) -> list[Item]:
    """Validate a JSON array with `parse_item`."""
    if not isinstance(values, list) or len(values) > MAX_RECORD_COUNT:
        raise InputError(f"expected a list of at most {MAX_RECORD_COUNT} items")
    return [parse_item(value) for value in values]


def parse_name(name: Any) -> str:
    """Validate the name of a class or shape."""
    if not isinstance(name, str) or not 0 < len(name.strip()) <= _MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"a name must have 1 to {_MAX_NAME_LENGTH} printable characters")
    return name.strip()


def parse_box(value: Any, class_count: int) -> Record:
    """Validate `{"xyxy": [left, top, right, bottom], "class_id": index, "ignore": flag}`, in pixels."""
    match value:
        case {"xyxy": [_, _, _, _] as xyxy, "class_id": int(class_id), "ignore": bool(ignore)}:
            left, top, right, bottom = map(_parse_number, xyxy)
            if left < right and top < bottom and 0 <= class_id < class_count:
                return {"xyxy": xyxy, "class_id": class_id, "ignore": ignore}
    raise InputError(f"a box needs xyxy with a positive size, an ignore flag and a class_id below {class_count}")


def parse_shape(value: Any) -> Record:
    """Validate the structure of a zone, line, exclusion or calibration point. Its geometry may still be invalid."""
    match value:
        case {"kind": kind, "name": name, "points": [_, *_] as points, "ground": [_, _] as ground, "properties": {}}:
            if kind in _SHAPE_KINDS and all(isinstance(point, list) and len(point) == 2 for point in points):
                return {
                    "kind": kind,
                    "name": parse_name(name) if kind in ("zone", "line") else "",
                    "points": parse_list(points, lambda point: parse_list(point, _parse_number)),
                    "ground": [None if metres is None else _parse_number(metres) for metres in ground],
                    "properties": value["properties"],
                }
    raise InputError(f"a shape needs a kind ({', '.join(_SHAPE_KINDS)}), a name, points, ground and properties")


def boxes_to_detections(records: Sequence[Record]) -> Detections:
    """Convert box records to columns."""
    xyxy, class_id, ignore = ([record[key] for record in records] for key in ("xyxy", "class_id", "ignore"))
    return Detections(xyxy, class_id=class_id, ignore=ignore)


def detections_to_boxes(detections: Detections) -> list[Record]:
    """Convert columns to box records, leaving out boxes without an area."""
    columns = detections.xyxy.round(2).tolist(), detections.class_id.tolist(), detections.column("ignore").tolist()
    return [
        {"xyxy": xyxy, "class_id": 0 if ignore else class_id, "ignore": ignore}
        for xyxy, class_id, ignore in zip(*columns, strict=True)
        if xyxy[0] < xyxy[2] and xyxy[1] < xyxy[3]
    ]


def _parse_number(value: Any) -> float:
    if not isinstance(value, int | float) or abs(value) > _MAX_COORDINATE or math.isnan(value):
        raise InputError(f"a coordinate must be a number below {_MAX_COORDINATE:,.0f}")
    return value
