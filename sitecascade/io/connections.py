"""One connection to a stream URL or a camera, from opening it until it ends or fails."""

import cv2  # isort: skip  # before av, or a user's cv2.imshow hangs

import errno
import queue
import socket
import ssl
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from time import monotonic
from typing import NamedTuple
from urllib.parse import urlsplit

import av
import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.io.decoding import (
    DEFAULT_FPS,
    ELEMENTARY_FORMATS,
    MAX_DECLARED_FPS,
    FrameClock,
    get_declared_fps,
    get_sample_aspect_ratio,
    get_video_stream,
    resolve_fps,
)
from sitecascade.io.stream_clocks import ArrivalClock, TimestampClock

_CONNECT_TIMEOUT_SECONDS = 10.0
_READ_TIMEOUT_SECONDS = 5.0
_READ_TIMEOUT_PERIODS = 3
_PROBE_SECONDS = 0.5  # of the stream, which FFmpeg analyses before it returns the first packet
_DURATION_TOLERANCE_SECONDS = 0.5
_PACKET_QUEUE_CAPACITY = 256
_MIN_DOWNLOAD_SPEED_RATIO = 2  # stream time over the time spent waiting for it
_TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_PLAYLIST_FORMATS = ("hls", "dash", "sdp", "rtsp")  # their size is not that of the media


class ReceivedFrame(NamedTuple):
    """A frame, with its capture time in seconds: of `time.monotonic` if it is live, and from 0 in a recording."""

    pixels: av.VideoFrame | np.ndarray
    time: float
    fps: float
    is_recording: bool = False
    sample_aspect_ratio: Fraction = Fraction(1)


class _Burst(NamedTuple):
    packets: list[av.Packet]
    arrival_time: float


class CameraConnector:
    """Opens a local camera by its index."""

    def __init__(self, index: int) -> None:
        self._index = index

    def receive_frames(self) -> Generator[ReceivedFrame]:
        """Yield the frames of one connection."""
        capture = cv2.VideoCapture(self._index)
        try:
            if not capture.isOpened():
                raise InputError("there is no such camera, or another process is using it")
            declared_fps = capture.get(cv2.CAP_PROP_FPS)
            fps = declared_fps if 0 < declared_fps < MAX_DECLARED_FPS else DEFAULT_FPS
            while (result := capture.read())[0]:
                yield ReceivedFrame(result[1], monotonic(), fps)
            raise InputError("the camera returns no frame")
        finally:
            capture.release()


class RecordingRepeated(Exception):
    """The server sends the same finite download again, so the previous connection read a whole recording."""


