"""YOLO (Ultralytics and Darknet): one text file per image, with centres and sizes as fractions of the image size."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from sitecascade.core.errors import InputError
from sitecascade.io.images import image_size
from sitecascade.io.labels.annotation_builder import MAX_CLASSES, AnnotationBuilder, ImageStatus
from sitecascade.io.labels.directories import normalize_name
from sitecascade.io.labels.frame_names import parse_frame_name
from sitecascade.io.labels.shapes import Bounds, compute_bounds
from sitecascade.io.labels.values import parse_integer, parse_number
from sitecascade.io.labels.yolo_layout import (
    LabelFileIndex,
    find_enclosing_config,
    get_label_directory,
    is_label_file,
    list_configured_images,
    read_class_names,
    read_config,
)
from sitecascade.io.text import read_text

_MAX_COORDINATE_FRACTION = 1.5


class _Variant(Enum):
    """What follows the class number in a row. It is decided once for the whole set."""

    SHAPES = "boxes or polygons"  # a box may be followed by a confidence
    KEY_POINTS = "pose"
    TRACKS = "boxes with track ids"  # a box, an optional confidence and the id


class _Row(NamedTuple):
    line_number: int
    class_number: int
    values: list[float]
    ends_in_integer: bool


class _Image(NamedTuple):
    name: str
    path: Path | None
    splits: list[str]
    label_file: Path | None


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read the set of a `data.yaml`, a Darknet `.data` file or a list of images; without one, the whole tree."""
    label_tree = builder.label_tree
    config_file = files[0] if files else find_enclosing_config(label_tree)
    with builder.open_source(config_file or label_tree.root):
        config = read_config(config_file) if config_file else {}
        names = read_class_names(config, config_file.parent if config_file else label_tree.root, label_tree)
        for name in names.values():
            builder.get_class_id(name)
        has_own_images = builder.image_tree is label_tree
        splits_by_image = list_configured_images(config, files[0], builder) if files and has_own_images else {}
    images = _pair_images_with_labels(splits_by_image, files, builder)
    frame_size = None
    if not any(image.label_file for image in images):
        images, frame_size = _list_frames_without_images(images, builder)
    rows = {image.label_file: _read_rows(image.label_file, names, builder) for image in images if image.label_file}
    with builder.open_source(config_file or label_tree.root):
        variant = _detect_variant([row for file_rows in rows.values() for row in file_rows], "kpt_shape" in config)
    builder.properties.variant = variant.value
    if not names:
        highest = max((row.class_number for file_rows in rows.values() for row in file_rows), default=0)
        names = {number: str(number) for number in range(highest + 1)}
    class_ids = {number: builder.get_class_id(name) for number, name in names.items()}
    requested_splits = set(builder.options.splits)
    for image in images:
        is_skipped = requested_splits and requested_splits.isdisjoint(image.splits)
        width, height = size = frame_size or ((0, 0) if is_skipped or not image.path else image_size(image.path))
        image_index = builder.add_image(
            image.name, size, splits=image.splits, path=image.path, status=_get_status(image)
        )
        if image.label_file and rows[image.label_file]:
            with builder.open_source(image.label_file):
                for row in rows[image.label_file]:
                    builder.location = f"line {row.line_number}"
                    (left, top, right, bottom), confidence, track_id = _parse_row(row.values, variant)
                    xyxy = left * width, top * height, right * width, bottom * height
                    builder.add_box(
                        image_index, xyxy, class_ids[row.class_number], confidence=confidence, track_id=track_id
                    )


def _get_status(image: _Image) -> ImageStatus:
    # CVAT writes a file for every image into `obj_train_data`, labelled or not.
    if image.label_file is None or (image.label_file.parent.name.split("_")[::2] == ["obj", "data"]):
        return ImageStatus.LISTED
    return ImageStatus.COMPLETE


def _pair_images_with_labels(
    splits_by_image: dict[Path, list[str]], config_files: list[Path], builder: AnnotationBuilder
) -> list[_Image]:
    """The images of every directory in which some image has a label file; if there is no such directory, all images."""
    label_tree = builder.label_tree
    image_tree = builder.image_tree
    suffix = config_files[0].suffix.lower() if config_files else ""
    is_configured = bool(splits_by_image)
    has_no_own_labels = image_tree is label_tree and not any(map(is_label_file, label_tree.filter_by_suffix(".txt")))
    index = LabelFileIndex(label_tree, image_tree, has_no_own_labels or (is_configured and suffix in (".yaml", ".yml")))
    if not is_configured:
        split_lists = label_tree.split_lists or image_tree.split_lists
        splits_by_image = {
            path: split_lists.get(normalize_name(path.stem)) or list(filter(None, [image_tree.get_split(path.parent)]))
            for path in image_tree.images
        }
    images = [
        _Image(path.name, path, splits, index.find(path, image_tree.get_split(path.parent)))
        for path, splits in splits_by_image.items()
    ]
    labelled_directories = {image.path.parent for image in images if image.path and image.label_file}
    if not labelled_directories:
        return images
    for directory in sorted({path.parent for path in splits_by_image} - labelled_directories):
        builder.add_warning("no image in this directory has a label file, so it is left out", directory)
    if suffix != ".txt":
        for path in index.list_unused({image.label_file for image in images if image.label_file}):
            builder.add_warning("this label file has no image, so its boxes are left out", path)
    labelled = [image for image in images if image.path and image.path.parent in labelled_directories]
    training_images = [image for image in images if "train" in image.splits] if is_configured else []
    if training_images and not builder.options.splits and not any(image.label_file for image in training_images):
        raise _create_missing_labels_error(training_images[0])
    return labelled


