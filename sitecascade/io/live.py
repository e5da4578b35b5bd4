"""Live sources: cameras and network streams, with reconnection and frame dropping."""

import logging
import ssl
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from time import monotonic
from typing import NamedTuple, Self

import numpy as np

from sitecascade.core.dataset import Frame
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.io.connections import CameraConnector, ReceivedFrame, RecordingRepeated, StreamConnector
from sitecascade.io.decoding import MIN_TIME_STEP_SECONDS, FrameConverter, check_fps
from sitecascade.io.stream_clocks import MIN_OUTAGE_SECONDS
from sitecascade.io.urls import redact_url

logger = logging.getLogger(__name__)

_MIN_RETRY_DELAY_SECONDS = 0.25
_MAX_RETRY_DELAY_SECONDS = 4.0
_MIN_STABLE_CONNECTION_SECONDS = 1.0
_MAX_LAG_SECONDS = 0.25  # a smaller lag is network jitter
_CATCH_UP_SPEED_RATIO = 1.1  # at which the frames of a burst become due, relative to real time
_STALL_INTERVAL_SECONDS = 0.5
_POLL_INTERVAL_SECONDS = 0.1
_FRAME_QUEUE_CAPACITY = 32


class _QueuedFrame(NamedTuple):
    """`due_time` is when a player would show the frame, in seconds of `time.monotonic`."""

    received: ReceivedFrame
    number: int
    time: float
    due_time: float


