"""Writing of H.264 video that browsers play, even if the process is killed."""

import cv2  # isort: skip  # before av, or a user's cv2.imshow hangs

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, check_output
from sitecascade.core.images import as_bgr
from sitecascade.io.decoding import check_fps
from sitecascade.io.urls import redact_url

MIN_REAL_TIME_FPS = 0.5
TIME_LAPSE_PLAYBACK_FPS = 4.0

# Fragments are flushed twice a second, and closing converts the file to a regular MP4.
_MP4_OPTIONS = {
    "movflags": "hybrid_fragmented+frag_keyframe+empty_moov",
    "frag_duration": "500000",
    "flush_packets": "1",
}
_CONTAINER_OPTIONS = {
    ".mp4": _MP4_OPTIONS,
    ".mov": _MP4_OPTIONS,
    ".mkv": {"cluster_time_limit": "500", "flush_packets": "1"},
}
_BT709 = 1
_ENCODER_THREAD_COUNT = 4  # fixed, because the output bytes depend on it


class VideoWriter:
    """Writes BGR frames as H.264. Use it as a context manager.

    An existing file is not modified until the first frame is written. That frame sets the size: an odd width or height
    is padded by one pixel, and later frames of another size are resized.

    Parameters
    ----------
    path : path
        An .mp4, .mov or .mkv file.
    fps : float
        The frame rate of the source.
    crf : int, default 23
        x264's constant rate factor; lower is higher quality.
    preset : str, default "veryfast"
        x264's speed preset.
    sample_aspect_ratio : Fraction, default 1
        Width over height of a pixel.
    speed_up_time_lapse : bool, default False
        If true and `fps` is below 0.5, the file plays at 4 frames per second and the frame times are not stored.

    Examples
    --------
    >>> with VideoWriter("copy.mp4", video.fps) as writer:  # doctest: +SKIP
    ...     for frame in video:
    ...         writer.write(frame.image, frame.time)
    """

    def __init__(
        self,
        path: PathLike,
        fps: float,
        *,
        crf: int = 23,
        preset: str = "veryfast",
        sample_aspect_ratio: Fraction = Fraction(1),
        speed_up_time_lapse: bool = False,
    ) -> None:
        check_fps(fps)
        if not sample_aspect_ratio > 0:
            raise InputError(f"sample_aspect_ratio must be positive, not {sample_aspect_ratio}")
        self.path = check_video_output(path)
        self._is_sped_up = speed_up_time_lapse and fps < MIN_REAL_TIME_FPS
        self.fps = TIME_LAPSE_PLAYBACK_FPS if self._is_sped_up else fps
        self._sample_aspect_ratio = Fraction(sample_aspect_ratio).limit_denominator(2**15)
        self._encoder_options = {"crf": str(crf), "preset": preset, "tune": "zerolatency"}
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._size = (0, 0)
        self._previous_pts = -1

    def write(self, image: np.ndarray, time: float | None = None) -> None:
        """Append a frame.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            BGR pixels.
        time : float, optional
            Seconds since the first frame; by default one frame period after the previous frame.
        """
        image = as_bgr(image)
        with self._translate_errors():
            stream = self._stream or self._open_stream(image.shape[1], image.shape[0])
            width, height = self._size
            if image.shape[:2] != (height, width):
                image = cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)
            if width % 2 or height % 2:
                image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            frame = self._reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(np.asarray(image, np.uint8), format="bgr24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
            )
            requested_pts = 0 if time is None or self._is_sped_up else round(time * self.fps)
            self._previous_pts = max(self._previous_pts + 1, requested_pts)
            frame.pts = self._previous_pts
            self._encode_frame(stream, frame)

    def close(self) -> None:
        """Flush the encoder and finalise the file."""
        stream = self._stream
        self._stream = None
        if stream is not None:
            with self._translate_errors(), self._container:
                self._encode_frame(stream, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with suppress(*([InputError] if error_type else [])):  # the first error names the cause
            self.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error

    def _encode_frame(self, stream: av.VideoStream, frame: av.VideoFrame | None) -> None:
        for packet in stream.encode(frame):
            packet.duration = 1
            self._container.mux(packet)

    def _open_stream(self, width: int, height: int) -> av.VideoStream:
        options = _CONTAINER_OPTIONS[self.path.suffix.lower()]
        if self.fps >= 1:
            rate = Fraction(self.fps).limit_denominator(10_000)
        else:
            rate = 1 / Fraction(1 / self.fps).limit_denominator(1000 if self.fps > 1e-3 else 1)
            if options is _MP4_OPTIONS:  # the default time scale would overflow the 32-bit frame duration
                options = options | {"video_track_timescale": str(rate.numerator)}
        self._container = av.open(f"file:{self.path}", "w", container_options=options)
        stream = self._container.add_stream("libx264", rate=rate, options=self._encoder_options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.cctx
        codec.width, codec.height = width + width % 2, height + height % 2
        codec.pix_fmt = "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        codec.thread_count = _ENCODER_THREAD_COUNT
        if self._sample_aspect_ratio != 1:
            codec.sample_aspect_ratio = self._sample_aspect_ratio
        self._stream = stream
        self._size = width, height
        return stream


def check_video_output(path: PathLike, *inputs: PathLike | None) -> Path:
    """Return `path`; raise `InputError` if no video can be written there, or if it is one of `inputs`."""
    if Path(path).suffix.lower() not in _CONTAINER_OPTIONS:
        raise InputError(f"cannot write {redact_url(str(path))}: a video must end in {', '.join(_CONTAINER_OPTIONS)}")
    return check_output(path, *inputs)
