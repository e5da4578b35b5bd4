"""Conversion of PyAV frames to BGR images and monotonic times, shared by files and live sources."""

import cv2  # isort: skip  # before av, or a user's cv2.imshow hangs

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange

from sitecascade.core.errors import InputError

DEFAULT_FPS = 25.0
MIN_FPS = 1e-6
MAX_FPS = 1e4
MAX_DECLARED_FPS = 1000  # a higher value in a header is a time base
MIN_TIME_STEP_SECONDS = 1e-4
MAX_TIMESTAMP_REORDER_SECONDS = 1.0  # a larger step backwards is a clock reset

# Elementary streams have no container timestamps: FFmpeg generates them.
ELEMENTARY_FORMATS = frozenset({"h264", "hevc", "vvc", "mjpeg", "mpjpeg"})

_UNSPECIFIED_COLORSPACE = 2
_COLOR_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020"}
_MIN_HD_WIDTH_PIXELS = 1280
_MAX_SD_HEIGHT_PIXELS = 576
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


def check_fps(fps: float | None) -> None:
    """Raise `InputError` unless `fps` is `None` or lies between `MIN_FPS` and `MAX_FPS`."""
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise InputError(f"fps must lie between {MIN_FPS:f} and {MAX_FPS:g}, not {fps:g}")


def get_video_stream(container: av.container.InputContainer, source_name: str) -> av.VideoStream:
    """Return the main video stream; raise `InputError`, naming `source_name`, if there is none."""
    stream = container.streams.best("video")
    # FFmpeg's tty demuxer would render a text file as video.
    if not isinstance(stream, av.VideoStream) or stream.cctx is None or container.format.name == "tty":
        raise InputError(f"{source_name}: contains no video")
    return stream


def get_declared_fps(stream: av.VideoStream) -> float | None:
    """Return the frame rate that the container or the bitstream declares, or `None` if neither does."""
    # For an elementary stream, `average_rate` is FFmpeg's default and `guessed_rate` can be the field rate.
    is_elementary = stream.container.format.name in ELEMENTARY_FORMATS
    candidates = [stream.codec_rate] if is_elementary else [stream.guessed_rate, stream.average_rate]
    rates = [float(rate) for rate in candidates if rate and rate < MAX_DECLARED_FPS]
    if len(rates) == 2 and rates[0] > 60 and rates[0] > 1.9 * rates[1]:
        return rates[1]  # with timestamp jitter, `guessed_rate` is the timestamp resolution
    return rates[0] if rates else None


def resolve_fps(stream: av.VideoStream, fps: float | None, source_name: str) -> float:
    """Return the declared frame rate of a recording, else `fps`; raise `InputError` if its times are unknown."""
    resolved_fps = get_declared_fps(stream) or fps
    if resolved_fps is None and stream.container.format.name in ELEMENTARY_FORMATS:
        raise InputError(f"{source_name}: the stream stores neither timestamps nor a frame rate; give fps (--fps)")
    return resolved_fps or DEFAULT_FPS


class Orientation(NamedTuple):
    """The transposition, followed by flips, that maps stored pixels to displayed pixels."""

    transpose: bool = False
    flip_horizontal: bool = False
    flip_vertical: bool = False

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> Orientation:
        """Read the display matrix. `frame.rotation` is not sufficient: it reports a flip as 180 degrees, or as 0."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        (xx, xy), (yx, yy) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
        return cls(True, yx < 0, xy < 0) if abs(xy) > abs(xx) else cls(False, xx < 0, yy < 0)

    def transform_image(self, image: np.ndarray) -> np.ndarray:
        """Return `image` as displayed, C-contiguous."""
        if self.transpose:
            image = cv2.transpose(image)
        flip_code = _FLIP_CODES.get((self.flip_horizontal, self.flip_vertical))
        return np.ascontiguousarray(image) if flip_code is None else cv2.flip(image, flip_code)


def get_sample_aspect_ratio(stream: av.VideoStream, frame: av.VideoFrame) -> Fraction:
    """Return the width of a displayed pixel of `frame` over its height."""
    stored = stream.sample_aspect_ratio or stream.cctx.sample_aspect_ratio
    ratio = Fraction(stored.numerator, stored.denominator) if stored else Fraction(1)
    return 1 / ratio if Orientation.from_frame(frame).transpose else ratio


class FrameConverter:
    """Converts PyAV frames to BGR `uint8` images of shape (height, width, 3), as displayed."""

    def __init__(self) -> None:
        self._frame_format: tuple[object, ...] = ()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        frame_format = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, frame.rotation
        if frame_format != self._frame_format:
            self._frame_format = frame_format
            self._graph = _build_bgr_graph(frame)
            self._orientation = Orientation.from_frame(frame)
        self._graph.vpush(frame)
        return self._orientation.transform_image(self._graph.vpull().to_ndarray())


def _build_bgr_graph(frame: av.VideoFrame) -> Graph:
    """A filter graph reuses its buffers, whereas `frame.reformat` causes hundreds of page faults per frame."""
    is_hd = frame.width >= _MIN_HD_WIDTH_PIXELS or frame.height > _MAX_SD_HEIGHT_PIXELS
    is_untagged = frame.colorspace == _UNSPECIFIED_COLORSPACE
    matrix = "bt709" if is_untagged and is_hd else _COLOR_MATRICES.get(frame.colorspace, "bt601")
    color_range = "full" if frame.color_range == ColorRange.JPEG else "auto"
    graph = Graph()
    graph.link_nodes(
        graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)),
        graph.add("scale", f"in_color_matrix={matrix}:in_range={color_range}:threads=1"),
        graph.add("format", "bgr24"),
        graph.add("buffersink"),
    ).configure()
    return graph


class FrameClock:
    """Maps timestamps, which may be missing, repeated or reset, to strictly increasing seconds from 0."""

    def __init__(self, fps: float) -> None:
        self.period = 1 / fps
        self._time: float | None = None
        self._offset: float | None = None

    def assign_time(self, timestamp: float | None) -> float:
        """Return the time of the next frame, given its timestamp in seconds."""
        previous = self._time
        expected = 0.0 if previous is None else previous + self.period
        if timestamp is None:
            self._time = expected
            return expected
        if self._offset is None or timestamp + self._offset < expected - self.period - MAX_TIMESTAMP_REORDER_SECONDS:
            self._offset = expected - timestamp
        time = timestamp + self._offset
        self._time = time if previous is None else max(time, previous + MIN_TIME_STEP_SECONDS)
        return self._time
