"""Flags that several commands share, and the parsers of their values."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.core.dataset import Dataset

Results = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .txt (MOTChallenge), .csv or .json (COCO) file. For several videos a directory, or a path with {name}.",
    ),
]
Labels = Annotated[Path | None, Option(metavar="PATH", help="The label file, if DATA does not contain its labels.")]
Split = Annotated[str | None, Option(metavar="NAME", help="One of the set's own splits, such as train or val.")]
Frames = Annotated[str | None, Option(metavar="A-B", help="Only these frames, counted from 1, both ends included.")]
Every = Annotated[int, Option(metavar="N", min=1, help="Use every Nth labelled frame.")]
Classes = Annotated[str | None, Option(metavar="a,b", help="Only these classes.")]
Fps = Annotated[float | None, Option(metavar="F", help="The true frame rate, overriding the video's timestamps.")]
AllFrames = Annotated[
    bool, Option("--all-frames", help="Every frame or listed image without a box is empty, not unlabelled.")
]
FrameStep = Annotated[
    int | None, Option(metavar="N", min=1, help="The frame step of the CVAT job that MOT labels were exported from.")
]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]
Iou = Annotated[float, Option(metavar="T", min=0, max=1, help="The minimum IoU of a true positive.")]
Report = Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a self-contained HTML report.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Preset = Annotated[str, Option(metavar="default|paper", help="The configuration: the default, or the worker paper's.")]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="How many CPUs to use.  [default: all]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")]
Tiles = Annotated[str | None, Option(metavar="3x2|auto", help="Slice into columns x rows, or let a first pass choose.")]
MinConfidence = Annotated[
    float | None,
    Option(metavar="C", min=0, max=1, help="The minimum confidence of a reported box.  [default: the model's own]"),
]


def parse_frame_range(text: str | None, flag: str = "--frames") -> tuple[int, int] | None:
    """Parse `A-B`, or `A` alone, as the first and last frame number."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:[-\u2013]\s*([0-9]{1,12})\s*)?", text)
    if not match:
        raise InputError(f"{flag} takes a range such as 1-265, not {text!r}")
    first = int(match[1])
    last = int(match[2] or match[1])
    if not 1 <= first <= last:
        raise InputError(f"{flag} {text}: frames count from 1, and the first cannot come after the last")
    return first, last


def parse_names(text: str | None) -> list[str] | None:
    """Parse `a,b` as a list of distinct names."""
    if text is None:
        return None
    names = list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if not names:
        raise InputError(f"expected names such as worker,truck, not {text!r}")
    return names


def parse_numbers[Number: (int, float)](text: str, kind: Callable[[str], Number], flag: str) -> list[Number]:
    """Parse `1,2,3` as numbers of the type `kind`."""
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes {'whole ' * (kind is int)}numbers between commas, not {text!r}") from None


def select_samples(data: Dataset, frames: str | None = None, every: int = 1, classes: str | None = None) -> Dataset:
    """Select the part of `data` that --frames, --every and --classes specify."""
    if frame_range := parse_frame_range(frames):
        data = data.between(*frame_range)
        if not len(data):
            raise InputError(f"no labelled frame lies in {frame_range[0]}-{frame_range[1]}")
    class_names = parse_names(classes)
    return (data.with_classes(class_names) if class_names else data).every(every)
