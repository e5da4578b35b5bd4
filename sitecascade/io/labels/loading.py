"""The steps of loading labels: detect the format, read, identify frames, attach the pixels, build the data set."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sitecascade.core.dataset import Dataset
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus, ReadOptions
from sitecascade.io.labels.dataset_builder import build_dataset
from sitecascade.io.labels.directories import FileTree, find_dataset_root, replace_path_component
from sitecascade.io.labels.format_detection import READERS, detect_directory_format, detect_file_format
from sitecascade.io.labels.frame_names import FrameOrigin, assign_frame_numbers, rename_frames_without_files
from sitecascade.io.labels.image_paths import resolve_image_paths
from sitecascade.io.labels.manifest import Manifest, read_manifest

if TYPE_CHECKING:
    from sitecascade.io.labels.video_matching import VideoSource

_SEQUENCE_FILES = ("gt.txt", "seqinfo.ini")


def load_without_pixels(labels: Path, options: ReadOptions) -> Dataset:
    """Load the boxes of a label file or directory."""
    builder, _, _ = _read_labels(labels, None, options)
    return build_dataset(builder)


def load_with_pixels(path: Path, labels: Path | None, options: ReadOptions, fps: float | None) -> Dataset:
    """Load the data set at `path`, or the video or image directory `path` with separate `labels`."""
    image_directory = path if labels is not None and path.is_dir() else None
    builder, manifest, origin = _read_labels(labels or path, image_directory, options)
    properties = builder.properties
    properties.fps = fps or properties.fps
    if origin == FrameOrigin.NONE and options.video_path is None:
        return build_dataset(builder)
    return build_dataset(builder, _attach_video(builder, path, labels is not None, manifest, origin))


def _read_labels(
    labels: Path, image_directory: Path | None, options: ReadOptions
) -> tuple[AnnotationBuilder, Manifest | None, FrameOrigin]:
    label_tree = FileTree(labels.absolute() if labels.is_dir() else find_dataset_root(labels))
    image_root = image_directory.absolute() if image_directory else label_tree.root
    if image_directory is None and labels.is_dir() and not label_tree.images:  # only the label part of a set
        mirrored = replace_path_component(label_tree.root, ("labels",), "images")
        image_root = mirrored if mirrored != image_root and mirrored.is_dir() else find_dataset_root(labels / "file")
    image_tree = label_tree if image_root == label_tree.root else FileTree(image_root)
    builder = AnnotationBuilder(labels, label_tree, image_tree, options)
    manifest = read_manifest(builder)
    source = (
        detect_directory_format(label_tree, options.splits) if labels.is_dir() else detect_file_format(labels, builder)
    )
    builder.properties.format = source.format
    READERS[source.format](source.files, builder)
    origin = assign_frame_numbers(builder, manifest)
    if source.format == "CVAT" and builder.properties.lists_every_frame and not builder.has_only_frames:
        rename_frames_without_files(builder)
    if builder.has_only_frames or origin == FrameOrigin.NONE:
        return builder, None, origin
    if manifest is not None:
        builder.properties.fps = builder.properties.fps or manifest.fps
        if not manifest.is_labelled and source.format in ("YOLO", "Pascal VOC"):
            for record in builder.records:
                if record.status == ImageStatus.COMPLETE:
                    record.status = ImageStatus.LISTED  # `sample` wrote a label file for every image
    return builder, manifest, origin


def _attach_video(
    builder: AnnotationBuilder, path: Path, has_separate_labels: bool, manifest: Manifest | None, origin: FrameOrigin
) -> VideoSource | None:
    """Open and validate the video of the labels. None means that they are used as separate images."""
    from sitecascade.io.labels import video_matching  # PyAV is slow to import
    from sitecascade.io.video import read_video

    video_path = builder.options.video_path
    if video_path is None and builder.has_only_frames:
        if has_separate_labels:
            video_path = video_matching.find_sequence_video(path, builder) or path
        elif path.is_dir() or path.name.lower() in _SEQUENCE_FILES:
            video_path = video_matching.find_sequence_video(find_dataset_root(builder.file), builder)
    elif video_path is None and has_separate_labels and not any(resolve_image_paths(builder, builder.records)):
        # The directory does not hold the labelled images, so it is the sequence that they were sampled from.
        video_path = path
        builder.options = replace(builder.options, video_path=path)
        builder.image_tree = builder.label_tree
    elif video_path is None:
        video = video_matching.find_sampled_video(builder, manifest)
        if video is not None:
            video_matching.validate_video(builder, video, FrameOrigin.DECLARED)
        return video
    if video_path is None:
        return None
    video = read_video(video_path, builder.properties.fps)
    if builder.has_only_frames and video_matching.assign_numbered_files(builder, video):
        return None
    video_matching.validate_video(builder, video, origin)
    if builder.options.all_frames and builder.properties.omits_empty_frames:
        builder.properties.frame_count = video_matching.count_frames(video)
    return video
