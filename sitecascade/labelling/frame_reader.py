"""Random access to the frames of a video, with the numbers and pixels that decoding in order gives."""

import cv2  # noqa: F401  # isort: skip  # before av, or a user's cv2.imshow hangs

import copy
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Self

import av
import numpy as np

from sitecascade.core.dataset import Dataset, Frame, Video
from sitecascade.core.errors import InputError
from sitecascade.io.decoding import FrameConverter, get_video_stream
from sitecascade.io.images import read_image
from sitecascade.io.video import FrameDirectory, VideoFile

_RECENT_FRAME_COUNT = 12  # decoded frames that are kept, so that a short step backwards needs no seek
_VERIFIED_FRAME_COUNT = 8  # frames at the start on which the packet index is compared with decoding in order
_CONTEXT_SECONDS = 10.0  # of video around a labelled frame, from which training estimates the background
_MIN_CONTEXT_FRAMES = 8  # the same for time-lapse video


class _PacketIndex(NamedTuple):
    timestamps: np.ndarray  # (frame_count,) presentation timestamps, ascending, in units of `time_base`
    keyframe_timestamps: np.ndarray  # (keyframe_count,) presentation timestamps, ascending
    keyframe_seek_targets: np.ndarray  # (keyframe_count,) decoding timestamps, by which containers seek
    time_base: float


class _IndexMismatch(Exception):
    """The decoder's output does not correspond to the packet index."""


class FrameReader:
    """Read the frames of a video by number. Not thread-safe: use one `copy` for each thread.

    A frame number is never converted to a time, which fails at variable frame rates. The packets are listed once,
    without decoding, and frame n is the one with the nth smallest timestamp. Every decoded frame is checked against
    that list. A video whose timestamps are missing, repeated or inconsistent is decoded in order instead.

    Parameters
    ----------
    video : Video
        The result of `read_video`, or any other iterable of `Frame` with an `fps` attribute.

    Attributes
    ----------
    frame_count : int
    """

    def __init__(self, video: Video) -> None:
        self.video = video
        self._index: _PacketIndex | None = None
        self._reset_cursor()
        if isinstance(video, FrameDirectory):
            self.frame_count = len(video.files)
            return
        if isinstance(video, VideoFile):
            self._index = _build_packet_index(video)
            if self._index is not None:
                self.frame_count = min(len(self._index.timestamps), video.last or len(self._index.timestamps))
                if self._verify_index():
                    return
        self._index = None
        self.frame_count = sum(1 for _ in video)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cursor": None, "_recent": deque(maxlen=_RECENT_FRAME_COUNT), "_converter": None}

    def copy(self) -> Self:
        """Return a reader that shares the packet index and has a decoder of its own."""
        return copy.copy(self)

    def close(self) -> None:
        """Release the decoder. The next `read_frame` opens another one."""
        if self._cursor is not None:
            self._cursor.close()
        self._reset_cursor()

    def read_frame(self, number: int) -> Frame:
        """Return frame `number`, counted from 1. Reading in ascending order is fastest."""
        if not 1 <= number <= self.frame_count:
            raise InputError(f"the frame number must be from 1 to {self.frame_count}, not {number}")
        if isinstance(self.video, FrameDirectory):
            image = read_image(self.video.files[number - 1], bit_depth=self.video.bit_depth)
            timestamps = self.video.timestamps
            return Frame(image, number, timestamps[number - 1] if timestamps else (number - 1) / self.video.fps)
        try:
            return self._decode_frame(number)
        except _IndexMismatch:
            self._index = None
            return self._decode_frame(number)

    def get_keyframe_numbers(self) -> np.ndarray:
        """Return the ascending numbers of the frames that can be read without decoding any other."""
        if isinstance(self.video, FrameDirectory):
            return np.arange(1, self.frame_count + 1)
        if self._index is None:
            return np.array([1])
        return np.searchsorted(self._index.timestamps, self._index.keyframe_timestamps) + 1

    def select_spaced_frames(self, count: int, frame_range: tuple[int, int] | None = None) -> list[int]:
        """Return at most `count` evenly spaced frame numbers; keyframes, if there are at least `count / 2`."""
        first, last = frame_range or (1, self.frame_count)
        if first > self.frame_count:
            raise InputError(f"the video ends at frame {self.frame_count}, before frame {first}")
        keyframes = self.get_keyframe_numbers()
        numbers = keyframes[(keyframes >= first) & (keyframes <= last)]
        if len(numbers) < count / 2:
            numbers = np.arange(first, min(last, self.frame_count) + 1)
        return np.unique(numbers[np.linspace(0, len(numbers) - 1, count).round().astype(int)]).tolist()

    def _reset_cursor(self) -> None:
        self._cursor: Generator[tuple[int, av.VideoFrame | Frame]] | None = None
        self._recent: deque[tuple[int, av.VideoFrame | Frame]] = deque(maxlen=_RECENT_FRAME_COUNT)
        self._converter: FrameConverter | None = None

    def _verify_index(self) -> bool:
        try:
            return all(
                np.array_equal(self._decode_frame(frame.number).image, frame.image)
                for frame in islice(self.video, min(_VERIFIED_FRAME_COUNT, self.frame_count))
            )
        except _IndexMismatch:
            return False
        finally:
            self.close()

    def _decode_frame(self, number: int) -> Frame:
        keyframes = self.get_keyframe_numbers()
        keyframe_index = int(np.searchsorted(keyframes, number, side="right")) - 1
        if not self._recent or number < self._recent[0][0] or keyframes[keyframe_index] > self._recent[-1][0] + 1:
            self.close()
            first_number = max(int(keyframes[keyframe_index]), number - _RECENT_FRAME_COUNT + 1)
            self._cursor = self._open_cursor(keyframe_index, first_number)
        assert self._cursor is not None
        try:
            while not self._recent or self._recent[-1][0] < number:
                self._recent.append(next(self._cursor))
        except StopIteration:
            self.close()
            raise InputError(f"the video ends before frame {number}") from None
        except BaseException:
            self.close()
            raise
        decoded = self._recent[number - self._recent[0][0]][1]
        if isinstance(decoded, Frame):
            return decoded
        assert self._index is not None and isinstance(self.video, VideoFile)
        self._converter = self._converter or FrameConverter()
        seconds = float(self._index.timestamps[number - 1] - self._index.timestamps[0]) * self._index.time_base
        time = (number - 1) / self.video.fps if self.video.ignore_timestamps else seconds
        return Frame(self._converter(decoded), number, time)

    def _open_cursor(self, keyframe_index: int, first_number: int) -> Generator[tuple[int, av.VideoFrame | Frame]]:
        if self._index is None:
            yield from ((frame.number, frame) for frame in self.video)
        else:
            assert isinstance(self.video, VideoFile)
            yield from _decode_from_keyframe(self.video, self._index, keyframe_index, first_number)


