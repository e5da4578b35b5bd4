"""Finding the video of a set of labels, and checking that the labels fit it."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from sitecascade.core.boxes import clip_boxes, compute_areas
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.images import get_natural_sort_key, list_images, read_image
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus
from sitecascade.io.labels.box_table import XYXY
from sitecascade.io.labels.directories import get_base_name
from sitecascade.io.labels.frame_names import FrameOrigin, get_video_key, parse_frame_name, validate_file_names
from sitecascade.io.labels.image_paths import format_size, resolve_image_paths
from sitecascade.io.labels.manifest import Manifest, compute_video_fingerprint
from sitecascade.io.video import FrameDirectory, VideoFile, is_video, read_video

VideoSource = VideoFile | FrameDirectory

# Training lists a few boxes outside the image. More than both limits means that the labels are for another video.
_MAX_OUTSIDE_FRACTION = 0.25
_MAX_OUTSIDE_COUNT = 3

_COMPARED_IMAGE_COUNT = 3
_COMPARISON_CELL_PIXELS = 8
_MAX_CELL_DIFFERENCE_LEVELS = 16  # above JPEG noise, below the contrast of a moving object


def find_sequence_video(directory: Path, builder: AnnotationBuilder) -> Path | None:
    """The frame directory or the single video file in the directory of a sequence."""
    frame_directory = directory / builder.properties.frame_directory
    if frame_directory.is_dir() and list_images(frame_directory):
        return frame_directory
    videos = _list_videos(directory)
    videos = [path for path in videos if path.stem.lower() in ("video", directory.name.lower())] or videos
    if len(videos) > 1:
        raise InputError(f"{directory} holds several videos; give one of them, and its labels with --labels")
    return next(iter(videos), None)


def find_sampled_video(builder: AnnotationBuilder, manifest: Manifest | None) -> VideoSource | None:
    """The video that the labelled images were sampled from, if the manifest names it or it lies nearby."""
    fps = builder.properties.fps
    if manifest is not None and manifest.video:
        path = Path(manifest.video).resolve()
        if path.exists() and compute_video_fingerprint(path) == manifest.video_fingerprint:
            return read_video(path, fps)
    name = parse_frame_name(builder.records[0].name)
    for root in dict.fromkeys([builder.image_tree.root, builder.label_tree.root]):
        for path in (*_list_videos(root), *_list_videos(root.parent)):
            if name is not None and get_video_key(path) == name.video_key:
                with suppress(InputError):  # another video of the same name
                    video = read_video(path, fps)
                    if _compare_images_with_frames(builder, video):
                        return video
    if manifest is not None and manifest.video:
        builder.add_warning(
            "the video of these frames has moved or changed, so they are used without its motion; "
            "give the video, and the labels with --labels",
            Path(manifest.video).resolve(),
        )
    return None


def assign_numbered_files(builder: AnnotationBuilder, video: VideoSource) -> bool:
    """If `video` is a selection of frames named by their frame numbers, give each record its file and return True."""
    files = getattr(video, "files", ())
    files_by_number = {int(file.stem): file for file in files if file.stem.isdecimal()}
    gap_starts = [number + 1 for number, following in pairwise(files_by_number) if following > number + 1]
    if 0 < len(gap_starts) < len(files_by_number) / 2:
        raise _create_mismatch_error(
            builder, video, f"the image of frame {gap_starts[0]} is missing, so later frames would shift"
        )
    frames = [record.frame or 0 for record in builder.records]
    if not frames or not all(frame in files_by_number for frame in frames):
        return False
    if max(frames) <= len(files):
        if gap_starts and any(files[frame - 1] != files_by_number[frame] for frame in frames):
            cause = "its frame numbers could be the numbers in the file names or the files' positions"
            raise _create_mismatch_error(builder, video, f"{cause}; number the files from 1 without gaps")
        return False
    if not gap_starts and min(files_by_number) <= 1:
        return False
    for record, frame in zip(builder.records, frames, strict=True):
        record.path = files_by_number[frame]
        record.name = record.path.name
    builder.properties.is_complete = True
    builder.properties.omits_empty_frames = False
    return True


def validate_video(builder: AnnotationBuilder, video: VideoSource, origin: FrameOrigin) -> None:
    """Raise `InputError` if the labels cannot be those of `video`."""
    records = [record for record in builder.records if record.status != ImageStatus.UNLABELLED]
    frames = [record.frame for record in records if record.frame]
    cause = None
    if len(frames) < len(records):
        name = get_base_name(next(record.name for record in records if not record.frame))
        cause = f"it labels image files, such as {name}, that are not numbered frames of one video"
    elif len(set(frames)) < len(frames):
        cause = "it labels the same frame number in several videos"
    elif size := next((record.size for record in records if record.size not in (None, video.size)), None):
        cause = f"the labels are for frames of {format_size(size)}, but the video is {format_size(video.size)}"
    cause = cause or _check_boxes(builder, video) or _check_frame_numbers(builder, video, max(frames, default=0))
    if cause:
        raise _create_mismatch_error(builder, video, cause)
    if origin == FrameOrigin.FILE_NAMES and not _compare_images_with_frames(builder, video):
        validate_file_names(builder, video.path, video.frame_count_hint)


def count_frames(video: VideoSource) -> int:
    """The true number of frames. A video file is decoded, since its header can be wrong."""
    return len(video.files) if isinstance(video, FrameDirectory) else sum(1 for _ in video)


def _list_videos(directory: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(path for path in directory.iterdir() if is_video(path) and not path.name.startswith("."))
    return []


def _create_mismatch_error(builder: AnnotationBuilder, video: VideoSource, cause: str) -> InputError:
    return InputError(f"{builder.source} does not fit {video.path}: {cause}")


def _check_boxes(builder: AnnotationBuilder, video: VideoSource) -> str | None:
    xyxy = builder.build_box_table()[:, XYXY]
    xyxy = xyxy[compute_areas(xyxy) > 0]
    if len(xyxy) and xyxy.max() <= 1:
        return "every coordinate lies between 0 and 1, but the format needs them in pixels"
    outside_count = np.count_nonzero(compute_areas(clip_boxes(xyxy, *video.size)) == 0)
    if outside_count > max(_MAX_OUTSIDE_FRACTION * len(xyxy), _MAX_OUTSIDE_COUNT) or 0 < outside_count == len(xyxy):
        right, bottom = xyxy[:, 2:].max(axis=0)
        return (
            f"{outside_count} of {len(xyxy)} boxes lie outside its {format_size(video.size)} pixels; "
            f"they extend to {right:.0f}x{bottom:.0f}"
        )
    return None


def _check_frame_numbers(builder: AnnotationBuilder, video: VideoSource, last_frame: int) -> str | None:
    properties = builder.properties
    # The header's count only tells whether decoding the whole video is worthwhile.
    if last_frame > (video.frame_count_hint or last_frame) and last_frame > (frame_count := count_frames(video)):
        return f"the labels go on to frame {last_frame}, but the video ends at frame {frame_count}"
    # With a step of 2, row n would be frame 2n - 1.
    if properties.has_unknown_frame_step and 1 < 2 * last_frame - 1 <= (video.frame_count_hint or count_frames(video)):
        return (
            f"CVAT numbers MOT frames in export order, and frames 1 to {last_frame} could have been taken with a step; "
            "pass the job's step as --frame-step (1 if it has none), or export as CVAT XML"
        )
    if properties.is_image_task and builder.has_only_frames and isinstance(video, FrameDirectory):
        names = [file.name for file in video.files]
        if sorted(names) != sorted(names, key=get_natural_sort_key) or properties.frame_count not in (None, len(names)):
            return (
                "the tracks of a CVAT image task do not name their images, and the order of the files is ambiguous; "
                "export the task as 'CVAT for images'"
            )
    return None


def _compare_images_with_frames(builder: AnnotationBuilder, video: VideoSource) -> bool:
    """Raise `InputError` if the first labelled images are not the frames they are named after.

    Returns False if there is no image file to compare.
    """
    records = sorted((record for record in builder.records if record.frame), key=lambda record: record.frame or 0)
    samples = [
        Sample(record.name, Detections(), record.frame, path=path)
        for record, path in zip(records, resolve_image_paths(builder, records), strict=True)
        if path
    ]
    for sample, frame_image in Dataset(samples[:_COMPARED_IMAGE_COUNT], video=video).images():
        assert sample.path is not None
        image = read_image(sample.path)
        if image.shape != frame_image.shape or _compute_difference(image, frame_image) > _MAX_CELL_DIFFERENCE_LEVELS:
            raise _create_mismatch_error(builder, video, f"the image {sample.path} is not its frame {sample.frame}")
    return bool(samples)


def _compute_difference(first: np.ndarray, second: np.ndarray) -> float:
    """The largest difference between the mean grey levels of corresponding cells."""
    difference = cv2.cvtColor(first, cv2.COLOR_BGR2GRAY).astype(np.float32) - cv2.cvtColor(second, cv2.COLOR_BGR2GRAY)
    return float(np.abs(cv2.blur(difference, (_COMPARISON_CELL_PIXELS,) * 2)).max())
