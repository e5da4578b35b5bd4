"""`seqinfo.ini`, the metadata of a MOTChallenge sequence."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sitecascade.io.labels.annotation_builder import AnnotationBuilder
from sitecascade.io.labels.directories import get_base_name, read_list_file
from sitecascade.io.labels.frame_ranges import format_frame_ranges, parse_frame_ranges
from sitecascade.io.labels.values import parse_integer, parse_number

_PLACEHOLDER_FPS = 25


class SequenceInfo(NamedTuple):
    """The content of `seqinfo.ini`. `empty_frames` is None unless the file states which frames are empty."""

    name: str = "sequence"
    frame_count: int | None = None
    size: tuple[int, int] | None = None
    fps: float | None = None
    empty_frames: Sequence[int] | None = None
    image_directory: str = "img1"
    image_suffix: str = ".jpg"


def read_sequence_info(path: Path, builder: AnnotationBuilder) -> SequenceInfo:
    """Parse a `seqinfo.ini`. Every key is optional."""
    entries = {}
    with builder.open_source(path):
        for line in read_list_file(path):
            if match := re.fullmatch(r"([^=:]+)[=:](.*)", re.sub(r"\s[;#].*", "", line)):
                entries[match[1].strip().lower()] = match[2].strip(" \t\"'")
        width, height = (parse_integer(entries.get(key) or 0) for key in ("imwidth", "imheight"))
        return SequenceInfo(
            entries.get("name", ""),
            max(parse_integer(entries.get("seqlength") or 0), 0) or None,
            (width, height) if min(width, height) > 0 else None,
            parse_number(entries.get("exactframerate", entries.get("framerate")) or 0) or None,
            parse_frame_ranges(entries["emptyframes"], builder) if "emptyframes" in entries else None,
            get_base_name(entries.get("imdir") or "img1"),
        )


def format_sequence_info(info: SequenceInfo) -> str:
    """The text of a `seqinfo.ini`.

    Datumaro requires exactly the seven standard `key=value` lines, with an integer frame rate. Our own keys use INI's
    other delimiter, the colon, which it skips. An empty `exactFrameRate` means that `frameRate` is a placeholder.
    """
    width, height = info.size or (0, 0)
    frame_rate = max(round(info.fps or _PLACEHOLDER_FPS), 1)
    lines = [
        "[Sequence]",
        f"name={info.name}",
        f"imDir={info.image_directory}",
        f"frameRate={frame_rate}",
        f"seqLength={info.frame_count or 0}",
        f"imWidth={width}",
        f"imHeight={height}",
        f"imExt={info.image_suffix}",
    ]
    if frame_rate != info.fps:
        lines.append(f"exactFrameRate: {f'{info.fps:.8g}' if info.fps else ''}")
    if info.empty_frames is not None:
        lines.append(f"emptyFrames: {format_frame_ranges(info.empty_frames)}")
    return "".join(f"{line.rstrip()}\n" for line in lines)
