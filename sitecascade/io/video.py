"""Reading of frames from a video file, a directory of images or a stream URL."""

import cv2  # isort: skip  # before av, or a user's cv2.imshow hangs

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import overload

import av
import numpy as np

from sitecascade.core.dataset import Frame
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.io.capture_times import read_capture_times
from sitecascade.io.corruption import CorruptionDetector
from sitecascade.io.decoding import (
    DEFAULT_FPS,
    FrameClock,
    FrameConverter,
    check_fps,
    get_sample_aspect_ratio,
    get_video_stream,
    resolve_fps,
)
from sitecascade.io.images import image_size, infer_sequence_bit_depth, list_images, read_image
from sitecascade.io.live import LiveVideo
from sitecascade.io.prefetch import prefetch_items
from sitecascade.io.urls import is_url, redact_url
from sitecascade.io.video_writer import VideoWriter as VideoWriter

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".asf", ".flv"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg", ".3gp", ".ogv", ".dav", ".y4m"}
)
_PREFETCH_FRAME_COUNT = 6
_MAX_DECODER_THREAD_COUNT = 4


class DamagedVideo(InputError):
    """Part of a video is corrupt or missing. The frames that were yielded before this error are valid."""


def is_video(path: PathLike) -> bool:
    """Return whether `path` has the suffix of a video file."""
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


@overload
def read_video(
    source: os.PathLike[str], fps: float | None = None, *, past_damage: bool = False, ca_file: PathLike | None = None
) -> VideoFile | FrameDirectory: ...
@overload
def read_video(
    source: str, fps: float | None = None, *, past_damage: bool = False, ca_file: PathLike | None = None
) -> VideoFile | FrameDirectory | LiveVideo: ...
def read_video(
    source: PathLike, fps: float | None = None, *, past_damage: bool = False, ca_file: PathLike | None = None
) -> VideoFile | FrameDirectory | LiveVideo:
    """Open a video. Iterating over the result yields each `Frame` in order, as displayed.

    Parameters
    ----------
    source : path or str
        A video file, a directory of images, or a URL, which is opened as a `LiveVideo`.
    fps : float, optional
        The true frame rate, which overrides a file's timestamps. Without it, a directory uses the EXIF capture times
        of its images, or 25 if they have none.
    past_damage : bool, default False
        By default, iteration raises `DamagedVideo` at the first corrupt frame, so that no frame can be misaligned with
        its labels. If true, it first yields every later frame that can be decoded.
    ca_file : path, optional
        For a URL: a PEM file with the certificates to trust.

    Returns
    -------
    VideoFile, FrameDirectory or LiveVideo
        With `fps`, `size` as (width, height) in pixels, `frame_count_hint` and `sample_aspect_ratio`.

    Examples
    --------
    >>> for frame in read_video("site.mp4").up_to(50):  # doctest: +SKIP
    ...     print(frame.number, frame.time, frame.image.shape)
    """
    check_fps(fps)
    if isinstance(source, str) and is_url(source):
        return LiveVideo(source, fps, ca_file=ca_file)
    path = Path(source)
    return _open_directory(path, fps, past_damage) if path.is_dir() else _open_file(path, fps, past_damage)


@dataclass(frozen=True)
class VideoFile:
    """A video file, as `read_video` returns it. Each iteration decodes it from the start.

    Attributes
    ----------
    fps : float
    size : (int, int)
        Width and height of the first frame, in pixels.
    frame_count_hint : int or None
        The frame count in the header, which may be wrong.
    sample_aspect_ratio : Fraction
        Width over height of a pixel. Frames are not resampled; pass it to `VideoWriter`.
    """

    path: Path
    fps: float
    size: tuple[int, int]
    frame_count_hint: int | None
    ignore_timestamps: bool = False
    past_damage: bool = False
    last: int | None = None
    sample_aspect_ratio: Fraction = Fraction(1)

    def up_to(self, last: int) -> VideoFile:
        """Return the same video, ending with frame number `last`."""
        return replace(self, last=last, frame_count_hint=min(last, self.frame_count_hint or last))

    def __iter__(self) -> Generator[Frame]:
        thread_count = min(max(cv2.getNumberOfCPUs() - 1, 1), _MAX_DECODER_THREAD_COUNT)  # one core is the caller's
        with _open_container(self.path) as container:
            yield from prefetch_items(self._read_frames(container, thread_count), _PREFETCH_FRAME_COUNT)

    def _read_frames(self, container: av.container.InputContainer, thread_count: int) -> Generator[Frame]:
        convert_frame = FrameConverter()
        for frame, number, time in _decode_numbered_frames(self, container, thread_count):
            yield Frame(convert_frame(frame), number, (number - 1) / self.fps if self.ignore_timestamps else time)


@dataclass(frozen=True)
class FrameDirectory:
    """Image files as the frames of a video, as `read_video` returns them.

    Attributes
    ----------
    fps : float
        With EXIF capture times, the inverse of their median interval.
    size : (int, int)
        Width and height of the first image, in pixels.
    timestamps : tuple of float or None
        For each file, the seconds since the first one, from EXIF.
    bit_depth : int or None
        The significant bits of 16-bit greyscale images, shared by the sequence.
    """

    path: Path
    files: tuple[Path, ...]
    fps: float
    size: tuple[int, int]
    past_damage: bool = False
    timestamps: tuple[float, ...] | None = None
    bit_depth: int | None = None
    sample_aspect_ratio: Fraction = Fraction(1)

    @property
    def frame_count_hint(self) -> int:
        """The number of images."""
        return len(self.files)

    @property
    def has_timestamps(self) -> bool:
        """Whether the frame times and `fps` come from EXIF capture times."""
        return self.timestamps is not None

    def up_to(self, last: int) -> FrameDirectory:
        """Return the same video, ending with frame number `last`."""
        return replace(self, files=self.files[:last], timestamps=self.timestamps and self.timestamps[:last])

    def __iter__(self) -> Generator[Frame]:
        return prefetch_items(self._read_frames(), _PREFETCH_FRAME_COUNT)

    def _read_frames(self) -> Generator[Frame]:
        errors = []
        for index, file in enumerate(self.files):
            time = index / self.fps if self.timestamps is None else self.timestamps[index]
            try:
                yield Frame(read_image(file, bit_depth=self.bit_depth), index + 1, time)
            except InputError as error:
                errors.append(str(error))
                if not self.past_damage:
                    break
        if errors:
            raise DamagedVideo(errors[0] + (f" (and {len(errors) - 1} more frames)" if errors[1:] else ""))


