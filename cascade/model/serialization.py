"""The model file of a detector: its keys, their validation and the migration of older formats."""

from dataclasses import replace
from typing import Any

import numpy as np

from sitecascade.cascade.model.archive import (
    MAX_VALUE,
    Arrays,
    Header,
    decode_ensemble,
    decode_window,
    encode_ensemble,
    encode_window,
    read_archive,
    read_array,
    read_number,
    require_valid,
    write_archive,
)
from sitecascade.cascade.model.box_regressor import BoxRegressor
from sitecascade.cascade.model.camera_views import DESCRIPTOR_PIXELS, CameraViews
from sitecascade.cascade.model.cascade_model import CascadeModel, TrainingSummary
from sitecascade.cascade.model.class_model import ROTATION_MODES, ClassGeometry, ClassModel, Head
from sitecascade.cascade.model.size_prior import MAP_CELLS, MAX_ASPECT, SizePrior
from sitecascade.core.files import PathLike
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.simd import LANES

FORMAT = "sitecascade.cascade"
VERSION = 2
_MAX_ASPECT_COUNT = 16


def save_model(model: CascadeModel, parameters: dict[str, Any], path: PathLike) -> None:
    """Write the model and the parameters that it was trained with, atomically."""
    arrays = {"sketches": model.views.descriptors, "frame_sizes": model.views.frame_sizes}
    for index, class_model in enumerate(model.classes):
        arrays |= _encode_class_arrays(index, class_model)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "channels": model.channels,
        "class_overlap": model.cross_class_nms_iou,
        "min_confidence": model.min_confidence,
        "uses_history": model.uses_history,
        "summary": model.summary and list(model.summary),
        "class_names": model.class_names,
        "classes": [_encode_class_header(class_model) for class_model in model.classes],
        "parameters": parameters,
    }
    write_archive(path, header, arrays)


def load_model(path: PathLike) -> tuple[CascadeModel, dict[str, Any]]:
    """Return the model and its training parameters."""

    def decode(header: Header, arrays: Arrays) -> tuple[CascadeModel, dict[str, Any]]:
        if header["version"] == 1:
            header = _migrate_format_1(header)
        return _decode_model(header, arrays), dict(header["parameters"])

    return read_archive(path, FORMAT, VERSION, "a cascade model", decode)


def _encode_class_header(model: ClassModel) -> Header:
    geometry = model.geometry
    return {
        "class_ids": model.class_ids,
        "window": encode_window(geometry.window),
        "close_up": encode_window(geometry.second_stage_window),
        "smallest": geometry.size_prior.min_scale,
        "largest": geometry.size_prior.max_scale,
        "per_octave": geometry.size_prior.scales_per_octave,
        "heads": len(model.heads),
        "second_look": model.has_second_stage,
        "min_foreground": model.min_foreground,
        "max_overlap": geometry.nms_iou,
        "turns": geometry.rotation_mode,
    }


def _encode_class_arrays(index: int, model: ClassModel) -> dict[str, np.ndarray]:
    arrays = {
        f"{index}.aspects": model.geometry.size_prior.log_aspects,
        f"{index}.maps": model.geometry.size_prior.maps,
        f"{index}.mean_object": model.geometry.mean_object,
    }
    for head_index, head in enumerate(model.heads):
        prefix = f"{index}.{head_index}"
        arrays |= {f"{prefix}.curve": head.platt_parameters, **encode_ensemble(f"{prefix}.cascade", head.cascade)}
        if head.classifier is not None and head.regressor is not None:
            arrays[f"{prefix}.regressor"] = head.regressor.weights
            arrays |= encode_ensemble(f"{prefix}.judge", head.classifier)
        for member, classifier in enumerate(head.class_classifiers):
            arrays |= encode_ensemble(f"{prefix}.class_{member}", classifier)
    return arrays


def _migrate_format_1(header: Header) -> Header:
    """Format 1 has one entry for each class, no time-lapse models and no training summary."""
    return header | {
        "uses_history": False,
        "summary": None,
        "class_names": [entry["name"] for entry in header["classes"]],
        "classes": [entry | {"class_ids": [index]} for index, entry in enumerate(header["classes"])],
    }


