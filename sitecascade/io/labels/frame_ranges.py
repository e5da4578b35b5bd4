"""Sets of frame numbers as text such as `1-40,97`."""

from collections.abc import Iterable
from itertools import groupby

from sitecascade.io.labels.annotation_builder import AnnotationBuilder
from sitecascade.io.labels.values import parse_frame_number


def parse_frame_ranges(text: str, builder: AnnotationBuilder) -> list[int]:
    """Expand comma-separated frame numbers and inclusive ranges, within the limit on samples."""
    frames: list[int] = []
    for part in filter(str.strip, text.split(",")):
        first, _, last = part.partition("-")
        frame_range = range(parse_frame_number(first), parse_frame_number(last or first) + 1)
        builder.check_limits(sample_count=len(frames) + len(frame_range))
        frames += frame_range
    return frames


def format_frame_ranges(frames: Iterable[int]) -> str:
    """Invert `parse_frame_ranges`."""
    groups = groupby(enumerate(sorted(frames)), lambda pair: pair[1] - pair[0])
    runs = ([frame for _, frame in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
