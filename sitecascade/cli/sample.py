"""`sitecascade sample`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sitecascade.cli import options
from sitecascade.cli.console import format_count, print_message, show_progress
from sitecascade.core.errors import InputError

_FORMATS = ("cvat", "yolo", "coco", "voc")


def sample(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video, or a directory of frames.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new or empty directory.")],
    count: Annotated[int, Option("--count", "-n", metavar="N", min=1, max=10_000, help="How many frames.")] = 30,
    model: Annotated[
        Path | None,
        Option(
            "--model", metavar="MODEL", help="Pre-label with this model, and prefer frames with uncertain detections."
        ),
    ] = None,
    to: Annotated[str, Option(metavar="|".join(_FORMATS), help="The format to write.")] = "cvat",
    classes: Annotated[
        str | None, Option(metavar="a,b", help="The classes to offer in the tool; with --model, those to keep.")
    ] = None,
    frames: options.Frames = None,
    fps: options.Fps = None,
) -> None:
    """Select the frames that are most useful to label, and write them for a labelling tool."""
    frame_range = options.parse_frame_range(frames)
    class_names = options.parse_names(classes)
    if to.lower() not in _FORMATS:
        raise InputError(f"--to takes one of {', '.join(_FORMATS)}, not {to!r}")
    from sitecascade.io.labels.output_directory import check_output_directory

    check_output_directory(output)
    from sitecascade.cli.models import open_model
    from sitecascade.core.dataset import LabelMetadata
    from sitecascade.io.video import read_video
    from sitecascade.labelling.frame_sampling import sample_frames, save_frames

    detector = open_model(model, classes)[0] if model else None
    with show_progress() as progress:
        data = sample_frames(read_video(video, fps), count, detector, frames=frame_range, progress=progress)
    if class_names:
        data = data.with_classes(class_names) if model else replace(data, class_names=tuple(class_names))
    save_frames(replace(data, metadata=LabelMetadata(fps=fps)), output, to, video.resolve().stem)
    box_summary = f" with {format_count(sum(len(frame.labels) for frame in data), 'box')} to check" if model else ""
    print_message(f"Wrote {format_count(len(data), 'frame')}{box_summary} to {output}")
