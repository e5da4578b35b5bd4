"""Frame times of an image sequence, from the EXIF capture time of each image."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags

from sitecascade.core.errors import InputError
from sitecascade.io.decoding import MAX_FPS, MIN_FPS
from sitecascade.io.images import open_image, read_exif

logger = logging.getLogger(__name__)

_MAX_INTERVAL_SECONDS = 366 * 86_400  # a longer interval means that the camera's clock was set


class _CaptureTime(NamedTuple):
    local_seconds: float
    utc_offset_seconds: float | None


def read_capture_times(paths: Sequence[Path]) -> tuple[float, ...] | None:
    """Return the seconds since the first image, or `None` unless all images have plausible, ordered capture times.

    The time of an unreadable file is interpolated, so that one corrupt image does not change the others' times.
    """
    capture_times: dict[int, _CaptureTime] = {}
    for index, path in enumerate(paths):
        with suppress(InputError):
            if (capture_time := _read_capture_time(path)) is None:
                if capture_times:
                    logger.warning("%s has no EXIF capture time, so those of its directory are not used", path)
                return None
            capture_times[index] = capture_time
    if len(capture_times) < 2:
        return None
    indices = list(capture_times)
    seconds, utc_offsets = np.array(list(capture_times.values()), float).T
    if not np.isnan(utc_offsets).any():
        seconds = seconds - utc_offsets
    intervals = np.diff(seconds)
    for index in np.flatnonzero((intervals < 0) | (intervals > _MAX_INTERVAL_SECONDS))[:1]:
        message = "%s was captured %+g s after the previous image, so the EXIF times of its directory are not used"
        logger.warning(message, paths[indices[index + 1]], intervals[index])
        return None
    if not intervals.any():
        return None
    times = np.interp(np.arange(len(paths)), indices, _spread_equal_times(seconds - seconds[0]))
    return tuple((times - times[0]).tolist()) if 1 / MAX_FPS <= np.median(np.diff(times)) <= 1 / MIN_FPS else None


def _read_capture_time(path: Path) -> _CaptureTime | None:
    with open_image(path) as image:
        tags = read_exif(image).get_ifd(ExifTags.IFD.Exif)

    def get_text(tag: int) -> str:
        return str(tags.get(tag, "")).strip("\0 ")

    try:
        local_time = datetime.strptime(get_text(ExifTags.Base.DateTimeOriginal), "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None
    digits = get_text(ExifTags.Base.SubsecTimeOriginal)
    local_seconds = local_time.replace(tzinfo=UTC).timestamp() + (float(f"0.{digits}") if digits.isdecimal() else 0)
    try:
        utc_offset = datetime.strptime(get_text(ExifTags.Base.OffsetTimeOriginal), "%z").utcoffset()
    except ValueError:
        utc_offset = None
    return _CaptureTime(local_seconds, None if utc_offset is None else utc_offset.total_seconds())


def _spread_equal_times(seconds: np.ndarray) -> np.ndarray:
    """Space images that share a timestamp evenly over its resolution, which is 1 s without sub-second tags."""
    values, starts, counts = np.unique(seconds, return_index=True, return_counts=True)
    resolution = min(1.0, np.diff(values).min())
    ranks = np.arange(len(seconds)) - np.repeat(starts, counts)
    slot_counts = counts.copy()
    slot_counts[[0, -1]] = counts.max()  # the sequence starts and ends in the middle of a second
    ranks[: counts[0]] += slot_counts[0] - counts[0]
    return seconds + resolution * ranks / np.repeat(slot_counts, counts)
