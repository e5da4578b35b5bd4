"""`sitecascade inspect`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from sitecascade.cli import options


def inspect(
    path: Annotated[Path, Argument(metavar="MODEL|DATA", help="A model, a data set, or a video with --labels.")],
    labels: options.Labels = None,
    split: options.Split = None,
    frames: options.Frames = None,
    every: options.Every = 1,
    classes: options.Classes = None,
    all_frames: options.AllFrames = False,
    frame_step: options.FrameStep = None,
    as_json: options.AsJson = False,
) -> None:
    """Describe a model, or audit a data set: its format, counts, sizes and the boxes that training cannot use."""
    from sitecascade.detectors.loading import MODEL_SUFFIXES, load_detector

    if path.suffix.lower() in MODEL_SUFFIXES:
        detector: Any = load_detector(path)
        summary = detector.describe()
    else:
        from sitecascade.cascade.training.audit import audit_dataset
        from sitecascade.io.datasets import load_dataset
        from sitecascade.io.labels.image_paths import validate_image_sizes

        data = load_dataset(path, labels, split=split, all_frames=all_frames, frame_step=frame_step)
        data = options.select_samples(data, frames, every, classes)
        validate_image_sizes(data)
        summary = {"format": data.metadata.format, "video": getattr(data.video, "path", None)} | audit_dataset(data)
        summary = summary if as_json else _tabulate_classes(summary)
    print(json.dumps(summary, indent=2, default=str) if as_json else "\n".join(_format_lines(summary)))


def _tabulate_classes(summary: dict[str, Any]) -> dict[str, Any]:
    rows = [
        {
            "class": name,
            "boxes": statistics["boxes"],
            "width (min, median, max)": statistics["width"],
            "height": statistics["height"],
        }
        for name, statistics in summary["classes"].items()
    ]
    return summary | {"classes": rows}


def _format_lines(summary: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in summary.items():
        title = f"{indent}{name if indent else name.replace('_', ' ')}:"
        if isinstance(value, Mapping):
            yield from (title, *_format_lines(value, indent + "  "))
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            rows = [list(value[0]), *([_format_value(cell) for cell in row.values()] for row in value)]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            yield from (
                title,
                *(f"{indent}  {'  '.join(map(str.ljust, row, widths, strict=False))}".rstrip() for row in rows),
            )
        else:
            yield f"{title} {_format_value(value)}"


def _format_value(value: object) -> str:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ", ".join(map(_format_value, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
