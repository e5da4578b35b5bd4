"""Frame numbers in image file names, which are all that survives a round trip through a labelling tool."""

import re
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from sitecascade.core.errors import InputError
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus, format_frame_name
from sitecascade.io.labels.directories import get_base_name, normalize_name, strip_image_suffix
from sitecascade.io.labels.manifest import Manifest

_CVAT_PREFIX = "frame"
# Label Studio puts a hash in front of an uploaded file's name, and Roboflow appends one.
_FRAME_STEM = re.compile(
    r"(?:[0-9a-f]{8}(?:-|__))?(?:(?P<prefix>.+)_)?(?P<number>[0-9]{6,7})(?:_[a-z]{3,4}\.rf\.[0-9a-z]+)?", re.IGNORECASE
)


class FrameName(NamedTuple):
    """The parts of a name such as `site_000123.jpg`. `video_key` is comparable with `get_video_key`."""

    video_key: str
    number: int


class FrameOrigin(Enum):
    """Where the frame numbers of a set of labels come from."""

    NONE = auto()
    DECLARED = auto()  # the label file, a manifest or CVAT's naming scheme
    FILE_NAMES = auto()  # the pattern of `format_frame_file_name`, which other programs use with other meanings


def format_frame_file_name(video_name: str, frame: int) -> str:
    """The name under which `sample` writes a frame. `frame_000012` is avoided: CVAT counts it from 0."""
    return f"{_get_prefix(video_name)}_{frame:06d}.jpg"


def get_video_key(path: Path) -> str:
    """The name of a video as it appears in `FrameName.video_key`."""
    return _normalize_prefix(_get_prefix(path.resolve().stem))


def parse_frame_name(name: str) -> FrameName | None:
    """Split an image name into the video and the number, or return None if it has another pattern."""
    match = _FRAME_STEM.fullmatch(strip_image_suffix(get_base_name(unquote(name))))
    return FrameName(_normalize_prefix(match["prefix"] or ""), int(match["number"])) if match else None


def assign_frame_numbers(builder: AnnotationBuilder, manifest: Manifest | None) -> FrameOrigin:
    """Set `frame` on the records if their names identify the frames of one video.

    If the names refer to several videos and the caller gave one of them, the other records become unlabelled.
    """
    records = builder.records
    if all(record.frame for record in records):
        return FrameOrigin.DECLARED
    if any(record.frame for record in records):
        return FrameOrigin.NONE
    if manifest is not None:
        frames = [manifest.frames.get(strip_image_suffix(get_base_name(record.name))) for record in records]
        if all(frames) and len(set(frames)) == len(frames):
            for record, frame in zip(records, frames, strict=True):
                record.frame = frame
            return FrameOrigin.DECLARED
    names = []
    for record in records:
        if (name := parse_frame_name(record.name)) is None:
            return FrameOrigin.NONE
        names.append(name)
    video_keys = {name.video_key for name in names}
    video_path = builder.options.video_path
    video_key = get_video_key(video_path) if video_path and len(video_keys) > 1 else names[0].video_key
    numbers = [name.number for name in names if name.video_key == video_key]
    if not numbers or len(set(numbers)) < len(numbers):
        return FrameOrigin.NONE
    properties = builder.properties
    is_cvat = video_key == _CVAT_PREFIX and not properties.is_image_task and (properties.is_cvat_export or 0 in numbers)
    if not is_cvat and (0 in numbers or (video_path is None and not _are_sampled_frames(names))):
        return FrameOrigin.NONE
    for record, name in zip(records, names, strict=True):
        if name.video_key != video_key:
            record.status = ImageStatus.UNLABELLED
            continue
        record.frame = name.number + 1 if is_cvat else name.number
        if is_cvat and record.status == ImageStatus.COMPLETE and properties.format in ("YOLO", "Pascal VOC"):
            record.status = ImageStatus.LISTED  # CVAT writes a label file for every frame
    properties.lists_every_frame = is_cvat
    return FrameOrigin.DECLARED if is_cvat else FrameOrigin.FILE_NAMES


def validate_file_names(builder: AnnotationBuilder, video_path: Path, frame_count: int | None) -> None:
    """Raise `InputError` unless the names alone show that their numbers are frame numbers of this video."""
    records = [record for record in builder.records if record.frame]
    name = parse_frame_name(records[0].name)
    assert name is not None
    if name.video_key not in ("", get_video_key(video_path)):
        raise InputError(
            f"{builder.source} labels images such as {get_base_name(records[0].name)}, which are not named after "
            f"{video_path.name}; give the video that they were sampled from, or put the images beside the labels"
        )
    if 1 < len(records) == max(record.frame or 0 for record in records) < (frame_count or 0):
        raise InputError(
            f"{builder.source}: the images are numbered 1 to {len(records)} without gaps, which need not be frame "
            f"numbers of {video_path.name}; put the images beside the labels, so that they can be compared with it"
        )


def rename_frames_without_files(builder: AnnotationBuilder) -> None:
    """Give CVAT's `frame_000012` the name of a video frame where the export has no such image."""
    for record in builder.records:
        if record.frame and not builder.image_tree.find_images(record.name, record.base_directory):
            record.name = format_frame_name(record.frame)


def _are_sampled_frames(names: list[FrameName]) -> bool:
    """Whether the names can be those that `sample` gives, and follow no well-known scheme for photographs."""
    video_key = names[0].video_key
    if any(name.video_key != video_key for name in names) or video_key in ("", _CVAT_PREFIX):
        return False
    is_voc_name = re.fullmatch(r"20\d\d", video_key)  # 2011_000003
    has_times = all(re.fullmatch(r"[12]?\d[0-5]\d[0-5]\d", str(name.number)) for name in names)
    return not is_voc_name and not (has_times and re.search(r"20\d{6}$", video_key))  # IMG_20240131_162740


def _get_prefix(video_name: str) -> str:
    return "video" if _normalize_prefix(video_name) == _CVAT_PREFIX else video_name


def _normalize_prefix(prefix: str) -> str:
    """Tools replace or drop the spaces and punctuation in file names."""
    return re.sub(r"[\W_]", "", normalize_name(prefix))
