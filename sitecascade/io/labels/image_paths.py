"""The image file of each record, and reading it with a check against the labelled size."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.io.images import image_size, read_image
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageRecord
from sitecascade.io.labels.directories import normalize_name


@dataclass(frozen=True)
class ImageFile:
    """Reads an image, and raises `InputError` unless it has the `size` that its labels declare."""

    path: Path
    size: tuple[int, int] | None

    def __call__(self) -> np.ndarray:
        image = read_image(self.path)
        self.validate_size(image.shape[1], image.shape[0])
        return image

    def validate_size(self, width: int, height: int) -> None:
        if self.size is not None and self.size != (width, height):
            cause = ", which is the image without its EXIF rotation" if self.size == (height, width) else ""
            raise InputError(f"{self.path} is {width}x{height}, but its labels are for {format_size(self.size)}{cause}")


def format_size(size: tuple[int, int]) -> str:
    """Format (width, height) as `640x480`."""
    return f"{size[0]}x{size[1]}"


def validate_image_sizes(data: Dataset) -> None:
    """Raise `InputError` if an image file does not have its labelled size. Reads only the headers."""
    for sample in data:
        if sample.path and sample.size:
            ImageFile(sample.path, sample.size).validate_size(*image_size(sample.path))


def resolve_image_paths(builder: AnnotationBuilder, records: Sequence[ImageRecord]) -> list[Path | None]:
    """The image file of each record, or None if it is missing.

    A path that exists is used as it is. A stale path is matched by file name, but only to a directory that no other
    directory in the labels maps to: a missing `neg/2.png` is not `pos/2.png`.
    """
    tree = builder.image_tree
    paths = [record.path or tree.find_exact_image(record.name, record.base_directory) for record in records]
    stale_indices = [index for index, path in enumerate(paths) if path is None]
    for index in stale_indices:
        paths[index] = _find_unique_match(builder, records[index])
    if stale_indices:
        given_directories = [normalize_name(unquote(record.name)).rpartition("/")[0] for record in records]
        claims = defaultdict(set)
        for path, given_directory in zip(paths, given_directories, strict=True):
            if path is not None:
                claims[path.parent].add(given_directory)
        for index in stale_indices:
            path = paths[index]
            if path is not None and len(claims[path.parent]) > 1:
                has_same_name = given_directories[index].rpartition("/")[2] == normalize_name(path.parent.name)
                paths[index] = path if has_same_name else None
    for path, count in Counter(filter(None, paths)).items():
        if count > 1:
            raise InputError(f"{builder.source}: the image {path} is labelled twice; give one label file, or one split")
    return paths


def _find_unique_match(builder: AnnotationBuilder, record: ImageRecord) -> Path | None:
    matches = builder.image_tree.find_images(record.name, record.base_directory, next(iter(record.splits), None))
    if len(matches) > 1:
        raise InputError(
            f"{builder.source}: {record.name} could be {matches[0]} or {matches[1]}; "
            "give the right image directory, and the labels with --labels"
        )
    return matches[0] if matches else None