def _list_frames_without_images(
    images: list[_Image], builder: AnnotationBuilder
) -> tuple[list[_Image], tuple[int, int]]:
    """If the label files are named after frames of the caller's video, return their entries and the frame size."""
    text_files = builder.label_tree.filter_by_suffix(".txt")
    frame_files = [path for path in text_files if parse_frame_name(path.stem)]
    video_path = builder.options.video_path
    has_frame_directory = images and not builder.label_tree.root.is_relative_to(builder.image_tree.root)
    if frame_files and (video_path or has_frame_directory):
        from sitecascade.io.video import read_video  # PyAV is slow to import

        frames = [_Image(f"{path.stem}.jpg", None, [], path) for path in frame_files]
        return frames, read_video(video_path or builder.image_tree.root).size
    label_file = next(filter(is_label_file, text_files), None)
    if images and (label_file is None or any(image.path and image.path.stem == label_file.stem for image in images)):
        raise _create_missing_labels_error(images[0])
    if label_file:
        raise InputError(f"{label_file}: its image {label_file.stem} was not found, and YOLO boxes need the image size")
    raise InputError(f"{builder.source}: no images with YOLO labels were found")


def _create_missing_labels_error(image: _Image) -> InputError:
    directory = image.path.parent if image.path else Path()
    return InputError(
        f"{directory}: no image has a label file in {get_label_directory(directory)}; correct that directory's name "
        "or give it with --labels, or give images without objects as --negatives"
    )


def _read_rows(path: Path, names: dict[int, str], builder: AnnotationBuilder) -> list[_Row]:
    rows: list[_Row] = []
    with builder.open_source(path):
        for line_number, line in enumerate(read_text(path).split("\n"), 1):
            cells = line.replace(";", " ").split()
            if len(cells) < 5 or cells[0].endswith(","):
                cells = line.replace(",", " ").split()
            if not cells or cells[0].startswith("#") or (not rows and cells[0].lower().startswith(("class", "label"))):
                continue
            builder.location = f"line {line_number}"
            class_number = parse_integer(cells[0])
            values = [parse_number(cell.replace(",", ".")) for cell in cells[1:]]
            if class_number not in (names or range(MAX_CLASSES)):
                raise ValueError(
                    f"there is no class {class_number}" + (f"; the set names {len(names)}, from 0" if names else "")
                )
            if len(values) < 4:
                raise ValueError(f"a YOLO row has a class and at least 4 numbers, but this one has {len(values)}")
            rows.append(_Row(line_number, class_number, values, cells[-1].isdecimal()))
    return rows


def _detect_variant(rows: list[_Row], has_key_points: bool) -> _Variant:
    if has_key_points:
        return _Variant.KEY_POINTS
    lengths = {len(row.values) for row in rows}
    # Ultralytics appends the id to tracked boxes only, so rows without one may be mixed in.
    longest = max(lengths, default=0)
    has_track_lengths = longest == 5 or (longest == 6 and 4 not in lengths)
    if has_track_lengths and all(row.ends_in_integer for row in rows if len(row.values) == longest):
        return _Variant.TRACKS
    if len(lengths) == 1 and longest > 4 and longest % 3 == 1 and _have_visibility_flags(row.values for row in rows):
        raise ValueError("the rows hold key points with visibility flags; add `kpt_shape` to data.yaml")
    return _Variant.SHAPES


def _have_visibility_flags(rows: Iterable[list[float]]) -> bool:
    return all(flag in (0, 1, 2) for values in rows for flag in values[6::3])


def _parse_row(values: list[float], variant: _Variant) -> tuple[Bounds, float | None, float | None]:
    """The corners as fractions of the image size, the confidence and the track id."""
    track_id = None
    if variant == _Variant.KEY_POINTS:
        values = values[:4]
    elif variant == _Variant.TRACKS and len(values) > 4 and values[-1].is_integer():
        *values, track_id = values
    confidence = None
    if len(values) == 5:
        *values, confidence = values
    if len(values) % 2:
        raise ValueError(
            f"{len(values)} numbers are neither a box nor a polygon; key points need `kpt_shape` in data.yaml"
        )
    if abs(largest := max(values, key=abs)) > _MAX_COORDINATE_FRACTION:
        raise ValueError(f"{largest:g} is not a fraction of the image size; YOLO's numbers lie between 0 and 1")
    if len(values) > 4:
        return compute_bounds(values[::2], values[1::2]), confidence, track_id
    x, y, width, height = values
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), confidence, track_id
