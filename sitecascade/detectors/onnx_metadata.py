"""The metadata that Ultralytics and this package store in an ONNX file."""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.core.output_layouts import LAYOUT_NAMES, LayoutName

_DEFAULT_INPUT_SIZE = (640, 640)
_DEFAULT_MIN_CONFIDENCE = 0.25
_BOX_TASKS = ("detect", "segment", "pose")


@dataclass(frozen=True)
class OnnxMetadata:
    """Validated metadata, with defaults for absent entries.

    Attributes
    ----------
    input_size : (int, int)
        Width and height in pixels, for a graph with dynamic dimensions.
    has_extra_columns : bool
        Whether mask coefficients or keypoints follow the class scores.
    unrolled_batch_size : int or None
        The batch size for which an embedded NMS loop was unrolled; it processes no further images.
    is_nms_free : bool
        Whether the network itself is end-to-end, and has no such loop.
    """

    class_names: tuple[str, ...]
    input_size: tuple[int, int]
    min_confidence: float
    object_size_range: tuple[float, float] | None
    layout_name: LayoutName | None
    has_extra_columns: bool
    unrolled_batch_size: int | None
    is_nms_free: bool


def parse_metadata(entries: Mapping[str, str], path: PathLike) -> OnnxMetadata:
    """Parse the custom metadata of the model at `path`; raise `InputError` for an invalid or unsupported entry."""

    def parse_entry[Value](key: str, convert: Callable[[Any], Value], default: Value) -> Value:
        try:
            return convert(ast.literal_eval(entries[key])) if key in entries else default
        except (ValueError, SyntaxError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise InputError(f"{path}: the metadata entry {key} is invalid: {entries[key][:80]!r}") from error

    task = entries.get("task", "detect")
    if task not in _BOX_TASKS:
        raise InputError(f"{path}: a model for the task {task!r} outputs no axis-aligned boxes")
    if "RTDETR" in entries.get("head", "") or "RT-DETR" in entries.get("description", ""):
        raise InputError(f"{path}: RT-DETR models are not supported")
    layout_name = next((name for name in LAYOUT_NAMES if name == entries.get("layout")), None)
    if "layout" in entries and layout_name is None:
        raise InputError(f"{path}: the metadata entry layout must be one of {', '.join(LAYOUT_NAMES)}")
    has_nms = parse_entry("args", lambda arguments: bool(arguments.get("nms")), False)
    is_nms_free = parse_entry("end2end", bool, False)
    if layout_name is None and (has_nms or is_nms_free):
        layout_name = "end-to-end"
    return OnnxMetadata(
        class_names=parse_entry("names", _parse_names, ()),
        input_size=parse_entry("imgsz", _parse_input_size, _DEFAULT_INPUT_SIZE),
        min_confidence=parse_entry("min_confidence", float, _DEFAULT_MIN_CONFIDENCE),
        object_size_range=parse_entry("object_size_range", _parse_size_range, None),
        layout_name=layout_name,
        has_extra_columns=task != "detect",
        unrolled_batch_size=max(parse_entry("batch", int, 1), 1) if has_nms and not is_nms_free else None,
        is_nms_free=is_nms_free,
    )


def _parse_names(names: Any) -> tuple[str, ...]:
    if not isinstance(names, list | tuple | dict):
        raise TypeError
    return tuple(str(names[index]) for index in range(len(names)))


def _parse_input_size(size: Any) -> tuple[int, int]:
    height, width = (size, size) if isinstance(size, int) else size
    return int(width), int(height)


def _parse_size_range(sizes: Any) -> tuple[float, float] | None:
    if sizes is None:
        return None
    min_size, max_size = map(float, sizes)
    if not 0 <= min_size <= max_size < math.inf:
        raise ValueError
    return min_size, max_size
