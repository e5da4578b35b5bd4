"""Writes a data set: chooses the file names, calls the format's writer, and copies or encodes the pixels."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from sitecascade.core.boxes import clip_boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import atomic_path, check_output
from sitecascade.core.parallel import thread_map
from sitecascade.io.images import image_size, write_image
from sitecascade.io.labels import cvat_writer, mot_writer, writers
from sitecascade.io.labels.annotation_builder import format_frame_name
from sitecascade.io.labels.directories import get_base_name, normalize_name, parse_split_name, strip_image_suffix
from sitecascade.io.labels.export_items import ExportItem, ExportSet, TextFiles, warn_if_any
from sitecascade.io.labels.image_paths import validate_image_sizes
from sitecascade.io.labels.manifest import MANIFEST_FILE, Manifest, compute_video_fingerprint
from sitecascade.io.labels.output_directory import stage_directory

_FILE_SUFFIXES = {"coco": ".json", "yolo": None, "voc": None, "mot": ".txt", "cvat": ".xml"}
_LABEL_FILE_SUFFIXES = (".json", ".txt", ".xml", ".csv", ".yaml", ".zip")
# Other image types, such as PGM, are skipped by Ultralytics or Datumaro and are therefore written as PNG.
_PORTABLE_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
_FILL_LEVEL = 114  # the grey that Ultralytics pads with
_MAX_STEM_CHARACTERS = 200

_Splits = dict[str, Dataset]


def export_dataset(
    splits: Mapping[str, Dataset], path: Path, format: str, *, with_images: bool = True, is_labelled: bool = True
) -> Path:
    """Write the splits of a data set as one label file or as a directory. See `save_dataset`.

    Without `is_labelled` the output is a task for a labelling tool: frames are written as images, and no file states
    that an image without boxes is empty.
    """
    format = format.strip().lower()
    if format not in _FILE_SUFFIXES:
        raise InputError(f"cannot write the format {format!r}; choose one of {', '.join(_FILE_SUFFIXES)}")
    is_file = path.suffix.lower() in _LABEL_FILE_SUFFIXES and not path.is_dir()
    if is_file and path.suffix.lower() != _FILE_SUFFIXES[format]:
        alternative = f" or a {_FILE_SUFFIXES[format]} file" if _FILE_SUFFIXES[format] else ""
        raise InputError(f"cannot write {path}: {format} needs a directory{alternative}")
    splits = _share_classes(splits)
    for data in splits.values():
        validate_image_sizes(data)
    try:
        if is_file:
            _write_file(splits, check_output(path), format, with_images)
            return path
        with stage_directory(path) as directory:
            if format == "mot":
                for split, data in splits.items():
                    _write_sequence(data, directory / split if len(splits) > 1 else directory, with_images)
            else:
                _write_directory(splits, directory, path, format, with_images, is_labelled)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return path


def _share_classes(splits: Mapping[str, Dataset]) -> _Splits:
    """Give every split its standard name and the same list of classes."""
    names = tuple(dict.fromkeys(name for data in splits.values() for name in data.class_names))
    shared = {}
    for split, data in splits.items():
        standard_name = parse_split_name(split) or ""
        if split and (not standard_name or standard_name in shared):
            raise InputError(f"the splits must be named train, val and test, each once, not {split!r}")
        if data.class_names != names:
            data = data.remap_classes([names.index(name) for name in data.class_names], names)
        shared[standard_name] = data
    return shared or {"": Dataset([])}


def _write_file(splits: _Splits, path: Path, format: str, with_images: bool) -> None:
    # Tiles exist in no file, and their labels are useless without them.
    has_unsaved_images = any(sample.read and not sample.path for data in splits.values() for sample in data)
    writes_images = with_images and format != "mot" and has_unsaved_images
    export = _create_export_set(splits, as_files=writes_images, has_images=writes_images)
    if format == "mot":
        if len(splits) > 1:
            raise InputError(
                f"cannot write {path}: one MOTChallenge file has no splits; pass --split, or give a directory"
            )
        text = mot_writer.format_mot_file(export)
    elif format == "coco":
        text = writers.format_coco(export)
    else:
        text = (cvat_writer.format_cvat_video if _is_video(splits) else cvat_writer.format_cvat_images)(export)
    with atomic_path(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))
        if writes_images:
            with stage_directory(path.with_name(f"{path.stem}_images")) as directory:
                _write_images(splits, [directory / item.name for item in export.items])


def _write_directory(
    splits: _Splits, directory: Path, final_path: Path, format: str, with_images: bool, is_labelled: bool
) -> None:
    has_images = with_images and any(data.video is not None or any(s.read for s in data) for data in splits.values())
    export = _create_export_set(splits, has_images or format in ("yolo", "voc"), has_images, is_labelled)
    first_split = next(iter(splits.values()))
    if format == "cvat" and is_labelled and _is_video(splits):
        _write_text_files(directory, {"annotations.xml": cvat_writer.format_cvat_video(export)})
        if has_images:
            _write_video(first_split, directory)
        return
    if format == "yolo" and len(splits) > 1:  # every image needs a directory that data.yaml names
        export = export._replace(items=[item._replace(split=item.split or "unsplit") for item in export.items])
    if format == "cvat":
        files = {"annotations.xml": cvat_writer.format_cvat_images(export)}
    else:
        format_files = {"coco": writers.format_coco_directory, "yolo": writers.format_yolo_directory}
        files = format_files.get(format, writers.format_voc_directory)(export)
    if manifest := _create_manifest(export, first_split, final_path, is_labelled):
        files[MANIFEST_FILE] = manifest.to_json()
    _write_text_files(directory, files)
    if has_images:
        names = [
            f"JPEGImages/{i.name}" if format == "voc" else f"images/{i.split_prefix}{i.name}" for i in export.items
        ]
        _write_images(splits, [directory / name for name in names], fill_ignore_regions=format == "yolo")


def _write_sequence(data: Dataset, directory: Path, with_images: bool) -> None:
    export = _create_export_set({"": data}, as_files=True, has_images=with_images)
    metadata = data.metadata
    if data.video is not None:
        metadata = metadata._replace(fps=data.video.fps, frame_count=_count_frames(data))
    files = getattr(data.video, "files", ())
    suffix = _choose_common_suffix([file.suffix for file in files] or [item.suffix for item in export.items])
    _write_text_files(directory, mot_writer.format_mot_directory(export, metadata, suffix))
    if with_images and data.video is not None:
        _write_video(data, directory, suffix)
    elif with_images and all(sample.read for sample in data):
        frames = mot_writer.get_frame_numbers(export.items)
        _write_images({"": data}, [directory / "img1" / f"{frame:06d}{suffix}" for frame in frames])
    elif with_images and any(sample.read for sample in data):
        missing_count = sum(not sample.read for sample in data)
        warn_if_any(
            missing_count, "no image is written, because a MOTChallenge sequence needs every frame and some are missing"
        )


def _count_frames(data: Dataset) -> int | None:
    if not hasattr(data.video, "path"):
        return data.metadata.frame_count
    from sitecascade.io.labels.video_matching import count_frames

    return count_frames(data.video)  # type: ignore[arg-type]


def _is_video(splits: _Splits) -> bool:
    """Whether the samples are frames of one video, in order, and not separate image files."""
    data = next(iter(splits.values()))
    are_frames = data.video is not None or all(sample.name == format_frame_name(sample.frame) for sample in data)
    frames = [sample.frame or 0 for sample in data]
    return len(splits) == 1 and are_frames and bool(frames) and all(a < b for a, b in pairwise([0, *frames]))


def _create_manifest(export: ExportSet, data: Dataset, directory: Path, is_labelled: bool) -> Manifest | None:
    frames = {item.stem: int(item.sample.frame or 0) for item in export.items}
    if not frames or not all(frames.values()) or len(set(frames.values())) < len(frames):
        return None
    manifest = Manifest(frames, fps=data.metadata.fps, is_labelled=is_labelled)
    video_path = getattr(data.video, "path", None)
    if video_path is None or data[0].name == format_frame_name(data[0].frame):
        return manifest  # only sampled frames, which have file names, stay linked to their video
    video_path = video_path.resolve()
    directory = directory.resolve()
    link = os.path.relpath(video_path, directory) if video_path.drive == directory.drive else str(video_path)
    return replace(manifest, video=Path(link).as_posix(), video_fingerprint=compute_video_fingerprint(video_path))


def _create_export_set(splits: _Splits, as_files: bool, has_images: bool, is_labelled: bool = True) -> ExportSet:
    """With `as_files`, the names of the items have no directories and distinct stems."""
    items = []
    used_stems: set[str] = set()
    for split, data in splits.items():
        for sample in data:
            name = f"{sample.frame:06d}.jpg" if sample.name == format_frame_name(sample.frame) else sample.name
            if as_files:
                name = _choose_file_name(
                    sample.path.name if sample.path else get_base_name(name), used_stems, has_images
                )
            sized_sample = sample if sample.size else replace(sample, size=_read_size(sample, data))
            items.append(ExportItem(sized_sample, name, split))
    category_ids = {data.category_ids for data in splits.values()}
    class_names = next(iter(splits.values())).class_names
    shared_ids = category_ids.pop() if len(category_ids) == 1 else None
    return ExportSet(
        items,
        class_names,
        shared_ids if shared_ids and len(shared_ids) == len(class_names) else None,
        is_labelled and any(len(item.sample.labels) for item in items),
        has_images,
    )


def _read_size(sample: Sample, data: Dataset) -> tuple[int, int] | None:
    if sample.path:
        return image_size(sample.path)
    if sample.read:
        height, width = sample.read().shape[:2]
        return width, height
    return getattr(data.video, "size", None)


def _choose_file_name(name: str, used_stems: set[str], is_written: bool) -> str:
    stem = strip_image_suffix(name)
    suffix = name[len(stem) :] or ".jpg"
    stem = "".join("_" if character in '<>:"|?*' or character < " " else character for character in stem.lstrip(".#"))
    unique_stem = stem = stem[:_MAX_STEM_CHARACTERS] or "image"
    number = 1
    while normalize_name(unique_stem) in used_stems:
        number = max(number + 1, len(used_stems))
        unique_stem = f"{stem}_{number}"
    used_stems.add(normalize_name(unique_stem))
    is_kept = not is_written or suffix.lower() in _PORTABLE_IMAGE_SUFFIXES
    return unique_stem + (suffix if is_kept else _choose_common_suffix([suffix]))


def _choose_common_suffix(suffixes: list[str]) -> str:
    """One portable image type to which all of `suffixes` can be converted without loss."""
    return ".jpg" if all(suffix.lower() in _JPEG_SUFFIXES for suffix in suffixes) else ".png"


def _has_same_encoding(source: Path, target: Path) -> bool:
    suffixes = {source.suffix.lower(), target.suffix.lower()}
    return len(suffixes) == 1 or suffixes <= set(_JPEG_SUFFIXES)


def _write_text_files(directory: Path, files: TextFiles) -> None:
    for name in {name.rpartition("/")[0] for name in files}:
        (directory / name).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        if not name.endswith("/"):
            (directory / name).write_bytes(text.encode(errors="replace"))


def _write_images(splits: _Splits, targets: list[Path], fill_ignore_regions: bool = False) -> None:
    """Copy image files where possible. Other pixels are decoded in order, as video needs, and encoded on threads."""
    for parent in {target.parent for target in targets}:
        parent.mkdir(parents=True, exist_ok=True)
    remaining_targets = iter(targets)
    for data in splits.values():
        encoded_targets = {}
        for index, (sample, target) in enumerate(zip(data, remaining_targets, strict=False)):
            is_altered = fill_ignore_regions and sample.labels.column("ignore").any()
            if sample.path and not is_altered and _has_same_encoding(sample.path, target):
                shutil.copyfile(sample.path, target)
            elif data.video is not None or sample.read:
                encoded_targets[index] = target
        if not encoded_targets:
            continue
        images = (
            _fill_ignore_regions(image, sample.labels) if fill_ignore_regions else image
            for sample, image in data[list(encoded_targets)].images()
        )
        for _ in thread_map(lambda job: write_image(*job), zip(encoded_targets.values(), images, strict=True), None):
            pass


def _fill_ignore_regions(image: np.ndarray, labels: Detections) -> np.ndarray:
    """Erase the ignore regions, except where they overlap an object, for a format that would make them background."""
    ignore = labels.column("ignore")
    if not ignore.any():
        return image
    xyxy = np.rint(clip_boxes(labels.xyxy, image.shape[1], image.shape[0])).astype(int)
    filled = image.copy()
    for left, top, right, bottom in xyxy[ignore]:
        filled[top:bottom, left:right] = _FILL_LEVEL
    for left, top, right, bottom in xyxy[~ignore]:
        filled[top:bottom, left:right] = image[top:bottom, left:right]
    return filled


def _write_video(data: Dataset, directory: Path, image_suffix: str | None = None) -> None:
    """Write the whole video, since the labels count its frames from the first."""
    source = getattr(data.video, "path", None)
    files = getattr(data.video, "files", ())
    if source is not None and not files:
        shutil.copyfile(source, directory / f"video{source.suffix}")
        return
    suffix = image_suffix or _choose_common_suffix([file.suffix for file in files])
    (directory / "img1").mkdir()
    if files and all(_has_same_encoding(file, Path(f"frame{suffix}")) for file in files):
        for number, file in enumerate(files, 1):
            shutil.copyfile(file, directory / "img1" / f"{number:06d}{suffix}")
    else:
        for frame in data.video if files and data.video is not None else (frame for _, frame in data.frames()):
            write_image(directory / "img1" / f"{frame.number:06d}{suffix}", frame.image)