def _open_directory(path: Path, fps: float | None, past_damage: bool) -> FrameDirectory:
    files = tuple(list_images(path))
    if not files:
        raise InputError(f"{path}: the directory contains no images")
    timestamps = None if fps else read_capture_times(files)
    if timestamps:
        fps = 1 / float(np.median(np.diff(timestamps)))
    bit_depth = infer_sequence_bit_depth(files)
    return FrameDirectory(path, files, fps or DEFAULT_FPS, image_size(files[0]), past_damage, timestamps, bit_depth)


def _open_file(path: Path, fps: float | None, past_damage: bool) -> VideoFile:
    with _open_container(path) as container:
        stream = get_video_stream(container, str(path))
        stream_fps = resolve_fps(stream, fps, str(path))
        frame_count = stream.frames or round((container.duration or 0) / av.time_base * stream_fps)
        video = VideoFile(path, fps or stream_fps, (0, 0), frame_count or None, fps is not None, past_damage=True)
        with closing(_decode_numbered_frames(video, container, thread_count=1)) as frames:
            first_frame, _, _ = next(frames)
            height, width = FrameConverter()(first_frame).shape[:2]
            sample_aspect_ratio = get_sample_aspect_ratio(stream, first_frame)
    return replace(video, size=(width, height), past_damage=past_damage, sample_aspect_ratio=sample_aspect_ratio)


def _open_container(path: Path) -> av.container.InputContainer:
    if not path.exists():
        raise InputError(f"{redact_url(str(path))}: no such file")
    try:
        # With the prefix, a colon in the name is not parsed as a protocol, and a playlist cannot access the network.
        return av.open(f"file:{path}", options={"pattern_type": "none"})
    except OSError as error:
        raise InputError(f"{path}: cannot read the video: {error.strerror}") from None
    except av.FFmpegError:
        cause = "the file is empty" if not path.stat().st_size else "not a video, or one truncated before its index"
        raise InputError(f"{path}: {cause}") from None


def _decode_numbered_frames(
    video: VideoFile, container: av.container.InputContainer, thread_count: int
) -> Generator[tuple[av.VideoFrame, int, float]]:
    """Yield each frame with its number and time, and raise `DamagedVideo` as `video.past_damage` specifies."""
    stream = get_video_stream(container, str(video.path))
    stream.cctx.thread_type = "AUTO"
    stream.cctx.thread_count = thread_count
    corruption_detector = CorruptionDetector(video.path, container, stream)
    clock = FrameClock(resolve_fps(stream, video.fps, str(video.path)))
    has_only_dts = container.format.name == "avi"
    number = 0
    previous_time = -clock.period
    error_message = None
    for item in _decode_frames_and_errors(container, stream, corruption_detector, video.past_damage):
        if isinstance(item, av.VideoFrame):
            ticks = item.dts if has_only_dts else item.pts
            time = clock.assign_time(None if ticks is None or not stream.time_base else float(ticks * stream.time_base))
            elapsed_periods = (time - previous_time) / clock.period
            cause = corruption_detector.check_frame(item, elapsed_periods)
        else:
            cause = item
        if cause and not error_message:
            error_message = f"{video.path}: corrupt after frame {number}: {cause}"
            if not video.past_damage:
                break
        if isinstance(item, str) or item.is_corrupt or (error_message and elapsed_periods < 0.5):
            continue
        number += max(round(elapsed_periods), 1) if error_message else 1  # lost frames keep their numbers
        previous_time = time
        if video.last is None or number <= video.last:
            yield item, number, time
        if video.last is not None and number >= video.last:
            break
    if error_message or not number:
        raise DamagedVideo(error_message or f"{video.path}: contains no frame that can be decoded")


def _decode_frames_and_errors(
    container: av.container.InputContainer,
    stream: av.VideoStream,
    corruption_detector: CorruptionDetector,
    past_damage: bool,
) -> Iterator[av.VideoFrame | str]:
    """Yield the decoded frames and, at its position among them, the cause of each error."""
    has_keyframe = False
    cause = None
    try:
        for packet in container.demux():
            if cause := corruption_detector.check_packet(packet):
                if not past_damage:
                    break
                yield cause
            if packet.stream is not stream or not packet.size or (cause and packet.is_corrupt):
                continue
            has_keyframe |= packet.is_keyframe
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                if has_keyframe:  # a valid recording can start between two keyframes
                    yield "a frame cannot be decoded"
    except av.FFmpegError as error:
        cause = f"the remainder cannot be read ({error.strerror})"
    if cause := cause or corruption_detector.check_end():
        corruption_detector.enable_gap_check(cause)  # the frames buffered in the decoder are valid up to the first gap
    try:
        yield from stream.decode(None)
    except av.FFmpegError:
        yield "a frame cannot be decoded"
    if cause:
        yield cause
