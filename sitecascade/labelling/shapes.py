"""Conversion between the page's shapes and the zones and calibration files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sitecascade.core.errors import InputError
from sitecascade.core.files import atomic_path
from sitecascade.labelling.edits import Record
from sitecascade.safety.ground import GroundPlane, load_calibration
from sitecascade.safety.layout import SiteLayout, load_layout
from sitecascade.safety.validation import read_json_document

ZONES_FILE = "zones.json"
CALIBRATION_FILE = "calibration.json"
REFERENCE_FILE = "reference.jpg"
_MIN_CALIBRATION_POINT_COUNT = 4
_FILE_KEYS = {"zone": ("zones", "polygon"), "line": ("lines", "points"), "exclusion": ("exclusions", "polygon")}


class ValidatedShapes(NamedTuple):
    """The usable part of a list of shapes."""

    layout: SiteLayout
    errors: list[str | None]  # for each shape
    calibration_points: list[Record]  # empty unless they define a ground plane
    calibration_message: str


def validate_shapes(shapes: Sequence[Record]) -> ValidatedShapes:
    """Validate each shape as `track` would. An invalid shape gets an error message and is left out."""
    document: dict[str, list[Record]] = {key: [] for key, _ in _FILE_KEYS.values()}
    errors: list[str | None] = [None] * len(shapes)
    for index, shape in enumerate(shapes):
        if shape["kind"] not in _FILE_KEYS:
            continue
        key, points_key = _FILE_KEYS[shape["kind"]]
        entry = shape["properties"] | {"name": shape["name"], points_key: shape["points"]}
        namesakes = [other for other in document[key] if shape["name"] and other["name"] == shape["name"]]
        try:
            SiteLayout.from_dict({key: [*namesakes, entry]})
            document[key].append(entry)
        except InputError as error:
            errors[index] = f"Not in {ZONES_FILE}: {error}"
    return ValidatedShapes(SiteLayout.from_dict(document), errors, *_validate_calibration(shapes))


def export_shapes(validated: ValidatedShapes, directory: Path) -> None:
    """Write the zones and calibration files, or delete those that would be empty."""
    layout = validated.layout
    if layout.zones or layout.lines or layout.exclusions:
        reference = directory / REFERENCE_FILE
        replace(layout, reference_image=reference if reference.exists() else None).save(directory / ZONES_FILE)
    else:
        (directory / ZONES_FILE).unlink(missing_ok=True)
    if validated.calibration_points:
        with atomic_path(directory / CALIBRATION_FILE) as temporary_path:
            temporary_path.write_text(json.dumps({"points": validated.calibration_points}) + "\n", encoding="utf-8")
    else:
        (directory / CALIBRATION_FILE).unlink(missing_ok=True)


def import_shapes(shapes: Sequence[Record], directory: Path) -> list[Record]:
    """Return `shapes` with the changes that the user has made to the two files with another program."""
    validated = validate_shapes(shapes)
    drawn = [shape for shape in shapes if shape["kind"] != "calibration"]
    points = [shape for shape in shapes if shape["kind"] == "calibration"]
    if (directory / ZONES_FILE).exists():
        document = load_layout(directory / ZONES_FILE).to_dict()
        drawn = [
            _create_shape(kind, entry.pop("name", ""), entry.pop(points_key), properties=entry)
            for kind, (key, points_key) in _FILE_KEYS.items()
            for entry in document[key]
        ] + [shape for shape, error in zip(shapes, validated.errors, strict=True) if error]
    if (directory / CALIBRATION_FILE).exists():
        load_calibration(directory / CALIBRATION_FILE)
        entries = read_json_document(directory / CALIBRATION_FILE)["points"]
        pairs = [{key: [float(value) for value in entry[key]] for key in ("image", "ground")} for entry in entries]
        incomplete = [shape for shape in points if None in shape["ground"]]
        points = [_create_shape("calibration", "", [pair["image"]], ground=pair["ground"]) for pair in pairs]
        points += incomplete
    return drawn + points


def _create_shape(kind: str, name: str, points: list[list[float]], **fields: Any) -> Record:
    return {"kind": kind, "name": name, "points": points, "ground": [None, None], "properties": {}} | fields


def _validate_calibration(shapes: Sequence[Record]) -> tuple[list[Record], str]:
    points = [shape for shape in shapes if shape["kind"] == "calibration"]
    pairs = [{"image": one["points"][0], "ground": one["ground"]} for one in points if None not in one["ground"]]
    if len(pairs) < _MIN_CALIBRATION_POINT_COUNT:
        message = f"Calibration: {len(pairs)} of {_MIN_CALIBRATION_POINT_COUNT} points have a ground position."
        return [], message if points else ""
    try:
        GroundPlane([pair["image"] for pair in pairs], [pair["ground"] for pair in pairs])
    except InputError as error:
        return [], f"Not in {CALIBRATION_FILE}: {error}"
    return pairs, f"Calibrated from {len(pairs)} points."
