"""The zones file: the zones, lines and exclusions of one camera, and the image that they were drawn on."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, atomic_path
from sitecascade.io.images import read_image
from sitecascade.safety.annotation_tools import convert_cvat, convert_labelme
from sitecascade.safety.validation import get_entries, prefix_errors, read_json_document, validate_points
from sitecascade.safety.zones import Line, Zone, validate_inside_frame, validate_polygon

_FILE_KEYS = "zones", "lines", "exclusions", "reference_image", "reference_size"
_ZONE_OPTIONS = "hazard", "time_limit"


@dataclass(frozen=True, eq=False)
class SiteLayout:
    """The geometry of one camera, in the pixels of its reference view.

    Parameters
    ----------
    zones : sequence of Zone
    lines : sequence of Line
    exclusions : sequence of (n, 2) arrays
        Polygons in which nothing is detected.
    reference_image : Path, optional
        The image that the shapes were drawn on. Without it, the reference view is the first frame.
    reference_size : (width, height), optional
        The size of that image, for shapes that were drawn at another resolution than the video's.

    Examples
    --------
    >>> layout = SiteLayout(lines=[Line("gate", [[0, 50], [100, 50]])])
    >>> layout.save("zones.json")
    >>> load_layout("zones.json").lines[0].name
    'gate'
    """

    zones: Sequence[Zone] = ()
    lines: Sequence[Line] = ()
    exclusions: Sequence[np.ndarray] = ()
    reference_image: Path | None = None
    reference_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        polygons = []
        for number, polygon in enumerate(self.exclusions, 1):
            with prefix_errors(f"exclusion {number}"):
                polygons.append(validate_polygon(polygon))
        object.__setattr__(self, "exclusions", tuple(polygons))
        for kind, names in [("zones", [z.name for z in self.zones]), ("lines", [line.name for line in self.lines])]:
            if duplicates := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"two {kind} are named {duplicates[0]!r}")

    def validate_inside(self, frame_size: tuple[float, float] | None) -> None:
        """Raise `InputError` if a shape lies outside a reference view of `frame_size`, (width, height)."""
        for zone in self.zones:
            validate_inside_frame(zone.polygon, frame_size, f"zone {zone.name!r}")
        for line in self.lines:
            validate_inside_frame(line.points, frame_size, f"line {line.name!r}")
        for number, polygon in enumerate(self.exclusions, 1):
            validate_inside_frame(polygon, frame_size, f"exclusion {number}")

    def read_reference_image(self) -> np.ndarray | None:
        """Return the reference image as a BGR array, or `None` if there is none."""
        return None if self.reference_image is None else read_image(self.reference_image)

    def to_dict(self, directory: PathLike = ".") -> dict[str, Any]:
        """Return the content of a zones file that is stored in `directory`."""
        document: dict[str, Any] = {}
        if self.reference_image is not None:
            document["reference_image"] = Path(os.path.relpath(self.reference_image, directory)).as_posix()
        if self.reference_size is not None:
            document["reference_size"] = [int(length) for length in self.reference_size]
        document["zones"] = [
            {"name": zone.name, "polygon": zone.polygon.tolist(), "hazard": zone.hazard, "time_limit": zone.time_limit}
            for zone in self.zones
        ]
        document["lines"] = [{"name": line.name, "points": line.points.tolist()} for line in self.lines]
        document["exclusions"] = [{"polygon": polygon.tolist()} for polygon in self.exclusions]
        return document

    @classmethod
    def from_dict(cls, document: Any, directory: PathLike = ".") -> SiteLayout:
        """Validate the content of a zones file that is stored in `directory`. It may have no shapes."""
        zone_entries = get_entries(document, "zones", ("name", "polygon"))
        _reject_misspelt_keys(document or (), _FILE_KEYS)
        zones = []
        for entry in zone_entries:
            _reject_misspelt_keys(entry, _ZONE_OPTIONS)
            zones.append(Zone(entry["name"], entry["polygon"], **{k: entry[k] for k in _ZONE_OPTIONS if k in entry}))
        lines = [Line(entry["name"], entry["points"]) for entry in get_entries(document, "lines", ("name", "points"))]
        exclusions = [entry["polygon"] for entry in get_entries(document, "exclusions", ("polygon",))]
        image_name = (document or {}).get("reference_image")
        if image_name is not None and not (isinstance(image_name, str) and image_name.isprintable()):
            raise InputError(f'"reference_image" must be a path relative to this file, not {image_name!r}')
        image_path = Path(directory, image_name.replace("\\", "/")) if image_name else None
        return cls(zones, lines, exclusions, image_path, _parse_size((document or {}).get("reference_size")))

    def save(self, path: PathLike) -> None:
        """Write a zones file. The reference image is named by its relative path, and is not copied."""
        document = self.to_dict(Path(path).parent)
        with atomic_path(path) as temporary_path:
            temporary_path.write_text(json.dumps(document, ensure_ascii=False) + "\n", encoding="utf-8")


def load_layout(path: PathLike) -> SiteLayout:
    """Read a zones file, a CVAT XML export or a LabelMe JSON file.

    Parameters
    ----------
    path : path
        Polygons and rectangles of CVAT and LabelMe become zones, or exclusions if their label is `exclusion`.
        Polylines become lines.

    Returns
    -------
    SiteLayout

    Examples
    --------
    >>> SiteLayout([Zone("pit", [[0, 0], [40, 0], [40, 30]], time_limit=60)]).save("zones.json")
    >>> load_layout("zones.json").zones[0].time_limit
    60.0
    """
    path = Path(path)
    document = convert_cvat(path) if path.suffix.lower() == ".xml" else read_json_document(path)
    if isinstance(document, dict) and "shapes" in document:
        document = convert_labelme(document, path)
    with prefix_errors(str(path)):
        layout = SiteLayout.from_dict(document, path.parent)
        if not (layout.zones or layout.lines or layout.exclusions):
            raise InputError('expected at least one entry under "zones", "lines" or "exclusions"')
        if layout.reference_image is not None and not layout.reference_image.is_file():
            raise InputError(f"the reference image {layout.reference_image} does not exist")
    return layout


def load_zones(path: PathLike) -> list[Zone]:
    """Read only the zones of a file that `load_layout` accepts.

    Examples
    --------
    >>> SiteLayout([Zone("pit", [[0, 0], [40, 0], [40, 30]])]).save("zones.json")
    >>> [zone.name for zone in load_zones("zones.json")]
    ['pit']
    """
    return list(load_layout(path).zones)


def _reject_misspelt_keys(keys: Iterable[str], known_keys: Sequence[str]) -> None:
    """Other keys are ignored, but a misspelt one would silently disable a shape or a limit."""
    for key in keys:
        if key not in known_keys and (matches := get_close_matches(key.lower(), known_keys, 1, cutoff=0.85)):
            raise InputError(f'unknown key "{key}"; expected "{matches[0]}"')


def _parse_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    try:
        width, height = validate_points([size], "")[0].round().astype(int).tolist()
    except InputError:
        width = height = 0
    if min(width, height) < 1:
        raise InputError(f'"reference_size" must be [width, height] in pixels, not {size!r}')
    return width, height