def _decode_model(header: Header, arrays: Arrays) -> CascadeModel:
    require_valid(header["channels"] in CHANNEL_SETS, "its channels are unknown")
    descriptors = read_array(arrays, "sketches", np.float32, -1, DESCRIPTOR_PIXELS, DESCRIPTOR_PIXELS)
    views = CameraViews(descriptors, read_array(arrays, "frame_sizes", np.int64, len(descriptors), 2, low=1))
    names = tuple(header["class_names"])
    require_valid(bool(names) and all(isinstance(name, str) for name in names), "its classes have no names")
    class_ids = [class_id for entry in header["classes"] for class_id in entry["class_ids"]]
    is_partition = all(type(class_id) is int for class_id in class_ids) and sorted(class_ids) == list(range(len(names)))
    require_valid(is_partition, "its class ids do not match its class names")
    channel_count = len(CHANNEL_SETS[header["channels"]].channel_names)
    return CascadeModel(
        header["channels"],
        names,
        tuple(_decode_class(entry, arrays, k, len(views), channel_count) for k, entry in enumerate(header["classes"])),
        views,
        read_number(header, "class_overlap", 0, 1),
        read_number(header, "min_confidence", 0, 1),
        bool(header["uses_history"]),
        TrainingSummary(*header["summary"]) if header["summary"] else None,
    )


def _decode_class(entry: Header, arrays: Arrays, index: int, view_count: int, channel_count: int) -> ClassModel:
    geometry = _decode_geometry(entry, arrays, index, view_count)
    class_count = len(entry["class_ids"])
    require_valid(class_count == 1 or (class_count > 1 and entry["second_look"]), "a class group has no classifiers")
    heads = []
    for head_index in range(int(read_number(entry, "heads", 1, 2))):
        prefix = f"{index}.{head_index}"
        cascade = decode_ensemble(arrays, f"{prefix}.cascade", geometry.window, channel_count)
        head = Head(cascade, read_array(arrays, f"{prefix}.curve", np.float64, 2))
        if entry["second_look"]:
            window = geometry.second_stage_window
            weights = read_array(arrays, f"{prefix}.regressor", np.float32, window.width * window.height * LANES + 2, 4)
            names = ["judge", *(f"class_{member}" for member in range(class_count) if class_count > 1)]
            classifier, *by_class = (
                decode_ensemble(arrays, f"{prefix}.{name}", window, channel_count) for name in names
            )
            head = replace(
                head, regressor=BoxRegressor(weights), classifier=classifier, class_classifiers=tuple(by_class)
            )
        heads.append(head)
    model = ClassModel.from_heads(geometry, heads, read_number(entry, "min_foreground", 0, 255))
    return replace(model, class_ids=tuple(entry["class_ids"]))


def _decode_geometry(entry: Header, arrays: Arrays, index: int, view_count: int) -> ClassGeometry:
    log_aspects = read_array(arrays, f"{index}.aspects", np.float64, -1)
    is_valid = 0 < len(log_aspects) <= _MAX_ASPECT_COUNT and np.abs(log_aspects).max() < np.log(2 * MAX_ASPECT)
    require_valid(is_valid, "its shapes are out of range")
    require_valid(entry["turns"] in ROTATION_MODES, "its turns are unknown")
    min_scale = read_number(entry, "smallest", 1, MAX_VALUE)
    size_prior = SizePrior(
        min_scale,
        read_number(entry, "largest", min_scale, MAX_VALUE),
        int(read_number(entry, "per_octave", 1, 16)),
        log_aspects,
        read_array(arrays, f"{index}.maps", np.float64, view_count, 2, MAP_CELLS, MAP_CELLS, low=1),
    )
    return ClassGeometry(
        decode_window(entry["window"]),
        decode_window(entry["close_up"]),
        size_prior,
        read_number(entry, "max_overlap", 0, 1),
        entry["turns"],
        read_array(arrays, f"{index}.mean_object", np.uint8, -1, -1, 3),
    )