class StreamConnector:
    """Opens a URL through FFmpeg. Its errors never contain the URL."""

    def __init__(self, url: str, fps: float | None, ca_file: str | None) -> None:
        self._url = url
        self._fps = fps
        # FFmpeg's bundled TLS library does not know where this system keeps its certificates.
        self._ca_file = ca_file or ssl.get_default_verify_paths().cafile
        self._download_first_packet: bytes | None = None

    def receive_frames(self) -> Generator[ReceivedFrame]:
        """Yield the frames of one connection; raise `InputError` with the cause if it fails."""
        options = {"rtsp_flags": "prefer_tcp", "analyzeduration": str(round(_PROBE_SECONDS * av.time_base))}
        if self._ca_file:
            options["ca_file"] = self._ca_file
        min_timeout = _READ_TIMEOUT_PERIODS / self._fps if self._fps else 0
        timeouts = max(_CONNECT_TIMEOUT_SECONDS, min_timeout), max(_READ_TIMEOUT_SECONDS, min_timeout)
        is_open = False
        try:
            with av.open(self._url, options=options, timeout=timeouts) as container:
                is_open = True
                yield from self._decode_frames(container)
        except av.ExitError:
            raise InputError("timed out waiting for data") from None
        except (av.FFmpegError, OSError) as error:
            cause = None if is_open else self._diagnose_certificate()
            raise InputError(cause or error.strerror or "the stream cannot be read") from None

    def _decode_frames(self, container: av.container.InputContainer) -> Generator[ReceivedFrame]:
        stream = get_video_stream(container, "the source")
        recording_frame_count = _count_recording_frames(container, stream)
        packets = self._demux_packets(container, stream)
        recording_clock = None
        if recording_frame_count:
            fps = resolve_fps(stream, self._fps, "the source")
            recording_clock = FrameClock(fps)
            timed_packets = _time_recording(packets, stream, fps)
        elif container.format.name in ELEMENTARY_FORMATS or _is_snapshot(container):
            timed_packets = _time_by_arrival(packets, stream, self._fps)
        else:
            timed_packets = _time_by_timestamp(packets, stream, get_declared_fps(stream) or self._fps or DEFAULT_FPS)
        sample_aspect_ratio = None
        frame_count = 0
        with closing(timed_packets):  # stops the reader thread before the container is closed
            for frame, time, fps in _decode_timed_packets(timed_packets, stream):
                sample_aspect_ratio = sample_aspect_ratio or get_sample_aspect_ratio(stream, frame)
                frame_count += 1
                time = recording_clock.assign_time(time) if recording_clock else time
                yield ReceivedFrame(frame, time, fps, frame_count <= recording_frame_count, sample_aspect_ratio)

    def _demux_packets(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        """Without a length, a recording differs from a live stream in that it downloads fast and then repeats."""
        first_packet = None
        stream_seconds = waiting_seconds = 0.0
        period = 1 / (get_declared_fps(stream) or self._fps or DEFAULT_FPS)
        start_time = monotonic()
        for packet in _demux_until_closed(container, stream):
            waiting_seconds += monotonic() - start_time
            if packet.size:
                if first_packet is None:
                    first_packet = bytes(packet)
                    if first_packet == self._download_first_packet:
                        raise RecordingRepeated
                stream_seconds += period
                yield packet
            start_time = monotonic()
        is_download = stream_seconds > _PROBE_SECONDS + _MIN_DOWNLOAD_SPEED_RATIO * waiting_seconds
        has_timestamps = container.format.name != "mpjpeg" and not _is_snapshot(container)
        self._download_first_packet = first_packet if is_download and has_timestamps else None

    def _diagnose_certificate(self) -> str | None:
        """FFmpeg reports a rejected certificate as an I/O error, so repeat the handshake to obtain the reason."""
        try:
            url = urlsplit(self._url)
            if url.scheme in _TLS_PORTS and url.hostname:
                context = ssl.create_default_context(cafile=self._ca_file)
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
                address = url.hostname, url.port or _TLS_PORTS[url.scheme]
                with socket.create_connection(address, _READ_TIMEOUT_SECONDS) as connection:
                    context.wrap_socket(connection, server_hostname=url.hostname).close()
        except ssl.SSLCertVerificationError as error:
            return (
                f"the server's TLS certificate was rejected ({error.verify_message.rstrip('.')}); to trust a "
                "certificate that is valid for this host, give it or its CA as ca_file (--ca-file)"
            )
        except OSError, ValueError:
            pass
        return None


def _demux_until_closed(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """FFmpeg reports the regular end of an HTTP response without a length as an I/O error."""
    end_seconds = 0.0
    try:
        for packet in container.demux(stream):
            end_seconds = max(end_seconds, _convert_to_seconds((packet.pts or 0) + (packet.duration or 0), stream) or 0)
            yield packet
    except OSError as error:
        missing_seconds = (container.duration or 0) / av.time_base - end_seconds
        if error.errno != errno.EIO or container.size or missing_seconds > _DURATION_TOLERANCE_SECONDS:
            raise


def _is_snapshot(container: av.container.InputContainer) -> bool:
    return container.format.name == "image2" or container.format.name.endswith("_pipe")


def _count_recording_frames(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """The number of leading frames that are known to be a finished recording: 0 if live, infinite if all are."""
    format_name = container.format.name.split(",")[0]
    if format_name == "mpjpeg" or _is_snapshot(container):
        return 0
    if format_name not in _PLAYLIST_FORMATS and (container.size or 0) > 0:
        return np.inf
    if format_name == "mov":
        return stream.frames  # a fragmented MP4 reports the duration of its first fragment, but indexes no later frame
    return np.inf if container.duration else 0


type _TimedPackets = Generator[tuple[av.Packet, float, float]]  # with presentation time in seconds, and frame rate


def _convert_to_seconds(ticks: int | None, stream: av.VideoStream) -> float | None:
    return None if ticks is None or not stream.time_base else float(ticks * stream.time_base)


def _get_decoding_timestamp(packet: av.Packet, stream: av.VideoStream) -> float | None:
    return _convert_to_seconds(packet.pts if packet.dts is None else packet.dts, stream)


def _get_reorder_delay(packet: av.Packet, stream: av.VideoStream) -> float:
    if packet.pts is None or packet.dts is None or stream.container.format.name == "avi":
        return 0.0
    return _convert_to_seconds(packet.pts - packet.dts, stream) or 0.0


def _time_recording(packets: Iterable[av.Packet], stream: av.VideoStream, fps: float) -> _TimedPackets:
    is_elementary = stream.container.format.name in ELEMENTARY_FORMATS
    time = -1 / fps
    for packet in packets:
        timestamp = None if is_elementary else _get_decoding_timestamp(packet, stream)
        time = time + 1 / fps if timestamp is None else timestamp
        yield packet, time + _get_reorder_delay(packet, stream), fps


def _time_by_timestamp(packets: Iterator[av.Packet], stream: av.VideoStream, fps: float) -> _TimedPackets:
    clock = TimestampClock(1 / fps)
    with closing(_group_bursts(packets, clock)) as bursts:
        for burst in bursts:
            timestamps = [_get_decoding_timestamp(packet, stream) for packet in burst.packets]
            for packet, time in zip(burst.packets, clock.assign_times(timestamps, burst.arrival_time), strict=True):
                yield packet, time + _get_reorder_delay(packet, stream), fps


def _time_by_arrival(packets: Iterator[av.Packet], stream: av.VideoStream, fps: float | None) -> _TimedPackets:
    clock = ArrivalClock(1 / fps if fps else None)
    pending: deque[_Burst] = deque()

    def flush_pending() -> _TimedPackets:
        while pending and clock.period:
            burst = pending.popleft()
            times = clock.assign_times(len(burst.packets), burst.arrival_time)
            yield from ((packet, time, 1 / clock.period) for packet, time in zip(burst.packets, times, strict=True))

    with closing(_group_bursts(packets, clock)) as bursts:
        for burst in bursts:
            clock.record_burst(len(burst.packets), burst.arrival_time)
            pending.append(burst)
            yield from flush_pending()
    if pending:  # the connection ended before the rate was measured
        frame_count = sum(len(burst.packets) for burst in list(pending)[1:])
        elapsed = pending[-1].arrival_time - pending[0].arrival_time
        clock.period = elapsed / frame_count if frame_count else 1 / (get_declared_fps(stream) or DEFAULT_FPS)
        yield from flush_pending()


def _group_bursts(packets: Iterator[av.Packet], clock: ArrivalClock | TimestampClock) -> Generator[_Burst]:
    """Read on another thread, so that decoding does not delay the arrival times."""
    arrivals: queue.Queue[tuple[av.Packet | Exception | None, float]] = queue.Queue(_PACKET_QUEUE_CAPACITY)

    def read_packets() -> None:
        with suppress(queue.ShutDown):
            try:
                for packet in packets:
                    arrivals.put((packet, monotonic()))
            except Exception as error:
                arrivals.put((error, monotonic()))
            else:
                arrivals.put((None, monotonic()))

    reader = threading.Thread(target=read_packets, name="sitecascade-demuxer", daemon=True)
    reader.start()
    try:
        item, arrival_time = arrivals.get()
        while isinstance(item, av.Packet):
            burst = [item]
            first_arrival_time = last_arrival_time = arrival_time
            next_arrival = None
            with suppress(queue.Empty):
                while next_arrival is None:
                    deadline = clock.get_burst_deadline(first_arrival_time, last_arrival_time)
                    item, arrival_time = arrivals.get(timeout=max(deadline - monotonic(), 0))
                    if isinstance(item, av.Packet) and arrival_time <= deadline and len(burst) < arrivals.maxsize:
                        burst.append(item)
                        last_arrival_time = arrival_time
                    else:
                        next_arrival = item, arrival_time
            yield _Burst(burst, last_arrival_time)
            item, arrival_time = next_arrival or arrivals.get()
        if item is not None:
            raise item
    finally:
        arrivals.shutdown(immediate=True)
        reader.join()


def _decode_timed_packets(
    timed_packets: _TimedPackets, stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """The decoder carries each time, as a pts in microseconds, from packet order to presentation order."""
    has_pts = stream.container.format.name not in ELEMENTARY_FORMATS | {"avi"}
    times_by_packet: deque[float] = deque(maxlen=_PACKET_QUEUE_CAPACITY)
    fps = DEFAULT_FPS

    def decode_packet(packet: av.Packet | None) -> Iterator[tuple[av.VideoFrame, float, float]]:
        with suppress(av.InvalidDataError):  # a lost packet, or a start between two keyframes
            for frame in stream.decode(packet):
                time = (frame.pts or 0) / av.time_base
                if not has_pts:  # times were assigned in packet order, so B-frames need them reordered
                    while len(times_by_packet) > 1 + stream.cctx.reorder_depth and packet is not None:
                        times_by_packet.popleft()
                    time = times_by_packet.popleft() if times_by_packet else time
                yield frame, time, fps

    for packet, time, fps in timed_packets:  # noqa: B007  # decode_packet reads fps
        packet.dts = None
        packet.pts = round(time * av.time_base)
        times_by_packet.append(time)
        yield from decode_packet(packet)
    yield from decode_packet(None)
