"""Detection of corruption in video files that FFmpeg skips, or stops at, without an error."""

from collections import deque
from pathlib import Path

import av

_MAX_MATROSKA_GAP_BYTES = 128  # between two blocks of an intact file
_MAX_AVI_GAP_BYTES = 9  # a chunk header and one byte of padding
_TS_PACKET_BYTES = (188, 192, 204)
_UNKNOWN_RIFF_LENGTH = 2**32 - 1
_MAX_REORDER_FRAMES = 32  # by which a decoder's output can lag its input
_MAX_FRAME_INTERVAL_PERIODS = 1.5
_DURATION_TOLERANCE_SECONDS = 0.5


class CorruptionDetector:
    """Inspects the packets and frames of one pass over a file. Each check returns a cause, or `None`."""

    def __init__(self, path: Path, container: av.container.InputContainer, stream: av.VideoStream) -> None:
        self._path = path
        self._stream = stream
        self._format_name = container.format.name.split(",")[0]
        self._declared_seconds = (container.duration or 0) / av.time_base
        self._demuxed_seconds = 0.0
        self._previous_packet_end: int | None = None
        self._gap_cause = ""
        self._gap_check_frame_count = 0
        self._recent_packet_pts: deque[int] = deque(maxlen=2 * _MAX_REORDER_FRAMES)
        self._previous_frame_pts: int | None = None

    def enable_gap_check(self, cause: str = "frames are missing") -> None:
        """Treat a timestamp gap among the next frames as corruption, not as a variable frame rate."""
        self._gap_cause = cause
        self._gap_check_frame_count = _MAX_REORDER_FRAMES

    def check_packet(self, packet: av.Packet) -> str | None:
        """Check a packet of any stream."""
        if packet.pts is not None and packet.time_base:
            end_seconds = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            self._demuxed_seconds = max(self._demuxed_seconds, end_seconds)
        if not packet.size:
            return None
        if packet.stream is self._stream and packet.pts is not None:
            self._recent_packet_pts.append(packet.pts)
        if packet.is_corrupt and packet.stream is self._stream:
            if self._format_name != "mpegts":
                return "a frame is incomplete"
            self.enable_gap_check()  # FFmpeg also flags a valid concatenation of two recordings
        if packet.pos is None:
            return None
        previous_end = self._previous_packet_end
        self._previous_packet_end = packet.pos + packet.size
        if previous_end is None:
            return None
        gap_bytes = packet.pos - previous_end
        if self._format_name == "matroska" and gap_bytes > _MAX_MATROSKA_GAP_BYTES:
            self.enable_gap_check()
        if self._format_name == "avi" and gap_bytes > _MAX_AVI_GAP_BYTES:
            # AVI has no timestamps that would show a loss, but each chunk must be followed by a FourCC.
            fourcc = self._read_bytes(previous_end + previous_end % 2, 4)
            return None if fourcc.isalnum() else "frames are missing"
        return None

    def check_frame(self, frame: av.VideoFrame, elapsed_periods: float) -> str | None:
        """Check a frame that follows the previous one by `elapsed_periods` frame periods."""
        if frame.is_corrupt:
            return "a frame is corrupt"
        previous_pts = self._previous_frame_pts
        self._previous_frame_pts = frame.pts
        has_gap = elapsed_periods > _MAX_FRAME_INTERVAL_PERIODS
        if has_gap and self._has_undecoded_packet(previous_pts, frame.pts):
            return "a frame cannot be decoded"
        self._gap_check_frame_count -= 1
        return self._gap_cause if has_gap and self._gap_check_frame_count >= 0 else None

    def check_end(self) -> str | None:
        """Check that the file does not end before its declared length."""
        if self._format_name == "mpegts" and all(self._path.stat().st_size % size for size in _TS_PACKET_BYTES):
            self.enable_gap_check("the file is truncated")  # B-frames may be lost before the last frame
        if self._format_name == "avi":
            declared_bytes = int.from_bytes(self._read_bytes(4, 4), "little")
            is_truncated = self._path.stat().st_size < declared_bytes < _UNKNOWN_RIFF_LENGTH
        else:
            missing_seconds = self._declared_seconds - self._demuxed_seconds
            is_truncated = self._format_name in ("mov", "matroska") and missing_seconds > _DURATION_TOLERANCE_SECONDS
        return "the file is truncated" if is_truncated else None

    def _has_undecoded_packet(self, previous_pts: int | None, pts: int | None) -> bool:
        if previous_pts is None or pts is None or self._format_name == "avi":  # an AVI chunk may hold no frame
            return False
        return any(previous_pts < packet_pts < pts for packet_pts in self._recent_packet_pts)

    def _read_bytes(self, offset: int, count: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read(count)