class LiveVideo:
    """The frames of a camera or a network stream, in real time.

    The constructor connects, and raises `InputError` if that fails. Iterate over the object once, or `close` it.
    Frames are dropped if the consumer falls behind, and a lost connection is reopened. Dropped frames and outages
    appear as gaps in the frame numbers and times. The URL of a finished recording is read once, without dropping.

    Parameters
    ----------
    source : str or int
        A URL or a camera index.
    fps : float, optional
        Overrides the declared frame rate, but not the timestamps.
    give_up_after : float, optional
        The timeout, in seconds without a frame, after which iteration raises `InputError`. By default there is none.
    stop : threading.Event, optional
        Setting it ends the iteration, also during an outage.
    ca_file : path, optional
        A PEM file with the TLS certificates to trust, instead of the system's.
    on_stall : callable, optional
        Called on the iterating thread, about twice a second while the next frame is overdue, with the current stream
        time in seconds. If the frames were only delayed, they then arrive with earlier times.

    Attributes
    ----------
    name : str
        The source, without credentials.
    fps : float
        The given or declared frame rate; for a stream without timestamps, the measured one.
    size : (int, int)
        Width and height of the first frame, in pixels. Later frames keep their own size.
    sample_aspect_ratio : Fraction
        Width over height of a pixel of the first frame.
    dropped : int
        The number of frames that were dropped because the consumer was too slow.

    Examples
    --------
    >>> for frame in LiveVideo("rtsp://camera/stream", give_up_after=60):  # doctest: +SKIP
    ...     result = pipeline.update(frame.image, frame.time)
    """

    frame_count_hint = None

    def __init__(
        self,
        source: str | int,
        fps: float | None = None,
        *,
        give_up_after: float | None = None,
        stop: threading.Event | None = None,
        ca_file: PathLike | None = None,
        on_stall: Callable[[float], None] | None = None,
    ) -> None:
        check_fps(fps)
        self._connector: CameraConnector | StreamConnector
        if str(source).isdecimal():
            self.name = f"camera {source}"
            self._connector = CameraConnector(int(source))
        else:
            self.name = redact_url(str(source))
            self._connector = StreamConnector(str(source), fps, _check_ca_file(ca_file))
        self.fps = fps or 0.0
        self.dropped = 0
        self._timeout_seconds = give_up_after
        self._stop = stop or threading.Event()
        self._on_stall = on_stall
        self._last_frame_number: int | None = None
        self._queue: deque[_QueuedFrame] = deque()
        self._queue_changed = threading.Condition()
        self._closed = threading.Event()
        self._error: BaseException | None = None
        self._convert_frame = FrameConverter()
        threading.Thread(target=self._fill_queue, name="sitecascade-live", daemon=True).start()
        try:
            with self._queue_changed:
                if not self._wait_for_frame(np.inf):
                    raise InputError(f"{self.name}: stopped before the first frame")
                first = self._queue[0]
            height, width = self._build_frame(first).image.shape[:2]
        except BaseException:
            self.close()
            raise
        self.size: tuple[int, int] = width, height
        self.sample_aspect_ratio = first.received.sample_aspect_ratio
        self._previous = first

    def __iter__(self) -> Generator[Frame]:
        with closing(self):
            while (queued := self._take_frame()) is not None:
                if self._last_frame_number is not None and queued.number > self._last_frame_number:
                    return
                yield self._build_frame(queued)
                if queued.number == self._last_frame_number:
                    return

    def up_to(self, last: int) -> Self:
        """End the iteration with frame number `last`, and return this object."""
        self._last_frame_number = last
        return self

    def close(self) -> None:
        """Stop receiving."""
        with self._queue_changed:
            self._closed.set()
            self._queue_changed.notify_all()

    def _build_frame(self, queued: _QueuedFrame) -> Frame:
        pixels = queued.received.pixels
        image = pixels if isinstance(pixels, np.ndarray) else self._convert_frame(pixels)
        return Frame(image, queued.number, queued.time)

    def _wait_for_frame(self, deadline: float) -> bool:
        """With the lock held, wait until a frame is queued. False at the deadline and at the end of the stream."""
        while not self._queue and not self._closed.is_set() and not self._stop.is_set() and monotonic() < deadline:
            self._queue_changed.wait(min(_POLL_INTERVAL_SECONDS, deadline - monotonic()))
        if not self._queue and self._error:
            raise self._error
        return bool(self._queue)

    def _take_frame(self) -> _QueuedFrame | None:
        previous = self._previous
        reports_stalls = self._on_stall is not None and not previous.received.is_recording
        deadline = previous.due_time + 1 / self.fps + _STALL_INTERVAL_SECONDS if reports_stalls else np.inf
        while not self._stop.is_set():
            with self._queue_changed:
                if self._wait_for_frame(deadline):
                    if self._is_lagging():
                        while len(self._queue) > 1 and self._queue[1].due_time <= monotonic():
                            self._drop_frame()
                    self._previous = self._queue.popleft()
                    self._queue_changed.notify_all()
                    return self._previous
                if self._closed.is_set() or self._stop.is_set():
                    break
            if self._on_stall is not None:
                deadline = monotonic() + _STALL_INTERVAL_SECONDS
                self._on_stall(previous.time + monotonic() - previous.due_time)
        return None

    def _is_lagging(self) -> bool:
        oldest = self._queue[0]
        return not oldest.received.is_recording and monotonic() - oldest.due_time > _MAX_LAG_SECONDS

    def _drop_frame(self) -> None:
        self._queue.popleft()
        self.dropped += 1

    def _fill_queue(self) -> None:
        try:
            with closing(self._receive_with_reconnection()) as frames:
                for queued in frames:
                    with self._queue_changed:
                        while len(self._queue) >= _FRAME_QUEUE_CAPACITY and not self._closed.is_set():
                            if self._is_lagging():
                                self._drop_frame()
                            else:
                                self._queue_changed.wait(_POLL_INTERVAL_SECONDS)
                        if self._closed.is_set():
                            return
                        self._queue.append(queued)
                        self._queue_changed.notify_all()
        except BaseException as error:
            self._error = error
        finally:
            self.close()

    def _receive_with_reconnection(self) -> Generator[_QueuedFrame]:
        previous: _QueuedFrame | None = None
        last_arrival_time = monotonic()
        retry_delay = _MIN_RETRY_DELAY_SECONDS
        while True:
            first: _QueuedFrame | None = None
            cause = "the stream ended"
            try:
                for queued in self._receive_connection(previous, last_arrival_time):
                    first = first or queued
                    previous = queued
                    last_arrival_time = monotonic()
                    yield queued
                if previous and previous.received.is_recording:
                    return
            except RecordingRepeated:
                return
            except InputError as error:
                cause = str(error)
            if previous is None or previous.received.is_recording:
                raise InputError(f"{self.name}: {cause}")
            if first:
                logger.warning("%s: %s; connecting again", self.name, cause)
            was_stable = first is not None and previous.time - first.time > _MIN_STABLE_CONNECTION_SECONDS
            retry_delay = _MIN_RETRY_DELAY_SECONDS if was_stable else min(2 * retry_delay, _MAX_RETRY_DELAY_SECONDS)
            if self._timeout_seconds is not None and monotonic() - last_arrival_time >= self._timeout_seconds:
                raise InputError(f"{self.name}: timed out after {self._timeout_seconds:g} s without a frame: {cause}")
            if self._closed.wait(retry_delay):
                return

    def _receive_connection(self, previous: _QueuedFrame | None, last_arrival_time: float) -> Iterator[_QueuedFrame]:
        """Continue the numbers and times of `previous`, which arrived at `last_arrival_time`, over one connection."""
        offset = 0.0
        with closing(self._connector.receive_frames()) as frames:
            for index, received in enumerate(frames):
                if previous is None:
                    self.fps = self.fps or received.fps
                    offset = -received.time
                    previous = _QueuedFrame(received, 1, 0.0, monotonic())
                    yield previous
                    continue
                if index == 0:
                    capture_time = monotonic() if received.is_recording else received.time
                    outage_seconds = max(capture_time - last_arrival_time, 1 / self.fps)
                    offset = previous.time + outage_seconds - received.time
                    logger.info("%s: connected again after %.1f s", self.name, outage_seconds)
                step = max(received.time + offset - previous.time, MIN_TIME_STEP_SECONDS)
                is_outage = index == 0 or (not received.is_recording and step > 1 / self.fps + MIN_OUTAGE_SECONDS)
                number = previous.number + (max(round(step * self.fps), 1) if is_outage else 1)
                due_time = max(monotonic(), previous.due_time + (0 if is_outage else step / _CATCH_UP_SPEED_RATIO))
                previous = _QueuedFrame(received, number, previous.time + step, due_time)
                yield previous


def _check_ca_file(ca_file: PathLike | None) -> str | None:
    if ca_file is None:
        return None
    try:
        ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise InputError(f"ca_file {ca_file} contains no PEM certificate") from None
    except OSError as error:
        raise InputError(f"cannot read ca_file {ca_file}: {error.strerror}") from None
    return str(ca_file)
