"""The format-independent structure that every reader fills."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.dataset import UNNAMED_CLASS as UNNAMED_CLASS
from sitecascade.core.errors import InputError
from sitecascade.io.labels.box_table import COLUMN_COUNT, BoxKind
from sitecascade.io.labels.directories import FileTree, get_base_name, normalize_name, strip_image_suffix
from sitecascade.io.labels.values import (
    MAX_COORDINATE_PIXELS,
    MAX_ID,
    format_value,
    parse_frame_number,
    parse_integer,
    parse_number,
)

logger = logging.getLogger(__name__)

MAX_BOXES = 10_000_000
MAX_SAMPLES = 3_000_000
MAX_CLASSES = 100_000

_MAX_CONFIDENCE = 1.001  # allows for rounding

# Maps the index of an item to its location in the file, such as "line 12".
LocationGetter = Callable[[int], str]


class ImageStatus(Enum):
    """What a label file states about an image. `background.py` decides from this whether the image is used."""

    COMPLETE = auto()  # its labels were saved on purpose, so without boxes it is empty
    LISTED = auto()  # the tool writes this entry whether or not anyone has labelled the image
    UNLABELLED = auto()  # it has no labels, or a shape whose position cannot be read


@dataclass(slots=True)
class ImageRecord:
    """An image or frame that the labels refer to. A relative `name` starts from `base_directory`."""

    name: str
    base_directory: Path
    size: tuple[int, int] | None = None
    frame: int | None = None
    splits: tuple[str, ...] = ()
    path: Path | None = None
    status: ImageStatus = ImageStatus.COMPLETE
    image_id: int | str | None = None


@dataclass(frozen=True)
class ReadOptions:
    """The caller's choices.

    Attributes
    ----------
    splits : requested splits, or empty for all; a reader may skip the files of other splits
    results : whether the boxes are a detector's output; None if unknown
    for_scoring : the labels are loaded without pixels, to be scored and not trained on
    all_frames : every frame or listed image without a box is empty
    frame_step : the frame step of the CVAT job that a MOTChallenge file was exported from
    video_path : the video that the caller gave with the labels
    """

    splits: Sequence[str] = ()
    results: bool | None = None
    for_scoring: bool = False
    all_frames: bool = False
    frame_step: int | None = None
    video_path: Path | None = None


@dataclass
class SourceProperties:
    """Properties of the source that a reader has determined."""

    format: str = ""
    variant: str = ""
    fps: float | None = None
    frame_count: int | None = None
    frame_directory: str | Path = "img1"
    category_ids: tuple[int, ...] | None = None
    is_complete: bool = False  # the file states which images are empty, or holds results: nothing is inferred
    lists_every_frame: bool = False  # there is a record for every frame of a video job
    omits_empty_frames: bool = False  # a frame without a box has no record
    has_reference_scorer: bool = False  # TrackEval or pycocotools define how it is scored
    is_cvat_export: bool = False
    is_image_task: bool = False  # CVAT's frame numbers are indices into a list of image files
    has_unknown_frame_step: bool = False


@dataclass
class AnnotationBuilder:
    """Collects the images and boxes of `source`, whose label files are in `label_tree` and images in `image_tree`."""

    source: Path
    label_tree: FileTree
    image_tree: FileTree
    options: ReadOptions
    properties: SourceProperties = field(default_factory=SourceProperties)
    records: list[ImageRecord] = field(default_factory=list)
    class_ids: dict[str, int] = field(default_factory=dict)
    file: Path = Path()
    file_split: str | None = None
    location: str = ""
    _rows: list[tuple[float, ...]] = field(default_factory=list)
    _tables: list[np.ndarray] = field(default_factory=list)
    _directory: Path = Path()
    _class_ids_by_spelling: dict[object, int] = field(default_factory=dict)
    _class_names_by_key: dict[str, str] = field(default_factory=dict)
    _sidecar_names: set[tuple[Path, str]] = field(default_factory=set)
    _warning_locations: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def open_source(self, file: Path) -> Iterator[None]:
        """Make `file` current, and turn any parsing error into an `InputError` with the file and `location`."""
        self.file = file
        self.location = ""
        self._directory = file.absolute().parent
        self.file_split = self.label_tree.get_split(file)
        try:
            yield
        except InputError:
            raise
        except KeyError as error:
            raise self._create_error(f"{format_value(error.args[0])} is missing") from error
        except RecursionError as error:
            raise self._create_error("the file is nested too deeply") from error
        except (ValueError, OverflowError) as error:
            raise self._create_error(str(error)) from error
        except (TypeError, AttributeError, IndexError) as error:
            raise self._create_error(f"the structure does not follow the format ({error})") from error
        self.location = ""

    @property
    def has_only_frames(self) -> bool:
        """Whether the labels refer to frames by number and name no image files."""
        return all(record.name == format_frame_name(record.frame) for record in self.records)

    def add_warning(self, message: str, location: object = None) -> None:
        """Queue a warning. Equal messages are logged once, with a count and the first location."""
        self._warning_locations.setdefault(message, []).append(str(location or self._format_location()))

    def log_warnings(self) -> None:
        """Log the queued warnings."""
        for message, (first, *others) in self._warning_locations.items():
            logger.warning("%s: %s%s", first, message, f" (and {len(others)} more)" if others else "")

    def get_class_id(self, name: object) -> int:
        """The index of the class `name`. A new name gets the next index."""
        if not isinstance(name, str | int) or not str(name).strip():
            raise ValueError(f"{format_value(name)} is not the name of a class")
        if name not in self._class_ids_by_spelling:
            text = " ".join(unicodedata.normalize("NFC", str(name)).split())
            key = unicodedata.normalize("NFKC", text).casefold().strip(".")
            if (similar := self._class_names_by_key.setdefault(key, text)) != text:
                self.add_warning(
                    f"{format_value(text)} and {format_value(similar)} are read as two classes; "
                    "use one spelling if they are the same class"
                )
            self._class_ids_by_spelling[name] = self.class_ids.setdefault(text, len(self.class_ids))
            if len(self.class_ids) > MAX_CLASSES:
                raise ValueError(f"there are more than {MAX_CLASSES:,} classes, which is the limit")
        return self._class_ids_by_spelling[name]

    def add_image(
        self,
        name: object,
        size: tuple[Any, Any] = (None, None),
        *,
        frame: object = None,
        splits: Iterable[str | None] = (),
        path: Path | None = None,
        status: ImageStatus = ImageStatus.COMPLETE,
        image_id: int | str | None = None,
    ) -> int:
        """Add an image or frame and return its index. A missing or zero `size` is unknown."""
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"{format_value(name)} is not the name of an image")
        width, height = (round(parse_number(length or 0)) for length in size)
        self.check_limits(sample_count=len(self.records) + 1)
        record = ImageRecord(
            unicodedata.normalize("NFC", name.strip()),
            self._directory,
            (width, height) if width > 0 and height > 0 else None,
            None if frame is None else parse_frame_number(frame),
            tuple(filter(None, splits)),
            path,
            status,
            image_id,
        )
        self.records.append(record)
        return len(self.records) - 1

    def add_sidecar_image(self, name: str, size: tuple[Any, Any], status: ImageStatus = ImageStatus.COMPLETE) -> int:
        """Add the image of a label file that describes a single image, and return its index.

        The `name` inside the file is stale once both files are renamed, so an image with the file's own stem is
        preferred.
        """
        file_stem = self.file.stem
        split_lists = self.label_tree.split_lists or self.image_tree.split_lists
        splits = split_lists.get(normalize_name(file_stem)) or [self.label_tree.get_split(self._directory) or ""]
        name = get_base_name(name) or f"{file_stem}.jpg"
        is_stale = strip_image_suffix(name) != file_stem
        if is_stale and (matches := self.image_tree.find_images(f"{file_stem}.jpg", self._directory, splits[0])):
            name = matches[0].name
        elif (self._directory, name) in self._sidecar_names:
            name = file_stem + name[len(strip_image_suffix(name)) :]
        self._sidecar_names.add((self._directory, name))
        return self.add_image(name, size, splits=splits, status=status)

    def warn_about_images_without_sidecar(self) -> None:
        """Report the images that have no label file although others in their directory do."""
        if not self.source.is_dir():
            return
        stems = {normalize_name(strip_image_suffix(record.name)) for record in self.records}
        has_sidecar = {image: normalize_name(image.stem) in stems for image in self.image_tree.images}
        directories = {image.parent for image in has_sidecar if has_sidecar[image]}
        for image in has_sidecar:
            if not has_sidecar[image] and image.parent in directories:
                self.add_warning("this image has no label file, so it is left out", image)

    def add_frames(
        self, frames: Sequence[int], size: tuple[int, int] | None, status: ImageStatus = ImageStatus.COMPLETE
    ) -> None:
        """Add video frames by their validated numbers."""
        self.check_limits(sample_count=len(self.records) + len(frames))
        splits = (self.file_split,) if self.file_split and self.source.is_dir() else ()
        self.records += [
            ImageRecord(format_frame_name(frame), self._directory, size, frame, splits, status=status)
            for frame in frames
        ]

    def add_box(
        self,
        image_index: int,
        xyxy: Sequence[float],
        class_id: int,
        *,
        confidence: object = None,
        track_id: object = None,
        kind: int = BoxKind.OBJECT,
        group_id: int = -1,
    ) -> None:
        """Add one box, in pixels from 0. `kind` is a `BoxKind` or an ignore flag."""
        left, top, right, bottom = xyxy
        if not abs(left) + abs(top) + abs(right) + abs(bottom) <= MAX_COORDINATE_PIXELS:
            left, top, right, bottom = map(parse_number, xyxy)
        score = 1.0 if confidence is None else validate_confidence(parse_number(confidence))
        track = -1 if track_id is None else max(parse_integer(track_id), -1)
        self._rows.append((image_index, left, top, right, bottom, score, class_id, track, kind, group_id))
        if len(self._rows) > MAX_BOXES:
            self.check_limits(box_count=len(self._rows))

    def add_boxes(
        self,
        image_indices: ArrayLike,
        xyxy: np.ndarray,
        confidences: ArrayLike,
        class_ids: ArrayLike,
        track_ids: ArrayLike,
        kinds: ArrayLike,
        group_ids: ArrayLike = -1,
    ) -> None:
        """Add boxes of shape (n, 4) whose numbers are finite. The other arguments broadcast to shape (n,)."""
        columns = (image_indices, *xyxy.T, confidences, class_ids, np.maximum(track_ids, -1), kinds, group_ids)
        if len(xyxy):
            validate_confidence(np.asarray(confidences).max())
            validate_confidence(np.asarray(confidences).min())
        self._tables.append(np.column_stack(np.broadcast_arrays(*columns)))

    def build_box_table(self) -> np.ndarray:
        """All boxes, in the layout of `box_table`."""
        return np.concatenate([np.array(self._rows, np.float64).reshape(-1, COLUMN_COUNT), *self._tables])

    def map_items(
        self, function: Callable[[Any], Any], items: Iterable[Any], get_location: LocationGetter
    ) -> list[Any]:
        """Apply `function` to each item. If it raises, `location` is set to that of the item."""
        results: list[Any] = []
        try:
            results.extend(map(function, items))
        except Exception:
            self.location = get_location(len(results))
            raise
        return results

    def parse_number_column(
        self,
        values: Sequence[Any],
        get_location: LocationGetter,
        parse: Callable[[Any], float] = parse_number,
        limit: float = MAX_COORDINATE_PIXELS,
    ) -> np.ndarray:
        """Parse finite numbers of magnitude up to `limit`. `parse` is called only if `float` fails on the column."""
        with suppress(TypeError, ValueError, OverflowError):
            column = np.fromiter(map(float, values), np.float64, len(values))
            if (np.abs(column) <= limit).all():
                return column
        return np.array(self.map_items(parse, values, get_location), np.float64)

    def parse_id_column(self, values: Sequence[Any], get_location: LocationGetter) -> np.ndarray:
        """Parse integer track ids."""
        column = self.parse_number_column(values, get_location, parse_integer, MAX_ID)
        if (column != np.rint(column)).any():
            self.map_items(parse_integer, values, get_location)
        return column

    def check_limits(self, *, box_count: int = 0, sample_count: int = 0) -> None:
        """Raise `InputError` if a count exceeds `MAX_BOXES` or `MAX_SAMPLES`."""
        if sample_count > MAX_SAMPLES:
            raise self._create_error(f"there are more than {MAX_SAMPLES:,} images or frames, which is the limit")
        if box_count > MAX_BOXES:
            raise self._create_error(f"there are more than {MAX_BOXES:,} boxes, which is the limit")

    def _format_location(self) -> str:
        return f"{self.file}, {self.location}" if self.location else str(self.file)

    def _create_error(self, cause: str) -> InputError:
        return InputError(f"{self._format_location()}: {' '.join(cause.split())[:400]}")


def format_frame_name(frame: int | None) -> str:
    """The sample name of a frame that has no image file."""
    return f"frame {frame}"


def validate_confidence(confidence: float) -> float:
    """Return `confidence`, or raise `ValueError` if it is not a probability."""
    if not 0 <= confidence <= _MAX_CONFIDENCE:
        raise ValueError(
            f"the confidence {confidence:g} is outside 0 to 1; divide percentages by 100, and rescale raw scores"
        )
    return confidence
