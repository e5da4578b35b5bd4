"""`sitecascade convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sitecascade.cli import options
from sitecascade.cli.console import print_message


def convert(
    data: Annotated[Path, Argument(metavar="DATA", help="A data set, a label file, or a video with --labels.")],
    to: Annotated[str, Option(metavar="coco|yolo|voc|mot|cvat", help="The format to write.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="A new directory, or one .json, .txt or .xml label file.")
    ],
    labels: options.Labels = None,
    split: options.Split = None,
    frames: options.Frames = None,
    every: options.Every = 1,
    classes: options.Classes = None,
    fps: options.Fps = None,
    all_frames: options.AllFrames = False,
    frame_step: options.FrameStep = None,
    tiles: Annotated[str | None, Option(metavar="3x2", help="Cut each image into columns x rows.")] = None,
    ignore_fragments: Annotated[
        bool, Option(help="With --tiles, mark the part of an object whose centre is in another tile as ignored.")
    ] = True,
    images: Annotated[bool, Option(help="Also write the images or the video into the directory.")] = True,
) -> None:
    """Write labels in another format."""
    from sitecascade.core.files import check_output
    from sitecascade.io.datasets import group_by_split, list_label_files, load_dataset, save_dataset

    if output.is_file():
        check_output(output, data, *list_label_files(labels or data))
    dataset = load_dataset(data, labels, split=split, fps=fps, all_frames=all_frames, frame_step=frame_step)
    dataset = options.select_samples(dataset, frames, classes=classes)
    parts = {name: part.every(every) for name, part in group_by_split(dataset, split).items()}
    if tiles is not None:
        from sitecascade.io.labels.image_paths import validate_image_sizes
        from sitecascade.slicing.datasets import slice_dataset

        validate_image_sizes(dataset)
        parts = {name: slice_dataset(part, tiles, ignore_fragments=ignore_fragments) for name, part in parts.items()}
    save_dataset(parts, output, to, images=images)
    samples = [sample for part in parts.values() for sample in part]
    box_count = sum(len(sample.labels) for sample in samples)
    print_message(f"Wrote {box_count:,} boxes of {len(samples):,} images to {output}")