@dataclass(frozen=True, eq=False)
class FrameSelection:
    """A `Video` of the frames with the ascending `numbers`. They keep their numbers and times."""

    reader: FrameReader
    numbers: Sequence[int]

    @property
    def fps(self) -> float:
        return self.reader.video.fps

    def __iter__(self) -> Iterator[Frame]:
        with closing(self.reader.copy()) as reader:
            yield from map(reader.read_frame, self.numbers)


def restrict_to_context(data: Dataset, reader: FrameReader) -> Dataset:
    """Return `data` with only the frames around its samples, so that training time is independent of video length."""
    radius = max(math.ceil(_CONTEXT_SECONDS * reader.video.fps), _MIN_CONTEXT_FRAMES)
    is_selected = np.zeros(reader.frame_count + 1, bool)
    for number in (sample.frame or 1 for sample in data):
        is_selected[max(number - radius, 1) : number + radius // 4 + 1] = True
    if is_selected.mean() > 0.5:
        return data
    return replace(data, video=FrameSelection(reader, np.flatnonzero(is_selected).tolist()))


def _open_container(video: VideoFile) -> av.container.InputContainer:
    return av.open(f"file:{video.path}", options={"pattern_type": "none"})


def _build_packet_index(video: VideoFile) -> _PacketIndex | None:
    """List the packets' timestamps. Return `None` unless they identify every frame."""
    timestamps = []
    keyframes = []
    try:
        with _open_container(video) as container:
            stream = get_video_stream(container, str(video.path))
            time_base = float(stream.time_base or 0)
            for packet in container.demux(stream):
                if not packet.size:
                    continue
                if packet.pts is None or packet.is_corrupt:
                    return None
                if packet.is_keyframe:
                    keyframes.append((packet.pts, packet.pts if packet.dts is None else packet.dts))
                if not packet.is_discard:  # an edit list hides it
                    timestamps.append(packet.pts)
    except av.FFmpegError:
        return None
    ordered = np.unique(timestamps)
    if not keyframes or not time_base or not 0 < len(ordered) == len(timestamps) or keyframes[0][0] > ordered[0]:
        return None
    keyframe_timestamps, seek_targets = np.array(keyframes).T
    if (np.diff(keyframe_timestamps) <= 0).any():
        return None
    return _PacketIndex(ordered, keyframe_timestamps, seek_targets, time_base)


def _decode_from_keyframe(
    video: VideoFile, index: _PacketIndex, keyframe_index: int, first_number: int
) -> Generator[tuple[int, av.VideoFrame]]:
    """Yield the number and the decoded frame of every frame from `first_number` on, seeking to a keyframe before it."""
    keyframe_timestamp = index.keyframe_timestamps[keyframe_index]
    position = first_number - 1
    first_timestamp = index.timestamps[position]
    try:
        with _open_container(video) as container:
            stream = get_video_stream(container, str(video.path))
            stream.cctx.thread_type = "AUTO"
            # In HEVC, a higher temporal layer may refer to a frame that FFmpeg takes for a non-reference frame.
            can_skip_frames = stream.cctx.name == "h264"
            if keyframe_index:
                container.seek(int(index.keyframe_seek_targets[keyframe_index]), stream=stream)
            for packet in _skip_to_keyframe(container.demux(stream), keyframe_timestamp):
                is_skipped = can_skip_frames and packet.pts is not None and packet.pts < first_timestamp
                stream.cctx.skip_frame = "NONREF" if is_skipped else "DEFAULT"
                for frame in stream.decode(packet):
                    if frame.pts is not None and frame.pts < keyframe_timestamp:
                        continue  # a leading frame of an open GOP
                    if frame.is_corrupt:
                        raise _IndexMismatch
                    if frame.pts is not None and frame.pts < first_timestamp:
                        continue
                    if position == len(index.timestamps) or frame.pts != index.timestamps[position]:
                        raise _IndexMismatch
                    position += 1
                    yield position, frame
    except av.FFmpegError:
        raise _IndexMismatch from None
    raise _IndexMismatch  # the caller asked for a frame that is listed and was not decoded


def _skip_to_keyframe(packets: Iterable[av.Packet], timestamp: int) -> Iterator[av.Packet]:
    has_started = False
    for packet in packets:
        has_started |= packet.is_keyframe and packet.pts == timestamp
        if has_started and (packet.size or packet.pts is None):  # the last, empty packet flushes the decoder
            yield packet
